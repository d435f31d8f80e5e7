from collections.abc import Sequence

from torch import Tensor

from primezeta.nn import _checks
from primezeta.nn._euler import prime_rates
from primezeta.nn._forms import Form, reference
from primezeta.nn._tensors import working_dtype


def activate(
    form: Form, z: Tensor, primes: Sequence[float], tau: Tensor | float, alpha: Tensor | float = 0.0
) -> Tensor:
    _checks.floating("z", z)
    dtype = working_dtype(z)
    return reference(form, z.to(dtype), prime_rates(primes, tau, dtype), alpha).to(z.dtype)
