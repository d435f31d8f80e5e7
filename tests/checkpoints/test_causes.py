"""Tensors that must not pass, and what is said about each."""

import hashlib
import re

import pytest
import torch
from torch import nn

from checkpoints.helpers import FLOAT_TYPES, ROWS, WIDTH, PlainModel, backward, expected
from primezeta import InputError
from primezeta.inputs.weights import embedding
from primezeta.tables.assign.roots import ROOTS
from primezeta.torch import (
    MismatchError,
    initialize,
    verify_model,
)
from rootless import rootless_arms, rootless_book  # noqa: F401


@pytest.fixture(autouse=True)
def short_chunks(monkeypatch):
    """So that these small tables are compared in several pieces, as large ones are."""
    monkeypatch.setattr(embedding, "_CHUNK_VALUES", 70 * WIDTH)


@pytest.fixture
def tables(request, rootless_arms, book, control):  # noqa: F811
    """A table and its control, with roots or without."""
    return (book, control) if request.param else (rootless_book(seed=0), rootless_book(seed=1))


any_table = pytest.mark.parametrize("tables", [True, False], ids=["roots", "ints"], indirect=True)


def failure(weight, book, scale=None, **options):
    with pytest.raises(MismatchError) as raised:
        verify_model(nn.Embedding.from_pretrained(weight), book, scale, **options)
    return raised.value


@pytest.mark.parametrize("dtype", FLOAT_TYPES)
@pytest.mark.parametrize("scale", [None, 0.02])
@any_table
def test_the_smallest_change_to_one_value_is_found_and_located(tables, dtype, scale):
    book, _ = tables
    corners = [(0, 0), (0, int(book.table[0].nonzero()[0][0])), (ROWS - 1, WIDTH - 1), (70, 8)]
    drawn = zip(
        torch.randint(ROWS, (3,)).tolist(), torch.randint(WIDTH, (3,)).tolist(), strict=True
    )
    for token, column in [*corners, *drawn]:
        weight = expected(book, 0.02, dtype)
        weight[token, column] = weight[token, column].nextafter(torch.ones((), dtype=dtype))
        error = failure(weight, book, scale)
        assert f"token {token}, block {column // 8} " in str(error)
        assert (error.drift.rows_changed, error.drift.scale) == (1, 0.02)
        assert error.drift.rows_snapping == (None if book.roots is None else ROWS)


@any_table
@pytest.mark.parametrize("dtype", FLOAT_TYPES)
def test_any_scale_that_was_installed_is_found(tables, dtype):
    book, _ = tables
    for scale in [0.02, 0.5, 3e-5, 1 / 3, *torch.rand(6, dtype=torch.float64).tolist()]:
        layer = nn.Embedding.from_pretrained(expected(book, scale, dtype))
        assert verify_model(layer, book, scale).verdict == "matches"
        found = verify_model(layer, book).tensor.scale
        assert torch.equal(expected(book, found, dtype), layer.weight)
        assert len(repr(found)) <= len(repr(scale))


@pytest.mark.parametrize("tables", [False], indirect=True)
def test_odd_values_need_a_whole_scale_in_an_integer_type(tables):
    book, _ = tables
    table = torch.tensor(book.table).int()
    assert verify_model(nn.Embedding.from_pretrained(3 * table), book).tensor.scale == 3
    assert failure((table * 0.5).int(), book, 0.5).drift.rows_changed
    assert failure((table * 2).to(torch.int8), book, 2).drift.first_token == 1


@any_table
def test_a_failure_gives_one_estimate_of_the_scale(tables):
    book, _ = tables
    weight = expected(book) + 0.01 * torch.randn(ROWS, WIDTH) + 0.1 * torch.randn(WIDTH)
    drift = failure(weight, book).drift
    size = torch.tensor(book.table).double().square().mean().sqrt().item()
    assert drift.scale == pytest.approx(0.02, rel=0.03)
    assert drift.movement.start == pytest.approx(drift.scale * size, rel=1e-3)
    assert drift.movement.start_estimated


def test_one_flipped_sign_is_an_edit_and_not_another_table(book):
    weight = expected(book)
    column = int(book.table[17].nonzero()[0][-1])
    weight[17, column] *= -1
    error = failure(weight, book)
    assert "token 17, block 3" in str(error)
    assert error.other_table_sha256 is None
    assert error.drift.rows_snapping == ROWS - 1


@pytest.mark.parametrize("scale", [None, 0.02])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (torch.zeros_like, "never installed"),
        (torch.randn_like, "unrelated to the table"),
        (torch.ones_like, "unrelated to the table"),
        (torch.neg, "another table|unrelated to the table"),
        (lambda w: w * torch.nan, "NaN at token 0, block 0"),
        (lambda w: w.sign() * torch.where(w == 0, 0, torch.inf), "an infinity at token 0"),
        (lambda w: w.index_fill(0, torch.tensor(211), torch.nan), "NaN at token 211, block 0"),
        (lambda w: w.roll(1, 0), "rows in another order"),
        (lambda w: w[[1, 0, *range(2, ROWS)]], "rows in another order"),
        (lambda w: w.index_fill(0, torch.tensor(9), 0), "zeros in row 9.*--padding-row 9"),
        (lambda w: w.index_fill(0, torch.tensor([9, 20]), 0), "has moved"),
        (lambda w: w * torch.linspace(1, 1.1, ROWS)[:, None], "has moved"),
    ],
)
@any_table
def test_each_cause_is_named(tables, scale, spoil, cause):
    book, _ = tables
    assert re.search(cause, str(failure(spoil(expected(book)), book, scale)))


