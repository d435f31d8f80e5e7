"""Single files: which tensor is chosen, and what is refused."""

import argparse
import collections
import datetime
import json
import os
import random
import subprocess
import sys
import types
import uuid
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from checkpoints.helpers import ROWS, WIDTH, PlainModel, backward, expected
from primezeta import InputError, PrimezetaError, VerificationError
from primezeta.torch import (
    CodebookEmbedding,
    FrozenCodebookEmbedding,
    checkpoint0,
    initialize,
    read_embedding,
    verify_checkpoint,
)
from rootless import rootless_arms, rootless_book  # noqa: F401


@pytest.fixture
def check(book, tmp_path):
    """Save something with `torch.save`, and verify it."""

    def save_and_verify(content, scale=None, **options):
        torch.save(content, tmp_path / "saved.pt")
        return verify_checkpoint(tmp_path / "saved.pt", book, scale, **options)

    return save_and_verify


@pytest.fixture
def state(book):
    model = PlainModel(tied=True)
    initialize(model, book, 0.02)
    return model.state_dict()


def noise(rows=ROWS, width=WIDTH):
    return torch.randn(rows, width)


@pytest.mark.parametrize("container", [None, "model", "state_dict"])
@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod.", "module._orig_mod."])
def test_nested_and_prefixed_weights_are_found(check, state, container, prefix):
    weights = {prefix + name: tensor for name, tensor in state.items()}
    content = {container: weights} if container else weights
    name = f"{container}.{prefix}tok_emb.weight".removeprefix("None.")
    for key in (None, "tok_emb.weight", "tok_emb", "module.tok_emb.weight", name):
        assert check(content, key=key).tensor.name == name


@pytest.mark.parametrize("name", ["a.pt", "a.bin", "a.ckpt", "no suffix"])
@pytest.mark.parametrize("zipped", [True, False])
def test_the_format_is_told_by_content(book, state, tmp_path, name, zipped):
    torch.save(state, tmp_path / name, _use_new_zipfile_serialization=zipped)
    assert verify_checkpoint(tmp_path / name, book, 0.02).tensor.files == (name,)


@pytest.mark.parametrize(
    "name",
    [
        "weight",
        "embedding.weight",
        "encoder.weight",
        "tokenEmbedding.weight",
        "token_embedding_table.weight",
        "tok_embeddings.weight",
        "backbone.embeddings.weight",
        "language_model.embedding.word_embeddings.weight",
        "embedding",
        "char_emb.weight",
    ],
)
def test_usual_names_are_known(check, book, name):
    content = {name: expected(book), "wpe.weight": noise(), "decoder.weight": noise()}
    assert check(content).tensor.name == name


@pytest.mark.parametrize(
    "decoy",
    [
        "lm_head.weight",
        "embed_out.weight",
        "unembed.weight",
        "output_embedding.weight",
        "vocab_projector.weight",
        "cls.predictions.decoder.weight",
        "wpe.weight",
        "embeddings.position_embeddings.weight",
        "embeddings.token_type_embeddings.weight",
        "layers.0.up.weight",
    ],
)
def test_the_table_under_another_name_never_answers_for_the_embedding(check, book, decoy):
    with pytest.raises(InputError, match="no input embedding"):
        check({decoy: expected(book)})
    with pytest.raises(VerificationError, match=r"^wte\.weight is unrelated"):
        check({decoy: expected(book), "wte.weight": noise()})
    with pytest.raises(VerificationError, match="304 rows and the table has 300"):
        check({decoy: expected(book), "wte.weight": noise(304)})
    assert check({decoy: expected(book)}, key=decoy).tensor.name == decoy


@pytest.mark.parametrize("parent", ["lm_head", "pos_encoder", "optimizer.master"])
def test_a_parents_name_makes_a_usual_name_doubtful(check, book, parent):
    name = f"{parent}.embedding.weight"
    with pytest.raises(InputError, match="no input embedding"):
        check({name: expected(book), "wpe.weight": noise()})
    with pytest.raises(InputError, match="several candidates"):
        check({name: expected(book), "wte.weight": noise()})


@pytest.mark.parametrize(
    "content",
    [
        lambda table: {"model": {"wte.weight": noise()}, "ema": {"wte.weight": table}},
        lambda table: {"model": {"wte.weight": table}, "ema": {"wte.weight": table.clone()}},
        lambda table: {"model": {"wte.weight": noise(304)}, "ema": {"wte.weight": table}},
        lambda table: {"model": {"0.weight": noise()}, "teacher": {"wte.weight": table}},
        lambda table: {"model": {"0.weight": noise()}, "initial_embedding": table},
        lambda table: {"model": {"wte.weight": noise()}, "model.wte.weight": table},
        lambda table: {"module.wte.weight": noise(), "wte.weight": table},
        lambda table: {
            "encoder.embed_tokens.weight": table,
            "decoder.embed_tokens.weight": noise(),
        },
    ],
)
def test_several_candidates_never_pass(check, book, content):
    with pytest.raises(InputError, match=r"several candidates.*--key"):
        check(content(expected(book)))


