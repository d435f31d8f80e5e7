"""One release archive for each arm."""

from pathlib import Path

from primezeta.release.packing import write_release
from primezeta.terminal import say


def archives(manifests: list[Path]) -> None:
    for manifest in manifests:
        folder = manifest.parent
        archive = folder.parents[1] / "releases" / f"{folder.parent.name}-{folder.name}.tar.gz"
        say(f"{write_release(folder, archive)}  {archive}")
