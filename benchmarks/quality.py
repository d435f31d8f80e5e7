"""Held-out loss of a small tied model that starts from `spectral`, and from its rivals.

python benchmarks/quality.py FILE ... [--tokens N] [--passes P] [--seeds 2 3] [--only START ...]

The files are text, plain or gzipped. A million tokens take about a minute of one core. It needs the
`study` extra, and SmolLM2 from Hugging Face.
"""

import argparse
import gzip
import random
import warnings
from pathlib import Path

import numpy as np
import torch
from scipy import sparse
from sklearn.utils.extmath import randomized_svd
from tokenizers import ByteLevelBPETokenizer
from torch import Tensor, nn
from torch.nn import functional as F

import primezeta

VOCABULARY, HEAD, CONTEXT, BATCH = 4096, 32, 64, 16
CHARACTERS, HELD_OUT, FOR_THE_TOKENIZER = 4000, 200, 1500
PRETRAINED = "HuggingFaceTB/SmolLM2-135M-Instruct"
STARTS = ("gaussian", "by-hand", "trained-table", "corpus", "pretrained", "both")
ANGLES = torch.arange(CONTEXT)[:, None] * 1000 ** (-torch.arange(0, HEAD, 2) / HEAD)


def rotated(x: Tensor) -> Tensor:
    (a, b), cos, sin = x.chunk(2, -1), ANGLES.cos(), ANGLES.sin()
    return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=False))
        self.mix = nn.Linear(width, width, bias=False)
        up, down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.feed = nn.Sequential(nn.LayerNorm(width), up, nn.GELU(), down)
        for layer, deviation in (
            (self.attend[1], 0.02),
            (self.mix, 0.01),
            (up, 0.02),
            (down, 0.01),
        ):
            nn.init.normal_(layer.weight, std=deviation)
        for layer in (up, down):
            nn.init.zeros_(layer.bias)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.attend(x).unflatten(-1, (3, -1, HEAD)).permute(2, 0, 3, 1, 4)
        seen = F.scaled_dot_product_attention(rotated(q), rotated(k), v, is_causal=True)
        x = x + self.mix(seen.transpose(1, 2).flatten(2))
        return x + self.feed(x)


class Model(nn.Module):
    """Two layers and a tied head, whose bias starts at the tokens' frequencies."""

    def __init__(self, rows: np.ndarray, ids: np.ndarray) -> None:
        super().__init__()
        width, counts = rows.shape[1], np.bincount(ids, minlength=VOCABULARY) + 0.5
        self.table = nn.Parameter(torch.tensor(rows, dtype=torch.float32))
        self.bias = nn.Parameter(torch.tensor(np.log(counts / counts.sum()), dtype=torch.float32))
        self.body = nn.Sequential(Block(width), Block(width), nn.LayerNorm(width))

    def forward(self, windows: Tensor) -> Tensor:
        hidden = self.body(F.embedding(windows[:, :-1], self.table))
        # A few windows' logits at a time stay in the cache.
        losses = [
            F.cross_entropy(F.linear(some.flatten(0, 1), self.table, self.bias), targets.flatten())
            for some, targets in zip(hidden.split(4), windows[:, 1:].split(4), strict=True)
        ]
        return torch.stack(losses).mean()


