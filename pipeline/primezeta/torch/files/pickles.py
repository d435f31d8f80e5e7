"""Load what `torch.save` wrote, without running anything that the file names."""

import pickle
import re
import warnings
from io import BytesIO
from pathlib import Path
from typing import Any

import torch

from primezeta.errors import DamagedFileError, InputError
from primezeta.terminal import printable


class Inert:
    """Stands in for a class in a pickle: it keeps the state that it is given, and does nothing."""

    state: Any = None

    def __new__(cls, *_: object) -> "Inert":
        return super().__new__(cls)

    def __setstate__(self, state: object) -> None:
        self.state = state


class _PlainDict:
    """A class, since a pickle makes a subclass of dict by calling its `__new__`."""

    def __new__(cls, *_: object) -> Any:
        return {}


def _plain_list(*_: object) -> list[Any]:
    return []


# What trainers commonly save beside the weights. Not even these are imported or called.
_HARMLESS = {
    "argparse": "Namespace",
    "builtins": "bool bytes dict float frozenset int list range slice str tuple",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "fractions": "Fraction",
    "numpy": "dtype ndarray",
    "numpy._core.multiarray": "_reconstruct scalar",
    "numpy.core.multiarray": "_reconstruct scalar",
    "omegaconf.base": "ContainerMetadata Metadata",
    "omegaconf.dictconfig": "DictConfig",
    "omegaconf.listconfig": "ListConfig",
    "omegaconf.nodes": "AnyNode BooleanNode BytesNode FloatNode IntegerNode PathNode StringNode",
    "pathlib": "Path PosixPath PurePosixPath PureWindowsPath WindowsPath",
    "pathlib._local": "Path PosixPath PurePosixPath PureWindowsPath WindowsPath",
    "torch.torch_version": "TorchVersion",
    "types": "SimpleNamespace",
    "typing": "Any",
    "uuid": "UUID",
}
_DICTS = (
    "collections.defaultdict",
    "lightning.fabric.utilities.data.AttributeDict",
    "lightning.pytorch.utilities.parsing.AttributeDict",
    "lightning_fabric.utilities.data.AttributeDict",
    "pytorch_lightning.utilities.parsing.AttributeDict",
)
_STAND_INS: list[Any] = [
    *((Inert, f"{module}.{name}") for module, names in _HARMLESS.items() for name in names.split()),
    # The pickle goes on to fill these, which torch allows only for plain containers.
    *((_PlainDict, name) for name in _DICTS),
    (_plain_list, "collections.deque"),
]


def refusal(where: object, name: str) -> InputError:
    return InputError(
        f"{where} refers to {printable(name)}, which is not on the list of harmless classes. "
        "Loading it could run code: save the weights alone, as a state_dict or as safetensors"
    )


def load_safely(source: Path | BytesIO, where: object, *, mmap: bool = False) -> Any:
    """`torch.load` with torch's restricted unpickler, and short errors that name `where`."""
    try:
        with torch.serialization.safe_globals(_STAND_INS), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return torch.load(source, map_location="cpu", weights_only=True, mmap=mmap)
    except PermissionError:
        raise
    except Exception as error:  # A damaged pickle can fail in any way.
        raise _explained(error, where) from None


def _explained(error: Exception, where: object) -> InputError:
    text = str(error)
    if isinstance(error, pickle.UnpicklingError):
        if named := re.search(r"GLOBAL (.+?) (was not an allowed|whose module)", text, re.DOTALL):
            return refusal(where, named[1])
        if "DTensor" in text:
            return InputError(
                f"{where} holds DTensors, which are one rank's shards: save the model with "
                "torch.distributed.checkpoint"
            )
        if f"Unsupported operand {pickle.FRAME[0]}" in text:
            return InputError(
                f"{where} uses pickle protocol 4 or later, which torch cannot load safely: "
                "save it with torch.save and its default protocol"
            )
    if isinstance(error, MemoryError):
        return InputError(f"{where} is damaged, or needs more memory than there is")
    if "TorchScript" in text:
        return InputError(f"{where} is a TorchScript program: save its state_dict instead")
    return DamagedFileError(f"{where} is truncated or damaged, or torch.save did not write it")
