"""Tables from data as a user meets them: construct, save, load, rebuild, release and export."""

import json
import tarfile
import warnings

import numpy as np
import pytest
import torch

import primezeta
from construction.test_address import toy_corpus
from primezeta import CodebookWarning, InputError, Recipe, VerificationError, construct
from primezeta.census.advice import build_warnings, curing_stride
from primezeta.census.counts import take_census
from primezeta.inputs.weights.matrix import Matrix
from primezeta.tables.inputs import Inputs
from primezeta.tables.rows import compute_rows
from primezeta.tables.sources.given import vectors_sha256
from store.helpers import files_of, save_tokenizer, swap_two_rows

SHAPE = (300, 4)
CORPUS = toy_corpus(300, 1, 8, 500)
MATRIX = np.random.RandomState(0).standard_normal((300, 12)).astype(np.float16)
KINDS = {
    "context": {"arm": "context", "corpus": CORPUS},
    "context_shuffled": {"arm": "context_shuffled:2", "corpus": CORPUS},
    "vectors": {"arm": "vectors", "vectors": MATRIX},
    "vectors_shuffled": {"arm": "vectors_shuffled:2", "vectors": MATRIX},
    "address": {"arm": "address_structured", "corpus": CORPUS, "zero_stride": 2},
    "address_shuffled": {"arm": "address_shuffled", "corpus": CORPUS, "fallback": "tangent_null"},
    "ordered_null": {"arm": "normal_null:1", "order": "context", "corpus": CORPUS},
    "ordered_draw": {"arm": "random_injective", "order": "vectors", "vectors": MATRIX},
}


def data_of(settings):
    return {name: settings[name] for name in ("corpus", "vectors") if name in settings}


def rows(book):
    return [row.tobytes() for row in book.roots]


@pytest.mark.parametrize("settings", KINDS.values(), ids=KINDS)
def test_each_is_saved_as_format_2_and_rebuilt_from_its_data(tmp_path, cli, settings):
    book = construct(*SHAPE, **settings, reserve=[299])
    folder = book.save(tmp_path / "tables" / "mine")
    assert json.loads((folder / "manifest.json").read_text())["format_version"] == 2
    (tmp_path / "pins.json").write_text(
        json.dumps({book.recipe.key: {"table_sha256": book.digest}})
    )
    loaded = primezeta.load(folder, rebuild=True, **data_of(settings))
    assert (loaded.recipe, loaded.checked_against) == (book.recipe, ("pin", "rebuild"))
    assert cli("census", folder, "--json").out == (folder / "census.json").read_text()

    without = cli("verify", folder, "--rebuild")
    assert (without.status, max(book.recipe.made_from.values()) in without.err) == (2, True)
    other = {"corpus": CORPUS[1:], "vectors": MATRIX[::-1]}
    with pytest.raises(InputError, match="other data"):
        primezeta.load(folder, rebuild=True, **{name: other[name] for name in data_of(settings)})

    assert cli("export", folder, "--out", tmp_path / "uor.json").status == 0
    with pytest.warns(CodebookWarning, match="incomplete"):
        exported = primezeta.load(tmp_path / "uor.json")
    assert (exported.digest, exported.recipe.key) == (book.digest, book.recipe.key)


def test_another_table_from_the_right_data_is_a_difference(tmp_path):
    book = construct(*SHAPE, "context", corpus=CORPUS)
    roots, table = book.roots.copy(), book.table.copy()
    swap_two_rows(roots)
    swap_two_rows(table)
    folder = primezeta.Codebook(book.recipe, roots, table).save(tmp_path / "forged")
    with pytest.raises(VerificationError, match="differs in 2 of 300 rows"):
        primezeta.load(folder, rebuild=True, corpus=CORPUS)


@pytest.mark.parametrize("kind", ["context", "vectors"])
def test_a_shuffled_control_deals_the_same_rows_to_other_tokens(kind):
    plain, dealt = (rows(construct(*SHAPE, **KINDS[k])) for k in (kind, f"{kind}_shuffled"))
    assert sorted(plain) == sorted(dealt)
    assert not any(one == other for one, other in zip(plain, dealt, strict=True))
    assert dealt != rows(construct(*SHAPE, f"{kind}_shuffled:3", **data_of(KINDS[kind])))


@pytest.mark.parametrize("arm", ["prime_zeta", "tangent_null", "normal_null:1", "random_injective"])
def test_an_order_hands_out_the_plain_rows_to_like_tokens_in_turn(arm):
    groups = np.random.RandomState(1).permutation(300) % 3
    vectors = 10 * np.eye(12)[groups] + MATRIX
    book = construct(*SHAPE, arm, order="vectors", vectors=vectors, reserve=[7])
    order = [rows(book).index(row) for row in rows(construct(*SHAPE, arm))]
    assert order[0] == 7
    assert np.count_nonzero(np.diff(groups[order[1:]])) == 2


