"""What a tensor's name says about its job."""

import re
from collections import Counter
from collections.abc import Mapping
from enum import Enum, auto


class Role(Enum):
    TOKENS = auto()
    """The token embedding, under a name that is used for nothing else."""
    EMBEDDING = auto()
    """Some embedding, perhaps the tokens'."""
    COPY = auto()
    """What is kept beside an embedding: a moving average, a teacher's, the table it began with."""
    HEAD = auto()
    UNRELATED = auto()
    """Positions, token types, masks or an optimizer's state."""
    DOUBTFUL = auto()
    """Ruled out only by a parent's name, which may be a whole model's, as `pos_tagger` is."""
    UNKNOWN = auto()


_WRAPPERS = {"module", "_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"}
_TOKEN_LAYER = re.compile(
    r"wte|shared|embed_in|embed_tokens|tokens_embed"
    r"|((tok|token|word|input|vocab)_?)?(emb|embed|embeds|embedding|embeddings)"
)
_VAGUE_LAYER = re.compile(r"emb(ed|s?(_|$))|(^|_)(table|codebook|wte)$|^(tok|tokens?|encoder)$")
_HEAD_WORD = re.compile(
    r"(lm)?head|(read)?out|output|(un|de)emb.*|logits?|classifier|pred.*|proj.*|fc|linear|generator"
)
_UNRELATED_WORD = re.compile(
    r"wpe|pe|pos(emb.*|itions?|itional)?|types?|segments?|rel|relative|rotary|patch|time"
    r"|rope|freqs|cos|sin|alibi|mask"
)
_SPARE_COPY_WORD = re.compile(
    r"ema|swa|avg|averaged?|shadow|teacher|ref|reference|init|initial|backup|best|old"
    r"|(step|epoch|iter)\d*|snapshot|start|orig|original|prev|previous|saved|copy|before|baseline"
)
_OPTIMIZER_WORD = re.compile(r"optim(i[sz]er)?s?\d*")
_OPTIMIZER_STATE = re.compile(
    r"(^|\.)(state\.(\d+|.+\.weight)\.(?!weight$)\w+|(max_)?exp_avg(_sq)?|momentum_buffer)$"
)
_INNER_WORD = re.compile(
    r"mlp|ffn?|feed|feedforward|attn|attention|mixer|experts?|router|gate|up|down|dense|qkv|ih|hh"
)
_LOOKUP_LAYER = re.compile(r"(^|_)(lookup|lut|wte|emb|embed(ding)?s?)_weight$")
_WHOLE_MODELS = ("model", "encoder", "decoder", "net", "lm", "gpt")
_STACK_NUMBER = re.compile(r"(?<=\.)\d+(?=\.(?!weight$))")
_MODEL_KEYS = {"model", "state_dict", "model_state_dict", "model_state"}
_TABLE_NAMES = ("table", "codebook")
_SEQ2SEQ_COPY = re.compile(r"(^|\.)(en|de)coder\.embed_tokens\.(?=(weight|roots)$)")


def unwrapped(name: str) -> str:
    """`name` without the parts that DDP, FSDP and `torch.compile` add."""
    return ".".join(part for part in name.split(".") if part not in _WRAPPERS)


def shared_name(name: str) -> str:
    """For the copies that T5, BART and their kin keep of `shared.weight`, that tensor's name."""
    return _SEQ2SEQ_COPY.sub(r"\1shared.", unwrapped(name))


def answers_to(name: str, key: str) -> bool:
    """Whether `key` is the end of `name`, or of its layer's name, wrappers aside."""
    endings = tuple(f".{unwrapped(key)}{suffix}" for suffix in ("", ".weight", ".roots"))
    return f".{unwrapped(name)}".endswith(endings)


def role_of(name: str) -> Role:
    parts = _parts(name)
    in_layer = parts[-1] in ("weight", "roots")
    *parents, layer = (parts[:-1] if in_layer else parts) or [""]
    words, parent_words = layer.split("_"), "_".join(parents).split("_")

    if _any(_UNRELATED_WORD, words) or is_optimizer_state(name):
        return Role.UNRELATED
    # CTRL calls its embedding `w`.
    usual = in_layer and (_TOKEN_LAYER.fullmatch(layer) or parts[-3:-1] == ["transformer", "w"])
    saved_alone = in_layer and not parents and layer in ("", "model", "state_dict")
    named = usual or saved_alone or _VAGUE_LAYER.search(layer)
    is_head = _any(_HEAD_WORD, words) or layer == "decoder"
    if _any(_OPTIMIZER_WORD, parent_words):
        return Role.DOUBTFUL if (named or in_layer) and not is_head else Role.UNRELATED
    if is_head or "head" in parent_words:
        return Role.DOUBTFUL if named and not is_head else Role.HEAD
    if _any(_UNRELATED_WORD, parent_words) and not re.search("tok|word|wte", layer):
        return Role.DOUBTFUL
    if not named:
        return Role.UNKNOWN
    if _any(_SPARE_COPY_WORD, words + parent_words) or parts[-1].endswith(_TABLE_NAMES):
        return Role.COPY
    return Role.TOKENS if usual else Role.EMBEDDING


def is_optimizer_state(name: str) -> bool:
    return _OPTIMIZER_STATE.search(name) is not None


def inner_layers(roles: Mapping[str, Role]) -> set[str]:
    """The tensors that are taken for no token embedding, whatever their shape.

    They have a bias, are named for attention or a feed-forward layer, or recur in a stack.
    """
    in_stack = Counter(_STACK_NUMBER.sub("*", name) for name in roles)
    biased = {name.removesuffix("bias") + "weight" for name in roles if name.endswith("bias")}

    def is_inner(name: str, role: Role) -> bool:
        if name in biased and role not in (Role.TOKENS, Role.HEAD):
            return True
        parts = _parts(name)[-3:]
        layer = "_".join(parts[-2:])
        if role not in (Role.UNKNOWN, Role.HEAD, Role.DOUBTFUL) or _LOOKUP_LAYER.search(layer):
            return False
        # `dense_model` is a whole model, and `dense` a part of one.
        inside = [part for part in parts if not part.endswith(_WHOLE_MODELS)]
        return (
            _any(_INNER_WORD, "_".join(inside).split("_"))
            or in_stack[_STACK_NUMBER.sub("*", name)] > 1
        )

    return {name for name, role in roles.items() if is_inner(name, role)}


def lies_apart(name: str, other: str) -> bool:
    """Whether `name` looks as if it were kept beside the model that `other` is a part of."""
    parts, others = _parts(name), _parts(other)
    marked = [at for at, part in enumerate(parts) if _any(_SPARE_COPY_WORD, part.split("_"))]
    if marked or parts[-1].endswith(_TABLE_NAMES):
        end = marked[-1] + 1 if marked else len(parts)
        return parts[:end] != others[:end]
    return others[0] in _MODEL_KEYS and parts[0] != others[0] and len(parts) > 2


def _parts(name: str) -> list[str]:
    return unwrapped(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()).split(".")


def _any(pattern: re.Pattern[str], words: list[str]) -> bool:
    return any(pattern.fullmatch(word) for word in words)
