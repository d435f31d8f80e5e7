"""Tables from data against what a user would write instead, in memory, and at a tenth of the size.

python benchmarks/from_data.py [PART ...] [--scale 0.1]

It needs the `study` extra, GPT-2's and SmolLM2's weights from Hugging Face, and 1.3 GB of
temporary disk. The memory figures are read from Linux's /proc.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from scipy import sparse
from sklearn.utils.extmath import randomized_svd
from timing import best_times, verdict

import primezeta
from primezeta.tables.sources.context import context_rank
from primezeta.text.counting import count_corpus

VOCABULARY = 50257
IDS = 50_000_000
LARGE = 262144, 128
AGAINST_SVD = 1
SPECTRAL_AGAINST_SVD = 0.5
AGAINST_COUNTING = 1
AGAINST_EMBEDDING = 10
AGAINST_A_TENTH = 15
MOST_GIB = {"spectral": 8}
OTHERS_MOST_GIB = 4

MEASURE_MEMORY = """
import re, sys, primezeta
vocabulary, blocks, arm, *data = sys.argv[1:]
primezeta.construct(int(vocabulary), int(blocks), arm, **dict(zip(data[::2], data[1::2]))).table
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def corpus_file(folder: Path, vocabulary: int, count: int) -> Path:
    """Independent draws by Zipf's law, which have more distinct pairs than text has."""
    file = folder / f"{vocabulary}_{count}.bin"
    if not file.exists():
        rng, weights = np.random.default_rng(0), 1 / np.arange(1, vocabulary + 1)
        ids = rng.permutation(vocabulary).astype("<u2" if vocabulary <= 2**16 else "<u4")
        urn = np.repeat(ids, np.ceil(2**23 * weights / weights.sum()).astype(np.intp))
        urn[rng.integers(len(urn), size=count, dtype=np.int32)].tofile(file)
    return file


