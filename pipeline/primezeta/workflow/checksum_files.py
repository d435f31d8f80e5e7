"""The hidden checksum file beside each output: `.NAME.sha256`, in the format of `sha256sum`.

Snakemake deletes a job's declared outputs before the job and again if it fails. So the rules
declare only these files, and a finished table or run is never Snakemake's to delete. A comment
in each keeps its rule's `params.settings`. Snakemake's own record of those lies in the working
folder, where another command, or a copy of the output folder, would not find it.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from primezeta._util.atomic import write_atomically
from primezeta._util.file_checks import check_file, sha256_file
from primezeta.errors import DamagedFileError
from primezeta.store.layout import CHECKSUMS


def checksum_file(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def covered_file(path: Path) -> Path:
    """The file that a checksum file stands for. Any other path stands for itself."""
    return path.with_name(re.sub(r"^\.(.+)\.sha256$", r"\1", path.name))


def record(path: Path, settings: str, companions: Iterable[Path] = ()) -> None:
    """Write the checksum file of `path`. It may also cover other files under the same folder."""
    files = (path, *companions)
    lines = (f"{sha256_file(file)}  {file.relative_to(path.parent)}\n" for file in files)
    write_atomically(checksum_file(path), f"# {settings}\n{''.join(lines)}")


def recorded_settings(path: Path) -> str | None:
    """What `path` was made with, or None if it has no readable checksum file."""
    with suppress(OSError, ValueError):
        if found := re.match(r"# (.+)\n[0-9a-f]{64}  ", checksum_file(path).read_text("utf-8")):
            # Before the rules had versions, a hash of the code stood here.
            return re.sub("code=[0-9a-f]{12}", "version=1", found[1])
    return None


def check_output(path: Path, settings: str) -> bool:
    """Whether it was made with these settings. If so, raises `DamagedFileError` for any damage."""
    if recorded_settings(path) != settings:
        return False
    if path.name == CHECKSUMS:
        from primezeta.store.manifest import check_folder

        check_folder(path.parent)
    for line in checksum_file(path).read_text("utf-8").splitlines()[1:]:
        check_file(path.parent / line[66:], line[:64])
    return True


def is_sound(path: Path, settings: str) -> bool:
    with suppress(DamagedFileError):
        return check_output(path, settings)
    return False
