"""Real architectures, saved and trained by transformers itself."""

import json
import shutil

import pytest
import torch
from safetensors.torch import save_file, save_model
from torch import nn
from transformers import Trainer, TrainerCallback, TrainingArguments

from checkpoints.helpers import ROWS, WIDTH, PlainModel, backward, expected, transformer
from primezeta import DamagedFileError, InputError, VerificationError
from primezeta.torch import (
    CodebookEmbedding,
    FirstStepGuard,
    FrozenCodebookEmbedding,
    initialize,
    read_embedding,
    replace_embedding,
    verify_checkpoint,
    verify_model,
)

INPUT_EMBEDDINGS = {
    "gpt2": "transformer.wte.weight",
    "llama": "model.embed_tokens.weight",
    "neox": "gpt_neox.embed_in.weight",
    "bert": "bert.embeddings.word_embeddings.weight",
    "distilbert": "distilbert.embeddings.word_embeddings.weight",
    "t5": "shared.weight",
    "bart": "model.shared.weight",
}
INDEX = "model.safetensors.index.json"


def started(kind, book, **settings):
    model = transformer(kind, **settings)
    initialize(model, book, 0.02)
    return model


def save_sharded(model, folder):
    model.save_pretrained(folder, max_shard_size="40KB")
    return json.loads((folder / INDEX).read_text())["weight_map"]


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize(("kind", "name"), INPUT_EMBEDDINGS.items())
def test_from_install_to_every_kind_of_file(book, tmp_path, kind, name, tied):
    model = transformer(kind, tie_word_embeddings=tied)
    was_tied = model.get_output_embeddings().weight is model.get_input_embeddings().weight
    initialize(model, book, 0.02)
    wanted = expected(book)
    if (padding_row := {"bert": 0, "distilbert": 0, "bart": 1}.get(kind)) is not None:
        wanted[padding_row] = 0
    assert torch.equal(model.get_input_embeddings().weight, wanted)
    assert torch.equal(model.get_output_embeddings().weight, wanted) == was_tied
    assert verify_model(model, book, 0.02).tensor.name == name

    model.save_pretrained(tmp_path / "whole")
    save_sharded(model, tmp_path / "sharded")
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    paths = ["whole", "whole/model.safetensors", "sharded", f"sharded/{INDEX}", "pytorch_model.bin"]
    for path in paths:
        # Only a config can say which row is padding.
        options = {"padding_row": padding_row} if path.endswith(".bin") else {}
        found = verify_checkpoint(tmp_path / path, book, 0.02, **options).tensor
        assert (found.name, found.padding_row) == (name, padding_row)
        assert read_embedding(tmp_path / path)[0] == name


@pytest.mark.parametrize("kind", INPUT_EMBEDDINGS)
def test_the_table_in_every_other_tensor_of_its_shape_does_not_pass(book, tmp_path, kind):
    tensors = {name: tensor.clone() for name, tensor in transformer(kind).state_dict().items()}
    name = INPUT_EMBEDDINGS[kind]
    for other, tensor in tensors.items():
        if other != name and tensor.shape == (ROWS, WIDTH):
            tensor.copy_(expected(book))
    save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(VerificationError, match=f"^{name}"):
        verify_checkpoint(tmp_path, book)


def test_the_copies_of_a_shared_embedding_must_all_hold_the_table(book, tmp_path):
    model = started("t5", book)
    save_file({name: t.clone() for name, t in model.state_dict().items()}, tmp_path / "copies")
    assert verify_checkpoint(tmp_path / "copies", book).tensor.tied_names == (
        "decoder.embed_tokens.weight",
        "encoder.embed_tokens.weight",
    )
    model.decoder.embed_tokens = nn.Embedding(ROWS, WIDTH)
    with pytest.raises(VerificationError, match=r"decoder\.embed_tokens\.weight.*disagree"):
        verify_model(model, book)


def test_the_models_own_word_beats_a_likelier_name(book):
    model = transformer("gpt2")
    model.tok_emb = nn.Embedding(ROWS, WIDTH)
    initialize(nn.ModuleDict({"inner": model}), book, 0.02)
    assert torch.equal(model.transformer.wte.weight, expected(book))
    assert not torch.equal(model.tok_emb.weight, expected(book))