def test_the_recipe_follows_the_values_and_not_their_form(tmp_path):
    np.save(tmp_path / "v.npy", MATRIX.astype(np.float64))
    forms = [MATRIX, MATRIX.tolist(), torch.tensor(MATRIX, requires_grad=True), tmp_path / "v.npy"]
    books = [construct(*SHAPE, "vectors", vectors=form) for form in forms]
    assert len({(book.recipe, book.digest) for book in books}) == 1
    np.save(tmp_path / "ids.npy", np.array(CORPUS))
    books = [
        construct(*SHAPE, "context", corpus=c) for c in (iter(CORPUS[::-1]), tmp_path / "ids.npy")
    ]
    assert len({(book.recipe, book.digest) for book in books}) == 1
    assert construct(*SHAPE, "context", corpus=CORPUS[1:]).recipe.key != books[0].recipe.key


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"arm": "context"}, "context needs `corpus`"),
        ({"order": "vectors", "corpus": CORPUS}, "order vectors needs `vectors`"),
        ({"order": "alphabet"}, "unknown order"),
        ({"arm": "address_structured", "corpus": CORPUS, "fallback": "context"}, "needs no data"),
        ({"arm": "vectors", "vectors": MATRIX * np.nan}, "NaN"),
        ({"arm": "vectors", "vectors": MATRIX[0]}, "shape"),
        ({"arm": "vectors", "vectors": [[1, 2], [3]]}, "not a matrix"),
        ({"arm": "vectors", "vectors": MATRIX.T}, "transposed"),
        ({"arm": "vectors", "vectors": np.ones((304, 8))}, "set the vocabulary to 304"),
        ({"arm": "vectors", "vectors": torch.nn.Linear(8, 300)}, "type Linear"),
        ({"arm": "context", "corpus": [[1, 300]]}, "300"),
        ({"text_field": "body"}, "needs `corpus`"),
    ],
)
def test_bad_data_names_the_cause(settings, cause):
    with pytest.raises(InputError, match=cause):
        construct(*SHAPE, **settings)


def test_data_is_ignored_only_by_an_arm_that_was_named():
    with pytest.warns(CodebookWarning, match="no arm uses `corpus`"):
        assert construct(*SHAPE, "random_injective", corpus=CORPUS).recipe.made_from == {}
    with pytest.raises(InputError, match="no arm uses `corpus`: add the arm spectral"):
        construct(*SHAPE, order="vectors", vectors=MATRIX, corpus=CORPUS)


def test_rows_that_the_matrix_lacks_are_distinct_and_warned_of():
    with pytest.warns(CodebookWarning, match="last 20 tokens get random rows"):
        assert len(set(rows(construct(*SHAPE, "vectors", vectors=MATRIX[:280])))) == 300


def test_a_matrix_that_lacks_ordinary_tokens_is_another_tokenizers(tmp_path):
    words = [f"w{n}" for n in range(300)]
    with pytest.raises(InputError, match="another tokenizer"):
        construct(*SHAPE, "vectors", vectors=MATRIX[:200])
    with pytest.raises(InputError, match="another tokenizer"):
        construct(
            *SHAPE, "vectors", vectors=MATRIX[:299], tokenizer=save_tokenizer(tmp_path, words)
        )
    extended = save_tokenizer(tmp_path / "extended", words[:200], added=words[200:])
    padded = save_tokenizer(tmp_path / "padded", words[:200], config={"vocab_size": 300})
    for tokenizer in (extended, padded):
        with pytest.warns(CodebookWarning, match="last 100 tokens get random rows"):
            construct(*SHAPE, "vectors", vectors=MATRIX[:200], tokenizer=tokenizer)


def test_a_stored_table_from_a_matrix_that_is_now_too_short_is_still_rebuilt(tmp_path):
    short = Matrix.of("short", MATRIX[:200])
    recipe = Recipe(*SHAPE, "vectors", vectors_sha256=vectors_sha256(short))
    folder = primezeta.Codebook.of(compute_rows(recipe, Inputs(matrix=short))).save(tmp_path / "t")
    assert primezeta.load(folder, rebuild=True, vectors=MATRIX[:200]).checked_against == (
        "rebuild",
    )


def test_the_shape_and_reserved_tokens_may_come_from_the_data(tmp_path):
    tokenizer = save_tokenizer(tmp_path, [f"w{n}" for n in range(300)])
    recipe = construct(
        arm="random_injective", width=32, tokenizer=tokenizer, reserve=["w7", 2]
    ).recipe
    assert (recipe.vocabulary, recipe.blocks, recipe.reserve) == (300, 4, (7, 2))
    assert construct(arm="vectors", vectors=np.tile(MATRIX, 2)).table.shape == (300, 24)


