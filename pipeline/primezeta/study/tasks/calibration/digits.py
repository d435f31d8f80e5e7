"""The digits, split once for all seeds, so that no search run meets a test image."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from primezeta.errors import InputError
from primezeta.files.atomic import atomic_path
from primezeta.study.tasks.calibration import TRAINING_POOL

_VALIDATION = 400
_DARKEST = 16


def prepare_digits(data: Path) -> dict[str, str]:
    try:
        from sklearn.datasets import load_digits
    except ImportError:
        raise InputError(
            "the digits come with scikit-learn: run `pip install scikit-learn`"
        ) from None

    rows = np.column_stack(load_digits(return_X_y=True)).astype(np.uint8)
    # RandomState, because NumPy promises that its stream never changes.
    shuffled = rows[np.random.RandomState(0).permutation(len(rows))]
    parts = np.split(shuffled, [TRAINING_POOL, TRAINING_POOL + _VALIDATION])
    splits = dict(zip(("train", "validation", "test"), parts, strict=True))
    for split, part in splits.items():
        with atomic_path(data / f"{split}.npy") as partial, partial.open("wb") as file:
            np.save(file, part)
    sizes = ", ".join(f"{len(part)} {split}" for split, part in splits.items())
    return {"Data": f"scikit-learn's digits: {sizes} images"}


def read_digits(data: Path, split: str) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Pixels from 0 to 1, `[n, 64]`, and labels."""
    rows = np.load(data / f"{split}.npy")
    return (rows[:, :-1] / _DARKEST).astype(np.float32), rows[:, -1].astype(np.int64)
