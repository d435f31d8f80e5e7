"""Load what `torch.save` wrote, without running anything that the file names."""

import pickle
import re
import warnings
from collections import OrderedDict
from io import BytesIO
from pathlib import Path
from typing import Any, NoReturn

import torch

from primezeta._util.terminal import printable
from primezeta.errors import DamagedFileError, InputError
from primezeta.inputs.weights.tensors import ONE_RANKS_PART

_MOST_NAMES = 256
_UNKNOWN_NAME = re.compile(r"GLOBAL (.+?) (was not an allowed|whose module)", re.DOTALL)


class Inert:
    """Stands in for a class in a pickle: it keeps what it is given, and does nothing."""

    state: Any = None
    arguments: tuple[object, ...] = ()

    def __new__(cls, *arguments: object) -> "Inert":
        instance = super().__new__(cls)
        instance.arguments = arguments
        return instance

    def __setstate__(self, state: object) -> None:
        self.state = state


def float_array_shape(value: object) -> tuple[int, ...] | None:
    """The shape of the NumPy array of floats that `value` stands in for, if it does."""
    match value:
        case Inert(state=(_, tuple(shape), Inert(arguments=(str(kind), *_)), _, _)):
            if kind.startswith("f") and all(type(size) is int and size for size in shape):
                return shape
    return None


class _PlainDict:
    """A class, since a pickle makes a subclass of dict by calling its `__new__`."""

    def __new__(cls, *_: object) -> Any:
        return OrderedDict()  # Unlike a dict, it takes attributes too.


# Calls that only make data, though they are not spelt like classes.
_DATA_MAKERS = re.compile(
    r"(builtins|__builtin__)\.(bool|bytes|dict|float|frozenset|int|list|object|range|set|slice|str"
    r"|tuple|xrange)|datetime\.\w+|functools\.partial|copy_?reg\._reconstructor"
    r"|numpy\.(dtype|ndarray|_?core\.multiarray\.(_reconstruct|scalar)|random\.[\w.]+)"
    r"|torch\.serialization\._get_layout"
)
_DICTS = re.compile(r"collections\.(defaultdict|OrderedDict)|.*\.(Attr|Attribute|Easy)Dict")


def _is_class_name(name: str) -> bool:
    return name.rpartition(".")[2].lstrip("_")[:1].isupper()


def stand_in(name: str, where: object) -> Any:
    """What a pickle gets in place of the class or function that it names. Nothing is imported.

    Each is made afresh, so that nothing the pickle does to it outlives this file.
    """
    # The pickle goes on to fill these two, which torch allows only for plain containers.
    if _DICTS.fullmatch(name):
        return type(printable(name), (_PlainDict,), {})
    if name == "collections.deque":
        return lambda *_: []
    if name in ("builtins.getattr", "__builtin__.getattr"):
        # A pickle names an inner class in this way, or an enum's member.
        return lambda owner, member: owner if _is_class_name(str(member)) else Inert()
    if _is_class_name(name) or _DATA_MAKERS.fullmatch(name):
        return type(printable(name), (Inert,), {})

    def refuse(*_: object) -> NoReturn:
        raise _refusal(where, name)

    # To mention a function, as settings do with an activation, is harmless. To call it is not.
    return refuse


def _refusal(where: object, name: str) -> InputError:
    return InputError(
        f"{where} refers to {printable(name)}, which is not on the list of what can be read as "
        "plain data. Loading it could run code: save the weights alone, as a state_dict or as "
        "safetensors"
    )


def load_safely(source: Path | BytesIO, where: object, *, mmap: bool = False) -> Any:
    """`torch.load` with torch's restricted unpickler, and short errors that name `where`."""
    stand_ins: dict[str, Any] = {}
    while True:
        allowed: list[Any] = [(value, name) for name, value in stand_ins.items()]
        try:
            with torch.serialization.safe_globals(allowed), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return torch.load(source, map_location="cpu", weights_only=True, mmap=mmap)
        except (PermissionError, InputError):
            raise
        except Exception as error:  # A damaged pickle can fail in any way.
            named = isinstance(error, pickle.UnpicklingError) and _UNKNOWN_NAME.search(str(error))
            if not named:
                raise _explained(error, where, list(stand_ins)) from None
        # torch stops at the first name that it does not know, and leaves out "builtins.".
        name = named[1] if "." in named[1] else f"builtins.{named[1]}"
        if name in stand_ins or len(stand_ins) == _MOST_NAMES:
            raise _refusal(where, name)
        stand_ins[name] = stand_in(name, where)
        if isinstance(source, BytesIO):
            source.seek(0)


def _explained(error: Exception, where: object, replaced: list[str]) -> InputError:
    text = str(error)
    if "DTensor" in text:
        return InputError(f"{where} holds {ONE_RANKS_PART}")
    if f"Unsupported operand {pickle.FRAME[0]}" in text:
        return InputError(f"{where} uses pickle protocol 4 or later: save it with torch's default")
    if isinstance(error, MemoryError):
        return InputError(f"{where} is damaged, or needs more memory than there is")
    if "TorchScript" in text:
        return InputError(f"{where} is a TorchScript program: save its state_dict instead")
    # A stand-in cannot play a method, a tensor's subclass, or a container with code of its own.
    text = text.replace("unrecognized function", "builtins.getattr")
    if blamed := [name for name in replaced if name in text]:
        return _refusal(where, blamed[-1])
    maybe = f", or refers to {printable(replaced[-1])}, which needs its code" if replaced else ""
    return DamagedFileError(f"{where} is truncated, damaged or not from torch.save{maybe}")
