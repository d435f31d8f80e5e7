"""Load each saved model in a folder, as a stranger would: `python fresh_process.py FOLDER WAY`."""

import sys
from pathlib import Path

import torch
from helpers import generated, logits, transformer

folder, way = Path(sys.argv[1]), sys.argv[2]
if way == "with_primezeta":
    from primezeta.nn import PESiLU
    from primezeta.torch import from_pretrained

    early = PESiLU()
    assert "transformers" not in sys.modules

import transformers  # noqa: E402

results = {}
for path in filter(Path.is_dir, folder.iterdir()):
    results[path.name] = result = {"errors": []}
    config = transformers.AutoConfig.from_pretrained(path)
    auto = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
    for name in (auto, config.architectures[0]):
        try:
            getattr(transformers, name).from_pretrained(path, ignore_mismatched_sizes=True)
        except ValueError as error:
            result["errors"].append(str(error))
    if way == "with_primezeta":
        model = from_pretrained(path)
        result["logits"], result["generated"] = logits(model), generated(model)
        result["trained"] = [name for name, p in model.named_parameters() if p.requires_grad]
        result["layers"] = repr(model)

if way == "with_primezeta":
    model = transformer("llama")
    model.model.layers[0].mlp.act_fn = early
    model.save_pretrained(folder / "early")
    results["config of an early layer"] = (folder / "early/config.json").read_text()

assert ("primezeta" in sys.modules) == (way == "with_primezeta")
torch.save(results, folder / f"{way}.pt")
