"""Every layer behaves like torch's own."""

import copy
import io
import pickle

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.func import functional_call, grad, jacfwd, jacrev, jvp, vmap
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

from layers.helpers import LAYERS, build, value_and_slope

pytestmark = pytest.mark.parametrize("name", LAYERS)


def test_state_dict_pickle_and_deepcopy(name):
    layer, x = build(name)
    for parameter in layer.parameters():
        parameter.data.add_(0.05)
    restored = LAYERS[name]()
    restored.load_state_dict(layer.state_dict())
    for twin in (restored, pickle.loads(pickle.dumps(layer)), copy.deepcopy(layer)):
        assert torch.equal(twin(x), layer(x))
    assert type(layer).__name__ in repr(layer)


def test_meta_construction(name):
    layer, x = build(name)
    with torch.device("meta"):
        empty = LAYERS[name]()
    assert all(parameter.is_meta for parameter in empty.parameters())
    assert empty(x.to("meta")).shape == layer(x).shape

    assigned = copy.deepcopy(empty)
    assigned.load_state_dict(layer.state_dict(), assign=True)
    assert torch.equal(assigned(x), layer(x))

    empty.to_empty(device="cpu")
    for parameter in empty.parameters():
        nn.init.constant_(parameter, torch.nan)
    for module in empty.modules():
        if hasattr(module, "reset_parameters"):
            module.reset_parameters()
    assert empty(x).isfinite().all()
    empty.load_state_dict(layer.state_dict())
    assert torch.equal(empty(x), layer(x))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_output_has_the_type_of_the_input(name, dtype):
    layer, x = build(name, dtype)
    y = layer(x.requires_grad_())
    y.sum().backward()
    assert y.dtype == dtype
    assert x.grad.isfinite().all()
    rounding = 4 * torch.finfo(dtype).eps
    assert_close(y.double(), layer.double()(x.double()), rtol=rounding, atol=rounding)


def test_casts_do_not_round_the_constants(name):
    layer, x = build(name, torch.float64)
    cast = copy.deepcopy(layer).bfloat16().half().double()
    cast.load_state_dict(layer.state_dict())
    assert torch.equal(cast(x), layer(x))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast(name, dtype):
    layer, x = build(name)
    model = nn.Sequential(nn.Linear(4, 4), layer)
    with torch.autocast("cpu", dtype):
        y = model(x)
    y.sum().backward()
    assert y.dtype == dtype
    assert model[0].weight.grad.isfinite().all()
    assert_close(y.float(), model(x), rtol=0.05, atol=0.05)


def test_shapes_strides_and_modes(name):
    layer, x = build(name)
    y = layer(x)
    assert_close(layer(x[0]), y[0])
    assert_close(layer(x[None, None]), y[None, None])
    assert_close(layer(x.transpose(0, 2).contiguous().transpose(0, 2)), y)
    assert layer(x[:0]).shape == y[:0].shape
    with torch.inference_mode():
        assert torch.equal(layer.eval()(x), y)


def test_every_parameter_is_learned(name):
    layer, x = build(name, torch.float64)
    parameters = {key: value for key, value in layer.named_parameters() if value.requires_grad}

    def call(x, *values):
        return functional_call(layer, dict(zip(parameters, values, strict=True)), x)

    inputs = (x.requires_grad_(), *parameters.values())
    assert gradcheck(call, inputs, fast_mode=True, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(call, inputs, fast_mode=True, check_fwd_over_rev=True)


def test_vmap(name):
    layer, x = build(name)
    assert_close(vmap(layer)(x), layer(x))
    x.requires_grad_()
    (expected,) = torch.autograd.grad(layer(x).square().sum(), x)
    assert_close(vmap(grad(lambda row: layer(row).square().sum()))(x), expected)


def test_forward_mode_with_dual_tensors(name):
    layer, x = build(name)
    direction = torch.randn_like(x)
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(layer(forward_ad.make_dual(x, direction))).tangent
    assert_close(tangent, torch.autograd.functional.jvp(layer, x, direction)[1])
    assert_close(tangent, jvp(layer, (x,), (direction,))[1])


def test_third_derivatives_agree_by_every_route(name):
    layer, x = build(name)
    direction = torch.randn_like(x)

    def along(t):
        return layer(x + t * direction).sin().sum()

    def derivative(order, at):
        result = along(at.requires_grad_())
        for _ in range(order):
            (result,) = torch.autograd.grad(result, at, create_graph=True)
        return result.item()

    by_autograd = derivative(3, torch.zeros(1))
    with torch.no_grad():
        forward = jacfwd(jacfwd(jacfwd(along)))(torch.zeros(1)).item()
    mixed = jacrev(jacfwd(jacrev(along)))(torch.zeros(1)).item()

    # One difference of the second derivative, which gradgradcheck has checked. Three differences
    # of the value would magnify its rounding by 1 / step³.
    layer, x, step = layer.double(), x.double(), 1e-6
    after, before = (derivative(2, torch.tensor([t], dtype=x.dtype)) for t in (step, -step))
    by_difference = (after - before) / (2 * step)
    assert [by_autograd, forward, mixed] == pytest.approx(3 * [by_difference], rel=1e-3, abs=1e-4)


def test_a_trace_serves_other_inputs(name):
    layer, x = build(name)
    traced = make_fx(layer)(x)
    assert "primezeta" not in traced.code
    assert_close(traced(-3 * x), layer(-3 * x))


@pytest.mark.filterwarnings("ignore:.*torch.jit.*:DeprecationWarning")
def test_a_script_can_be_saved_and_gives_the_same_values_and_slopes(name):
    layer, x = build(name)
    model, file = nn.Sequential(layer), io.BytesIO()
    torch.jit.save(torch.jit.script(model), file)
    assert model[0] is layer
    loaded = torch.jit.load(io.BytesIO(file.getvalue()))
    for inputs in (x, -3 * x[0]):
        assert_close(value_and_slope(loaded, inputs), value_and_slope(layer, inputs))


def test_nan_is_not_hidden(name):
    layer, x = build(name)
    assert layer(torch.full_like(x, torch.nan)).isnan().all()
