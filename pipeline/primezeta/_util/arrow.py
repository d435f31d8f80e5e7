"""NumPy arrays to Arrow and back. A second dimension becomes a fixed-size list.

Both go through buffers, because `pa.array` and `to_numpy` import pandas where it is installed.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def list_type(item: pa.DataType, size: int) -> pa.DataType:
    return pa.list_(pa.field("element", item, nullable=False), size)


def to_arrow(values: NDArray[Any]) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    flat = pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), values.size, [None, buffer])
    if values.ndim == 1:
        return flat
    return pa.FixedSizeListArray.from_arrays(flat, type=list_type(flat.type, values.shape[1]))


def to_numpy(array: pa.Array) -> NDArray[Any]:
    if pa.types.is_fixed_size_list(array.type):
        return to_numpy(array.flatten()).reshape(len(array), -1)
    return np.from_dlpack(array)
