"""What a transformers model's class builds from its config, before anyone has changed a layer.

Nothing here imports transformers: if it is not loaded, no module is one of its models.
"""

import copy
import math
import sys
from typing import Any

import torch
from torch import nn

# A factor that was cast to bfloat16 is off by up to 2^-8.
_FACTOR_TOLERANCE = 2**-7


def pretrained_class() -> Any:
    """transformers' `PreTrainedModel`, or None if it has not been imported."""
    return getattr(sys.modules.get("transformers.modeling_utils"), "PreTrainedModel", None)


def pretrained_parts(model: nn.Module) -> dict[str, Any]:
    """The transformers models in `model`, by name; each comes before those inside it."""
    base = pretrained_class() or ()
    return {name: part for name, part in model.named_modules() if isinstance(part, base)}


def is_within(name: str, outer: str) -> bool:
    return not outer or f"{name}.".startswith(f"{outer}.")


def own_class(module: nn.Module) -> type:
    """Its class, and not the subclass that FSDP or a parametrization has slipped in."""
    added = ("torch.distributed.", "torch.nn.utils.")
    return next(kind for kind in type(module).__mro__ if not kind.__module__.startswith(added))


def native_layers(model: Any) -> dict[str, nn.Module]:
    """The layers, by name and without weights, that `from_pretrained` would build for `model`.

    Empty if its class cannot be built from its config alone.
    """
    try:
        with torch.random.fork_rng(devices=[]):
            with torch.device("meta"):
                native = own_class(model)(copy.deepcopy(model.config))
            # Gemma keeps its factor in a buffer, which only its initialisation can fill.
            embeddings = [layer for layer in native.modules() if isinstance(layer, nn.Embedding)]
            buffers = [(layer, *named) for layer in embeddings for named in layer.named_buffers()]
            for layer, name, buffer in buffers:
                setattr(layer, name, torch.zeros_like(buffer, device="cpu"))
            if buffers:
                native.initialize_weights()
    except Exception:  # The constructor is the user's, and may want anything.
        return {}
    return dict(native.named_modules(remove_duplicate=False))


@torch.no_grad()
def factor_of(layer: nn.Embedding) -> float | None:
    """The number by which `layer` multiplies the rows that it looks up; None if it does more."""
    if type(layer).forward is nn.Embedding.forward:
        return 1.0
    if [name for name, _ in layer.named_parameters()] != ["weight"]:
        return None
    rows, width = layer.weight.shape
    device = "cpu" if layer.weight.is_meta else layer.weight.device
    ids = torch.tensor([[0, rows - 1]], device=device)
    # Powers of two, so that dividing by them is exact; two sizes, so that a norm shows.
    row = torch.tensor([1.0, -2.0], device=device).repeat(width)[:width]
    row = row.to(torch.promote_types(layer.weight.dtype, torch.float32))
    ratios = set()
    for probe in (row, 4 * row):
        output = torch.func.functional_call(layer, {"weight": probe.expand(rows, width)}, ids)
        if getattr(output, "shape", None) != (1, 2, width):
            return None
        ratios.update((output / probe).unique().tolist())
    factor: float = ratios.pop()
    return factor if not ratios and 0 < factor < math.inf else None


def same_factor(first: float | None, second: float | None) -> bool:
    if first is None or second is None:
        return False
    return math.isclose(first, second, rel_tol=_FACTOR_TOLERANCE)
