"""From a path to its input embedding, whatever else lies in the folder."""

import re
from pathlib import Path
from typing import Any

from primezeta._util.file_checks import parse_json_object, read_limited
from primezeta.errors import DamagedFileError, InputError, VerificationError
from primezeta.inputs.weights import file_names
from primezeta.inputs.weights.choose import Entry, Wanted, choose, choose_in_file
from primezeta.inputs.weights.compact import by_token
from primezeta.inputs.weights.distributed import METADATA_NAME, open_distributed
from primezeta.inputs.weights.embedding import read_tied
from primezeta.inputs.weights.listing import Weights, step_counters
from primezeta.inputs.weights.names import Role, answers_to
from primezeta.inputs.weights.weight_file import open_file, open_index

_SHARD = re.compile(r".*-\d+-of-\d+\.\w+")


class Checkpoint:
    """The embedding in one or more sets of weights from one folder. They must give the same.

    `entries` has it under all its names and in all its files. With `any_name`, a checkpoint's only
    matrix is taken even if its name gives it another job.
    """

    def __init__(
        self, sets: list[Weights], wanted: Wanted | None, key: str | None, *, any_name: bool = False
    ) -> None:
        self._folder, is_alone = sets[0].path.parent, len(sets) == 1
        sets = [weights for weights in sets if _may_hold(weights, wanted, key)] or sets[:1]
        matrices = [e.name for e in sets[0].layers if len(e.shape) > 1 or 0 in e.shape]
        if any_name and key is None and is_alone and len(matrices) == 1:
            key = matrices[0]
        self.entries: list[Entry] = []
        for weights in sets:
            where, layers = str(weights.path), weights.layers
            if key is not None:
                found = choose(layers, where, wanted, key)
            else:
                is_tied = self.setting("tie_word_embeddings") is True
                found = choose_in_file(layers, where, wanted, is_tied=is_tied, is_alone=is_alone)
            self.entries += [by_token(entry, layers) for entry in found]
        self.embedding = read_tied(self.entries)
        step = self._json("trainer_state.json").get("global_step")
        counters = [pair for weights in sets for pair in weights.step_counters.items()]
        self.step_counters = step_counters([("trainer_state.global_step", step), *counters])

    def setting(self, name: str) -> object:
        """A value of config.json, unchecked. Multimodal models keep theirs one level down."""
        config = self._json("config.json")
        text, outer = config.get("text_config"), config.get(name)
        return text.get(name) if outer is None and isinstance(text, dict) else outer

    def check_vocabulary(self) -> None:
        """Only too few rows prove a mix-up: some models add rows that their config leaves out."""
        config = self._json("config.json")
        text = config.get("text_config")
        parts = [text] if isinstance(text, dict) else [config, *config.values()]
        sizes = (part.get("vocab_size") for part in parts if isinstance(part, dict))
        if self.embedding.rows < (tokens := min((n for n in sizes if type(n) is int), default=0)):
            raise VerificationError(
                f"{self.embedding.label} has {self.embedding.rows} rows, but config.json in "
                f"{self._folder} has vocab_size {tokens}: one of them is from another checkpoint"
            )

    def _json(self, name: str) -> dict[str, Any]:
        path = self._folder / name
        return parse_json_object(read_limited(path), path) if path.is_file() else {}


def _may_hold(weights: Weights, wanted: Wanted | None, key: str | None) -> bool:
    """An adapter may lack the embedding. A model may not, or a stale file would answer for it."""
    name, layers = weights.path.name, weights.layers
    if file_names.is_model_file(name) or not file_names.is_weight_file(name):
        return True
    if key is not None:
        return any(answers_to(entry.name, key) for entry in layers)
    sized = [e for e in layers if wanted and wanted.resembles(e) and e.role is not Role.UNRELATED]
    return bool(sized) or any(entry.role is Role.TOKENS for entry in layers)


def open_checkpoint(
    path: Path, wanted: Wanted | None, key: str | None, *, any_name: bool = False
) -> Checkpoint:
    if not (path.is_dir() or path.is_file()):
        raise DamagedFileError(f"checkpoint {path} does not exist, or is no file or folder")
    sets = _weights_in(path) if path.is_dir() else [_open(path)]
    checkpoint = Checkpoint(sets, wanted, key, any_name=any_name)
    if path.is_dir() and key is None:
        checkpoint.check_vocabulary()
    return checkpoint


def _open(path: Path) -> Weights:
    if path.name == METADATA_NAME:
        return open_distributed(path)
    if path.suffix == ".distcp":
        raise InputError(f"{path} is one rank's part of a checkpoint: give its folder")
    return open_index(path) if path.suffix == ".json" else open_file(path)


def _weights_in(folder: Path) -> list[Weights]:
    paths = sorted(path for path in folder.iterdir() if path.is_file() or path.is_symlink())
    sets = [_open(p) for p in paths if p.name == METADATA_NAME or file_names.is_index(p.name)]
    listed = {file for weights in sets for entry in weights.entries for file in entry.files}
    loose = [p for p in paths if file_names.is_weight_file(p.name) and p.name not in listed]
    if not sets and all(_SHARD.fullmatch(path.name) for path in loose):
        raise InputError(f"{folder} holds no model weights{_why(folder, paths, loose)}")
    try:
        return sets + [open_file(path) for path in loose]
    except InputError as error:
        advice = "Every weight file in a folder is read: to use one alone, give its path"
        raise type(error)(f"{error}. {advice}") from None


def _why(folder: Path, paths: list[Path], shards: list[Path]) -> str:
    if shards:
        return f" but shards such as {shards[0].name!r}, whose index is missing"
    if any(path.suffix == ".distcp" for path in paths):
        return f": the hidden file {METADATA_NAME} is missing (it needs use_collectives=True)"
    for path in paths:
        if path.suffix.lower() in file_names.OTHER_FORMATS:
            return f" that can be read. {path.name!r} is {file_names.unreadable(path)}"
    inner = sorted(p.name for p in folder.iterdir() if p.is_dir() and not p.name.startswith("."))
    return f": did you mean a folder inside it, such as {inner[0]!r}?" if inner else ""
