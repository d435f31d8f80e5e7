"""DDP and FSDP2 in two real processes, and the checkpoints that they leave."""

import os
import pickle
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from checkpoints.helpers import expected
from primezeta import DamagedFileError, InputError, PrimezetaError, VerificationError
from primezeta.torch import Receipt, read_embedding, verify_checkpoint


@pytest.fixture(scope="module")
def run(codebook, tmp_path_factory):
    """The folder that two_ranks.py wrote. Its own assertions have passed on both ranks."""
    folder = tmp_path_factory.mktemp("run")
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": loopback}
    with (folder / "log").open("w") as log:
        ranks = [
            subprocess.Popen(
                [sys.executable, "-m", "checkpoints.two_ranks", rank, codebook, folder],
                cwd=Path(__file__).parents[1],
                env=environment,
                stdout=log,
                stderr=log,
            )
            for rank in "01"
        ]
    try:
        statuses = [rank.wait(timeout=600) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert statuses == [0, 0], (folder / "log").read_text()
    return folder


@pytest.fixture
def step0(run, tmp_path):
    return shutil.copytree(run / "step0", tmp_path / "step0")


def edit_metadata(folder, edit):
    metadata = pickle.loads((folder / ".metadata").read_bytes())
    edit(metadata)
    (folder / ".metadata").write_bytes(pickle.dumps(metadata))


def test_ddp_weights_verify(run, book):
    receipt = verify_checkpoint(run / "ddp0.pt", book, 0.02)
    assert receipt.tensor.name == "model.module.tok_emb.weight"


def test_the_sharded_checkpoint_holds_what_the_guard_saw(run, book):
    receipt = verify_checkpoint(run / "step0", book, 0.02)
    assert receipt.tensor.files == ("__0_0.distcp", "__1_0.distcp")
    assert receipt.step_counters == {"step": 0}
    live = Receipt.model_validate_json((run / "receipt.json").read_text())
    assert live.tensor.sha256 == receipt.tensor.sha256


def test_after_a_step_it_fails_and_the_moments_are_no_candidates(run, book):
    with pytest.raises(VerificationError, match=r"(?s)tok_emb\.weight has moved.*  step: 1"):
        verify_checkpoint(run / "step1", book, 0.02)


@pytest.mark.parametrize("name", ["split0", "split1"])
def test_chunks_of_rows_or_columns_are_put_together(run, book, name):
    receipt = verify_checkpoint(run / name, book, 0.02, padding_row=200, allow_extra_rows=True)
    assert (receipt.tensor.dtype, receipt.tensor.shape) == ("bfloat16", (303, 32))


def test_one_ranks_part_is_refused(run, book):
    with pytest.raises(InputError, match="one rank's shards"):
        verify_checkpoint(run / "shards0.pt", book)
    with pytest.raises(InputError, match="give its folder"):
        verify_checkpoint(run / "step0/__0_0.distcp", book)


def test_a_shard_from_another_checkpoint(run, step0, book):
    shutil.copy(run / "step1/__1_0.distcp", step0)
    with pytest.raises(DamagedFileError, match=r"__1_0\.distcp.*shard from another checkpoint"):
        verify_checkpoint(step0, book)


@pytest.mark.parametrize("name", ["__1_0.distcp", ".metadata"])
def test_a_missing_file_is_named(step0, book, name):
    (step0 / name).unlink()
    with pytest.raises(InputError, match=f"{name}.* is missing"):
        verify_checkpoint(step0, book)


@pytest.mark.parametrize("keep", [[0], [0, 0], [0, 1, 1]])
def test_chunks_must_cover_each_value_once(step0, book, keep):
    def edit(metadata):
        tensor = metadata.state_dict_metadata["model.tok_emb.weight"]
        tensor.chunks = [tensor.chunks[number] for number in keep]

    edit_metadata(step0, edit)
    with pytest.raises(DamagedFileError, match="do not add up"):
        verify_checkpoint(step0, book)


def test_code_in_the_metadata_is_named_and_never_run(step0, book, tmp_path):
    class Hook:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    edit_metadata(step0, lambda metadata: setattr(metadata, "planner_data", Hook()))
    with pytest.raises(InputError, match=r"refers to \w+\.mkdir"):
        verify_checkpoint(step0, book)
    assert not (tmp_path / "ran").exists()


def test_metadata_cannot_ask_for_memory_beyond_its_size(step0, book):
    whole = (step0 / ".metadata").read_bytes()
    far_memo_entry = pickle.NONE + pickle.LONG_BINPUT + (10**6).to_bytes(4, "little") + pickle.POP
    (step0 / ".metadata").write_bytes(far_memo_entry + whole)
    with pytest.raises(DamagedFileError, match="damaged"):
        verify_checkpoint(step0, book)


def test_a_flipped_bit_in_the_metadata_is_refused_or_harmless(step0, book):
    whole, draw, refused = (step0 / ".metadata").read_bytes(), random.Random(0), 0
    for _ in range(200):
        data = bytearray(whole)
        data[draw.randrange(len(data))] ^= 1 << draw.randrange(8)
        (step0 / ".metadata").write_bytes(data)
        try:
            verify_checkpoint(step0, book, 0.02)
        except PrimezetaError:
            refused += 1
        else:
            assert torch.equal(read_embedding(step0)[1], expected(book))
    assert refused > 100


@pytest.mark.filterwarnings("ignore:torch.distributed is")
@pytest.mark.skipif(torch.__version__ < "2.9", reason="this torch cannot write them")
def test_layouts_that_are_not_read_are_not_called_damaged(book, tmp_path):
    import torch.distributed.checkpoint as dcp
    from torch.distributed.checkpoint.filesystem import SerializationFormat

    state = {"wte.weight": expected(book)}
    writer = dcp.FileSystemWriter(
        tmp_path / "a", serialization_format=SerializationFormat.SAFETENSORS
    )
    dcp.save(state, storage_writer=writer)
    with pytest.raises(InputError, match=r"SerializationFormat\.SAFETENSORS"):
        verify_checkpoint(tmp_path / "a", book)
    dcp.save(state, checkpoint_id=tmp_path / "b", use_collectives=False)
    with pytest.raises(InputError, match="use_collectives=True"):
        verify_checkpoint(tmp_path / "b", book)
