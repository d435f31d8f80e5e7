"""The weights that a transformers model says are one and the same."""

import copy
import inspect
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from torch import nn

from primezeta.nn._architecture import is_within, pretrained_parts


def claimed_ties(part: Any) -> dict[str, str]:
    """Each weight that `part` takes to be tied, with the name of its source."""
    ties = dict(getattr(part, "all_tied_weights_keys", {}))
    with suppress(ValueError):  # Raised if a pattern's weight is gone: then the claim stands.
        declared = part.get_expanded_tied_weights_keys(all_submodels=True)
        # Loading strikes out a tie that the checkpoint does not have, but only between weights.
        weights = dict(part.named_parameters(remove_duplicate=False))
        ties = {k: v for k, v in declared.items() if k in ties or v not in weights}
    if vars(part.config).get("tie_word_embeddings"):
        ties |= getattr(part, "_ties_undone", {})
    return ties


def settle_ties(model: nn.Module, changed: Collection[str]) -> None:
    """After the layers `changed` were replaced, make `model` claim just the ties that it has."""
    parts = pretrained_parts(model)
    # Other models may have been built from the same config.
    copies: dict[int, Any] = {}
    configs = {id(part.config) for part in parts.values()}
    for module in model.modules():
        for name, value in vars(module).items():
            if id(value) in configs:
                vars(module)[name] = copy.deepcopy(value, copies)

    around = [part for name, part in parts.items() if any(is_within(c, name) for c in changed)]
    declared = {
        p: (type(p)._tied_weights_keys or {}) | (p._tied_weights_keys or {}) for p in around
    }
    for part, ties in declared.items():
        part._tied_weights_keys = {k: v for k, v in ties.items() if _holds(part, k, v)}
    for config in {id(part.config): part.config for part in around}.values():
        users = [part for part in parts.values() if part.config is config]
        if not any(map(_scales_if_tied, users)):
            # One switch serves all ties: an encoder's with its decoder, too.
            config.tie_word_embeddings = any(part._tied_weights_keys for part in users)
    for part, ties in declared.items():
        if not getattr(part.config, "tie_word_embeddings", False):
            # Whoever turns the switch on again gets the ties, or an error where none can be made.
            part._tied_weights_keys = ties
        elif getattr(type(part.config), "tie_word_embeddings", False):
            # The switch must stay on, as for BERT's bias. Left to its default, it shows whether
            # anyone sets it again to ask for ties that `tie_weights` no longer makes.
            vars(part.config).pop("tie_word_embeddings", None)
            part._ties_undone = {k: v for k, v in ties.items() if k not in part._tied_weights_keys}
        part.all_tied_weights_keys = part.get_expanded_tied_weights_keys(all_submodels=True)


def _holds(part: Any, target: str, source: str) -> bool:
    weights = dict(part.named_parameters(remove_duplicate=False))
    targets, sources = (
        {weight for name, weight in weights.items() if re.match(pattern, name)}
        for pattern in (target, source)
    )
    if targets and sources and all(weight.is_meta for weight in targets):
        # `from_pretrained` ties them only once they are loaded.
        return bool(getattr(part.config, "tie_word_embeddings", False))
    return bool(targets) and targets == sources


def _scales_if_tied(part: Any) -> bool:
    """Some of T5's kin read the switch in `forward`, and would lose a factor with it."""
    code = getattr(inspect.unwrap(type(part).forward), "__code__", None)
    return code is not None and "tie_word_embeddings" in code.co_names
