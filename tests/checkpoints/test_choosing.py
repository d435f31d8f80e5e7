"""Checkpoints as trainers really write them: rivals of the embedding, and what lies beside it."""

import argparse
import dataclasses
import enum
import functools
import gzip
import io
import json
import pickle
import re
import signal
import subprocess
import zipfile

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from checkpoints.helpers import ROWS, WIDTH, PlainModel, backward, expected, transformer
from primezeta import DamagedFileError, InputError, VerificationError
from primezeta.inputs.weights.matrices import open_matrix
from primezeta.torch import FrozenCodebookEmbedding, initialize, verify_checkpoint, verify_model


@pytest.fixture
def check(book, tmp_path):
    def save_and_verify(content, **options):
        torch.save(content, tmp_path / "saved.pt")
        return verify_checkpoint(tmp_path / "saved.pt", book, 0.02, **options).tensor.name

    return save_and_verify


def noise(rows=ROWS, width=WIDTH):
    return torch.randn(rows, width)


@pytest.mark.parametrize("stale", ["step0.wte.weight", "at_launch.wte.weight", "wte_backup.weight"])
@pytest.mark.parametrize(
    ("live", "shape"),
    [
        ("model.lookup.weight", (ROWS, WIDTH)),
        ("model.lookup.weight", (ROWS + 20, WIDTH)),
        ("model.lookup.weight", (ROWS - 20, WIDTH)),
        ("model.lookup.weight", (ROWS, 2 * WIDTH)),
        ("model.lookup.weight", (0,)),
        ("model.wte.weight", (ROWS, 2 * WIDTH)),
        ("model.wte.weight", (ROWS * WIDTH // 2,)),
        ("model.lm_head.weight", (ROWS, WIDTH)),
        ("model.layers.0.weight", (ROWS, WIDTH)),
        ("model.blocks.0.chars", (ROWS, WIDTH)),
        ("model.streams.0.chars.weight model.streams.1.chars.weight", (ROWS, WIDTH)),
        ("model.type_embedding.weight", (ROWS, WIDTH)),
        ("model.h.0.attn.weight", (WIDTH, WIDTH)),
        ("model.lookup.weight", (WIDTH, ROWS)),
        ("model.lookup.weight", (1, ROWS, WIDTH)),
        ("model._flat_param", (ROWS * WIDTH // 2,)),
        ("model.parameters", (ROWS * WIDTH,)),
    ],
)
def test_a_stale_table_does_not_answer_for_the_live_tensor(check, book, stale, live, shape):
    content = {stale: expected(book)} | {name: torch.randn(shape) for name in live.split()}
    with pytest.raises(InputError, match=r"--key|is empty|is flat"):
        check(content)
    assert check(content, key=stale) == stale


@pytest.mark.parametrize("stale", ["step0.wte.weight", "at_launch.wte.weight", "wte.weight"])
@pytest.mark.parametrize(
    "live",
    [
        {"model_and_optimizer.model.wte.weight": noise()},
        {"model_and_optimizer.model.lookup.weight": noise()},
        {"pos_tagger.embedding.weight": noise()},
        {"pos_tagger.chars.weight": noise()},
        {"mask_lm.embedding.weight": noise()},
        {"rope_gpt.embed.weight": noise()},
        {"two_head_model.wte.weight": noise()},
        {"model.time_mixer.emb.weight": noise()},
        {"dense_model.lookup.weight": noise()},
        {"dense_model.chars.weight": noise()},
        {"model.dense_encoder.lookup.weight": noise()},
        {f"model.streams.{at}.lookup.weight": noise() for at in range(2)},
        {"model.lookup.weight": noise()[None]},
        {"model.wte.weight": noise().T},
        {"model._flat_param": noise().flatten()},
        {"model.wte.weight": noise().numpy()},
        {"model": argparse.Namespace(lookup=noise().numpy())},
    ],
    ids=lambda live: next(iter(live)),
)
def test_neither_a_parents_name_nor_a_form_hides_the_live_tensor(check, book, stale, live):
    content = {stale: expected(book)} | live
    with pytest.raises(InputError, match=r"several candidates.*--key"):
        check(content)
    assert check(content, key=stale) == stale


@pytest.mark.parametrize("live", ["", "student."])
def test_a_whole_copy_does_not_answer_for_a_model_that_saved_only_its_tied_head(check, book, live):
    model = {"lm_head.weight": noise(), "h.0.attn.qkv.weight": noise(96)}
    copy = {f"ema.{name}": tensor for name, tensor in model.items()}
    content = copy | {"ema.wte.weight": expected(book)}
    assert check(content) == "ema.wte.weight"
    with pytest.raises(InputError, match="--key"):
        check(content | {live + name: tensor for name, tensor in model.items()})


def test_a_deeper_teacher_does_not_answer_for_a_student_that_saved_only_its_tied_head(check, book):
    layers = {f"h.{n}.attn.qkv.weight": noise(96) for n in range(2)}
    student = {"lm_head.weight": noise(), "h.0.attn.qkv.weight": noise(96)}
    with pytest.raises(InputError, match="--key"):
        check({"teacher": layers | {"wte.weight": expected(book)}, "student": student})


@pytest.mark.parametrize("under", ["model", "state_dict", "best_model"])
def test_what_trainers_keep_beside_a_model_needs_no_key(check, book, under):
    model = PlainModel()
    optimizer = torch.optim.RMSprop(model.parameters())
    backward(model)
    optimizer.step()
    initialize(model, book, 0.02)
    content = {under: model.state_dict(), "optimizer": optimizer.state_dict()}
    content |= {"rng": torch.get_rng_state(), "numpy": np.random.RandomState(0).get_state()}
    assert check(content | {"table": np.array(book.table)}) == f"{under}.tok_emb.weight"


def test_an_embedding_that_is_an_array_is_named(check, book):
    with pytest.raises(InputError, match=r"wte\.weight is a pickled NumPy array"):
        check({"wte.weight": expected(book).numpy()})


@pytest.mark.parametrize("name", ["table", "pos_tagger"])
def test_a_live_models_own_parameter_is_a_rival_under_a_misleading_name(book, name):
    model = nn.ModuleDict({"wte": nn.Embedding(ROWS, WIDTH)})
    initialize(model, book, 0.02)
    tagger = nn.ModuleDict({"embedding": nn.Embedding(ROWS, WIDTH)})
    setattr(model, name, nn.Parameter(noise()) if name == "table" else tagger)
    with pytest.raises(InputError, match=f"several candidates.*{name}"):
        verify_model(model, book)


@pytest.mark.parametrize("live", ["lookup.weight", "W_E", "src_emb.weight"])
def test_a_usual_name_is_no_proof(check, book, tmp_path, live):
    with pytest.raises(InputError, match=f"several candidates.*{live}"):
        check({"wte.weight": expected(book), live: noise(ROWS + 4)})
    with pytest.raises(InputError, match="several candidates"):
        open_matrix(tmp_path / "saved.pt")


@pytest.mark.parametrize(
    "others",
    [
        ["layers.0.feed_forward.w1.weight"],
        ["h.0.wide.weight", "h.1.wide.weight"],
        ["to_vocab.weight", "to_vocab.bias"],
        ["embedding_mapping_in.weight", "embedding_mapping_in.bias"],
        ["rnn.weight_ih_l0", "freqs_cos"],
        ["opt.state.0.exp_avg", "opt.state.0.square_avg"],
        ["opt.state.0.GG.0", "opt.state.0.Q.0"],
        ["pos_emb.emb.weight"],
        ["lm_head.weight"],
    ],
)
@pytest.mark.parametrize("prefix", ["", "step0."])
def test_what_cannot_be_an_embedding_is_no_rival(check, book, others, prefix):
    content = {name: torch.ones(ROWS) if "bias" in name else noise() for name in others}
    content["wte.weight"] = expected(book)
    assert check({prefix + name: t for name, t in content.items()}) == f"{prefix}wte.weight"


@pytest.mark.parametrize("call", [initialize, verify_model])
@pytest.mark.parametrize(
    "lookup",
    [
        lambda: nn.Embedding(ROWS + 4, WIDTH),
        lambda: nn.Embedding(ROWS, 2 * WIDTH),
        lambda: nn.Parameter(noise()),
    ],
)
def test_a_live_model_with_a_rival_needs_a_key(book, call, lookup):
    model = nn.ModuleDict({"step0": nn.ModuleDict({"wte": nn.Embedding(ROWS, WIDTH)})})
    initialize(model, book, 0.02)
    model.lookup = lookup()
    with pytest.raises(InputError, match=r"several candidates.*lookup"):
        call(model, book)
    call(model, book, key="wte")


@pytest.mark.parametrize("layer", ["model.embed_tokens.", "lookup.", "src_emb.", ""])
@pytest.mark.parametrize("width", [48, ROWS, 512])
def test_a_projected_table_is_chosen_though_the_model_is_wider(check, book, tmp_path, layer, width):
    state = FrozenCodebookEmbedding(book, 0.02).state_dict() | {"projection.weight": noise(width)}
    content = {layer + name: tensor for name, tensor in state.items()}
    content |= {"lm_head.weight": noise(ROWS, width), "wpe.weight": noise(ROWS, width)}
    assert check(content) == f"{layer}roots"
    matrix = open_matrix(tmp_path / "saved.pt")
    assert (matrix.name, matrix.shape) == (f"{layer}roots", (ROWS, width))


@pytest.mark.parametrize("inner", ["text_config", "llm_config", "decoder"])
def test_a_multimodal_config_is_asked_for_its_text_models_size(book, tmp_path, inner):
    save_file({"model.embed_tokens.weight": expected(book)}, tmp_path / "model.safetensors")
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"vocab_size": 257152, inner: {"vocab_size": ROWS}}))
    assert verify_checkpoint(tmp_path, book, 0.02).verdict == "matches"
    config.write_text(json.dumps({inner: {"vocab_size": 512, "type_vocab_size": 2}}))
    with pytest.raises(VerificationError, match="vocab_size 512"):
        verify_checkpoint(tmp_path, book)


def test_an_index_may_be_stale_and_may_record_a_tie(book, tmp_path):
    save_file({"lm_head.weight": expected(book)}, tmp_path / "a.safetensors")
    index = tmp_path / "model.safetensors.index.json"
    shards = {"weight_map": {"lm_head.weight": "a.safetensors"}}
    index.write_text(json.dumps(shards | {"metadata": {"total_size": 5}}))
    with pytest.raises(DamagedFileError, match="the index may be stale"):
        verify_checkpoint(tmp_path, book)
    index.write_text(json.dumps(shards | {"metadata": {"wte.weight": "lm_head.weight"}}))
    assert verify_checkpoint(tmp_path, book).tensor.name == "wte.weight"


@pytest.mark.parametrize(
    ("name", "size", "cause"),
    [
        ("embed_tokens.weight", 0, "ZeRO-3.*zero_to_fp32"),
        ("lookup.weight", 0, "ZeRO-3"),
        ("embed_tokens.weight", 4800, "flat.*FSDP"),
    ],
)
def test_a_weight_that_is_spread_over_ranks_is_explained(check, name, size, cause):
    with pytest.raises(InputError, match=cause):
        check({"module": {name: torch.ones(size), "lm_head.weight": torch.ones(size)}})


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("kind", ["gpt2", "llama", "neox", "bert", "distilbert", "t5", "bart"])
def test_a_transformer_needs_no_key_under_any_trainer(check, book, kind, tied):
    # Its inner layers have the table's very shape.
    inner = {"gpt2": "n_inner", "distilbert": "hidden_dim", "t5": "d_ff", "bart": "encoder_ffn_dim"}
    model = transformer(
        kind, tie_word_embeddings=tied, **{inner.get(kind, "intermediate_size"): ROWS}
    )
    initialize(model, book, 0.02, padding_row=1)
    state = model.state_dict()
    moments = {n: {"exp_avg": p, "exp_avg_sq": p} for n, p in enumerate(model.parameters())}
    nano = {
        "model": {f"_orig_mod.{k}": v for k, v in state.items()},
        "optimizer": {"state": moments},
    }
    lightning = {"state_dict": {f"lm.{k}": v for k, v in state.items()}}
    for content in (state, nano, lightning | {"optimizer_states": [{"state": moments}]}):
        assert re.search(
            r"(wte|embed_tokens|embed_in|word_embeddings|shared)\.weight$",
            check(content, padding_row=1),
        )


def test_ctrls_embedding_is_known(check, book):
    head = {"lm_head.weight": noise(), "lm_head.bias": torch.ones(ROWS)}
    assert check({"transformer.w.weight": expected(book)} | head) == "transformer.w.weight"


def write_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.safetensors", "")


@pytest.mark.parametrize(
    ("name", "write", "what"),
    [
        ("a.npz", lambda path: np.savez(path, np.ones(3)), r"NumPy \.npz archive"),
        ("a.npy", lambda path: np.save(path, np.ones(3)), "NumPy array"),
        ("a.zip", write_zip, "zip.*unpack"),
        ("a.pt.gz", lambda path: path.write_bytes(gzip.compress(b"")), "gzip"),
        ("a.pkl", lambda path: path.write_bytes(pickle.dumps({})), "torch.save did not write"),
        ("a.gguf", lambda path: path.write_bytes(b"GGUF\3\0\0\0{"), "GGUF"),
        ("a.h5", lambda path: path.write_bytes(b"\x89HDF\r\n"), "HDF5"),
    ],
)
def test_other_formats_are_named(book, tmp_path, name, write, what):
    write(tmp_path / name)
    for path in (tmp_path / name, tmp_path):
        with pytest.raises(InputError, match=what):
            verify_checkpoint(path, book)


class Backend(enum.Enum):
    auto = 1
    FLASH = (2, "flash")


@dataclasses.dataclass
class Settings:
    class Phase(enum.IntEnum):
        TRAIN = 1

    value: object


class Named:
    """An enum's member, as early releases of Python 3.11 pickle it."""

    def __reduce__(self):
        return getattr, (Backend, "auto")


class Launches:
    def __init__(self, *command):
        self.command = command

    def __reduce__(self):
        return subprocess.Popen, (self.command,)


@pytest.mark.parametrize("zipped", [True, False])
def test_settings_of_any_class_are_read_and_nothing_is_run(book, tmp_path, zipped):
    arguments = argparse.Namespace(backend=Backend.auto, stop=signal.SIGTERM, iteration=9)
    extras = [
        {Backend.FLASH: io.BytesIO(b"state"), "named": Named()},
        Settings(Settings.Phase.TRAIN),
        functools.partial(nn.functional.gelu, approximate="tanh"),
        np.random.default_rng(0),
        Launches("touch", str(tmp_path / "ran")),
    ]
    content = {"args": arguments, "iteration": 0, "wte.weight": expected(book), "extras": extras}
    torch.save(content, tmp_path / "a.pt", _use_new_zipfile_serialization=zipped)
    assert verify_checkpoint(tmp_path / "a.pt", book).step_counters == {"iteration": 0}
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "hide", [Settings, lambda live: argparse.Namespace(w=live), lambda live: {Backend.auto: live}]
)
def test_an_object_cannot_hide_the_live_weights(check, book, hide):
    with pytest.raises(InputError, match="several candidates"):
        check({"wte.weight": expected(book), "live": hide({"wte.weight": noise()})})


class Subclass(torch.Tensor):
    pass


class Bag(dict):
    pass


@pytest.mark.parametrize("value", [lambda: noise().as_subclass(Subclass), lambda: Bag(a=1)])
def test_a_class_that_cannot_be_stood_in_for_is_named(check, book, value):
    with pytest.raises(InputError, match=r"refers to .*(Subclass|Bag)"):
        check({"wte.weight": expected(book), "other": value()})