@pytest.mark.parametrize(
    ("undo", "cause"),
    [
        (lambda model: model.apply(model._init_weights), "re-initialised"),
        (lambda model: model.resize_token_embeddings(304, mean_resizing=False), "304 rows.*300"),
        (lambda model: model.to("meta").to_empty(device="cpu").apply(model._init_weights), "re-in"),
    ],
)
def test_an_undone_table_is_caught(book, undo, cause):
    model = started("llama", book)
    undo(model)
    with pytest.raises(VerificationError, match=cause):
        verify_model(model, book, 0.02)


def test_transformers_does_not_redraw_a_codebook_embedding_or_its_tied_head(book):
    model = transformer("llama", tie_word_embeddings=True)
    model.set_input_embeddings(CodebookEmbedding(book, 0.02))
    model.post_init()
    model.apply(model._init_weights)
    assert model.lm_head.weight is model.get_input_embeddings().weight
    assert torch.equal(model.lm_head.weight, expected(book))


def test_the_roots_only_form_in_a_transformers_model(book, tmp_path):
    dense = started("llama", book)
    ids = torch.tensor([[3, 1, 4]])
    logits = dense(ids).logits
    dense.set_input_embeddings(FrozenCodebookEmbedding(book, 0.02))
    assert torch.equal(dense(ids).logits, logits)
    dense.save_pretrained(tmp_path)
    assert verify_checkpoint(tmp_path, book, 0.02).tensor.name == "model.embed_tokens.roots"


@pytest.mark.parametrize("kind", ["gpt2", "t5"])
def test_a_tie_that_safetensors_recorded_is_restored(book, tmp_path, kind):
    save_model(started(kind, book), tmp_path / "weights")  # Of tied names, this keeps only one.
    assert verify_checkpoint(tmp_path / "weights", book).tensor.name == INPUT_EMBEDDINGS[kind]


def test_a_lone_head_counts_only_if_the_config_ties_it(book, tmp_path):
    model = started("gpt2", book)
    tensors = {name: t for name, t in model.state_dict().items() if "wte" not in name}
    save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"no input embedding.*--key.*lm_head\.weight"):
        verify_checkpoint(tmp_path, book)
    assert verify_checkpoint(tmp_path, book, key="lm_head.weight").tensor.name == "lm_head.weight"
    model.config.save_pretrained(tmp_path)
    assert verify_checkpoint(tmp_path, book).tensor.name == "lm_head.weight"
    model.config.tie_word_embeddings = False
    model.config.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="no input embedding"):
        verify_checkpoint(tmp_path, book)


