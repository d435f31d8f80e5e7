"""What a transformers model expects of its input embedding, beside the values."""

import sys
from collections.abc import Collection, Iterator
from typing import Any

from torch import nn

from primezeta.errors import VerificationError
from primezeta.inputs.weights.names import unwrapped
from primezeta.nn._architecture import (
    factor_of,
    is_within,
    native_layers,
    own_class,
    pretrained_parts,
    same_factor,
)
from primezeta.nn._ties import claimed_ties
from primezeta.torch.head import TiedHead
from primezeta.torch.modules import FrozenCodebookEmbedding


def names_of(model: nn.Module, layers: Collection[nn.Module]) -> dict[str, Any]:
    """Each of `layers` under every name that it has."""
    modules = model.named_modules(remove_duplicate=False)
    return {name: module for name, module in modules if module in layers}


def own_embedding(model: nn.Module, name: str) -> nn.Embedding | None:
    """The layer, without weights, that the model's class has at `name`, if it is not torch's."""
    owners = [item for item in pretrained_parts(model).items() if is_within(name, item[0])]
    if not owners:
        return None
    prefix, owner = owners[-1]
    # Building the model again takes a moment, and few architectures have such a class.
    files = (sys.modules.get(kind.__module__) for kind in type(owner).__mro__)
    if not any(_is_special(item) for file in files if file for item in vars(file).values()):
        return None
    native = native_layers(owner).get(unwrapped(name.removeprefix(prefix).lstrip(".")))
    return native if isinstance(native, nn.Embedding) and _is_special(type(native)) else None


def _is_special(kind: object) -> bool:
    is_embedding = isinstance(kind, type) and nn.Embedding in kind.__mro__
    return is_embedding and getattr(kind, "forward", None) is not nn.Embedding.forward


def applied_factor(layer: nn.Module) -> float | None:
    if isinstance(layer, FrozenCodebookEmbedding):
        return 1.0 if layer.factor is None else layer.factor.item()
    return factor_of(layer) if isinstance(layer, nn.Embedding) else None


class _Signpost(nn.Module):
    """Leads to whichever layer is in a table's place. It is no part of the model."""

    def __init__(self, parent: nn.Module, name: str) -> None:
        super().__init__()
        self._siblings, self._name = parent._modules, name

    @property
    def word_embeddings(self) -> nn.Module | None:
        return self._siblings[self._name]


def show_table_to_peft(model: nn.Module) -> None:
    """PEFT's prompt tuning tries `embeddings.word_embeddings`, and then only the parameters."""
    for part in pretrained_parts(model).values():
        if isinstance(vars(part).get("embeddings"), _Signpost):
            del part.embeddings
        for name, layer in part.named_modules():
            if isinstance(layer, FrozenCodebookEmbedding) and not hasattr(part, "embeddings"):
                parent, _, name = name.rpartition(".")
                vars(part)["embeddings"] = _Signpost(part.get_submodule(parent), name)


def check_wiring(model: nn.Module, layers: Collection[nn.Module]) -> None:
    """Raise if `layers`, which hold the table, do not serve `model` as its own layer did."""
    names = names_of(model, layers)
    if faults := list(dict.fromkeys([*_lost_factors(model, names), *_lost_ties(model, names)])):
        raise VerificationError(
            f"the embedding holds the table, but {'; and '.join(faults)}. "
            "primezeta.torch.replace_embedding and initialize keep a model whole"
        )


def _lost_factors(model: nn.Module, names: dict[str, nn.Module]) -> Iterator[str]:
    for name, layer in names.items():
        # An embedding with a `forward` of its own is the model's, or was meant to be so.
        if _is_special(own_class(layer)) or (native := own_embedding(model, name)) is None:
            continue
        wanted, found = factor_of(native), applied_factor(layer)
        if wanted is None:
            yield f"it does not do to its rows what the model's {type(native).__name__} does"
        elif not same_factor(wanted, found):
            yield (
                f"it has dropped the factor {wanted:.6g} by which the model's "
                f"{type(native).__name__} multiplies its rows"
            )


def _lost_ties(model: nn.Module, names: dict[str, nn.Module]) -> Iterator[str]:
    for name, head in model.named_modules():
        if isinstance(head, TiedHead) and head.tied_to not in model.modules():
            yield f"{name} is tied to a table that is no longer in the model"
    parts = pretrained_parts(model)
    modules = {unwrapped(k): v for k, v in model.named_modules(remove_duplicate=False)}
    ours = set(names.values())
    weights = {weight for layer in ours for weight in layer.parameters()}
    for prefix, part in parts.items():
        if any(is_within(prefix, outer) for outer in parts if outer != prefix):
            continue  # The outermost model lists the ties of all.
        for tie in claimed_ties(part).items():
            ends = [unwrapped(f"{prefix}.{end}".lstrip(".").rpartition(".")[0]) for end in tie]
            if not any(modules.get(end) in ours for end in ends):
                continue
            for end in ends:
                # A head without weights of its own can only be reading the table's.
                own = set(modules[end].parameters()) if end in modules else set()
                reads_it = end in modules and not ours.isdisjoint(modules[end].modules())
                if not reads_it and any(w.dim() > 1 for w in own) and own.isdisjoint(weights):
                    yield (
                        f"{end} is tied to nothing: the config ties it to the embedding, and it "
                        "has other weights (if it should, set tie_word_embeddings=False)"
                    )
