"""What counting alone achieves, on the very tokens that the models are measured on."""

from pathlib import Path

import numpy as np
from scipy.sparse import coo_array

from primezeta.study.task import Diagnostic, Value
from primezeta.study.tasks.language.corpus import measured_windows, read_tokens
from primezeta.study.tasks.language.settings import LanguageSettings

_DISCOUNT = 0.75
_LEAST_GAIN = 0.05


def count_baselines(settings: LanguageSettings, data: Path) -> Diagnostic:
    """The unigram adds one to every count. The bigram shares out its discounts by the unigram."""
    tokens, size = read_tokens(data, "train"), settings.vocabulary
    unigram = (np.bincount(tokens, minlength=size) + 1) / (len(tokens) + size)
    ones = np.ones(len(tokens) - 1, np.int32)
    pairs = coo_array((ones, (tokens[:-1], tokens[1:])), shape=(size, size)).tocsr()
    uses, followers = pairs.sum(axis=1), np.diff(pairs.indptr)

    def losses(split: str) -> tuple[float, float]:
        windows = measured_windows(settings, data, split)
        before, after = windows[:, :-1].ravel(), windows[:, 1:].ravel()
        kept = np.maximum(pairs[before, after] - _DISCOUNT, 0)
        shared = _DISCOUNT * followers[before] * unigram[after]
        seen = uses[before]
        bigram = np.where(seen, (kept + shared) / np.maximum(seen, 1), unigram[after])
        return float(-np.log(unigram[after]).mean()), float(-np.log(bigram).mean())

    test, transfer = losses("test"), losses("transfer")
    rows: list[dict[str, Value]] = [
        {"Model": name, "held-out loss (nats)": held_out, "transfer loss (nats)": later}
        for name, held_out, later in zip(("unigram", "bigram"), test, transfer, strict=True)
    ]
    return Diagnostic(
        title="Unigram and bigram losses",
        note="From counts of the whole training split, on the tokens that the runs are measured "
        "on. A model has barely learned unless it gets half of the way from the unigram loss to "
        f"the bigram loss, and gains at least {_LEAST_GAIN} nats.",
        rows=rows,
        least_learning={"loss": test[0] - max(_LEAST_GAIN, (test[0] - test[1]) / 2)},
    )
