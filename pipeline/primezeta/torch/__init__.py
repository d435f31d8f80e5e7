"""Install a table in a torch model, and verify a model or a checkpoint against it."""

from primezeta.store.receipt import MismatchError, Receipt
from primezeta.torch.guard import FirstStepGuard
from primezeta.torch.head import TiedHead
from primezeta.torch.install import construct_for, initialize
from primezeta.torch.modules import (
    CodebookEmbedding,
    FrozenCodebookEmbedding,
    ProjectedCodebookEmbedding,
)
from primezeta.torch.pretrained import from_pretrained
from primezeta.torch.replace import fold_embedding, replace_embedding
from primezeta.torch.verify import read_embedding, verify_checkpoint, verify_model

__all__ = [
    "CodebookEmbedding",
    "FirstStepGuard",
    "FrozenCodebookEmbedding",
    "MismatchError",
    "ProjectedCodebookEmbedding",
    "Receipt",
    "TiedHead",
    "construct_for",
    "fold_embedding",
    "from_pretrained",
    "initialize",
    "read_embedding",
    "replace_embedding",
    "verify_checkpoint",
    "verify_model",
]
