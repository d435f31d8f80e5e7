"""The `weight` of an adapter whose score depends on the input, which no one matrix can be."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from primezeta.errors import InputError

_DESCRIPTIVE = {"dtype", "device", "shape", "size", "ndim", "dim", "numel", "is_floating_point"}
_DESCRIPTIVE |= {"requires_grad", "layout", "is_cuda", "is_cpu", "is_meta", "is_nested"}


class AdaptedWeight(Tensor):
    """Has the base weight's type, shape and device, and calls the layer when it is applied.

    torch's transformer layers see its `__torch_function__` and leave their fused paths, which
    would read the weight and skip the adapter.
    """

    layer: nn.Module
    _is_hf_initialized = True  # Keeps transformers from drawing values for it.

    def __repr__(self) -> str:  # type: ignore[override]
        return f"AdaptedWeight(shape={tuple(self.shape)}, dtype={self.dtype})"

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        # A property arrives as the `__get__` of its descriptor.
        name = getattr(getattr(function, "__self__", None), "__name__", None)
        if {name, function.__name__} & _DESCRIPTIVE:
            return super().__torch_function__(function, types, args, kwargs)  # type: ignore[no-untyped-call]
        if function is functional.linear:
            return _linear(*args, **kwargs)
        if function is functional.multi_head_attention_forward:
            return _attend(args, kwargs)
        raise InputError(
            "this PrimeLoRA has no fixed score, so its weight has no values: call the layer, "
            "or read base.weight or merge(v).weight"
        )


def adapted_weight(layer: nn.Module, frozen: Any) -> Tensor:
    nothing = torch.full((), torch.nan, dtype=frozen.dtype, device=frozen.device)
    weight = AdaptedWeight(nothing.expand(frozen.shape))
    weight.layer = layer
    return weight


def _linear(input: Tensor, weight: AdaptedWeight, bias: Tensor | None = None) -> Tensor:
    output: Tensor = weight.layer(input)
    own: Any = weight.layer.bias
    if bias is own:
        return output
    return output + (0 if bias is None else bias) - (0 if own is None else own)


def _attend(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Tensor, Tensor | None]:
    """`nn.MultiheadAttention` never calls `out_proj`. Let it project by nothing, and do so here."""
    *others, weight, bias = args  # torch passes the later arguments by name.
    identity = torch.eye(weight.shape[1], dtype=weight.dtype, device=weight.device)
    arguments: list[Any] = [*others, identity, None]
    output, attention = functional.multi_head_attention_forward(*arguments, **kwargs)
    return _linear(output, weight, bias), attention
