"""Name the formats that people mistake for checkpoints which we read."""

import pickle
import zipfile
from contextlib import suppress
from pathlib import Path

_CONVERT = "save the embedding as safetensors"
_UNPACK = "unpack it, and give what it holds"
_BY_SUFFIX = {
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
_BY_START = {b"\x93NUMPY": ".npy", b"GGUF": ".gguf", b"\x89HDF": ".h5", b"\x1f\x8b": ".gz"}
_TAR_MAGIC, _TAR_MAGIC_OFFSET = b"ustar", 257
# The number that torch 1.5 and earlier pickled first.
_OLD_TORCH_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")


def format_by_suffix(path: Path) -> str | None:
    return _BY_SUFFIX.get(path.suffix.lower())


def foreign_format(path: Path, start: bytes) -> str | None:
    """What a file that is not safetensors is, with advice. None if torch.save may have made it."""
    if start.startswith(b"PK\x03\x04"):
        # torch's loader explains an archive that is damaged.
        with suppress(Exception), zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            if not any(name.endswith("data.pkl") for name in names):
                arrays = all(name.endswith(".npy") for name in names)
                return (
                    _BY_SUFFIX[".npz"] if arrays else format_by_suffix(path) or _BY_SUFFIX[".zip"]
                )
        return None
    if start.startswith(pickle.PROTO):
        return None if _OLD_TORCH_MAGIC in start else _BY_SUFFIX[".pkl"]
    if start.startswith(_TAR_MAGIC, _TAR_MAGIC_OFFSET):
        return _BY_SUFFIX[".tar"]
    known = [_BY_SUFFIX[suffix] for magic, suffix in _BY_START.items() if start.startswith(magic)]
    if path.suffix.lower() in (".onnx", ".msgpack"):  # These have no signature.
        known.append(_BY_SUFFIX[path.suffix.lower()])
    return known[0] if known else "neither a safetensors file nor one that torch.save wrote"