@pytest.mark.parametrize("copy", ["ema.wte.weight", "averaged.wte.weight", "init_emb", "codebook"])
@pytest.mark.parametrize(
    ("name", "rows"),
    [("lm_head.weight", ROWS), ("char_emb.weight", 304), ("W_E", 304), ("wpe.weight", 8)],
)
def test_a_spare_copy_does_not_answer_for_the_model(check, book, copy, name, rows):
    assert check({copy: expected(book), "losses": torch.ones(9)}).tensor.name == copy
    with pytest.raises(InputError, match="--key"):
        check({copy: expected(book), name: noise(rows)})


def test_an_embedding_with_its_own_name_is_offered_beside_the_head(check, book):
    with pytest.raises(InputError, match=r"known name.*--key.*lookup\.weight"):
        check({"lookup.weight": expected(book), "lm_head.weight": noise()})


def test_a_tied_config_vouches_only_for_the_one_matrix_of_that_shape(check, book, tmp_path):
    (tmp_path / "config.json").write_text('{"tie_word_embeddings": true}')
    assert check({"transformer.w.weight": expected(book)}).tensor.name == "transformer.w.weight"
    with pytest.raises(InputError, match="several candidates"):
        check({"lm_head.weight": expected(book), "W_E": noise()})
    with pytest.raises(VerificationError, match="304 rows and the table has 300"):
        check({"lm_head.weight": noise(304)})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_still_ties_the_head(check, book, tmp_path, encoding):
    config = '{\r\n  "text_config": {"tie_word_embeddings": true}\r\n}\r\n'
    (tmp_path / "config.json").write_bytes(config.encode(encoding))
    assert check({"lm_head.weight": expected(book)}).tensor.name == "lm_head.weight"


def test_shape_does_not_decide_between_usual_names(check, book):
    content = {"src_emb.weight": noise(200), "tgt_emb.weight": expected(book)}
    with pytest.raises(InputError, match="several candidates"):
        check(content)
    assert check(content, key="tgt_emb").tensor.name == "tgt_emb.weight"


@pytest.mark.parametrize("config", [{"pad_token_id": 7}, {"text_config": {"pad_token_id": -293}}])
def test_the_configs_padding_row_may_be_zero(check, book, tmp_path, config):
    (tmp_path / "config.json").write_text(json.dumps(config))
    weight = expected(book)
    assert check({"wte.weight": weight}).tensor.padding_row is None
    weight[7] = 0
    assert check({"wte.weight": weight}).tensor.padding_row == 7
    weight[8] = 0
    with pytest.raises(VerificationError, match="zeros in row 8"):
        check({"wte.weight": weight})


@pytest.mark.parametrize("form", ["roots", "integers"])
def test_a_frozen_table_is_judged_by_what_it_would_output(book, tmp_path, rootless_arms, form):  # noqa: F811
    book = book if form == "roots" else rootless_book()
    saved = FrozenCodebookEmbedding(book, 0.02, padding_row=4).state_dict()
    codes_name, values_name = sorted(saved, key=len)
    codes, values = saved[codes_name], saved[values_name]

    def verify(codes, values=values):
        state = {f"lookup.{codes_name}": codes, f"lookup.{values_name}": values}
        torch.save(state | {"lm_head.weight": noise()}, tmp_path / "saved.pt")
        return verify_checkpoint(tmp_path / "saved.pt", book, 0.02).tensor

    tensor = verify(codes)
    assert (tensor.form, tensor.padding_row) == (form, 4)
    for dtype in (torch.float32, torch.bfloat16, torch.int64):
        assert verify(codes.to(dtype)) == tensor
    edited = codes.float()
    for value, cause in [
        (codes[12, 0] ^ 1, "first difference: "),
        (200, "200 at "),
        (torch.nan, "nan at "),
    ]:
        edited[12, 0] = value
        with pytest.raises(VerificationError, match=f"{cause}token 12, block 0"):
            verify(edited)
    with pytest.raises(VerificationError, match=r"at scale 0\.04"):
        verify(codes, 2 * values)