@pytest.mark.parametrize("scale", [0.02, 1.0])
@any_table
def test_a_control_is_recognised_as_another_table(tables, scale):
    book, control = tables
    error = failure(expected(control, scale), book, 0.02)
    assert "a control arm's" in str(error)
    assert error.other_table_sha256 == control.digest


@pytest.mark.parametrize(
    ("weight", "scale", "cause"),
    [
        (lambda b: expected(b, 0.03), 0.02, "at scale 0.03, not 0.02"),
        (lambda b: expected(b, 0.02).bfloat16().float(), 0.02, "rounded to bfloat16"),
        (lambda b: expected(b, 1, torch.int8), 0.02, "not 0.02, which int8 cannot hold"),
        (lambda b: expected(b, 1, torch.int8), 1.2, "at scale 1.0, not 1.2"),
        # The table at these scales is all zeros once cast, and so equals the tensor.
        (lambda b: expected(b, 0.02, torch.int8), 0.02, "never installed"),
        (lambda b: expected(b, 1e-9, torch.float16), 1e-9, "never installed"),
    ],
)
def test_another_scale_fails(book, weight, scale, cause):
    assert cause in str(failure(weight(book), book, scale))


@any_table
def test_another_scale_is_named_for_any_table(tables):
    book, _ = tables
    assert "at scale 0.03, not 0.02" in str(failure(expected(book, 0.03).bfloat16(), book, 0.02))
    assert "rounded to bfloat16" in str(failure(expected(book).bfloat16().float(), book, 0.02))


@any_table
@pytest.mark.parametrize("dtype", FLOAT_TYPES)
def test_a_table_that_was_scaled_in_numpy_passes(tables, dtype):
    book, _ = tables
    layer = nn.Embedding.from_pretrained(torch.from_numpy(book.table * 0.02).to(dtype))
    assert verify_model(layer, book, 0.02).verdict == "matches"
    assert verify_model(layer, book).tensor.scale == 0.02


@pytest.mark.parametrize("tables", [False], indirect=True)
def test_a_rounding_is_not_taken_for_training_without_a_scale(tables):
    book, _ = tables
    assert "rounded to bfloat16" in str(failure(expected(book).bfloat16().float(), book))


def test_an_integer_that_wrapped_around_does_not_pass(book):
    wrapped = (torch.tensor(book.table) != 0).to(torch.int8) * -128
    assert failure(wrapped, book).drift.rows_changed > 0
    with pytest.raises(InputError, match="uint8"):
        verify_model(nn.Embedding.from_pretrained(torch.tensor(book.table).byte()), book)


def test_a_declared_padding_row_must_be_zero(book):
    weight = torch.cat([expected(book), torch.ones(2, WIDTH)])
    for row in (100, ROWS + 1):
        error = failure(weight, book, padding_row=row, allow_extra_rows=True)
        assert f"not zero in padding row {row}" in str(error)


def test_extra_rows_may_not_hold_nan(book):
    weight = torch.cat([expected(book), torch.ones(100, WIDTH)])
    weight[390, 9] = torch.nan
    assert "NaN at token 390, block 1" in str(failure(weight, book, allow_extra_rows=True))


def test_weight_decay_alone_passes_only_up_to_scale(book):
    weight = expected(book) * (1 - 1e-5)
    assert "weight decay" in str(failure(weight, book, 0.02))
    receipt = verify_model(nn.Embedding.from_pretrained(weight), book)
    assert (receipt.verdict, receipt.tensor.scale) == (
        "matches up to scale",
        pytest.approx(0.0199998),
    )


@pytest.mark.parametrize("scale", [None, 0.02])
def test_drift_agrees_with_a_plain_count(book, scale):
    model = PlainModel()
    initialize(model, book, 0.02)
    backward(model, range(40, 160, 2))
    torch.optim.SGD(model.parameters(), lr=25).step()
    weight, start = model.tok_emb.weight.detach().double(), expected(book).double()
    roots = torch.tensor(ROOTS).double() * 0.02
    nearest = torch.cdist(weight.reshape(-1, 8), roots).argmin(dim=1).reshape(ROWS, -1)
    snapping = int((nearest == torch.tensor(book.roots)).all(dim=1).sum())
    assert ROWS - 60 < snapping < ROWS

    error = failure(weight.float(), book, scale)
    assert "optimizer step" in str(error)
    assert error.drift.model_dump(exclude={"movement"}) == {
        "scale": 0.02,
        "rows": ROWS,
        "rows_changed": 60,
        "rows_snapping": snapping,
        "largest_change": (weight - start).abs().max().item(),
        "first_token": 40,
        "first_block": 0,
    }


def test_only_the_layers_own_padding_row_may_be_zero(book):
    weight = expected(book)
    assert (
        verify_model(nn.Embedding.from_pretrained(weight, padding_idx=7), book).tensor.padding_row
        is None
    )
    weight[7] = 0
    assert (
        verify_model(nn.Embedding.from_pretrained(weight, padding_idx=7), book).tensor.padding_row
        == 7
    )
    with pytest.raises(MismatchError, match="zeros in row 7"):
        verify_model(nn.Embedding.from_pretrained(weight, padding_idx=8), book)


def test_the_receipt_hashes_the_stored_bytes_in_row_order(book):
    weight = expected(book)
    by_columns = nn.Embedding.from_pretrained(weight.T.contiguous().T)
    digest = hashlib.sha256(weight.numpy().tobytes()).hexdigest()
    assert verify_model(by_columns, book).tensor.sha256 == digest
