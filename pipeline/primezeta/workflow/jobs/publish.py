"""Jobs outside `all`: release archives, and an audit of the ordinates that does not use FLINT."""

import json
from pathlib import Path

import mpmath

from primezeta._util.terminal import progress, say
from primezeta.errors import VerificationError
from primezeta.inputs.weights.matrix import Matrix
from primezeta.store.release.packing import write_release
from primezeta.tables.data import Data
from primezeta.tables.recipe import Recipe
from primezeta.tables.sources.zeta.ordinates import pinned_ordinates
from primezeta.text.counting import read_counts, read_counts_digest
from primezeta.text.pair_counts import PairCounts


def archives(manifests: list[Path], counts: list[Path], vectors: str) -> None:
    """`vectors` is JSON: the source and the key of each matrix, by its digest."""
    counted, matrices = {read_counts_digest(file): file for file in counts}, json.loads(vectors)

    def data(recipe: Recipe, _: object) -> PairCounts | Matrix | None:
        if recipe.counts_sha256:
            return read_counts(counted[recipe.counts_sha256]).pairs
        source, key = matrices.get(recipe.vectors_sha256, (None, None))
        return Data(vectors=source, vectors_key=key).matrix

    for manifest in manifests:
        folder = manifest.parent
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
