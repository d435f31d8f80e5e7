"""Finding and reading study files."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

from primezeta._util.file_checks import parse_json_object, sha256_file
from primezeta._util.validation import validating
from primezeta._util.yaml_files import read_config
from primezeta.errors import InputError
from primezeta.study.design import NAME_PATTERN, Design, OutsideStudy, Study

PACKAGED = Path(__file__).parent / "files"
_MEMORY_A_SOURCE_BYTE = 16
_MOST_SOURCE_BYTES = 2**30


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
    def sources(self) -> list[Path]:
        """The user's files that the study reads."""
        study, task, base = self.study, self.study.experiment, self.path.parent
        own = (task.condition_sources(study.arm_settings(arm), base) for arm in study.conditions)
        return [*task.sources(study.arm_settings(), base), *dict.fromkeys(chain(*own))]

    @cached_property
    def data_sha256(self) -> str:
        """A fingerprint of the sources, by content and in order."""
        return hashlib.sha256("".join(map(sha256_file, self.sources)).encode()).hexdigest()

    @cached_property
    def _source_mb(self) -> int:
        held = min(sum(path.stat().st_size for path in self.sources), _MOST_SOURCE_BYTES)
        return _MEMORY_A_SOURCE_BYTE * held >> 20

    def memory_mb(self, arm: str | None, data: Path) -> int:
        """What a run of the condition needs; for None, what preparing and diagnosing need."""
        task, arms = self.study.experiment, [arm] if arm else self.study.conditions
        return self._source_mb + max(task.memory_mb(self.study.arm_settings(a), data) for a in arms)


def packaged_names() -> list[str]:
    return sorted(path.stem for path in PACKAGED.glob("*.yaml"))


def study_path(name_or_path: str | Path) -> Path:
    packaged = packaged_names()
    typed = str(name_or_path)
    path = PACKAGED / f"{typed.lower()}.yaml" if typed.lower() in packaged else Path(typed)
    if not path.is_file():
        raise InputError(f"{typed} is neither a file nor a packaged study ({', '.join(packaged)})")
    if not re.fullmatch(NAME_PATTERN, path.stem, re.IGNORECASE | re.ASCII):
        raise InputError(
            f"{path.name} names a folder of results, so use only letters, digits, - and _ in it"
        )
    return path


def open_study(name_or_path: str | Path) -> StudyFile:
    """Read a packaged study by its name, or any study by its path."""
    path = study_path(name_or_path)
    content, base = read_config(path), path.resolve().parent
    if "contrasts" in content and not {"task", "seeds", "arms"} & content.keys():
        raise InputError(f"{path} has no `task` to train: give its runs with --results RUNS")
    with validating(path):
        study = Study.model_validate(content).with_code(base)
        if implied := study.experiment.implied_settings(study.arm_settings(), base):
            content |= {"settings": study.settings | implied}
            study = Study.model_validate(content).with_code(base)
    return StudyFile(path.stem, path.resolve(), study)


def read_fixed(folder: Path) -> Design:
    """The design that a folder's runs were made under. No code that it names is imported."""
    path = folder / "study.json"
    content = parse_json_object(path.read_bytes(), path)
    with validating(path):
        return (Study if "task" in content else OutsideStudy).model_validate(content)
