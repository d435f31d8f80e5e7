"""Jobs outside `all`: release archives, and an audit of the ordinates that does not use FLINT."""

import json
from pathlib import Path

import mpmath

from primezeta._util.terminal import progress, say
from primezeta.errors import VerificationError
from primezeta.store.manifest import read_manifest
from primezeta.store.release import write_release
from primezeta.tables.data import Data
from primezeta.tables.sources.zeta.ordinates import pinned_ordinates
from primezeta.text.pair_counts import read_counts, read_counts_digest


def archives(tables: list[Path], counts: list[Path], matrices: str) -> None:
    """`matrices` is JSON: where each matrix is, by the digests of it and its tokenizer."""
    counted, sources = {read_counts_digest(file): file for file in counts}, json.loads(matrices)

    for folder in (table.parent for table in tables):
        recipe = read_manifest(folder).recipe
        pairs = read_counts(counted[recipe.counts_sha256]).pairs if recipe.counts_sha256 else None
        data = Data(pairs, **sources[f"{recipe.vectors_sha256} {recipe.tokenizer_sha256}"])
        archive = folder.parents[1] / "releases" / f"{folder.parent.name}-{folder.name}.tar.gz"
        say(f"{write_release(folder, archive, data=data)}  {archive}")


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
