"""Files that appear whole or not at all."""

import glob
import os
import platform
import re
import shutil
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from primezeta.errors import WriteError

_ABANDONED_SECONDS = 24 * 3600
_HOST = f"{zlib.crc32(platform.node().encode()):08x}"


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A hidden name beside `path` for a file or folder, which is removed afterwards.

    A killed process cannot remove its own, so the name says whose it is, and the next does.
    """
    prefix = f".{path.name[:100]}."
    scratch = path.with_name(f"{prefix}{_HOST}-{os.getpid()}-{os.urandom(4).hex()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for left in path.parent.glob(f"{glob.escape(prefix)}*-*-*.partial"):
            with suppress(FileNotFoundError):
                if _is_abandoned(left):
                    remove(left)
        try:
            yield scratch
        finally:
            remove(scratch)
    except WriteError as error:
        error.args = (str(error).replace(str(scratch), str(path)),)  # The user never saw that name.
        raise
    except OSError as error:
        if error.filename and not str(error.filename).startswith(str(scratch)):
            raise  # It names its own file.
        failure = WriteError(f"cannot write {path}: {error.strerror or error}")
        failure.errno = error.errno
        raise failure from None


def _is_abandoned(partial: Path) -> bool:
    from psutil import pid_exists

    if owner := re.search(rf"\.{_HOST}-(\d+)-\w+\.partial$", partial.name):
        return not pid_exists(int(owner[1]))
    # Whether a writer on another machine is alive can only be told by waiting.
    return time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    elif path.exists():
        path.unlink(missing_ok=True)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a hidden sibling to write to, and rename it to `path` if the block succeeds."""
    with scratch_beside(path) as partial:
        partial.touch()
        # safetensors recreates files as 0600; keep the mode that the umask gives.
        mode = partial.stat().st_mode
        yield partial
        partial.chmod(mode)
        partial.replace(path)


def publish_if_new(finished: Path, path: Path) -> bool:
    """Give a finished file the name `path`, unless that is taken. Returns whether it did."""
    try:
        # Unlike a rename, a link fails if another process has just taken the name.
        path.hardlink_to(finished)
    except OSError:
        if os.path.lexists(path):
            return False
        finished.rename(path)  # This file system has no hard links.
    return True


def write_atomically(path: Path, text: str) -> None:
    """Write UTF-8 text, with the same bytes on every platform."""
    with atomic_path(path) as partial:
        partial.write_bytes(text.encode())
