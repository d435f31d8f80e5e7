"""`open_matrix`: every source gives the same rows."""

import json

import huggingface_hub
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from checkpoints.helpers import ROWS, WIDTH, expected
from primezeta import InputError, VerificationError
from primezeta.inputs.weights.matrices import open_matrix
from primezeta.torch import FrozenCodebookEmbedding, ProjectedCodebookEmbedding, verify_checkpoint

COMMIT = "c0" * 20


@pytest.mark.parametrize("stored", ["<f2", ">f4", "<f8", "i1", "<i8"])
@pytest.mark.parametrize("order", "CF")
def test_an_npy_file(tmp_path, stored, order):
    values = np.arange(-30, 30).reshape(12, 5)
    np.save(tmp_path / "vectors.npy", values.astype(stored, order=order))
    (tmp_path / "tokenizer.json").touch()
    matrix = open_matrix(tmp_path / "vectors.npy")
    assert (matrix.name, matrix.shape, matrix.model) == ("vectors.npy", (12, 5), None)
    rows = matrix.rows(slice(3, 7))
    assert rows.dtype == (np.float64 if stored.endswith("8") else np.float32)
    assert np.array_equal(rows, values[3:7])


@pytest.mark.parametrize("name", ["vectors", "lm_head.weight", "pos", "layers.0.mlp.up.weight"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_a_single_matrix_under_any_name(tmp_path, name, dtype):
    values = torch.randn(12, 5).to(dtype)
    save_file({name: values, "counts": torch.ones(12)}, tmp_path / "v.safetensors")
    matrix = open_matrix(tmp_path / "v.safetensors")
    assert (matrix.name, f"torch.{matrix.dtype}") == (name, str(dtype))
    matrix.rows(slice(None))[:] = 0
    assert np.array_equal(matrix.rows(slice(None)), values.double())


def test_a_projected_table_is_read_as_the_model_has_it(book, tmp_path):
    layer, path = ProjectedCodebookEmbedding(book, 48, 0.02), tmp_path / "m.safetensors"
    save_file({f"wte.{k}": v for k, v in layer.state_dict().items()}, path)
    rows = open_matrix(path).rows(slice(None))
    np.testing.assert_allclose(rows, layer(torch.arange(ROWS)).detach(), atol=1e-6)
    assert np.array_equal(open_matrix(path).rows(slice(7, 8)), rows[7:8])
    assert np.array_equal(open_matrix(path, "wte.roots").rows(slice(None)), expected(book))


@pytest.mark.parametrize("name", ["embeddings", "embedding.weight"])
def test_model2vecs_mapping_and_weights_give_each_token_its_row(tmp_path, name):
    rows, mapping, weights = torch.randn(200, 64), torch.randint(200, (320,)), torch.rand(320)
    path = tmp_path / "model.safetensors"
    save_file({name: rows, "mapping": mapping, "weights": weights}, path)
    for key in (None, name):
        found = open_matrix(path, key).rows(slice(None))
        assert np.array_equal(found, rows[mapping] * weights[:, None])
    save_file({name: rows[:100].clone(), "mapping": mapping}, path)
    with pytest.raises(InputError, match=r"mapping .* does not hold row numbers"):
        open_matrix(path)


def test_the_weights_of_a_models_loss_are_not_its_embeddings(book, tmp_path):
    state = {"embedding.weight": expected(book), "head.weight": torch.ones(ROWS, WIDTH)}
    save_file(state | {"weights": torch.rand(ROWS)}, tmp_path / "model.safetensors")
    assert verify_checkpoint(tmp_path, book, 0.02).verdict == "matches"


def test_a_mapping_that_moves_the_rows_is_not_the_table(book, tmp_path):
    state = {"embeddings": expected(book), "mapping": torch.arange(ROWS).roll(1)}
    save_file(state, tmp_path / "model.safetensors")
    with pytest.raises(VerificationError, match="another order"):
        verify_checkpoint(tmp_path, book)


@pytest.mark.parametrize(
    ("name", "beside", "shape"),
    [
        ("model.embed_tokens.weight", "model.embed_tokens.weight_scale", (12, 1)),
        ("model.embed_tokens.weight", "model.embed_tokens.SCB", (12,)),
        ("model.embed_tokens.weight", "model.embed_tokens.weight.absmax", (3,)),
        ("vectors", "scales", (12,)),
        ("vectors", "token_ids", (12,)),
        ("embeddings", "token_map", (12,)),
    ],
)
def test_a_matrix_that_needs_another_tensor_is_refused(tmp_path, name, beside, shape):
    state = {name: torch.ones(12, 5, dtype=torch.int8), beside: torch.rand(shape)}
    save_file(state, tmp_path / "v.safetensors")
    for key in (None, name):
        with pytest.raises(InputError, match=f"not a row of values for each token.*{beside}"):
            open_matrix(tmp_path / "v.safetensors", key)


def test_a_models_folder_brings_its_tokenizer(book, tmp_path):
    state = {f"wte.{k}": v for k, v in FrozenCodebookEmbedding(book, 0.02).state_dict().items()}
    save_file(state | {"wpe.weight": torch.ones(ROWS, WIDTH)}, tmp_path / "model.safetensors")
    assert open_matrix(tmp_path).model is None
    (tmp_path / "tokenizer.json").touch()
    for source in (tmp_path, tmp_path / "model.safetensors"):
        matrix = open_matrix(source)
        assert (matrix.model, matrix.commit) == (str(tmp_path), None)
        assert np.array_equal(matrix.rows(slice(5, 9)), expected(book)[5:9])
    assert open_matrix(tmp_path, "wpe").name == "wpe.weight"


@pytest.mark.parametrize(
    ("name", "is_the_models"),
    [
        ("model-00001-of-00002.safetensors", True),
        ("pytorch_model-00001-of-00002.bin", True),
        ("model.fp16.safetensors", True),
        ("model.fp16-00001-of-00002.safetensors", True),
        ("glove-00001-of-00002.safetensors", False),
    ],
)
def test_a_shard_of_a_model_brings_its_tokenizer(tmp_path, name, is_the_models):
    save_file({"wte.weight": torch.ones(9, 4)}, tmp_path / name)
    (tmp_path / "tokenizer.json").touch()
    assert open_matrix(tmp_path / name).model == (str(tmp_path) if is_the_models else None)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.ones(5), "shape .5., not a matrix"),
        (np.ones((0, 5)), "not a matrix"),
        (np.ones((5, 5), complex), "complex128"),
        (np.array([[print]]), "no array of numbers.*objects"),
    ],
)
def test_an_array_that_is_no_matrix(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=cause):
        open_matrix(tmp_path / "a.npy")