def read_splits(files: list[Path], tokens: int) -> tuple[ByteLevelBPETokenizer, list[np.ndarray]]:
    """A tokenizer, the training ids and the held-out ids, from shuffled stretches of the text."""
    texts = []
    for file in sorted(files):
        opener = gzip.open if file.suffix in (".gz", ".dz") else open
        with opener(file, "rt", encoding="utf-8", errors="ignore") as stream:
            texts += list(iter(lambda stream=stream: stream.read(CHARACTERS), ""))[:-1]
    random.Random(0).shuffle(texts)
    held_out, training = texts[:HELD_OUT], texts[HELD_OUT:]
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(training[:FOR_THE_TOKENIZER], VOCABULARY, show_progress=False)
    parts = training[: 8 * tokens // CHARACTERS], held_out
    ids = [np.concatenate([text.ids for text in tokenizer.encode_batch(part)]) for part in parts]
    return tokenizer, [ids[0][:tokens], ids[1]]


def by_hand(ids: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Positive pointwise mutual information of neighbours, a randomized SVD, and a random turn."""
    shape, width = (VOCABULARY, VOCABULARY), noise.shape[1]
    counts = sparse.csr_array((np.ones(len(ids) - 1), (ids[:-1], ids[1:])), shape)
    counts = (counts + counts.T).tocoo()
    totals = counts.sum(axis=0)
    chance = totals**0.75 / (totals**0.75).sum()
    counts.data = np.log(np.maximum(counts.data / totals[counts.row] / chance[counts.col], 1))
    u, sigma, _ = randomized_svd(counts.tocsr(), width, random_state=0)
    rows = np.where(totals[:, None] > 0, u * np.sqrt(sigma) @ np.linalg.qr(noise[:width])[0], noise)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def train(rows: np.ndarray, ids: np.ndarray, seed: int, given: argparse.Namespace) -> Model:
    torch.manual_seed(seed)
    model = Model(rows * given.length / np.sqrt(np.square(rows, dtype=float).sum(1).mean()), ids)
    body = list(model.body.parameters())
    groups = [
        {"params": [weight for weight in body if weight.ndim == 2], "weight_decay": 0.1},
        {"params": [model.bias, *(weight for weight in body if weight.ndim < 2)]},
        {"params": [model.table], "lr": given.table_rate},
    ]
    optimizer = torch.optim.AdamW(groups, given.rate, (0.9, 0.98), weight_decay=0, fused=True)
    windows = windows_of(ids)
    order = torch.cat([torch.randperm(len(windows)) for _ in range(given.passes)])
    steps = len(order) // BATCH
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 0.05, (steps - step) / 0.95) / steps
    )
    for batch in order.split(BATCH)[:steps]:
        model(windows[batch]).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return model


def windows_of(ids: np.ndarray) -> Tensor:
    return torch.tensor(ids).unfold(0, CONTEXT + 1, CONTEXT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--tokens", type=int, default=1_000_000, help="of training text")
    parser.add_argument("--passes", type=int, default=1)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--length", type=float, default=1, help="of a starting row")
    parser.add_argument("--rate", type=float, default=0.012)
    parser.add_argument("--table-rate", type=float, default=0.018)
    parser.add_argument("--seeds", type=int, nargs="+", default=[2, 3])
    parser.add_argument("--only", choices=STARTS, nargs="+", default=STARTS)
    given = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    warnings.simplefilter("ignore", primezeta.CodebookWarning)
    tokenizer, (ids, held_out) = read_splits(given.files, given.tokens)
    sources = {"corpus": {"corpus": [ids]}, "pretrained": {"vectors": PRETRAINED}}
    sources["both"] = sources["corpus"] | sources["pretrained"]
    finished: dict[tuple[str, int], Model] = {}

    def run(start: str, seed: int) -> Model:
        if (start, seed) in finished:
            return finished[start, seed]
        rows = np.random.default_rng(seed).standard_normal((VOCABULARY, given.width))
        if start == "by-hand":
            rows = by_hand(ids, rows)
        elif start == "trained-table":
            # Of another seed's run, whose body this one does not share.
            rows = run("gaussian", seed ^ 1).table.detach().numpy()
        elif start in sources:
            data = sources[start] | {"tokenizer": tokenizer, "threads": 1}
            rows = primezeta.construct(VOCABULARY, width=given.width, **data).table
        return finished.setdefault((start, seed), train(rows, ids, seed, given))

    for start in given.only:
        models = [run(start, seed) for seed in given.seeds]
        with torch.no_grad():
            batches = windows_of(held_out).split(BATCH)[:-1]
            losses = [np.mean([model(batch) for batch in batches]) for model in models]
        print(f"{start:<14}", *(f"{loss:.4f}" for loss in losses), flush=True)


if __name__ == "__main__":
    main()