@pytest.mark.parametrize(
    ("tensor", "error", "cause"),
    [
        (lambda table: table[:-1], VerificationError, "299 rows and the table has 300"),
        (lambda table: table.T, VerificationError, "transposed"),
        (lambda table: table[:, :24], VerificationError, "another width"),
        (lambda table: table.flatten(), InputError, "not a matrix"),
        (lambda table: table.to("meta"), InputError, "meta tensor"),
        (lambda table: table.to_sparse(), InputError, "not a plain dense tensor"),
        (lambda table: table != 0, InputError, "type bool"),
        (lambda table: table[:1].clone().expand(10**12, WIDTH), InputError, "repeats the same"),
    ],
)
def test_unsuitable_tensors_are_explained(check, book, tensor, error, cause):
    with pytest.raises(error, match=cause):
        check({"wte.weight": tensor(expected(book))}, key="wte.weight", allow_extra_rows=True)


def test_a_wrong_key_lists_what_there_is(check, state):
    with pytest.raises(InputError, match=r"no tensor 'emb'.*tok_emb\.weight \[300, 32\]"):
        check(state, key="emb")


@pytest.mark.parametrize("save", [torch.save, save_file])
@pytest.mark.parametrize("layer_class", [CodebookEmbedding, FrozenCodebookEmbedding])
@pytest.mark.parametrize(
    ("dtype", "scale"),
    [(torch.float32, 0.02), (torch.bfloat16, 0.02), (torch.float16, 1e-6), (torch.int8, 1)],
)
def test_every_layer_verifies_from_disk(book, tmp_path, save, layer_class, dtype, scale):
    layer = layer_class(book, scale, padding_row=4, dtype=dtype)
    for module in (layer, PlainModel(tokens=layer)):
        path = tmp_path / type(module).__name__
        save(module.state_dict(), path)
        tensor = verify_checkpoint(path, book, scale, padding_row=4).tensor
        assert tensor.form == ("dense" if layer_class is CodebookEmbedding else "roots")
        assert (f"torch.{tensor.dtype}", tensor.shape) == (str(dtype), (ROWS, WIDTH))
        assert torch.equal(read_embedding(path)[1], layer.weight)
        if layer_class is CodebookEmbedding:
            with pytest.raises(VerificationError, match="--padding-row 4"):
                verify_checkpoint(path, book, scale)
        with pytest.raises(VerificationError, match="holds the table at scale"):
            verify_checkpoint(path, book, 2 * scale, padding_row=4)


def test_an_integer_table_verifies(check, book, codebook):
    assert check(torch.tensor(book.table).long(), 1).tensor.dtype == "int64"
    tensor = verify_checkpoint(codebook / "table.safetensors", book).tensor
    assert (tensor.name, tensor.dtype, tensor.scale) == ("table", "int8", 1)


def test_step_counters_are_reported_and_settings_are_not(check, book):
    model = PlainModel()
    initialize(model, book, 0.02, freeze=True)
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(3):
        backward(model)
        optimizer.step()
    content = {
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "global_step": 3,
        "config": {"steps": 1000},
    }
    assert check(content).step_counters == {"global_step": 3, "optimizer.state.*.step": 3}


def test_harmless_classes_are_accepted_without_changing_torchs_own_list(check, state):
    cycle = []
    cycle.append(cycle)
    extras = [
        argparse.Namespace(lr=0.1, out=Path("runs")),
        types.SimpleNamespace(when=datetime.datetime.now(datetime.UTC)),
        collections.defaultdict(list, loss=[np.float32(1.5)]),
        collections.deque([1, 2], maxlen=4),
        (np.random.RandomState(0).get_state(), random.Random(0).getstate(), torch.get_rng_state()),
        (torch.__version__, range(3), frozenset("a"), cycle, b"", uuid.UUID(int=5)),
    ]
    before = set(torch.serialization.get_safe_globals())
    assert check({"model": state, "extras": extras}).verdict == "matches up to scale"
    assert set(torch.serialization.get_safe_globals()) == before


def test_lightnings_hyperparameters_from_hydra_are_accepted(book):
    """Lightning 2.6.6 saved this after one step of a model with a `FrozenCodebookEmbedding`.

    Its hyperparameters hold an OmegaConf 2.3.0 config and an `AttributeDict`.
    """
    receipt = verify_checkpoint(Path(__file__).with_name("lightning.ckpt"), book, 0.02)
    assert receipt.tensor.name == "state_dict.net.tok_emb.roots"
    assert receipt.step_counters["global_step"] == 1