class TestFolders:
    @pytest.mark.parametrize("table_is_in_safetensors", [True, False])
    @pytest.mark.parametrize("rows", [ROWS, ROWS + 4])
    def test_weight_files_that_disagree(self, book, tmp_path, table_is_in_safetensors, rows):
        models = [started("gpt2", book), transformer("gpt2", vocab_size=rows)]
        new, stale = models if table_is_in_safetensors else models[::-1]
        new.save_pretrained(tmp_path)
        torch.save(stale.state_dict(), tmp_path / "pytorch_model.bin")
        with pytest.raises(VerificationError, match=r"safetensors and .*pytorch_model\.bin.*stale"):
            verify_checkpoint(tmp_path, book)

    def test_weight_files_that_agree(self, book, tmp_path):
        model = started("gpt2", book)
        model.save_pretrained(tmp_path)
        torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
        save_file({"lora_A.weight": torch.ones(2, WIDTH)}, tmp_path / "adapter_model.safetensors")
        files = verify_checkpoint(tmp_path, book).tensor.files
        assert files == ("model.safetensors", "pytorch_model.bin")

    def test_a_file_that_cannot_be_read_is_not_passed_over(self, book, tmp_path):
        started("gpt2", book).save_pretrained(tmp_path)
        (tmp_path / "pytorch_model.bin").touch()
        with pytest.raises(DamagedFileError, match=r"pytorch_model\.bin is empty.*give its path"):
            verify_checkpoint(tmp_path, book)
        assert verify_checkpoint(tmp_path / "model.safetensors", book, 0.02).verdict == "matches"

    def test_a_stale_single_file_beside_new_shards(self, book, tmp_path):
        started("gpt2", book).save_pretrained(tmp_path / "old")
        save_sharded(transformer("gpt2"), tmp_path / "new")
        shutil.copy(tmp_path / "old/model.safetensors", tmp_path / "new")
        with pytest.raises(VerificationError, match="stale"):
            verify_checkpoint(tmp_path / "new", book)

    def test_a_variant_in_a_narrower_type_agrees_only_if_it_is_a_cast(self, book, tmp_path):
        model = started("gpt2", book)
        model.save_pretrained(tmp_path)
        model.bfloat16().save_pretrained(tmp_path, variant="bf16")
        assert verify_checkpoint(tmp_path, book, 0.02).tensor.dtype == "float32"
        transformer("gpt2").bfloat16().save_pretrained(tmp_path, variant="bf16")
        with pytest.raises(VerificationError, match=r"float32 in .* bfloat16 in .*stale"):
            verify_checkpoint(tmp_path, book)

    @pytest.mark.parametrize("rows", [ROWS, ROWS + 4, ROWS - 4])
    @pytest.mark.parametrize("name", ["model.safetensors", "last.safetensors", "last.pth.tar"])
    def test_a_stale_file_cannot_answer_for_one_with_unknown_names(
        self, book, tmp_path, name, rows
    ):
        save = torch.save if name.endswith(".tar") else save_file
        save({"0.weight": torch.randn(rows, WIDTH)}, tmp_path / name)
        torch.save({"wte.weight": expected(book)}, tmp_path / "init.pt")
        with pytest.raises(InputError, match=f"{name} has no input embedding"):
            verify_checkpoint(tmp_path, book)

    @pytest.mark.parametrize(
        ("other", "tensor", "error"),
        [
            (lambda: transformer("llama"), "model.embed_tokens.weight", VerificationError),
            (lambda: transformer("gpt2"), "model.embed_tokens.weight", DamagedFileError),
            (
                lambda: transformer("llama", intermediate_size=8),
                "model.norm.weight",
                DamagedFileError,
            ),
        ],
    )
    def test_a_shard_from_another_checkpoint(self, book, tmp_path, other, tensor, error):
        ours = save_sharded(started("llama", book), tmp_path / "ours")
        theirs = save_sharded(other(), tmp_path / "theirs")
        donor = theirs.get(tensor, theirs.get("transformer.wte.weight"))
        shutil.copy(tmp_path / "theirs" / donor, tmp_path / "ours" / ours[tensor])
        with pytest.raises(error, match="shard from another checkpoint"):
            verify_checkpoint(tmp_path / "ours", book)

    def test_weights_for_fewer_tokens_than_the_config_has(self, book, tmp_path):
        started("llama", book).save_pretrained(tmp_path)
        transformer("llama", vocab_size=400).config.save_pretrained(tmp_path)
        with pytest.raises(VerificationError, match=r"300 rows.*vocab_size 400"):
            verify_checkpoint(tmp_path, book)

    def test_an_incomplete_set_of_shards(self, book, tmp_path):
        shards = save_sharded(started("llama", book), tmp_path)
        (tmp_path / shards["lm_head.weight"]).unlink()
        with pytest.raises(DamagedFileError, match=f"{shards['lm_head.weight']}.*missing"):
            verify_checkpoint(tmp_path, book)
        (tmp_path / INDEX).write_text('{"weight_map": {"wte.weight": "../model.safetensors"}}')
        with pytest.raises(DamagedFileError, match="outside its folder"):
            verify_checkpoint(tmp_path, book)
        (tmp_path / INDEX).unlink()
        with pytest.raises(InputError, match="index is missing"):
            verify_checkpoint(tmp_path, book)

    def test_a_runs_folder_points_to_its_checkpoints(self, book, tmp_path):
        (tmp_path / "checkpoint-5").mkdir()
        with pytest.raises(InputError, match=r"no model weights.*'checkpoint-5'"):
            verify_checkpoint(tmp_path, book)


