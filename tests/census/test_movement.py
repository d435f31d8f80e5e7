"""The shift, the change of scale and the remainder, in `diff`, `census` and a failed `verify`."""

import json
import tracemalloc
from dataclasses import replace
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from census.helpers import view, word_tokenizer, write_arm
from primezeta import load
from primezeta.census.embedding import count_embedding
from primezeta.census.movement import measure, movement_from
from primezeta.inputs.tokenizer.token_map import read_tokenizer
from primezeta.inputs.weights import matrix
from primezeta.inputs.weights.matrix import Matrix
from primezeta.tables.assign.roots import digest_of, table_from_roots
from primezeta.torch import replace_embedding
from rootless import rootless_arms, rootless_book  # noqa: F401

ARM, ROWS, WIDTH = "random_injective:0", 300, 32
WORDS = [f"w{token}" for token in range(1, ROWS)]
SCHEMA = json.loads((Path(__file__).parents[2] / "schemas/diff.schema.json").read_text())
TABLE = table_from_roots(view(ARM, ROWS).book.roots)


@pytest.fixture(autouse=True)
def short_chunks(monkeypatch, tmp_path):
    monkeypatch.setattr(matrix, "_CHUNK_VALUES", 70 * 128)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    folder = tmp_path_factory.mktemp("book")
    word_tokenizer(WORDS).save(str(folder / "tokenizer.json"))
    return write_arm(folder / "arm", ARM, ROWS, 4, read_tokenizer(folder / "tokenizer.json"))


def trained():
    """Shrunk by a tenth and shifted by five times the scale. Tokens 7 and 211 move on their own."""
    draw = np.random.default_rng(0)
    values = 0.9 * 0.02 * TABLE + 0.1 * draw.choice([-1, 1], WIDTH)
    values += draw.normal(0, 0.001, TABLE.shape)
    values[211] -= 0.03 * TABLE[211]
    values[7] += 0.004
    return values


def save(folder, values, dtype=torch.float32, words=None):
    Path(folder).mkdir()
    save_file({"wte.weight": torch.tensor(values).to(dtype)}, f"{folder}/model.safetensors")
    if words:
        word_tokenizer(words).save(f"{folder}/tokenizer.json")
    return folder


def diff(cli, *arguments):
    result = cli("diff", *arguments, "--json")
    assert result.status == 0, result.err
    jsonschema.validate(found := json.loads(result.out), SCHEMA)
    return found["movement"]


def test_the_figures_are_those_of_one_least_squares_fit():
    draw = np.random.default_rng(1)
    before = draw.normal(50, 1, (200, 5))
    after = 1.3 * before + draw.normal(0, 2, 5) + draw.normal(0, 0.5, before.shape)
    terms = np.column_stack([before.ravel(), np.tile(np.eye(5), (200, 1))])
    solution = np.linalg.lstsq(terms, after.ravel())[0]
    left = after - (terms @ solution).reshape(after.shape)

    found = measure(Matrix.of("a", before), Matrix.of("b", after))
    sizes = [np.sqrt(np.mean(part**2)) for part in (before, after - before, solution[1:], left)]
    assert [found.start, found.total, found.shift, found.remainder] == pytest.approx(sizes, 1e-3)
    assert found.scale_factor == pytest.approx(solution[0])
    furthest = np.argsort(-np.linalg.norm(left, axis=1))[:10].tolist()
    assert [each.token.id for each in found.moved_most] == furthest


