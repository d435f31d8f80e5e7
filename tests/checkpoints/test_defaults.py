"""The model gives the table's shape, and the table its scale."""

import warnings
from random import Random

import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import nn

from checkpoints.helpers import ROWS, WIDTH, PlainModel, expected, transformer
from primezeta import CodebookWarning, InputError, VerificationError
from primezeta.torch import (
    CodebookEmbedding,
    FirstStepGuard,
    FrozenCodebookEmbedding,
    ProjectedCodebookEmbedding,
    construct_for,
    initialize,
    replace_embedding,
    verify_model,
)
from primezeta.torch.checkpoint0 import prove_checkpoint0
from rootless import rootless_arms, rootless_book  # noqa: F401

MODELS = {
    "llama": lambda: transformer("llama"),
    "bert": lambda: transformer("bert"),
    "t5": lambda: transformer("t5"),
    "plain": PlainModel,
    "bare": lambda: nn.Embedding(ROWS, WIDTH),
    "compiled": lambda: torch.compile(PlainModel(), backend="eager"),
}


def length(rows):
    return rows.square().sum(-1).mean().sqrt().item()


@pytest.mark.parametrize("kind", MODELS)
def test_a_table_made_for_a_model_on_the_meta_device_fits_it(kind):
    with torch.device("meta"):
        book = construct_for(model := MODELS[kind](), arm="random_injective:1")
    assert (book.table.shape, book.recipe.arm) == ((ROWS, WIDTH), "random_injective:1")
    model.to_empty(device="cpu")
    if hasattr(model, "tie_weights"):  # `to_empty` unties them.
        model.tie_weights()
    initialize(model, book)
    assert verify_model(model, book, book.scale).verdict == "matches"


def test_text_and_a_live_tokenizer_with_fewer_tokens_than_the_model_has_rows(tmp_path):
    words = [f"w{n}" for n in range(ROWS - 20)]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    (text := tmp_path / "a.txt").write_text(" ".join(Random(0).choices(words, k=5000)))
    book = construct_for(model := transformer("gpt2"), corpus=text, tokenizer=tokenizer)
    initialize(model, book)
    assert (book.recipe.arm, book.table.shape) == ("spectral", (ROWS, WIDTH))
    assert length(model.lm_head.weight) == pytest.approx(1)


def save_words(folder, count, step=1):
    words = {f"w{n}": at for at, n in enumerate(range(count)[::step])}
    folder.mkdir(exist_ok=True)
    Tokenizer(models.WordLevel(words, "w0")).save(str(folder / "tokenizer.json"))
    return folder


def test_the_model_and_not_the_tokenizers_folder_gives_the_shape(tmp_path):
    model, options = nn.Embedding(ROWS, WIDTH), {"arm": "random_injective", "tokenizer": tmp_path}
    (save_words(tmp_path, ROWS) / "tokenizer_config.json").write_text("{}")
    with warnings.catch_warnings(action="error", category=CodebookWarning):
        book = construct_for(model, **options)
    (tmp_path / "config.json").write_text(f'{{"vocab_size": {ROWS + 28}, "hidden_size": 64}}')
    with pytest.warns(CodebookWarning, match=f"model {ROWS + 28}"):
        assert construct_for(model, **options).recipe == book.recipe


def test_live_vectors_give_what_their_files_do(tmp_path):
    transformer("llama").save_pretrained(theirs := save_words(tmp_path / "theirs", ROWS))
    ours, model = save_words(tmp_path / "ours", ROWS, -1), nn.Embedding(ROWS, WIDTH)
    live = type(transformer("llama")).from_pretrained(theirs)
    carried, saved = (construct_for(model, vectors=v, tokenizer=ours) for v in (live, theirs))
    layer, plain = (construct_for(model, vectors=v) for v in (live.model.embed_tokens, theirs))
    assert carried.digest == saved.digest != layer.digest == plain.digest


def test_the_vectors_tokenizer_is_not_assumed_for_a_model_of_another_size(tmp_path):
    vectors = save_words(tmp_path, 250)
    torch.save({"wte.weight": torch.randn(250, 16)}, vectors / "pytorch_model.bin")
    assert construct_for(nn.Embedding(256, 16), vectors=vectors).coverage.matched == 250
    for rows in (200, 300):
        with pytest.raises(InputError, match="give the table's `tokenizer`"):
            construct_for(nn.Embedding(rows, 16), vectors=vectors)
    book = construct_for(nn.Embedding(300, 16), vectors=vectors, tokenizer=tmp_path)
    assert book.coverage.random == 50


def test_the_width_and_the_layer_can_be_chosen():
    model = nn.ModuleDict({"source": nn.Embedding(280, 20), "target": nn.Embedding(ROWS, 20)})
    with pytest.raises(InputError, match="several candidates"):
        construct_for(model)
    with pytest.raises(InputError, match="20 is not a multiple of 8"):
        construct_for(model, key="target")
    for shape in ({"width": 24}, {"blocks": 3}):
        book = construct_for(model, key="target", arm="random_injective", **shape)
        assert book.table.shape == (ROWS, 24)


@pytest.mark.usefixtures("rootless_arms")
def test_rows_have_unit_length_by_default(book, tmp_path):
    for each in (book, rootless_book(ROWS, WIDTH // 8)):
        initialize(dense := nn.Embedding(ROWS, WIDTH), each)
        layers = [dense, CodebookEmbedding(each), FrozenCodebookEmbedding(each)]
        for layer in (*layers, replace_embedding(PlainModel(), each)):
            assert torch.equal(layer.weight, expected(each, each.scale))
            assert length(layer.weight) == pytest.approx(1)
        for width in (16, 512):
            projected = ProjectedCodebookEmbedding(each, width)
            assert length(projected.weight) == pytest.approx(1, rel=0.15)
            assert verify_model(projected, each, each.scale).verdict == "matches"
        assert prove_checkpoint0(each, tmp_path).tensor.scale == each.scale


def test_a_layers_factor_comes_on_top_of_unit_rows(book):
    table = replace_embedding(transformer("gemma", pad_token_id=None), book, tie=True)
    assert length(table.weight) == pytest.approx(1)
    assert length(table(torch.arange(ROWS))) == pytest.approx(WIDTH**0.5)


def test_the_guard_expects_the_books_scale_unless_the_run_is_resumed(book):
    model = PlainModel(tokens=FrozenCodebookEmbedding(book, 0.02))
    first, resumed = (torch.optim.Adam(model.parameters()) for _ in range(2))
    model(torch.arange(3)).sum().backward()
    first.step()
    FirstStepGuard(book).attach(model, resumed)
    with pytest.raises(VerificationError, match=r"scale 0\.02, not 0\.1767"):
        resumed.step()
    resumed.load_state_dict(first.state_dict())
    resumed.step()
