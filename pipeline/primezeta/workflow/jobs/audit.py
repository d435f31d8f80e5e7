"""Recompute the pinned ordinates with mpmath, which shares no code with FLINT."""

import mpmath

from primezeta.errors import VerificationError
from primezeta.sources.zeta.ordinates import pinned_ordinates
from primezeta.terminal import progress, say


def audit_ordinate(number: int, pinned: str) -> None:
    with mpmath.workdps(20):
        computed = mpmath.zetazero(number).imag
        if int(mpmath.nint(computed * 10**9)) != int(pinned.replace(".", "")):
            raise VerificationError(f"zero {number} is pinned as {pinned}; mpmath gives {computed}")


def ordinates() -> None:
    pinned = pinned_ordinates()
    for index in progress(range(len(pinned)), "Auditing ordinates"):
        audit_ordinate(index + 1, pinned[index])
    say(f"mpmath {mpmath.__version__} confirms all {len(pinned)} pinned ordinates.")
