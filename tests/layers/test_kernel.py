"""The CPU kernel against the tensor operations, and in the places where users run it."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from numba.core.errors import TypingError
from torch.autograd import forward_ad
from torch.func import vmap
from torch.testing import assert_close
from torch.utils.checkpoint import CheckpointError, checkpoint
from torch.utils.data import DataLoader

import primezeta.nn as pz
from layers.helpers import value_and_slope
from primezeta.nn import _op
from primezeta.nn import functional as PF

FAST = [pz.PrimeEulerGate, pz.EulerGate, pz.PESiLU, pz.ResidualPESiLU]


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def everything(layer, z, grad):
    z = z.detach().requires_grad_()
    value = layer(z)
    return [value, *torch.autograd.grad(value, [z, *layer.parameters()], grad)]


def assert_matches_float64(layer, z, grad):
    results = everything(layer.float(), z, grad)
    expected = everything(layer.double(), z.double(), grad.double())
    assert_close([result.double() for result in results], expected, rtol=2e-5, atol=2e-6)


@pytest.mark.parametrize("kind", FAST)
@pytest.mark.parametrize("shape", [(), (0,), (1,), (63,), (64,), (2049,), (3, 2111)])
def test_every_length_and_parameter_gradient(kind, shape):
    assert_matches_float64(kind(learn_tau=True), torch.randn(shape) * 3, torch.rand(shape))


@pytest.mark.parametrize("kind", [pz.SigmoidGate, pz.SigmoidSiLU, pz.ResidualSigmoidSiLU])
@pytest.mark.parametrize("line", [(), (-0.5, 0), (0, 1)])
def test_the_controls(kind, line):
    z, grad = torch.linspace(-20, 20, 2111), torch.linspace(0.5, 1, 2111)
    assert_matches_float64(kind(*line), z, grad)
    assert_close(kind(*line)(z).double(), kind(*line).double()(z.double()), rtol=1e-5, atol=0)
    extreme = torch.tensor([-torch.inf, -1e9, 1e9, torch.inf, torch.nan])
    assert_close(kind(*line)(extreme), kind(*line)(extreme.double()).float(), equal_nan=True)


def test_any_strides():
    layer, dense = pz.ResidualPESiLU(), torch.randn(4, 6, 5, 8)
    last = dense.contiguous(memory_format=torch.channels_last)
    assert layer(last).stride() == last.stride()
    for z in (last, dense.permute(3, 1, 0, 2), dense[1:, ::2, :, 3:], dense[:1].expand(3, 6, 5, 8)):
        for grad in (torch.rand(z.shape), torch.ones(()).expand(z.shape)):
            assert_matches_float64(layer, z, grad)


def test_extreme_inputs_of_the_bare_gate():
    z = torch.tensor([-torch.inf, -1e9, 1e9, torch.inf, torch.nan])
    value, slope = value_and_slope(pz.PrimeEulerGate(), z)
    assert_close(value, torch.tensor([0, 0, 1, 1, torch.nan]), equal_nan=True)
    assert_close(slope, torch.tensor([0, 0, 0, 0, torch.nan]), equal_nan=True)


@pytest.mark.parametrize("kind", FAST[1:])
def test_extreme_inputs(kind):
    value, slope = value_and_slope(kind(), torch.tensor([-3e38, -1e9, 1e9, torch.inf, torch.nan]))
    top = 1.1 if kind is pz.ResidualPESiLU else 1
    assert value[:4].tolist() == pytest.approx([0, 0, top * 1e9, torch.inf])
    assert slope[:3].tolist() == pytest.approx([0, 0, top])
    assert value[4].isnan()
    assert slope[4].isnan()


def test_the_op_is_well_registered():
    z = torch.randn(3, 70).T
    for grad in (None, torch.randn(70, 3)):
        arguments = (z, grad, [1.0, 2.0], 2, 0.1)
        report = torch.library.opcheck(_op._OP, arguments, test_utils="test_schema")
        assert report == {"test_schema": "SUCCESS"}


@pytest.mark.parametrize("kind", FAST)
def test_a_shared_layer_has_the_right_second_derivatives(kind):
    def penalty_gradients(layer, z):
        inputs = [z.requires_grad_(), *layer.parameters()]
        first = torch.autograd.grad(layer(layer(z)).sum(), inputs, create_graph=True)
        second = torch.autograd.grad(sum(slope.square().sum() for slope in first), inputs)
        return [result.float() for result in (*first, *second)]

    z = torch.randn(20)
    expected = penalty_gradients(kind(learn_tau=True).double(), z.double())
    assert_close(penalty_gradients(kind(learn_tau=True), z), expected, rtol=1e-4, atol=1e-5)


def test_transforms_that_begin_after_the_forward_pass():
    z, seeds = torch.randn(5, requires_grad=True), torch.randn(3, 5)
    value = pz.ResidualPESiLU()(z)

    def pull(seed, **options):
        return torch.autograd.grad(value, z, seed, retain_graph=True, **options)[0]

    expected = seeds * pull(torch.ones(5))
    assert_close(pull(seeds, is_grads_batched=True), expected)
    assert_close(vmap(pull)(seeds), expected)
    with forward_ad.dual_level():
        dual = pull(forward_ad.make_dual(seeds[0], seeds[1]))
        assert_close(forward_ad.unpack_dual(dual).tangent, expected[1])


def test_transforms_over_tau_and_alpha_alone():
    z, values = torch.randn(5), torch.tensor([0.5, 2.0])
    batched = vmap(lambda value: PF.residual_pe_silu(z, tau=value, alpha=value))(values)
    assert_close(batched[1], PF.residual_pe_silu(z, tau=2, alpha=2))
    with forward_ad.dual_level():
        alpha = forward_ad.make_dual(values[0], torch.tensor(1.0))
        tangent = forward_ad.unpack_dual(PF.residual_pe_silu(z, alpha=alpha)).tangent
    assert_close(tangent, PF.pe_silu(z))


@pytest.mark.parametrize("create_graph", [False, True])
def test_backward_uses_the_alpha_of_its_forward_pass(create_graph):
    layer, z = pz.ResidualPESiLU(), torch.randn(9, requires_grad=True)
    expected, value = value_and_slope(layer, z.detach())[1], layer(z)
    torch.nn.init.constant_(layer.alpha, 5)
    assert_close(torch.autograd.grad(value.sum(), z, create_graph=create_graph)[0], expected)


def test_checkpointing_and_fx():
    layer, z, grad = pz.ResidualPESiLU(), torch.randn(9), torch.randn(9)
    slope = value_and_slope(lambda z: checkpoint(layer, z, use_reentrant=False), z)[1]
    assert torch.equal(slope, value_and_slope(layer, z)[1])
    assert_close(everything(torch.fx.symbolic_trace(layer), z, grad), everything(layer, z, grad))


def test_threads_and_concurrent_callers_give_the_same_bits(set_threads):
    layer, grad = pz.ResidualPESiLU(learn_tau=True), torch.randn(50_001)
    inputs = torch.randn(6, 50_001)
    set_threads(1)
    alone = [everything(layer, z, grad) for z in inputs]
    set_threads(3)
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda z: everything(layer, z, grad), inputs))
    assert_close(together, alone, rtol=0, atol=0)


@pytest.mark.skipif(torch.__version__ < "2.10", reason="this torch does not lend its threads")
@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_the_kernel_runs_on_as_many_threads_as_torch(set_threads):
    z = torch.zeros(2**17)

    def threads_started(count):
        # OpenMP gives each calling thread a team of its own.
        set_threads(count)
        before = set(os.listdir("/proc/self/task"))  # noqa: PTH208
        PF.pe_silu(z)
        return len(set(os.listdir("/proc/self/task")) - before)  # noqa: PTH208

    PF.pe_silu(z)
    with ThreadPoolExecutor(1) as pool:
        assert [pool.submit(threads_started, count).result() for count in (1, 4)] == [0, 3]


@pytest.mark.skipif(sys.platform == "win32", reason="no fork")
def test_forked_data_loader_workers(set_threads):
    set_threads(2)
    rows = torch.randn(2, 50_000)
    expected = PF.pe_silu(rows)
    options = {"num_workers": 1, "multiprocessing_context": "fork", "timeout": 120}
    loader = DataLoader(list(rows), batch_size=None, collate_fn=PF.pe_silu, **options)
    assert torch.equal(torch.stack(list(loader)), expected)


def test_without_numba_there_is_a_warning_and_the_same_result(monkeypatch):
    z = torch.randn(50)
    expected = PF.pe_silu(z)
    monkeypatch.setitem(sys.modules, "primezeta.nn._kernel", None)
    monkeypatch.setattr(_op, "_kernel", _op._kernel.__wrapped__)
    with pytest.warns(UserWarning, match="kernel did not load"):
        assert_close(PF.pe_silu(z), expected)


def test_imports_stay_light_and_the_kernel_needs_no_compiler():
    script = """
