"""One of the two processes of test_distributed.py: python two_ranks.py RANK CODEBOOK FOLDER."""

import sys
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.tensor import Shard
from torch.nn.parallel import DistributedDataParallel

import primezeta
from checkpoints.frozen_ranks import frozen_tables
from checkpoints.helpers import ROWS, PlainModel, backward, expected
from primezeta.torch import CodebookEmbedding, FirstStepGuard, initialize, verify_model


def ddp(book, folder):
    model = DistributedDataParallel(PlainModel(tied=True))
    with pytest.raises(primezeta.InputError, match="freeze it before wrapping"):
        initialize(model, book, 0.02, freeze=True)
    initialize(torch.compile(model, backend="eager"), book, 0.02)
    assert torch.equal(model.module.lm_head.weight, expected(book))
    assert verify_model(model, book, 0.02).tensor.name == "module.tok_emb.weight"
    torch.save({"model": model.state_dict()}, folder / f"ddp{dist.get_rank()}.pt")


def first_fsdp_is_refused(book):
    model = FullyShardedDataParallel(PlainModel(), device_id=torch.device("cpu"))
    with pytest.raises(primezeta.InputError, match="flattens the embedding"):
        initialize(model, book, 0.02)


def fsdp_training(book, folder, mesh):
    model = fully_shard(PlainModel(tied=True), mesh=mesh, reshard_after_forward=False)
    with torch.no_grad():
        model(torch.tensor([1]))  # Leaves gathered copies in place of the shards.
    initialize(model, book, 0.02)
    assert model.lm_head.weight is model.tok_emb.weight
    assert torch.equal(model.tok_emb.weight.to_local(), expected(book).chunk(2)[dist.get_rank()])
    optimizer = torch.optim.AdamW(model.parameters())
    dcp.save({"model": model.state_dict(), "step": 0}, checkpoint_id=folder / "step0")
    torch.save(model.state_dict(), folder / f"shards{dist.get_rank()}.pt")

    guard = FirstStepGuard(book, 0.02, receipt_path=folder / "receipt.json").attach(
        model, optimizer
    )
    backward(model)
    optimizer.step()
    assert guard.receipt.verdict == "matches"
    weights, moments = get_state_dict(model, optimizer)
    dcp.save({"model": weights, "optim": moments, "step": 1}, checkpoint_id=folder / "step1")


def fsdp_layouts(book, folder, mesh):
    """An odd number of rows, split by rows and by columns."""
    options = {"padding_row": 200, "allow_extra_rows": True}
    for dim in (0, 1):
        model = PlainModel(ROWS + 3).bfloat16()
        wanted = torch.cat([expected(book, dtype=torch.bfloat16), model.tok_emb.weight[ROWS:]])
        wanted[200] = 0
        fully_shard(model.tok_emb, mesh=mesh, shard_placement_fn=lambda _, dim=dim: Shard(dim))
        initialize(model, book, 0.02, freeze=True, **options)
        assert torch.equal(model.tok_emb.weight.full_tensor(), wanted)
        assert not model.tok_emb.weight.requires_grad
        assert verify_model(model, book, 0.02, **options).tensor.extra_rows == 3
        dcp.save(model.state_dict(), checkpoint_id=folder / f"split{dim}")


def fsdp_from_meta(book, mesh):
    with torch.device("meta"):
        model = fully_shard(PlainModel(tokens=CodebookEmbedding(book, 0.02)), mesh=mesh)
    for call in (initialize, verify_model):
        with pytest.raises(primezeta.InputError, match="meta tensor"):
            call(model, book)
    model.to_empty(device="cpu")
    model.tok_emb.reset_parameters()
    assert verify_model(model, book, 0.02).verdict == "matches"
    # A fault on one rank must stop both, or the other would wait for it.
    if dist.get_rank() == 1:
        model.tok_emb.weight.data.to_local()[0, 8] += 1
    with pytest.raises(primezeta.VerificationError, match=f"token {ROWS // 2}, block 1"):
        verify_model(model, book)


def main(rank, codebook, folder):
    # FSDP2 calls these on any device, but older torch has them only for a GPU.
    for method in ("record_event", "wait_event"):
        if not hasattr(torch.cpu.Stream, method):
            setattr(torch.cpu.Stream, method, lambda *_: None)
    store = dist.FileStore(str(folder / "store"), 2)
    dist.init_process_group(
        "gloo", store=store, rank=rank, world_size=2, timeout=timedelta(minutes=3)
    )
    torch.manual_seed(0)
    book, mesh = primezeta.load(codebook), init_device_mesh("cpu", (2,))
    ddp(book, folder)
    first_fsdp_is_refused(book)
    fsdp_training(book, folder, mesh)
    fsdp_layouts(book, folder, mesh)
    fsdp_from_meta(book, mesh)
    frozen_tables(book, folder, mesh)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]))