def matrix_of(rows: int, width: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((rows, width), np.float32)


def table(vocabulary: int, blocks: int, arm: str, **data: object) -> object:
    return primezeta.construct(vocabulary, blocks, arm, **data).table


def show(name: str, ours: float, theirs: float, most: float) -> None:
    ratio = ours / theirs
    print(f"{name}: {ours:.2f} s ÷ {theirs:.2f} s = {ratio:.2f}, target {most}", end="  ")
    print(verdict(ratio, most), flush=True)


def with_scikit_learn(file: Path, rank: int) -> object:
    ids = np.fromfile(file, "<u2")
    pairs, counts = np.unique(ids[:-1].astype(np.uint32) << 16 | ids[1:], return_counts=True)
    weights = np.log1p(counts, dtype=np.float32)
    matrix = sparse.csr_array((weights, (pairs >> 16, pairs & 0xFFFF)), (VOCABULARY, VOCABULARY))
    return randomized_svd(matrix, rank, random_state=0)


def svd_by_hand(file: Path, rank: int) -> object:
    """Positive pointwise mutual information of adjacent ids, and scikit-learn's decomposition."""
    ids = np.fromfile(file, "<u2")
    pairs, n = np.unique(ids[:-1].astype(np.uint32) << 16 | ids[1:], return_counts=True)
    first, second = pairs >> 16, pairs & 0xFFFF
    chance = np.bincount(second, n) ** 0.75
    ratios = n / np.bincount(first, n)[first] * chance.sum() / chance[second]
    weights = np.log(np.maximum(ratios, 1), dtype=np.float32)
    matrix = sparse.csr_array((weights, (first, second)), (VOCABULARY, VOCABULARY))
    matrix.eliminate_zeros()
    u, sigma, _ = randomized_svd(matrix, rank, random_state=0)
    return u * np.sqrt(sigma)


def time_spectral(folder: Path, scale: float) -> None:
    file = corpus_file(folder, VOCABULARY, round(scale * IDS))
    table(300, 2, "spectral", corpus=[range(300)])  # Loads the kernels, as there is one round.
    for width in (256, 768):
        theirs, ours = best_times(
            partial(svd_by_hand, file, width),
            partial(table, VOCABULARY, width // 8, "spectral", corpus=file),
            rounds=1,
        )
        show(f"spectral at width {width} ÷ the SVD by hand", ours, theirs, SPECTRAL_AGAINST_SVD)


def time_carrying(folder: Path, scale: float) -> None:
    names = {"vectors": "HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer": "openai-community/gpt2"}
    theirs, ours = best_times(
        partial(torch.nn.Embedding, VOCABULARY, 768),
        partial(table, VOCABULARY, 32, "spectral", **names),
    )
    show("SmolLM2 to GPT-2's tokenizer ÷ nn.Embedding", ours, theirs, AGAINST_EMBEDDING)


def time_context(folder: Path, scale: float) -> None:
    file = corpus_file(folder, VOCABULARY, round(scale * IDS))
    theirs, ours = best_times(
        partial(with_scikit_learn, file, context_rank(32)),
        partial(table, VOCABULARY, 32, "context", corpus=file),
        rounds=2,
    )
    show("context ÷ np.unique and randomized_svd", ours, theirs, AGAINST_SVD)


def time_address(folder: Path, scale: float) -> None:
    file = corpus_file(folder, VOCABULARY, round(scale * IDS))
    counting, whole = best_times(
        partial(count_corpus, file, VOCABULARY),
        partial(table, VOCABULARY, 32, "address_structured", corpus=file),
        rounds=6,
    )
    show("what address_structured adds ÷ counting", whole - counting, counting, AGAINST_COUNTING)


def time_vectors(folder: Path, scale: float) -> None:
    with safe_open(hf_hub_download("openai-community/gpt2", "model.safetensors"), "np") as file:
        matrix = file.get_tensor("wte.weight")[: round(scale * VOCABULARY)]
    theirs, ours = best_times(
        partial(torch.nn.Embedding, *matrix.shape),
        partial(table, len(matrix), 96, "vectors", vectors=matrix),
    )
    show("vectors from GPT-2 ÷ nn.Embedding", ours, theirs, AGAINST_EMBEDDING)


def data_for(arm: str, folder: Path, vocabulary: int, width: int) -> dict[str, object]:
    if arm == "vectors":
        return {"vectors": matrix_of(vocabulary, width)}
    return {"corpus": corpus_file(folder, vocabulary, 40 * vocabulary)}


def time_growth(folder: Path, scale: float) -> None:
    """Both the vocabulary and the corpus grow tenfold."""
    sizes, blocks = (round(scale * LARGE[0] / 10), round(scale * LARGE[0])), LARGE[1]
    for arm in ("spectral", "context", "address_structured", "vectors"):
        tenth, whole = (
            partial(table, size, blocks, arm, **data_for(arm, folder, size, 8 * blocks))
            for size in sizes
        )
        (short,), (long,) = best_times(tenth, rounds=2), best_times(whole, rounds=1, seconds=3)
        show(f"{arm} at {sizes[1]} × {blocks} ÷ a tenth of it", long, short, AGAINST_A_TENTH)


def measure_memory(folder: Path, scale: float) -> None:
    vocabulary, blocks = round(scale * LARGE[0]), LARGE[1]
    corpus = corpus_file(folder, vocabulary, round(scale * IDS))
    np.save(matrix := folder / "vectors.npy", matrix_of(vocabulary, 8 * blocks))
    for arm, *data in (
        ("context", "corpus", corpus),
        ("address_structured", "corpus", corpus),
        ("vectors", "vectors", matrix),
        ("spectral", "corpus", corpus, "vectors", matrix),
    ):
        command = [sys.executable, "-c", MEASURE_MEMORY, str(vocabulary), str(blocks), arm, *data]
        gib = int(subprocess.run(command, check=True, capture_output=True).stdout) / 2**20
        most = MOST_GIB.get(arm, OTHERS_MOST_GIB)
        print(f"{arm} at {vocabulary} × {blocks}: {gib:.2f} GiB, target {most}", end="  ")
        print(verdict(gib, most), flush=True)


PARTS = {
    "spectral": time_spectral,
    "carrying": time_carrying,
    "context": time_context,
    "address": time_address,
    "vectors": time_vectors,
    "growth": time_growth,
    "memory": measure_memory,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}; all if left out")
    parser.add_argument("--scale", type=float, default=1, help="the share of the full sizes to run")
    given = parser.parse_args()
    if unknown := set(given.parts) - PARTS.keys():
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    warnings.simplefilter("ignore", primezeta.CodebookWarning)
    with (
        tempfile.TemporaryDirectory() as name,
        Path(os.devnull).open("w") as progress,
        redirect_stderr(progress),
    ):
        for part in given.parts or PARTS:
            PARTS[part](Path(name), given.scale)


if __name__ == "__main__":
    main()
