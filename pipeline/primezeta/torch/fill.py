"""Write scaled rows into a weight, whole or sharded."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from primezeta._util.chunks import row_chunks
from primezeta._util.terminal import progress
from primezeta.inputs.weights.tensors import is_sharded
from primezeta.tables.assign.roots import Table
from primezeta.torch.values import scaled


@torch.no_grad()
def fill_weight(weight: Tensor, table: Table, scale: float, padding_row: int | None) -> None:
    """Overwrite the first rows of `weight` in place, so that whatever is tied to it stays tied."""
    if is_sharded(weight):
        _fill_shard(weight, table, scale, padding_row)
        return
    for rows in progress(row_chunks(len(table), table.shape[1], 2**18), "Installing the table"):
        weight[rows].copy_(scaled(table[rows], scale, weight.dtype))
    if padding_row is not None:
        weight[padding_row].zero_()


def _fill_shard(weight: Any, table: Table, scale: float, padding_row: int | None) -> None:
    from torch.distributed.tensor import distribute_tensor

    padded = torch.from_numpy(np.pad(table, ((0, len(weight) - len(table)), (0, 0))))
    is_ours = torch.arange(len(weight), device="cpu")[:, None] < len(table)
    if padding_row is not None:
        padded[padding_row], is_ours[padding_row] = 0, True
    # Every rank has the table, so torch need send nothing. Before 2.7 it sends rank 0's anyway.
    options: dict[str, Any] = {"src_data_rank": None} if torch.__version__ >= "2.7" else {}
    part, is_ours = (
        distribute_tensor(whole, weight.device_mesh, weight.placements, **options).to_local().cpu()
        for whole in (padded, is_ours.expand(weight.shape))
    )
    shard = weight.to_local()  # With CPU offload, this is not on the mesh's device.
    for rows in progress(row_chunks(*shard.shape), "Installing the table"):
        values = scaled(part[rows].numpy(), scale, shard.dtype)
        shard[rows] = torch.where(is_ours[rows], values, shard[rows].cpu())
