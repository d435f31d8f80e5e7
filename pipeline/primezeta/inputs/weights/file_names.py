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
_TOKENIZER_FILE = re.compile(r"tokenizer\.json|vocab\.(json|txt)|.*\.(model|tiktoken)")
_CONVERT, _UNPACK = "save the embedding as safetensors", "unpack it, and give what it holds"
OTHER_FORMATS = {
    ".npy": f"a NumPy array, which only census and diff read: to verify it, {_CONVERT}",
    ".npz": f"a NumPy .npz archive: {_CONVERT}",
    ".gguf": "a GGUF file: give the checkpoint that it was converted from",
    ".onnx": "an ONNX model: give the checkpoint that it was exported from",
    ".h5": f"an HDF5 file, as Keras writes: {_CONVERT}",
    ".keras": f"a Keras archive: {_CONVERT}",
    ".msgpack": f"a Flax checkpoint: {_CONVERT}",
    ".pkl": "a pickle that torch.save did not write: save the weights with torch.save",
    ".zip": f"a zip archive that torch.save did not write: {_UNPACK}",
    ".gz": f"a gzip file: {_UNPACK}",
    ".tar": f"a tar archive: {_UNPACK}",
}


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