def test_diff_verify_and_census_see_through_a_shared_shift(cli, book):
    run = save("run", trained())
    found = diff(cli, book, run, "--scale", 0.02)
    assert found["shift"] == pytest.approx(0.1, rel=0.01)
    assert found["scale_factor"] == pytest.approx(0.9, abs=0.01)
    assert found["mean_cosine"] < 0.3 < 0.98 < found["mean_cosine_without_shift"]
    assert found["rows_snapping_without_shift"] == ROWS - 1
    assert [each["token"]["text"] for each in found["moved_most"][:2]] == ["w211", "w7"]
    assert diff(cli, run, book, "--scale", 0.02) == found

    failure = cli("verify", book, "--checkpoint", run, "--scale", 0.02, "--json")
    drift = json.loads(failure.out)["drift"]
    assert (failure.status, drift["movement"]) == (1, found)
    assert drift["rows_snapping"] < 10
    assert "has moved from the table" in failure.err
    for text in (failure.err, cli("diff", book, run).out):
        assert "without the shift: 299 of 300" in text
        assert "211 “w211”" in text

    np.save("run.npy", trained())
    census = json.loads(cli("census", "run.npy", "--json").out)
    assert census["snapped"]["mean_cosine"] < 0.7
    assert census["unshifted"]["movement"]["shift"] == pytest.approx(0.1, rel=0.01)
    assert census["unshifted"]["movement"]["mean_cosine_without_shift"] > 0.99
    assert "shift that all rows share: 0.1" in cli("census", run).out


@pytest.mark.parametrize("shift", [0, 0.5])
def test_a_table_is_recovered_though_its_columns_do_not_average_to_zero(shift):
    draw = np.random.default_rng(2)
    roots = draw.integers(0, 16, (400, 3), dtype=np.uint8)
    roots[:200] = 5
    values = table_from_roots(roots) + draw.normal(0, 0.1, (400, 24)) + shift
    found = count_embedding(Matrix.of("a", values)).census.unshifted
    assert found.table_sha256 == digest_of(table_from_roots(roots))
    assert found.movement.shift == pytest.approx(shift, abs=0.02)


@pytest.mark.usefixtures("rootless_arms")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float64])
@pytest.mark.parametrize("scale", [None, 0.0123])
def test_drift_from_a_table_without_roots(dtype, scale):
    book = rootless_book(ROWS, 4)

    def moved(values):
        stored = Matrix.of("a", torch.tensor(values).to(dtype).double().numpy())
        return movement_from(book, replace(stored, dtype=str(dtype).split(".")[1]), scale)

    values = 0.0123 * book.table
    assert moved(values).rows_changed == 0
    values[41, 3] += 0.01
    found = moved(values)
    assert [each.token.id for each in found.moved_most] == [41]
    assert found.start == pytest.approx(np.sqrt(np.mean(values**2)), rel=0.01)
    assert (found.start_estimated, found.rows_snapping_without_shift) == (not scale, None)
    found = moved(0.9 * values + 0.05)
    assert (found.rows_changed, found.shift) == (ROWS, pytest.approx(0.05, rel=0.01))
    assert found.scale_factor == pytest.approx(0.9 if scale else 1, rel=0.01)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("scale", [[], ["--scale", 0.02]])
def test_only_the_rows_that_changed_are_counted(cli, book, dtype, scale):
    start, edited = 0.02 * TABLE, 0.02 * TABLE
    edited[41, 3] += 0.5
    assert "exactly the table's" in cli("diff", book, save("a", start, dtype), *scale).out
    found = diff(cli, book, save("b", edited, dtype), *scale)
    assert (found["rows_changed"], found["start_estimated"]) == (1, not scale)
    assert [each["token"]["id"] for each in found["moved_most"]] == [41]
    assert "The rows are identical." in cli("diff", "a", "a").out


def test_a_padding_row_has_not_moved(cli, book):
    values = 0.02 * TABLE
    values[5] = 0
    out = cli("diff", book, save("padded", values)).out
    assert "Row 5 is all zero" in out
    assert "exactly the table's, in values of size 0.02." in out
    values[9] = 0
    assert diff(cli, book, save("damaged", values))["rows_changed"] == 2


