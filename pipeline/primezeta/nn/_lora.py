"""A low-rank adapter with a prime for each rank."""

import copy
import math
from collections.abc import Callable
from typing import Any, Unpack

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, multi_head_attention_forward

from primezeta.errors import InputError
from primezeta.nn import _checks
from primezeta.nn._architecture import is_within
from primezeta.nn._budgets import BudgetedBlocks
from primezeta.nn._scores import Score
from primezeta.nn._tensors import has_values, working_dtype
from primezeta.nn._ties import settle_ties
from primezeta.nn._torch_internals import is_scripting
from primezeta.nn._weights import BlockOptions

_DESCRIPTIVE = {"dtype", "device", "shape", "size", "ndim", "dim", "numel", "is_floating_point"}
_DESCRIPTIVE |= {"requires_grad", "layout", "is_cuda", "is_cpu", "is_meta", "is_nested"}


class AdaptedWeight(Tensor):
    """The `weight` of an adapter whose score depends on the input, which no one matrix can be.

    It has the base weight's type, shape and device, and calls the layer when it is applied. torch's
    transformer layers see its `__torch_function__` and leave their fused paths, which would read
    the weight and skip the adapter.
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
        if function is linear:
            return _linear(*args, **kwargs)
        if function is multi_head_attention_forward:
            return _attend(args, kwargs)
        raise InputError(
            "this PrimeLoRA has no fixed score, so its weight has no values: call the layer, "
            "or read base.weight or merge(v).weight"
        )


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
    output, attention = multi_head_attention_forward(*arguments, **kwargs)
    return _linear(output, weight, bias), attention


def _features(base: nn.Module) -> tuple[int, int]:
    # The second pair is transformers' Conv1D, the transposed linear layer of GPT-2.
    for inputs, outputs in (("in_features", "out_features"), ("nx", "nf")):
        if hasattr(base, inputs) and hasattr(base, outputs):
            return getattr(base, inputs), getattr(base, outputs)
    raise InputError(f"PrimeLoRA adapts a linear layer, not {type(base).__name__}")


class PrimeLoRA(BudgetedBlocks):
    """`base(x) + (alpha / rank) · B (g(v) ⊙ A x)`: `[..., in]` to `[..., out]`.

    `base` is frozen, and `B` starts at 0, so the layer starts equal to `base`. `alpha` defaults to
    `rank`. A rank that is closed for the whole batch is not computed in eager mode.
    `dtype=torch.float32` trains a float32 adapter on a 16-bit base. `PrimeBlocks` describes the
    other arguments. What it lacks of `base`'s attributes, such as `bias`, it takes from `base`.

    >>> PrimeLoRA(nn.Linear(8, 4), rank=2, score=0.5)(torch.ones(3, 8)).shape
    torch.Size([3, 4])
    """

    _recorded = "scaling"

    def __init__(
        self,
        base: nn.Module,
        rank: int,
        score: Score = None,
        *,
        alpha: float | None = None,
        **options: Unpack[BlockOptions],
    ) -> None:
        features = _features(base)
        weight = next(base.parameters())
        device = options["device"] = options.get("device") or weight.device
        unquantized = weight.dtype if weight.is_floating_point() else None
        dtype = options["dtype"] = options.get("dtype") or unquantized
        super().__init__(_checks.count("rank", rank), score, **options)
        self.in_features, self.out_features = features
        self.scaling = 1.0 if alpha is None else _checks.positive("alpha", alpha) / rank
        self.lora_A = nn.Parameter(torch.empty(rank, self.in_features, device=device, dtype=dtype))
        self.lora_B = nn.Parameter(torch.empty(self.out_features, rank, device=device, dtype=dtype))
        # Last: from here on, torch would take an attribute of `base` for one of this layer.
        self.base = base.requires_grad_(False)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.kaiming_uniform_(self.lora_A, a=math.sqrt(5))
        nn.init.zeros_(self.lora_B)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("_") or name in ("base", "weight", "score"):
                raise
            return getattr(self.base, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("weight", "bias"):  # As when transformers ties a head again.
            setattr(self.base, name, value)
        else:
            super().__setattr__(name, value)

    @property
    @torch.jit.unused
    def weight(self) -> Tensor:
        """The adapted weight, for code that reads a layer's weight and does not call the layer."""
        if self._has_fixed_score:
            return self._merged_weight(None)
        frozen: Any = self.base.weight
        nothing = torch.full((), torch.nan, dtype=frozen.dtype, device=frozen.device)
        weight = AdaptedWeight(nothing.expand(frozen.shape))
        weight.layer = self
        return weight

    @property
    @torch.jit.unused
    def _has_fixed_score(self) -> bool:
        """Whether all inputs get the same weights. A score's leading axes are the input's."""
        score = self.score
        if isinstance(score, Tensor):
            return score.numel() == 1 or (score.dim() > 1 and score.numel() == score.shape[-1])
        return score is not None and not callable(score)

    def _merged_weight(self, v: Tensor | float | None) -> Tensor:
        frozen: Any = self.base.weight
        wide = working_dtype(self.lora_A)
        score = self.score if v is None else v
        if isinstance(score, Tensor):
            v = score.reshape(-1)
        weights, _ = self._weigh(self.lora_A.new_empty(self.blocks, dtype=wide), v)
        update = (self.lora_B.to(wide) * (weights * self.scaling)) @ self.lora_A.to(wide)
        transposed = hasattr(self.base, "nx")
        merged: Tensor = frozen + (update.T if transposed else update)
        return merged.to(frozen.dtype)

    @torch.no_grad()
    def merge(self, v: Tensor | float | None = None) -> nn.Module:
        """A layer of `base`'s class that has the adapter, at score `v` or its own, in its weight.

        This layer and `base` are left as they are, and so is whatever is tied to `base`.
        """
        if v is None and not self._has_fixed_score:
            raise InputError(
                "only an adapter whose score is fixed can be merged: give it a number as its "
                "score, or choose one with merge(v)"
            )
        base = self.base
        while isinstance(base, PrimeLoRA):
            base = base.merge()
        old = dict(base.named_parameters(recurse=False)).get("weight")
        if old is None or not old.is_floating_point():
            raise InputError(
                f"cannot merge into a {type(base).__name__} whose weight is quantized or computed"
            )
        new = nn.Parameter(self._merged_weight(v), old.requires_grad)
        return copy.deepcopy(base, {id(old): new})

    def forward(self, x: Tensor, v: Tensor | float | None = None) -> Tensor:
        if not is_scripting() and x.is_nested and x.layout == torch.strided:
            # What `nn.TransformerEncoder` makes of a padded batch in inference.
            rows = zip(self.forward(x.to_padded_tensor(0), v), x.unbind(), strict=True)
            return torch.nested.as_nested_tensor([row[: len(given)] for row, given in rows])
        weights, is_open = self._weigh(x, v)
        down: Tensor = self.lora_A
        up: Tensor = self.lora_B
        if self.closes_blocks and has_values(is_open):
            ranks = is_open.reshape(-1, self.blocks).any(0).nonzero().squeeze(1)
            down, up = down.index_select(0, ranks), up.index_select(1, ranks)
            weights = weights.index_select(-1, ranks)
        hidden = linear(x.to(down.dtype), down)
        update = linear((hidden * (weights * self.scaling)).to(hidden.dtype), up)
        frozen: Tensor = self.base(x)
        return (frozen + update).to(frozen.dtype)

    def _block_parameters(self) -> Tensor:
        return torch.cat([self.lora_A, self.lora_B.T], dim=1)


def merge_adapters(model: nn.Module) -> list[str]:
    """Replace each `PrimeLoRA` in `model` by its `merge()`; return their names.

    A merged head is no longer tied to the embedding, and a transformers model is told so.

    >>> merge_adapters(nn.Sequential(PrimeLoRA(nn.Linear(2, 2), rank=1, score=0.5)))
    ['0']
    """
    found: dict[str, PrimeLoRA] = {}
    for name, layer in model.named_modules(remove_duplicate=False):
        if name and isinstance(layer, PrimeLoRA) and not any(is_within(name, o) for o in found):
            found[name] = layer
    if not found:
        raise InputError(f"found no PrimeLoRA inside {type(model).__name__}")
    # All are merged first, so that one that cannot be leaves the model as it was.
    merged = {layer: layer.merge() for layer in found.values()}
    for name, layer in found.items():
        model.set_submodule(name, merged[layer])
    # What still has an old weight was tied to it, and tying again would undo the merge.
    left = {weight for weight in model.parameters() if weight.dim() > 1}
    if untied := [name for name, layer in found.items() if not left.isdisjoint(layer.parameters())]:
        settle_ties(model, untied)
    return list(found)