def test_mistakes_are_named_without_asking_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    (tmp_path / "runs").mkdir()
    np.save("a.npy", np.ones((50, 5)))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:-8])
    for arguments, cause in [
        (["cut.npy"], "truncated"),
        (["b.npy"], "does not exist"),
        (["runs/typo"], "does not exist"),
        ([""], "is empty"),
        (["a.npy", "wte"], "without a name"),
        (["a.npy", None, "main"], "local path"),
        (["org/model@a", None, "b"], "give one"),
    ]:
        with pytest.raises(InputError, match=cause):
            open_matrix(*arguments)


def test_a_sharded_model_is_read_offline_from_the_shard_with_the_embedding(tmp_path, monkeypatch):
    cache = tmp_path / "models--org--model"
    folder = cache / "snapshots" / COMMIT
    folder.mkdir(parents=True)
    (cache / "refs").mkdir()
    (cache / "refs" / "step1000").write_text(COMMIT)
    (folder / "config.json").write_text("{}")
    save_file({"model.embed_tokens.weight": torch.ones(9, 4)}, folder / "one.safetensors")
    shards = {
        "model.embed_tokens.weight": "one.safetensors",
        "lm_head.weight": "absent.safetensors",
    }
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    matrix = open_matrix("org/model@step1000")
    assert (matrix.shape, matrix.model, matrix.commit) == ((9, 4), "org/model", COMMIT)


def test_a_real_model_on_the_hub():
    matrix = open_matrix("sentence-transformers/all-MiniLM-L6-v2")
    assert (matrix.name, matrix.shape) == ("embeddings.word_embeddings.weight", (30522, 384))
    assert len(matrix.commit) == 40
    assert matrix.rows(slice(2000, 2010)).std() > 0.01
