"""The address arms, against uor-r4's own figure and independently derived digests."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from primezeta import CodebookWarning, InputError, construct
from primezeta.census.corpus import admission_of_counts
from primezeta.census.counts import take_census
from primezeta.tables.assign.roots import cells_of, digest_of
from primezeta.tables.numerics.generators import SplitMix64
from primezeta.tables.sources.address import address_rows
from primezeta.text.pair_counts import PairCounts

ENTRIES = json.loads(Path(__file__).with_name("address_digests.json").read_text())


def toy_corpus(vocabulary, seed, documents, length, **_):
    draws = iter(SplitMix64(seed).draws(2 * documents * length).tolist())
    corpus = [[0] for _ in range(documents)]
    for ids in corpus:
        while len(ids) < length:
            a, b = next(draws), next(draws)
            jump = b % vocabulary * (a // 4 % vocabulary) // vocabulary
            ids.append((3 * ids[-1] + b % 7) % vocabulary if a % 4 else jump)
    return corpus


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda e: f"{e['vocabulary']}-{e['arm']}")
def test_every_digest_is_reproduced(entry):
    corpus = toy_corpus(entry["vocabulary"], **entry["corpus"])
    assert digest_of(np.array(corpus)) == entry["corpus"]["sha256"]
    shape = entry["vocabulary"], entry["blocks"]
    book = construct(*shape, entry["arm"], corpus=corpus, fallback=entry["fallback"])
    assert book.digest == entry["table_sha256"]


def test_uor_r4s_figure_of_186():
    tokens = np.arange(1, 512, dtype=np.int32)
    counts = PairCounts(tokens // 2, tokens, 1 + (512 - tokens.astype(np.int64)) // 64)
    roots, _ = address_rows(counts, np.arange(512).astype(np.uint8), 4, np.arange(512))
    once_each = PairCounts(counts.first, counts.second, np.ones(511, np.int64))
    assert admission_of_counts(roots, once_each, [8])[0].admitted == 186


def test_the_census_counts_the_tokens_that_fell_back():
    corpus = toy_corpus(600, 5, 3, 400)
    pairs = [pair for ids in corpus for pair in pairwise(ids)]
    uses = np.bincount([second for _, second in pairs], minlength=600)
    turn = {token: at for at, token in enumerate(sorted(range(600), key=lambda t: -uses[t]))}
    fell_back = sorted(set(range(600)) - {t for s, t in pairs if turn[s] < turn[t]})

    book = construct(600, 4, "address_structured", corpus=corpus)
    cells, wanted = (cells_of(each.roots)[fell_back] for each in (book, construct(600, 4)))
    census = take_census(book)
    assert census.fallback_tokens == len(fell_back)
    assert census.fallback_tokens_in_own_cell == np.count_nonzero(cells == wanted) > 0


def test_an_empty_corpus_is_refused_and_a_tiny_one_warned_of():
    with pytest.raises(InputError, match="empty"):
        construct(300, 3, "address_structured", corpus=[[5], []])
    with pytest.warns(CodebookWarning, match="only 2 pairs"):
        construct(300, 3, "address_structured", corpus=[[5, 6, 7]])
