"""A `state_dict` fits only a layer that computes what its own did."""

import copy
from functools import partial

import accelerate
import numpy as np
import pytest
import torch
from safetensors.torch import load, save
from torch import nn
from torch.distributed import checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

import primezeta.nn as pz
from layers.helpers import LAYERS, build, experts
from primezeta import InputError

gate = partial(pz.PrimeGate, 2)
positions = partial(pz.ZetaPositionalEncoding, 4)
grammar = partial(pz.FeatureGrammar, 2, bound=9)


@pytest.mark.parametrize(
    ("make", "other"),
    [
        (pz.PESiLU, {"primes": (2, 3)}),
        (pz.PESiLU, {"tau": 3.0000001}),
        (pz.PESiLU, {"learn_tau": True}),
        (partial(pz.ResidualPESiLU, learn_tau=True), {"primes": (2, 3, 5, 7, 13)}),
        (pz.PrimeEulerGate, {"eps": 0.1}),
        (pz.SigmoidSiLU, {"slope": 1}),
        (pz.ResidualSigmoidSiLU, {"shift": 0}),
        (pz.ConstraintGate, {"combine": "gate"}),
        (pz.ConstraintGate, {"activation": nn.ReLU()}),
        (pz.MultiplicativeLoss, {"gamma": 2}),
        (gate, {"primes": (3, 2)}),
        (gate, {"mode": "attenuation"}),
        (gate, {"normalize": "sum"}),
        (gate, {"threshold": np.float32(0.1)}),
        (gate, {"top_k": 1}),
        (gate, {"dim": 0}),
        (partial(gate, score=0.5), {"score": 0.25}),
        (partial(gate, score=torch.ones(2)), {"score": torch.zeros(2)}),
        (partial(pz.ZetaDrop, 100), {"primes": range(2, 102), "allow_nonprime": True}),
        (partial(pz.PrimeLoRA, nn.Linear(4, 4), 2), {"alpha": 4}),
        (partial(pz.PrimeMoE, experts()), {"tau": 1}),
        (partial(pz.PrimeBlockLayer, 4, 4, 2), {"activation": torch.tanh}),
        (partial(pz.FallingScore, torch.abs), {"v_max": 2}),
        (grammar, {"include_constant": False}),
        (positions, {"zero_stride": 2}),
        (positions, {"form": "rotary"}),
        (positions, {"layout": "half"}),
    ],
)
def test_other_settings_are_refused_even_without_strict(make, other):
    state = load(save(nn.Sequential(make(**other)).state_dict()))
    nn.Sequential(make(**other)).load_state_dict(state)
    with pytest.raises(InputError, match=r"for 0 was saved with .* \(here "):
        nn.Sequential(make()).load_state_dict(state, strict=False)


def test_another_class_is_refused_and_a_subclass_is_not():
    class Mine(pz.PESiLU):
        pass

    Mine().load_state_dict(pz.PESiLU().state_dict())
    with pytest.raises(RuntimeError, match=r"layer PESiLU \(here EulerGate\)"):
        pz.EulerGate().load_state_dict(pz.PESiLU().state_dict())


def test_a_refusal_leaves_the_weights_and_says_how_to_overrule_it():
    layer, state = pz.ResidualPESiLU(alpha=0.5), pz.ResidualPESiLU(tau=2, alpha=2).state_dict()
    with pytest.raises(InputError, match=r"tau 2\.0 \(here 3\.0\).*leave out the key _extra_state"):
        layer.load_state_dict(state)
    assert layer.alpha == 0.5
    del state["_extra_state"]
    layer.load_state_dict(state)
    assert (layer.alpha, list(state)) == (2, ["alpha"])


def test_where_a_learned_value_started_does_not_matter():
    layer = pz.PrimeGate(2, nn.Parameter(torch.ones(())), tau=1, learn_tau=True)
    layer.load_state_dict(gate(nn.Parameter(torch.zeros(())), learn_tau=True).state_dict())
    assert (layer.tau.item(), layer.score.item()) == pytest.approx((3, 0))


def test_a_layer_that_is_given_its_score_in_each_call_takes_any_state():
    assert gate().load_state_dict(gate(0.5).state_dict()).missing_keys == []


@pytest.mark.parametrize("place", ["cpu", "disk"])
@pytest.mark.parametrize("kind", [pz.PESiLU, pz.ResidualPESiLU])
def test_accelerate_loads_a_model_into_empty_weights(tmp_path, kind, place):
    def make():
        return nn.Sequential(nn.Linear(4, 4), kind(), nn.Linear(4, 4))

    model, x, path = make(), torch.linspace(-2, 2, 4), tmp_path / "model.safetensors"
    path.write_bytes(save(model.state_dict(), {"format": "pt"}))
    with accelerate.init_empty_weights():
        empty = make()
    places = {"0": "cpu", "1": place, "2": place}
    loaded = accelerate.load_checkpoint_and_dispatch(
        empty, str(path), places, offload_folder=tmp_path / "offload"
    )
    assert torch.equal(loaded(x), model(x))
    assert loaded.state_dict().keys() == model.state_dict().keys()


