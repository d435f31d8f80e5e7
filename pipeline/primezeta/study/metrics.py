"""A metric, and which way it is better."""

import re
from dataclasses import dataclass

_LOWER = "loss|nll|perplexity|ppl|bpb|bpc|error|err|mse|rmse|mae|wer|cer|ece"
_HIGHER = "accuracy|acc|top|precision|recall|f1|auc|auroc|bleu|rouge|reward"
_OCCASION = "val|valid|validation|dev|eval|test|train|final|best|last|mean|epoch|step|rate"
_USUAL = re.compile(rf"(?:.*_)?(?:({_LOWER})|{_HIGHER})\d*(?:_(?:\d+|{_OCCASION}))*")
_REVERSED = re.compile(r"^1?_|(^|_)(neg|negative|minus|inv|inverse|one|in|per)_")


@dataclass(frozen=True)
class Metric:
    label: str
    lower_is_better: bool | None = None
    """None leaves it to the metric's name. A verdict needs one or the other to say."""
    decimals: int = 3

    @property
    def direction(self) -> str:
        return "lower is better" if self.lower_is_better else "higher is better"


def is_lower_better(name: str) -> bool | None:
    """What a usual name such as `eval/loss` or `top1_acc` implies; None for any other name."""
    words = re.sub(r"[\W_]+", "_", name.lower()).rstrip("_")
    usual = _USUAL.fullmatch(words)
    return bool(usual[1]) if usual and not _REVERSED.search(words) else None
