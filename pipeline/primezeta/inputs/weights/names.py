"""What a tensor's name says about its job."""

import re
from collections import Counter
from collections.abc import Collection
from enum import Enum, auto


class Role(Enum):
    TOKENS = auto()
    """The token embedding, by a usual name."""
    HEAD = auto()
    UNRELATED = auto()
    """Positions, token types, masks, a part of an inner layer or an optimizer's state."""
    UNKNOWN = auto()


_WRAPPERS = {"module", "_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"}
_TOKEN_LAYER = re.compile(
    r"wte|shared|encoder|tok|tokens?|embed_in|embed_tokens|tokens_embed"
    r"|((tok|tokens?|(sub)?word|char|byte|text|input|vocab|src|source|tgt|target)_?)?"
    r"emb(ed|eds|edder|eddings?)?(_table|_layer)?"
)
_HEAD_WORD = re.compile(
    r"(lm)?head|(read)?out|output|(un|de)emb.*|logits?|classifier|pred.*|proj.*|fc|linear|generator"
)
_UNRELATED_WORD = re.compile(
    r"wpe|pe|pos(emb.*|itions?|itional)?|types?|segments?|rel|relative|rotary|patch|time|rope|freqs"
    r"|cos|sin|alibi|mask|tril|causal|bias|mlp|ffn?|attn|attention|router|gate|up|down|dense|qkv"
    r"|lora|ih|hh|per"  # A recurrent layer's `weight_ih`, and Gemma's `embed_tokens_per_layer`.
)
_OPTIMIZER_STATE = re.compile(
    r"(^|\.)(state\.(\d+|.+\.weight)\.(?!weight$)\w+(\.\d+)?"
    r"|(max_)?exp_avg(_sq)?|momentum_buffer)$"
)
_MODEL_KEYS = {"model", "state_dict", "model_state_dict", "model_state"}
_USUAL_PARENT = re.compile(
    r"model(_state(_dict)?)?|state_dict|transformer|decoder|backbone|net|bert|gpt_neox"
    rf"|(language|text)_model|\d+|{_TOKEN_LAYER.pattern}"
)
_BLOCK_NUMBER = re.compile(r"(?<=\.)\d+(?=\.(?!weight$))")
_SEQ2SEQ_COPY = re.compile(r"(^|\.)(en|de)coder\.embed_tokens\.(?=\w+$)")


def unwrapped(name: str) -> str:
    """`name` without the parts that DDP, FSDP and `torch.compile` add."""
    return ".".join(part for part in name.split(".") if part not in _WRAPPERS)


def shared_name(name: str) -> str:
    """For the copies that T5, BART and their kin keep of `shared.weight`, that tensor's name."""
    return _SEQ2SEQ_COPY.sub(r"\1shared.", unwrapped(name))


def answers_to(name: str, key: str) -> bool:
    """Whether `key` is the end of `name`, or of its layer's name, wrappers aside."""
    endings = tuple(f".{unwrapped(key)}{suffix}" for suffix in ("", ".weight", ".roots", ".table"))
    return f".{unwrapped(name)}".endswith(endings)


def role_of(name: str) -> Role:
    """Only the layer's own name gives it a job: a parent's may be a model's, as `pos_tagger` is."""
    parent, layer = ["", "", *_layers(name)][-2:]
    if _has(_UNRELATED_WORD, layer) or is_optimizer_state(name) or parent == "pos_emb":
        return Role.UNRELATED
    if _has(_HEAD_WORD, layer) or layer == "decoder":
        return Role.HEAD
    # CTRL calls its embedding `w`, and a layer that was saved alone has no name.
    usual = _TOKEN_LAYER.fullmatch(layer) or (parent, layer) in (("transformer", "w"), ("", ""))
    doubted = _has(_UNRELATED_WORD, parent) or _has(_HEAD_WORD, parent)
    is_weight = name.endswith(("weight", "roots")) or "emb" in layer
    return Role.TOKENS if usual and is_weight and not doubted else Role.UNKNOWN


def is_optimizer_state(name: str) -> bool:
    return _OPTIMIZER_STATE.search(name) is not None


def inner_layers(names: Collection[str]) -> set[str]:
    """The tensors that have a bias beside them, or are parts of a model's numbered blocks."""
    repeats = Counter(_BLOCK_NUMBER.sub("*", name) for name in names)
    biased = {name.removesuffix("bias") + "weight" for name in names if name.endswith("bias")}
    return biased | {
        name
        for name in names
        if (repeats[_BLOCK_NUMBER.sub("*", name)] > 1 or re.search(r"\.\d+(\.\w+){3}", name))
        and not re.search("emb|lookup|lut|wte", ".".join(_layers(name)[-1:]))
    }


def lies_apart(name: str, others: Collection[str]) -> bool:
    """Whether `name` is kept beside the model that has the matrices `others`.

    It is if it lies outside their `model` or `state_dict`, or under a key such as `ema` that has
    none of them, or one whose name recurs elsewhere, as in a second model.
    """
    path, paths = _layers(name.removesuffix(".table")), [_layers(other) for other in others]
    if _MODEL_KEYS.isdisjoint(path[:1]) and any(_MODEL_KEYS.intersection(p[:1]) for p in paths):
        return True
    for depth, parent in enumerate(path[:-1], start=1):
        inside = {p[depth:] for p in paths if p[:depth] == path[:depth]}
        outside = {p[at:] for p in paths if p[:depth] != path[:depth] for at in range(len(p))}
        if (not inside or inside & outside) and not _USUAL_PARENT.fullmatch(parent):
            return True
    return False


def _layers(name: str) -> tuple[str, ...]:
    """The names on the way to a tensor in snake case, without wrappers or `weight`."""
    parts = unwrapped(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()).split(".")
    return tuple(part for part in parts if part not in ("weight", "roots"))


def _has(pattern: re.Pattern[str], layer: str) -> bool:
    return any(pattern.fullmatch(word) for word in layer.split("_"))
