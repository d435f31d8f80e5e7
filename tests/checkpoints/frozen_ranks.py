"""What two_ranks.py does with frozen and projected tables."""

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_model_state_dict,
    set_model_state_dict,
)
from torch.distributed.fsdp import CPUOffloadPolicy, MixedPrecisionPolicy, fully_shard
from torch.nn.parallel import DistributedDataParallel

from checkpoints.helpers import ROWS, WIDTH, PlainModel, backward, expected, transformer
from primezeta.torch import (
    FirstStepGuard,
    FrozenCodebookEmbedding,
    ProjectedCodebookEmbedding,
    initialize,
    replace_embedding,
    verify_checkpoint,
    verify_model,
)


def ddp_sends_no_table(book):
    scale = 1 + dist.get_rank()
    model = DistributedDataParallel(PlainModel(tokens=FrozenCodebookEmbedding(book, scale)))
    backward(model)
    assert torch.equal(model.module.tok_emb.weight, expected(book, scale))


def ddp_trains_a_tied_head(book):
    replace_embedding(model := PlainModel(tied=True), book, projected=True, tie=True)
    model = DistributedDataParallel(model)
    for _ in range(2):  # The second would raise if the first had left a weight unused.
        backward(model, (dist.get_rank(), 5))
    grad = model.module.lm_head.log_gain.grad
    dist.broadcast(first := grad.clone(), 0)
    assert grad.any()
    assert torch.equal(first, grad)


def rank_0_can_send_the_table(book, mesh):
    options = StateDictOptions(full_state_dict=True, broadcast_from_rank0=True)
    source = PlainModel(tokens=ProjectedCodebookEmbedding(book, WIDTH, 0.5))
    for wrap in (DistributedDataParallel, lambda model: fully_shard(model, mesh=mesh)):
        model = wrap(PlainModel(tokens=ProjectedCodebookEmbedding(book, WIDTH, 0.02)))
        set_model_state_dict(model, {} if dist.get_rank() else source.state_dict(), options=options)
        assert verify_model(model, book, 0.5).verdict == "matches"


def fsdp_in_bfloat16_with_offload(book, mesh):
    options = {"mesh": mesh, "mp_policy": MixedPrecisionPolicy(torch.bfloat16)}
    options["offload_policy"] = CPUOffloadPolicy(pin_memory=False)
    for kind in ("dense", "frozen", "projected", "tied"):
        model = transformer("llama")
        if kind != "dense":
            replace_embedding(model, book, 0.02, projected=kind != "frozen", tie=kind == "tied")
        if kind == "frozen":  # The policy casts only parameters, and what enters a sharded module.
            fully_shard(model.model.layers[0], **options)
        initialize(fully_shard(model, **options), book, 0.5)
        optimizer = torch.optim.AdamW(model.parameters())
        guard = FirstStepGuard(book, 0.5).attach(model, optimizer)
        output = model(ids := torch.tensor([[3, 1, 4]]), labels=ids)
        output.loss.backward()
        optimizer.step()
        assert (output.logits.dtype, guard.receipt.verdict) == (torch.bfloat16, "matches")


def fsdp_from_meta_and_a_checkpoint(book, folder, mesh):
    def build():
        with torch.device("meta"):
            model = PlainModel(tokens=ProjectedCodebookEmbedding(book, WIDTH, 0.02))
        return fully_shard(model, mesh=mesh).to_empty(device="cpu")

    first, second = build(), build()
    for layer in (first.pos_emb, first.mix, first.lm_head):
        layer.reset_parameters()
    optimizer = torch.optim.AdamW(first.parameters())
    FirstStepGuard(book, 0.02).attach(first, optimizer)
    backward(first)
    optimizer.step()
    dcp.save(get_model_state_dict(first), checkpoint_id=folder / "projected")
    assert verify_checkpoint(folder / "projected", book, 0.02).verdict == "matches"
    dcp.load(second.state_dict(), checkpoint_id=folder / "projected")
    assert torch.equal(second(torch.arange(ROWS)), first(torch.arange(ROWS)))


def frozen_tables(book, folder, mesh):
    ddp_sends_no_table(book)
    ddp_trains_a_tied_head(book)
    rank_0_can_send_the_table(book, mesh)
    fsdp_in_bfloat16_with_offload(book, mesh)
    fsdp_from_meta_and_a_checkpoint(book, folder, mesh)
