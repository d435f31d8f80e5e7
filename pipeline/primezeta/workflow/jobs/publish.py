"""Jobs outside `all`: release archives, and an audit of the ordinates that does not use FLINT."""

from pathlib import Path

import mpmath

from primezeta.errors import VerificationError
from primezeta.release.packing import write_release
from primezeta.sources.zeta.ordinates import pinned_ordinates
from primezeta.terminal import progress, say


def archives(manifests: list[Path]) -> None:
    for manifest in manifests:
        folder = manifest.parent
        archive = folder.parents[1] / "releases" / f"{folder.parent.name}-{folder.name}.tar.gz"
        say(f"{write_release(folder, archive)}  {archive}")


def audit_ordinate(number: int, pinned: str) -> None:
    with mpmath.workdps(20):
        computed = mpmath.zetazero(number).imag
        if int(mpmath.nint(computed * 10**9)) != int(pinned.replace(".", "")):
            raise VerificationError(f"zero {number} is pinned as {pinned}; mpmath gives {computed}")


def audit() -> None:
    pinned = pinned_ordinates()
    for index in progress(range(len(pinned)), "Auditing ordinates"):
        audit_ordinate(index + 1, pinned[index])
    say(f"mpmath {mpmath.__version__} confirms all {len(pinned)} pinned ordinates.")
