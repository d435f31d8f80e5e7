"""Write scaled rows into a weight, whole or sharded."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from primezeta.inputs.weights.values import is_sharded, row_chunks, scaled
from primezeta.tables.assign.roots import Roots, table_from_roots

_KEEP = 1  # No table has this value, so it can mark the extra rows.


@torch.no_grad()
def fill_weight(weight: Tensor, roots: Roots, magnitude: float, padding_row: int | None) -> None:
    """Overwrite the first rows of `weight` in place, so that whatever is tied to it stays tied."""
    if is_sharded(weight):
        _fill_shard(weight, roots, magnitude, padding_row)
        return
    for rows in row_chunks(len(roots), weight.shape[1], "Installing the table"):
        weight[rows].copy_(scaled(table_from_roots(roots[rows]), magnitude, weight.dtype))
    if padding_row is not None:
        weight[padding_row].zero_()


def _fill_shard(weight: Tensor, roots: Roots, magnitude: float, padding_row: int | None) -> None:
    from torch.distributed.tensor import DTensor, distribute_tensor

    assert isinstance(weight, DTensor)
    table = np.full(tuple(weight.shape), _KEEP, np.int8)
    table_from_roots(roots, out=table[: len(roots)])
    if padding_row is not None:
        table[padding_row] = 0
    # Every rank has the table, so torch need send nothing. Before 2.7 it sends rank 0's anyway.
    options: dict[str, Any] = {"src_data_rank": None} if torch.__version__ >= "2.7" else {}
    part = distribute_tensor(
        torch.from_numpy(table), weight.device_mesh, weight.placements, **options
    ).to_local()
    shard = weight.to_local()
    for rows in row_chunks(len(shard), weight.shape[1], "Installing the table"):
        values = scaled(part[rows].cpu().numpy(), magnitude, shard.dtype).to(shard.device)
        shard[rows] = torch.where(part[rows] == _KEEP, shard[rows], values)