def make_trainer(model, folder, *callbacks, steps=2):
    arguments = TrainingArguments(
        folder,
        max_steps=steps,
        save_steps=1,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        learning_rate=1e-3,
        use_cpu=True,
        report_to="none",
        disable_tqdm=True,
    )
    data = [{"input_ids": [n, n + 1, n + 2], "labels": [n, n + 1, n + 2]} for n in range(8)]
    return Trainer(model, arguments, train_dataset=data, callbacks=list(callbacks))


class TestTrainer:
    def test_a_guarded_run_trains_and_resumes(self, book, tmp_path):
        guard = FirstStepGuard(book, 0.02)
        make_trainer(started("gpt2", book), tmp_path, guard.trainer_callback()).train()
        assert guard.receipt.tensor.name == "transformer.wte.weight"
        with pytest.raises(VerificationError, match=r"(?s)optimizer step.*global_step: 1"):
            verify_checkpoint(tmp_path / "checkpoint-1", book, 0.02)

        resumed = make_trainer(transformer("gpt2"), tmp_path, guard.trainer_callback(), steps=3)
        assert resumed.train(resume_from_checkpoint=True).global_step == 3
        assert guard.receipt is None

    def test_a_projected_run_resumes_under_the_guard_but_not_as_a_plain_model(self, book, tmp_path):
        replace_embedding(model := transformer("gpt2"), book, 0.02, projected=True)
        make_trainer(model, tmp_path, steps=1).train()
        guard = FirstStepGuard(book, 0.02)
        plain = make_trainer(transformer("gpt2"), tmp_path, guard.trainer_callback())
        with pytest.raises(InputError, match=r"transformer\.wte"):
            plain.train(resume_from_checkpoint=True)
        make_trainer(model, tmp_path, guard.trainer_callback()).train(resume_from_checkpoint=True)
        assert guard.receipt.tensor.name == "transformer.wte.roots"

    def test_a_table_undone_after_training_begins_stops_the_run(self, book, tmp_path):
        class Rescale(TrainerCallback):
            def on_step_begin(self, args, state, control, model, **_):
                model.get_input_embeddings().weight.data *= 2

        callbacks = FirstStepGuard(book, 0.02).trainer_callback(), Rescale()
        trainer = make_trainer(started("gpt2", book), tmp_path, *callbacks)
        with pytest.raises(VerificationError, match=r"scale 0\.04, not 0\.02"):
            trainer.train()
        assert trainer.state.global_step == 0

    def test_the_check_comes_before_a_step_that_is_taken_in_the_backward_pass(self, book, tmp_path):
        class StepsLikeDeepSpeed(TrainerCallback):
            def on_train_begin(self, args, state, control, **_):
                args.deepspeed_plugin = object()

            def on_substep_end(self, args, state, control, model, **_):
                args.deepspeed_plugin = None
                model.get_input_embeddings().weight.data += 1

        guard = FirstStepGuard(book, 0.02)
        callbacks = StepsLikeDeepSpeed(), guard.trainer_callback()
        make_trainer(started("gpt2", book), tmp_path, *callbacks, steps=1).train()
        assert guard.receipt.verdict == "matches"

    def test_a_frozen_table_passes_later_and_the_receipt_shows_the_step(self, book, tmp_path):
        model = transformer("gpt2")
        initialize(model, book, 0.02, freeze=True)
        make_trainer(model, tmp_path).train()
        receipt = verify_checkpoint(tmp_path / "checkpoint-2", book, 0.02)
        assert receipt.step_counters == {"trainer_state.global_step": 2}

    def test_an_optimizer_wrapped_by_accelerate_is_guarded(self, book):
        from accelerate import Accelerator

        model = PlainModel()
        optimizer = torch.optim.SGD(model.parameters())
        model, optimizer = Accelerator(cpu=True).prepare(model, optimizer)
        FirstStepGuard(book, 0.02).attach(model, optimizer)
        backward(model)
        with pytest.raises(VerificationError, match="never installed"):
            optimizer.step()