class Calls:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(("function", "name"), [(os.mkdir, "mkdir"), (Path.touch, "getattr")])
def test_code_in_a_file_is_named_and_never_run(book, state, tmp_path, function, name, zipped):
    content = {"model": state, "hook": Calls(function, tmp_path / "ran")}
    torch.save(content, tmp_path / "a.pt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(InputError, match=f"refers to .*{name}, which is not on the list"):
        verify_checkpoint(tmp_path / "a.pt", book)
    assert not (tmp_path / "ran").exists()


def test_a_pickled_module_is_refused_by_name(check):
    with pytest.raises(InputError, match=r"checkpoints\.helpers\.PlainModel.*state_dict"):
        check(PlainModel())


def test_a_newer_pickle_protocol_is_explained(book, state, tmp_path):
    torch.save(state, tmp_path / "a.pt", pickle_protocol=4)
    with pytest.raises(InputError, match="pickle protocol 4"):
        verify_checkpoint(tmp_path / "a.pt", book)


@pytest.mark.parametrize("save", [torch.save, save_file])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[:-9], "truncated"),
        (lambda data: data[:20], "truncated"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (lambda data: b"<html>Not found</html>", "neither a safetensors file"),
    ],
)
def test_damaged_files_are_explained(book, tmp_path, save, spoil, cause):
    path = tmp_path / "weights"
    save({"wte.weight": expected(book)}, path)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=cause):
        verify_checkpoint(path, book)


@pytest.mark.parametrize("save", [torch.save, save_file])
def test_a_flipped_bit_is_refused_or_harmless(book, tmp_path, save):
    save({"wte.weight": expected(book)}, tmp_path / "whole")
    whole, draw, refused = (tmp_path / "whole").read_bytes(), random.Random(0), 0
    for trial in range(60):
        data, path = bytearray(whole), tmp_path / str(trial)
        # The ends, where the structure is.
        data[draw.randrange(-400, 400)] ^= 1 << draw.randrange(8)
        path.write_bytes(data)
        try:
            verify_checkpoint(path, book, 0.02)
        except PrimezetaError:
            refused += 1
        else:
            assert torch.equal(read_embedding(path)[1], expected(book))
    assert refused > 12


def test_other_tensors_are_not_read(book, tmp_path):
    psutil = pytest.importorskip("psutil")
    ballast = torch.ones(2**24)
    for save in (torch.save, save_file):
        save({"ballast": ballast, "wte.weight": expected(book)}, tmp_path / save.__name__)
        before = psutil.Process().memory_info().rss
        _, embedding = read_embedding(tmp_path / save.__name__)
        assert torch.equal(embedding, expected(book))
        assert psutil.Process().memory_info().rss - before < ballast.nbytes / 2


class TestCheckpoint0:
    def test_the_receipt_is_the_same_anywhere(self, book, tmp_path):
        draws = torch.get_rng_state()
        first, second = (checkpoint0.prove_checkpoint0(book, tmp_path / name) for name in "ab")
        assert first == second
        assert (first.verdict, first.table_sha256) == ("matches", book.digest)
        assert first.step_counters == {"step": 0}
        assert torch.equal(torch.get_rng_state(), draws)

    def test_a_table_without_roots_is_proved(self, tmp_path, rootless_arms):  # noqa: F811
        receipt = checkpoint0.prove_checkpoint0(rootless_book(), tmp_path)
        assert (receipt.verdict, receipt.format_version) == ("matches", 3)

    def test_it_judges_the_file_and_not_the_model(self, book, tmp_path, monkeypatch):
        def save_wrongly(tensors, path, metadata):
            tensors = {name: tensor.clone() for name, tensor in tensors.items()}
            tensors["token_embedding.weight"][33, 20] += 1
            save_file(tensors, path, metadata)

        monkeypatch.setattr(checkpoint0, "save_file", save_wrongly)
        with pytest.raises(VerificationError, match="token 33, block 2"):
            checkpoint0.prove_checkpoint0(book, tmp_path)

    def test_a_large_table_is_proved_in_half_the_space(self, book, tmp_path, monkeypatch):
        monkeypatch.setattr(checkpoint0, "_MOST_FLOAT32_VALUES", 100)
        assert checkpoint0.prove_checkpoint0(book, tmp_path).tensor.dtype == "bfloat16"

    def test_it_imports_nothing_heavy_but_torch(self, codebook, tmp_path):
        script = """
import pathlib, sys, primezeta
from primezeta.cli.app import main
try:
    main(["verify", sys.argv[1]])
except SystemExit as stopped:
    assert stopped.code == 0 and "torch" not in sys.modules
from primezeta.torch.checkpoint0 import prove_checkpoint0
prove_checkpoint0(primezeta.load(sys.argv[1]), pathlib.Path(sys.argv[2]))
heavy = "numba snakemake transformers torch._dynamo torch.distributed.tensor sympy".split()
print([name for name in heavy if name in sys.modules])
"""
        command = [sys.executable, "-c", script, codebook, tmp_path]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        assert done.stdout.splitlines()[-1] == "[]"