def test_two_checkpoints_of_which_one_has_more_rows(cli):
    save("a", 0.02 * TABLE)
    save("b", np.vstack([trained(), np.ones((4, WIDTH))]), words=WORDS)
    found = diff(cli, "a", "b")
    assert (found["rows"], found["rows_snapping_without_shift"]) == (ROWS, None)
    assert found["moved_most"][0]["token"] == {"id": 211, "text": "w211"}
    assert "Only the first 300 rows" in cli("diff", "b", "a").out
    other = save("c", trained(), words=WORDS[::-1])
    refused = cli("diff", "b", other)
    assert (refused.status, refused.out) == (2, "")
    assert "tokenizers differ: id 1 is 'w1' before and 'w299' after" in refused.err
    assert diff(cli, "b", other, "--tokenizer", other)["rows_changed"] == 0


@pytest.mark.parametrize("width", [WIDTH, 48])
def test_a_projected_table_is_measured_through_its_projection(cli, book, width):
    model = torch.nn.ModuleDict({"wte": torch.nn.Embedding(ROWS, width)})
    model.get_input_embeddings = lambda: model["wte"]
    replace_embedding(model, load(book), 0.3, projected=True)
    torch.save(model.state_dict(), "start.pt")
    with torch.no_grad():
        model["wte"].projection.weight.mul_(0.5)
        np.save("real.npy", model["wte"](torch.arange(ROWS)).numpy())
    torch.save(model.state_dict(), "trained.pt")

    moved = diff(cli, "start.pt", "trained.pt")
    assert (moved["rows_changed"], moved["scale_factor"]) == (ROWS, pytest.approx(0.5))
    assert diff(cli, "real.npy", "trained.pt")["total"] < 1e-5
    result = cli("census", "trained.pt", "--json")
    assert (json.loads(result.out)["width"], result.err) == (width, "")
    result = cli("diff", book, "trained.pt", "--scale", 0.3)
    assert f"rows changed: {ROWS}" in result.out if width == WIDTH else result.status == 2


def test_two_tensors_of_one_file(cli):
    torch.save({"old": torch.tensor(TABLE).float(), "new": 2.0 * torch.tensor(TABLE)}, "both.pt")
    found = diff(cli, "both.pt", "both.pt", "--key", "old", "--key", "new")
    assert (found["scale_factor"], found["shift"], found["remainder"]) == (2, 0, 0)


def test_unusable_input_is_status_2(cli, book):
    save("a", trained())
    for name, values in {
        "narrow": TABLE[:, :8],
        "nan": TABLE * np.nan,
        "big": TABLE * 1e300,
    }.items():
        np.save(name, values)
    np.savez("many", TABLE)
    for arguments, cause in [
        ([book, "narrow.npy"], "one width"),
        (["a", "nan.npy"], "NaN or infinity, first in the row of token 0"),
        (["a", "big.npy"], "too large"),
        (["a", "many.npz"], ".npz archive"),
        (["a", "a", "a"], "two things"),
        (["a", "a", "--scale", 1], "two checkpoints"),
        ([book, book, "--scale", 1], "need a checkpoint"),
        ([book, "a", "--scale", -1], "positive"),
        ([book, "a", "--key", "x", "--key", "y"], "once for each"),
    ]:
        result = cli("diff", *arguments)
        assert (result.status, result.out) == (2, "")
        assert cause in result.err


def test_memory_follows_the_chunk_and_not_the_matrix():
    np.save("a.npy", np.random.default_rng(3).random((8000, 256), np.float32))
    mapped = Matrix.of("a", np.load("a.npy", mmap_mode="r"))
    tracemalloc.start()
    measure(mapped, mapped, has_roots=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000 * 256 * 4 / 3


def test_census_takes_a_hub_name_and_its_tokenizer(cli, monkeypatch):
    import huggingface_hub

    folder = Path(save("c0" * 20, trained(), words=WORDS)).resolve()
    (folder / "config.json").write_text(json.dumps({"vocab_size": ROWS, "hidden_size": WIDTH}))

    def download(name, file, revision):
        assert (name, revision in ("v2", folder.name)) == ("org/model", True)
        return str(folder / file)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(
        "primezeta.tables.data.read_tokenizer", lambda *_, **__: read_tokenizer(folder)
    )
    result = cli("census", "org/model", "--revision", "v2")
    assert result.status == 0
    assert "“w211”" in result.out
