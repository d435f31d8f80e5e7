"""torch.compile and torch.export. Inductor is slow to start, so it gets few, full graphs."""

import pytest
import torch
import torch._inductor.config
from torch import nn
from torch.testing import assert_close

from layers.helpers import ACTIVATIONS, BOUNDS, LAYERS, build, grid, worst_errors
from primezeta.nn import functional as PF


@pytest.fixture(autouse=True)
def quick_inductor():
    # Skips the trial builds with which Inductor probes the CPU, and its pool of workers.
    with torch._inductor.config.patch({"cpp.vec_isa_ok": True, "compile_threads": 1}):
        yield


@pytest.fixture(autouse=True)
def shapes_from_data():
    # What docs/install.md asks of older torch. In the pinned one fullgraph=True must be enough.
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=torch.__version__ < "2.13"):
        yield


class Side(nn.Module):
    """Layers side by side, each with its own input."""

    def __init__(self, layers):
        super().__init__()
        self.layers = nn.ModuleList(layers)

    def forward(self, *inputs):
        return [layer(x) for layer, x in zip(self.layers, inputs, strict=True)]


def outputs_and_gradients(run, model, inputs):
    inputs = [x.clone().requires_grad_() for x in inputs]
    outputs = run(*inputs)
    learned = [parameter for parameter in model.parameters() if parameter.requires_grad]
    loss = sum(output.square().sum() for output in outputs)
    return outputs, torch.autograd.grad(loss, inputs + learned, materialize_grads=True)


def every_layer(names=LAYERS):
    layers, inputs = zip(*map(build, names), strict=True)
    return Side(layers), inputs


@pytest.mark.skipif(
    not hasattr(torch._inductor.config.cpp, "use_decompose_tanh"),
    reason="this Inductor's tanh cancels near 0, as docs/install.md says",
)
def test_inductor_keeps_the_accuracy_bounds():
    cases = [(name, torch.float32) for name in ACTIVATIONS]
    cases += [("PrimeEulerGate", torch.float64), ("PESiLU", torch.float64)]
    model = Side(ACTIVATIONS[name]().to(dtype) for name, dtype in cases)
    tails = torch.linspace(-120, 120, 97)
    inputs = [torch.cat([tails, grid()]).to(dtype).requires_grad_() for _, dtype in cases]
    values = torch.compile(model, fullgraph=True)(*inputs)
    slopes = torch.autograd.grad(values, inputs, [torch.ones_like(value) for value in values])
    for (name, dtype), *columns in zip(cases, inputs, values, slopes, strict=True):
        assert torch.stack(columns).isfinite().all(), (name, dtype)
        errors = worst_errors(name, *(column[len(tails) :] for column in columns))
        assert max(errors) <= BOUNDS[dtype], (name, dtype)


def test_inductor_routes_rows_to_open_experts():
    model, inputs = every_layer(["PrimeMoE-top_k"])
    compiled = torch.compile(model, fullgraph=True)
    for scale in (1, -3):
        scaled = [scale * x for x in inputs]
        expected = outputs_and_gradients(model, model, scaled)
        assert_close(outputs_and_gradients(compiled, model, scaled), expected)


def test_routing_compiles_under_vmap():
    layer, x = build("PrimeMoE-top_k")
    batched = torch.vmap(lambda rows: layer(rows))
    assert_close(torch.compile(batched, fullgraph=True, backend="eager")(x), layer(x))


def test_an_activation_compiles_under_transforms_and_exports_strictly():
    layer, x = build("ResidualPESiLU")
    for transform in (torch.func.jacfwd, torch.func.jacrev):
        slopes = transform(lambda z: layer(z))
        assert_close(
            torch.compile(slopes, fullgraph=True, backend="eager")(x[0, 0]), slopes(x[0, 0])
        )
    assert_close(torch.export.export(layer, (x,), strict=True).module()(x), layer(x))


def test_every_layer_compiles_as_one_graph():
    model, inputs = every_layer()
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    expected = outputs_and_gradients(model, model, inputs)
    assert_close(outputs_and_gradients(compiled, model, inputs), expected, rtol=1e-4, atol=1e-5)


def test_every_layer_exports_with_a_dynamic_batch():
    model, inputs = every_layer()
    batch = torch.export.Dim("batch", max=1024)
    program = torch.export.export(model, inputs, dynamic_shapes=(({0: batch},) * len(inputs),))
    assert "primezeta" not in program.graph_module.code
    others = [torch.randn(5, 3, 4) for _ in inputs]
    assert_close(program.module()(*others), model(*others))


@pytest.mark.parametrize("dynamic", [False, True])
def test_the_functions_compile(dynamic):
    layer, _ = build("PrimeLoRA")

    def run(x):
        v = x.square().sum(-1)
        return (
            PF.pe_silu(x, (2, 3), 1.5),
            PF.mangoldt_gradient(v, (2, 3)),
            PF.prime_weights(v, 3, normalize="sum"),
            PF.smoothness_score(torch.sin, x),
            PF.frobenius_budget(x.T) + PF.l1_budget([x, v]) + layer.budget(lam=0.5),
            layer.open_blocks(x),
        )

    torch.compiler.reset()
    x = torch.randn(5, 4)
    assert_close(torch.compile(run, fullgraph=True, dynamic=dynamic, backend="eager")(x), run(x))
