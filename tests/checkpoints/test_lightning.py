"""The guard under Lightning itself, by both of its names."""

import pickle
from importlib import import_module

import pytest
import torch

from checkpoints.helpers import PlainModel, expected
from primezeta import VerificationError
from primezeta.torch import FirstStepGuard, initialize, replace_embedding, verify_model

pytestmark = pytest.mark.filterwarnings("ignore:::.*lightning")


@pytest.fixture(params=["lightning.pytorch", "pytorch_lightning"])
def lightning(request):
    return import_module(request.param)


@pytest.fixture
def fit(lightning, tmp_path):
    class Task(lightning.LightningModule):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def training_step(self, ids, index):
            return torch.nn.functional.cross_entropy(self.model(ids), ids)

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    def run(model, callback, steps, checkpoint=None):
        trainer = lightning.Trainer(
            accelerator="cpu",
            max_steps=steps,
            accumulate_grad_batches=2,
            callbacks=[callback],
            default_root_dir=tmp_path,
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        batches = torch.utils.data.DataLoader(torch.arange(12), batch_size=3)
        trainer.fit(Task(model), batches, ckpt_path=checkpoint)
        return trainer

    return run


def test_a_guarded_run_trains_and_resumes(book, fit, capfd):
    guard = FirstStepGuard(book, 0.02)
    initialize(model := PlainModel(), book, 0.02)
    first = fit(model, guard.lightning_callback(), 2)
    assert guard.receipt.tensor.name == "model.tok_emb.weight"
    checkpoint = first.checkpoint_callback.best_model_path
    assert fit(PlainModel(), guard.lightning_callback(), 4, checkpoint).global_step == 4
    assert guard.receipt is None
    assert "the run is resumed" in capfd.readouterr().err


def test_a_frozen_table_outlasts_weight_averaging_and_a_resume(book, lightning, fit):
    replace_embedding(model := PlainModel(), book, 0.02, projected=True)
    first = fit(model, lightning.callbacks.EMAWeightAveraging(decay=0.9), 4)
    assert verify_model(model, book, 0.02).verdict == "matches"
    checkpoint, guard = first.checkpoint_callback.best_model_path, FirstStepGuard(book, 0.02)
    with pytest.raises(RuntimeError, match=r"Unexpected key.*tok_emb\.roots"):
        fit(PlainModel(), guard.lightning_callback(), 6, checkpoint)
    fit(model, guard.lightning_callback(), 6, checkpoint)
    assert guard.receipt.tensor.name == "model.tok_emb.roots"


def test_a_wrong_table_stops_the_run_before_a_step(book, fit):
    initialize(model := PlainModel(), book, 0.04)
    # Lightning's spawning strategies send callbacks to other processes.
    callback = pickle.loads(pickle.dumps(FirstStepGuard(book, 0.02).lightning_callback()))
    with pytest.raises(VerificationError, match=r"scale 0\.04, not 0\.02"):
        fit(model, callback, 2)
    assert torch.equal(model.tok_emb.weight, expected(book, 0.04))
