"""Small facts about torch tensors that reading, installing and verifying share."""

import sys

import torch
from torch import Tensor

from primezeta.errors import InputError

FLOAT_TYPES = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
_INTEGER_TYPES = (torch.int8, torch.int16, torch.int32, torch.int64)
ONE_RANKS_PART = "a DTensor, with only one rank's shards: save with torch.distributed.checkpoint"


def is_sharded(tensor: Tensor) -> bool:
    # Importing the module takes a second, and no DTensor exists until someone has.
    distributed = sys.modules.get("torch.distributed.tensor")
    return distributed is not None and isinstance(tensor, distributed.DTensor)


def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def check_type(dtype: torch.dtype, name: str) -> None:
    if dtype not in FLOAT_TYPES + _INTEGER_TYPES:
        raise InputError(
            f"{name} has type {type_name(dtype)}: a table needs float16, bfloat16, float32, "
            "float64 or a signed integer type"
        )
