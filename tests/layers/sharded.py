"""One of the two processes of test_sharding.py: python -m layers.sharded RANK FOLDER."""

import copy
import sys
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import checkpoint as dcp
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_model_state_dict,
    set_model_state_dict,
)
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

import primezeta.nn as pz
from layers.helpers import LAYERS, build, experts

WHOLE = StateDictOptions(full_state_dict=True)


def assert_same_step(model, alone, inputs):
    """Each rank takes one of `inputs`, and gets the gradients of one process that takes both."""
    model(*inputs[dist.get_rank()]).square().sum().backward()
    (sum(alone(*each).square().sum() for each in inputs) / 2).backward()
    for found, wanted in zip(model.parameters(), alone.parameters(), strict=True):
        if wanted.requires_grad:
            whole = getattr(found.grad, "full_tensor", found.grad.clone)()
            assert_close(whole, wanted.grad, rtol=1e-4, atol=1e-5)


def every_layer_trains_saves_and_loads(name, mesh):
    layer, x = build(name)
    alone = nn.Sequential(nn.Linear(4, 4), layer)
    model, half = copy.deepcopy(alone), copy.deepcopy(alone)
    for part in (model[1], model):
        fully_shard(part, mesh=mesh, reshard_after_forward=True)
    assert_same_step(model, alone, [(row,) for row in x])
    torch.optim.AdamW(model.parameters()).step()

    start = copy.deepcopy(alone)
    alone.load_state_dict(get_model_state_dict(model, options=WHOLE))
    assert_close(model(x), alone(x))
    old = start.state_dict()  # As the first two releases saved it.
    old |= {key: old[key].sum() for key in old if key.endswith(("alpha", "log_tau"))}
    set_model_state_dict(model, old, options=WHOLE)
    assert_close(model(x), start(x))

    y = fully_shard(half, mesh=mesh, mp_policy=MixedPrecisionPolicy(torch.bfloat16))(x)
    y.sum().backward()
    assert y.dtype == torch.bfloat16
    assert half[0].weight.grad.full_tensor().isfinite().all()


def an_old_distributed_checkpoint_loads_into_shards(mesh, folder):
    old = {"alpha": torch.tensor(0.5), "log_tau": torch.tensor(0.25)}
    dcp.save(old, checkpoint_id=folder)
    layer = fully_shard(pz.ResidualPESiLU(learn_tau=True), mesh=mesh)
    dcp.load({key: layer.state_dict()[key] for key in old}, checkpoint_id=folder)
    assert [layer.alpha.full_tensor().item(), layer.log_tau.full_tensor().item()] == [0.5, 0.25]


def ranks_that_open_other_experts_agree(wrap):
    torch.manual_seed(0)
    alone, x = pz.PrimeMoE(experts(), mode="attenuation", top_k=1), torch.randn(2, 5, 4)
    inputs = [(x[0], torch.tensor([[0.0, 9, 9]])), (x[1], torch.tensor([[9.0, 0, 9]]))]
    assert_same_step(wrap(copy.deepcopy(alone)), alone, inputs)


if __name__ == "__main__":
    rank, store = int(sys.argv[1]), Path(sys.argv[2], "store").as_uri()
    torch.set_num_threads(1)
    dist.init_process_group("gloo", store, timedelta(minutes=5), 2, rank)
    mesh = init_device_mesh("cpu", (2,))
    for name in LAYERS:
        every_layer_trains_saves_and_loads(name, mesh)
    an_old_distributed_checkpoint_loads_into_shards(mesh, Path(sys.argv[2], "old"))
    ranks_that_open_other_experts_agree(lambda model: fully_shard(model, mesh=mesh))
    ranks_that_open_other_experts_agree(DistributedDataParallel)
    dist.destroy_process_group()
