"""What a researcher might do without primezeta: an SVD by hand, and rounding after training."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from primezeta.study.tasks.language.corpus import Tokens


def by_hand(tokens: Tokens, vocabulary: int, width: int, seed: int) -> NDArray[np.float64]:
    """Unit rows, from a randomized SVD of neighbours' positive pointwise mutual information."""
    from sklearn.utils.extmath import randomized_svd

    ones = np.ones(len(tokens) - 1)
    pairs = sparse.csr_array((ones, (tokens[:-1], tokens[1:])), (vocabulary, vocabulary))
    pairs = (pairs + pairs.T).tocoo()
    uses = pairs.sum(axis=0)
    chance = uses**0.75 / (uses**0.75).sum()
    pairs.data = np.log(np.maximum(pairs.data / uses[pairs.row] / chance[pairs.col], 1))
    u, sigma, _ = randomized_svd(pairs.tocsr(), width, random_state=seed % 2**32)
    # A random turn evens out the columns. Tokens that the SVD does not place get random rows.
    noise = np.random.default_rng(seed).standard_normal((vocabulary, width))
    rows = u * np.sqrt(sigma) @ np.linalg.qr(noise[:width])[0]
    rows = np.where(np.linalg.norm(rows, axis=1, keepdims=True) > 1e-9, rows, noise)
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def rounded(table: Tensor, bits: int) -> Tensor:
    """Each row on 2^bits even levels around zero, spaced for the least squared error of a few."""
    top, largest = (2**bits - 1) / 2, table.abs().amax(1, keepdim=True).clamp(min=1e-30)
    best = torch.full_like(table, torch.inf)
    for reach in (1.0, 0.9, 0.8, 0.7, 0.6):
        step = reach * largest / top
        near = ((table / step).floor() + 0.5).clamp(-top, top) * step
        errors = [(rows - table).square().sum(1, keepdim=True) for rows in (near, best)]
        best = torch.where(errors[0] < errors[1], near, best)
    return best