@pytest.mark.parametrize("places", [{"": "cpu"}, {"0": "disk", "1": "cpu"}])
def test_accelerate_does_not_load_other_settings_of_the_same_length(tmp_path, places):
    saved, path = nn.Sequential(nn.Linear(4, 4), pz.PESiLU(tau=2)), tmp_path / "model.safetensors"
    path.write_bytes(save(saved.state_dict(), {"format": "pt"}))
    other = nn.Sequential(nn.Linear(4, 4), pz.PESiLU(tau=3))
    with pytest.raises(InputError, match=r"tau 2\.0 \(here 3\.0\)"):
        accelerate.load_checkpoint_and_dispatch(other, str(path), places, offload_folder=tmp_path)


@pytest.mark.parametrize("assign", [False, True])
def test_scalars_that_were_saved_without_an_axis_gain_one(assign):
    layer = pz.ResidualPESiLU(learn_tau=True)
    layer.load_state_dict({"alpha": torch.tensor(2.0), "log_tau": torch.tensor(0.0)}, assign=assign)
    assert (layer.alpha.tolist(), layer.log_tau.tolist(), layer.tau.tolist()) == ([2], [0], 1)


def old_and_new():
    """A model whose scalars have no axis, as in the first two releases, and one of today's."""
    old, new = (nn.Sequential(nn.Linear(3, 1), pz.ResidualPESiLU(learn_tau=True)) for _ in "ab")
    old[1].alpha, old[1].log_tau = nn.Parameter(torch.tensor(0.5)), nn.Parameter(torch.tensor(0.2))
    return old, new


def step(model, optimizer):
    optimizer.zero_grad()
    (loss := model(torch.ones(3)).sum()).backward()
    optimizer.step()
    return loss.item()


@pytest.mark.parametrize("foreach", [False, True])
@pytest.mark.parametrize(
    "name", ["AdamW", "SGD", "NAdam", "ASGD", "RMSprop", "Rprop", "Adagrad", "Adafactor"]
)
def test_an_old_optimizer_state_trains_on(name, foreach):
    make = partial(getattr(torch.optim, name), foreach=foreach)
    make = partial(make, momentum=0.9) if name == "SGD" else make
    old, new = old_and_new()
    step(old, unbroken := make(old.parameters()))
    new.load_state_dict(old.state_dict())
    (optimizer := make(new.parameters())).load_state_dict(copy.deepcopy(unbroken.state_dict()))
    for _ in range(3):
        assert step(new, optimizer) == pytest.approx(step(old, unbroken))
    assert new[1].alpha.tolist() == pytest.approx([old[1].alpha.item()])
    shapes = [
        [value.shape for value in each.state[model[0].bias].values()]
        for each, model in ((optimizer, new), (unbroken, old))
    ]
    assert shapes[0] == shapes[1]


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_an_old_distributed_checkpoint_trains_on(tmp_path):
    old, new = old_and_new()
    step(old, unbroken := torch.optim.AdamW(old.parameters()))
    dcp.save(dict(enumerate(get_state_dict(old, unbroken))), checkpoint_id=tmp_path)
    optimizer = torch.optim.AdamW(new.parameters())
    dcp.load(state := dict(enumerate(get_state_dict(new, optimizer))), checkpoint_id=tmp_path)
    set_state_dict(new, optimizer, model_state_dict=state[0], optim_state_dict=state[1])
    for _ in range(3):
        assert step(new, optimizer) == pytest.approx(step(old, unbroken))
    assert new[1].alpha.tolist() == pytest.approx([old[1].alpha.item()])


@pytest.mark.parametrize("place", ["cpu", "disk"])
def test_accelerate_loads_an_old_file(tmp_path, place):
    (old, new), path = old_and_new(), tmp_path / "model.safetensors"
    path.write_bytes(save(old.state_dict(), {"format": "pt"}))
    places = {"0": "cpu", "1": place}
    accelerate.load_checkpoint_and_dispatch(new, str(path), places, offload_folder=tmp_path)
    assert torch.equal(new(torch.ones(3)), old(torch.ones(3)))


@pytest.mark.filterwarnings("error:.*_extra_state")
@pytest.mark.parametrize("name", LAYERS)
def test_a_state_survives_safetensors_casts_and_averaging(name):
    layer, _ = build(name)
    state = load(save(layer.state_dict()))
    for change in (
        torch.Tensor.bfloat16,
        lambda tensor: 0.3 * tensor + 0.7 * tensor,
        lambda tensor: sum([tensor] * 3) / 3,
        lambda tensor: torch.stack([tensor] * 3).mean(0),
        lambda tensor: tensor.clone().mul_(0.999).add_(tensor, alpha=0.001),
        lambda tensor: tensor.clone().copy_(0.9998 * tensor + (1 - 0.9998) * tensor),
    ):
        result = layer.load_state_dict({key: change(tensor) for key, tensor in state.items()})
        assert (result.missing_keys, result.unexpected_keys) == ([], [])


@pytest.mark.parametrize(
    "change", [torch.zeros_like, lambda t: 0.8 * t, lambda t: t / 0, lambda t: t[None], str]
)
def test_a_record_that_cannot_be_read_is_named_and_the_weights_load(change):
    layer, state = pz.ResidualPESiLU(), pz.ResidualPESiLU(alpha=2).state_dict()
    with pytest.warns(UserWarning, match="_extra_state for ResidualPESiLU cannot be read"):
        layer.load_state_dict(state | {"_extra_state": change(state["_extra_state"])})
    assert layer.alpha == 2