def test_a_tokenizer_only_labels_the_rows_of_a_table_from_ids(tmp_path):
    tokenizer = save_tokenizer(tmp_path, [f"w{n}" for n in range(300)])
    book = construct(*SHAPE, "context", corpus=CORPUS, tokenizer=tokenizer)
    assert f"labelled by tokenizer {book.recipe.tokenizer_sha256[:10]}" in str(book.recipe)
    assert book.digest == construct(*SHAPE, "context", corpus=CORPUS).digest
    assert primezeta.load(book.save(tmp_path / "book"), rebuild=True, corpus=CORPUS)


def test_a_rebuild_refuses_data_that_it_would_ignore(tmp_path):
    with pytest.raises(InputError, match="not made from `corpus`"):
        primezeta.load(construct(*SHAPE).save(tmp_path / "plain"), rebuild=True, corpus=CORPUS)


def test_a_models_vectors_bring_their_tokenizer_and_refuse_another(tmp_path):
    words = [f"w{n}" for n in range(300)]
    model = save_tokenizer(tmp_path / "model", words)
    torch.save({"wte.weight": torch.tensor(MATRIX)}, model / "pytorch_model.bin")
    book = construct(*SHAPE, "vectors", vectors=model)
    assert book.digest == construct(*SHAPE, "vectors", vectors=MATRIX).digest
    assert book.tokens.texts == words
    with pytest.raises(InputError, match="another tokenizer"):
        construct(*SHAPE, "vectors", vectors=model, tokenizer=save_tokenizer(tmp_path, words[::-1]))


@pytest.mark.parametrize("with_data", [True, False])
def test_a_release_holds_no_data_and_says_what_was_checked(tmp_path, cli, with_data):
    book = construct(*SHAPE, "context", corpus=CORPUS)
    np.save(tmp_path / "ids.npy", np.array(CORPUS))
    flags = ["--corpus", tmp_path / "ids.npy"] * with_data
    run = cli("release", book.save(tmp_path / "book"), "--out", tmp_path / "r.tar.gz", *flags)
    assert run.status == 0, run.err
    with tarfile.open(tmp_path / "r.tar.gz") as tar:
        names = {name.partition("/")[2] for name in tar.getnames() if "schemas" not in name}
        card = tar.extractfile(next(n for n in tar.getnames() if "README" in n)).read().decode()
    assert names == {"README.md", *files_of(tmp_path / "book")}
    assert book.recipe.counts_sha256 in card
    assert ("was also computed again" in card, "was not computed again" in card) == (
        with_data,
        not with_data,
    )


def test_a_loaded_codebook_is_saved_whole_and_never_over_another(tmp_path):
    tokenizer = save_tokenizer(tmp_path / "model", [f"w{n}" for n in range(300)])
    book = construct(*SHAPE, **KINDS["ordered_null"], tokenizer=tokenizer)
    first = book.save(tmp_path / "first")
    assert files_of(primezeta.load(first).save(tmp_path / "second")) == files_of(first)
    assert book.save(first) == first
    assert primezeta.load(book.save(tokenizer)).digest == book.digest
    assert (tokenizer / "tokenizer.json").exists()
    before = files_of(tmp_path)
    with pytest.raises(InputError, match="another table"):
        construct(*SHAPE).save(first)
    with pytest.raises(InputError, match="not a folder"):
        book.save(first / "census.json")
    assert files_of(tmp_path) == before


@pytest.mark.parametrize(
    ("shape", "settings", "crowded"),
    [
        ((49152, 8), {}, True),
        ((4096, 16), {"arm": "tangent_null"}, True),
        ((4096, 24), {"arm": "normal_null"}, True),
        ((4096, 4), {}, False),
        ((300, 8), {}, True),
        ((100, 8), {}, False),
        ((4096, 8), {"first_zero": 20, "zero_stride": 500}, False),
        (
            (4096, 16),
            {"order": "vectors", "vectors": np.random.RandomState(0).rand(4096, 4)},
            False,
        ),
    ],
)
def test_construct_warns_of_near_duplicates_as_a_build_does(shape, settings, crowded):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", CodebookWarning)
        book = construct(*shape, **settings)
    census = take_census(book)
    assert len(caught) == len(build_warnings(book.recipe, census)) == crowded
    if crowded:
        assert f"zero_stride={curing_stride(book.recipe, census)}," in str(caught[0].message)


@pytest.mark.filterwarnings("error::primezeta.CodebookWarning")
def test_an_automatic_stride_is_recorded_and_cures_near_duplicates():
    book = construct(4096, 8, zero_stride="auto")
    assert book.recipe.zero_stride > 1
    assert book.digest == construct(4096, 8, zero_stride=book.recipe.zero_stride).digest
    assert not build_warnings(book.recipe, take_census(book))
    assert construct(4096, 4, zero_stride="auto").recipe.zero_stride == 1
