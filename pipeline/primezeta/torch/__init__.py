"""Install a table in a torch model, and verify a model or a checkpoint against it."""

from primezeta.store.receipt import MismatchError, Receipt
from primezeta.torch.guard import FirstStepGuard
from primezeta.torch.install import initialize
from primezeta.torch.modules import CodebookEmbedding, FrozenCodebookEmbedding
from primezeta.torch.verify import read_embedding, verify_checkpoint, verify_model

__all__ = [
    "CodebookEmbedding",
    "FirstStepGuard",
    "FrozenCodebookEmbedding",
    "MismatchError",
    "Receipt",
    "initialize",
    "read_embedding",
    "verify_checkpoint",
    "verify_model",
]
