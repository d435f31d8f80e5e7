"""Finding and reading study files."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from primezeta.errors import InputError
from primezeta.files.checksums import parse_json_object, sha256_file
from primezeta.files.config import read_config
from primezeta.files.validation import validating
from primezeta.study.design import NAME_PATTERN, Study

PACKAGED = Path(__file__).parent / "files"


@dataclass(frozen=True)
class StudyFile:
    name: str
    """The file's stem, which names the folder of results."""
    path: Path
    study: Study

    @property
    def location(self) -> str:
        """What `open_study` finds it by, from any folder."""
        return self.name if self.path.parent == PACKAGED.resolve() else str(self.path)

    @cached_property
    def data_sha256(self) -> str:
        """A fingerprint of the user's files that the study reads, by content and in order."""
        sources = self.study.runner.sources(self.study.arm_settings(), self.path.parent)
        return hashlib.sha256("".join(map(sha256_file, sources)).encode()).hexdigest()


def packaged_names() -> list[str]:
    return sorted(path.stem for path in PACKAGED.glob("*.yaml"))


def open_study(name_or_path: str | Path) -> StudyFile:
    """Read a packaged study by its name, or any study by its path."""
    packaged = packaged_names()
    typed = str(name_or_path)
    path = PACKAGED / f"{typed.lower()}.yaml" if typed.lower() in packaged else Path(typed)
    if not path.is_file():
        raise InputError(f"{typed} is neither a file nor a packaged study ({', '.join(packaged)})")
    if not re.fullmatch(NAME_PATTERN, path.stem, re.IGNORECASE | re.ASCII):
        raise InputError(
            f"{path.name} names a folder of results, so use only letters, digits, - and _ in it"
        )
    with validating(path):
        content = read_config(path)
        study = Study.model_validate(content)
        if implied := study.runner.implied_settings(study.arm_settings(), path.resolve().parent):
            study = Study.model_validate(content | {"settings": study.settings | implied})
    return StudyFile(path.stem, path.resolve(), study)


def read_fixed(folder: Path) -> Study:
    """The design that a folder's runs were made under."""
    path = folder / "study.json"
    with validating(path):
        return Study.model_validate(parse_json_object(path.read_bytes(), path))
