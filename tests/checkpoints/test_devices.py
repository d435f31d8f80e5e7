"""Tables on the CPU, and on CUDA wherever there is one."""

import pytest
import torch
from torch import nn

from checkpoints.helpers import FLOAT_TYPES, ROWS, WIDTH, expected, logits, transformer
from primezeta import VerificationError
from primezeta.nn import ResidualPESiLU, swap_activations
from primezeta.torch import (
    CodebookEmbedding,
    FirstStepGuard,
    FrozenCodebookEmbedding,
    ProjectedCodebookEmbedding,
    fold_embedding,
    from_pretrained,
    initialize,
    replace_embedding,
    verify_model,
)

LAYERS = {
    "torch's": lambda book, **options: nn.Embedding(ROWS, WIDTH, **options),
    "dense": CodebookEmbedding,
    "frozen": FrozenCodebookEmbedding,
    "projected": lambda book, **options: ProjectedCodebookEmbedding(book, 20, 0.02, **options),
}


@pytest.mark.parametrize("dtype", FLOAT_TYPES)
@pytest.mark.parametrize("name", LAYERS)
def test_initialize_and_verify(book, control, device, name, dtype):
    layer = LAYERS[name](control, device=device, dtype=dtype)
    with pytest.raises(VerificationError):
        verify_model(layer, book)
    initialize(layer, book, 0.05)
    assert {tensor.device for tensor in layer.state_dict().values()} == {device}
    assert verify_model(layer, book, 0.05).verdict == "matches"
    rows = expected(book, 0.05, dtype).to(device)
    wanted = layer.projection(rows) if name == "projected" else rows
    assert torch.equal(layer(torch.arange(ROWS, device=device)), wanted)


def test_a_model_from_install_to_serving(book, device, tmp_path):
    model = transformer("gemma").to(device)
    replace_embedding(model, book, 0.02, projected=True)
    swap_activations(model, ResidualPESiLU)
    optimizer = torch.optim.AdamW(model.parameters())
    guard = FirstStepGuard(book, 0.02).attach(model, optimizer)
    ids = torch.tensor([[3, 1, 4]], device=device)
    model(ids, labels=ids).loss.backward()
    optimizer.step()
    assert guard.receipt.verdict == "matches"
    model.save_pretrained(tmp_path)
    loaded = from_pretrained(tmp_path, device_map=device)
    fold_embedding(loaded)
    assert {tensor.device for tensor in loaded.state_dict().values()} == {device}
    torch.testing.assert_close(logits(loaded), logits(model))