import sys, torch, primezeta.nn as pz
pz.ZetaPositionalEncoding(8), pz.ZetaDrop(4)
assert "numba" not in sys.modules
pz.PESiLU()(torch.ones(3, requires_grad=True)).sum().backward()
assert not torch.nn.modules.module._global_module_registration_hooks
print(sorted({"numba", "pyarrow", "snakemake", "torch._dynamo", "transformers"} & set(sys.modules)))
"""
    command = [sys.executable, "-W", "error::UserWarning", "-c", script]
    result = subprocess.run(command, env={**os.environ, "PATH": ""}, capture_output=True, text=True)
    assert result.stdout == "['numba']\n", result.stderr


def test_a_checkpoint_recomputed_under_a_transform_is_never_silently_wrong():
    z, seeds = torch.randn(5, requires_grad=True), torch.randn(3, 5)
    value = checkpoint(lambda z: PF.pe_silu(z).sin(), z, use_reentrant=False)

    def pull(seed, **options):
        return torch.autograd.grad(value, z, seed, retain_graph=True, **options)[0]

    assert_close(pull(seeds, is_grads_batched=True), seeds * pull(torch.ones(5)))
    with pytest.raises(CheckpointError):
        vmap(pull)(seeds)
    with forward_ad.dual_level(), pytest.raises(CheckpointError):
        pull(seeds[0])


def test_the_kernel_does_not_read_past_a_gradient_shorter_than_its_input():
    z = torch.randn(3, requires_grad=True)
    value = PF.pe_silu(z)
    z.data = torch.randn(100)  # autograd does not notice this
    with pytest.raises(RuntimeError, match="must match the size"):
        value.backward(torch.ones(3))


def test_a_kernel_that_does_not_compile_is_only_a_warning(monkeypatch):
    def refuse(name):
        raise TypingError("as under NUMBA_DISABLE_JIT=1")

    monkeypatch.setattr(_op, "import_module", refuse)
    with pytest.warns(UserWarning, match="kernel did not load"):
        assert _op._kernel.__wrapped__() is None
