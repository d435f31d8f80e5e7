"""What the names of the files in a model's folder say. Nothing here imports torch."""

import re
from pathlib import Path

WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth", ".pth.tar", ".ckpt")

# What Trainer and accelerate save beside the weights, and a copy of the codebook's own table.
_NOT_WEIGHTS = re.compile(
    r"(optimizer|scheduler|scaler|sampler|rng_state|random_states|training_args|table)"
    r"([-_]\d+)*\.\w+|\..*"
)
# The names under which transformers saves a model: whole, in shards, or as a variant like `fp16`.
_MODEL_FILE = re.compile(
    r"(pytorch_)?model(\.[\w-]+)?(-\d+-of-\d+)?(\.\w+)?\.\w+(\.index(\.\w+)?\.json)?"
)
_TOKENIZER_FILE = re.compile(r"tokenizer\.json|vocab\.(json|txt|bpe)|.*\.(model|tiktoken)")
OTHER_FORMATS = {
    ".npy": "a NumPy array",
    ".npz": "a NumPy .npz archive",
    ".gguf": "a GGUF file",
    ".onnx": "an ONNX model",
    ".msgpack": "a Flax checkpoint",
    ".pkl": "a pickle that torch.save did not write",
    **dict.fromkeys((".h5", ".keras"), "a Keras or HDF5 file"),
    **dict.fromkeys((".zip", ".gz", ".tar"), "a zip, gzip or tar archive"),
}


def unreadable(path: Path) -> str:
    what = OTHER_FORMATS.get(path.suffix.lower(), "neither a safetensors file nor torch.save's")
    return f"{what}: unpack or convert it to safetensors, or save the weights with torch.save"


def is_weight_file(name: str) -> bool:
    return name.lower().endswith(WEIGHT_SUFFIXES) and not _NOT_WEIGHTS.fullmatch(name)


def is_index(name: str) -> bool:
    # A variant's index is called model.safetensors.index.fp16.json.
    return name.endswith(".json") and is_weight_file(name.rpartition(".index.")[0])


def is_model_file(name: str) -> bool:
    return bool(_MODEL_FILE.fullmatch(name)) and (is_weight_file(name) or is_index(name))


def tokenizer_folder(path: Path) -> Path | None:
    """A tokenizer belongs to the model in its folder, not to any file that lies beside it."""
    folder = path.parent if path.is_file() and is_model_file(path.name) else path
    found = folder.is_dir() and any(_TOKENIZER_FILE.fullmatch(p.name) for p in folder.iterdir())
    return folder if found else None
