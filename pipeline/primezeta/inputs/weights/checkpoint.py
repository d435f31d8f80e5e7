"""From a path to its input embedding, whatever else lies in the folder."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from primezeta._util.terminal import printable
from primezeta.errors import DamagedFileError, InputError, VerificationError
from primezeta.inputs.weights.choose import Entry, NoEmbeddingError, Wanted, not_found
from primezeta.inputs.weights.distributed import METADATA_NAME, open_distributed
from primezeta.inputs.weights.embedding import Embedding, read_tied
from primezeta.inputs.weights.file_names import (
    OTHER_FORMATS,
    is_index,
    is_model_file,
    is_weight_file,
)
from primezeta.inputs.weights.listing import Weights, json_beside, step_counters, text_setting
from primezeta.inputs.weights.names import Role
from primezeta.inputs.weights.shard_index import open_index
from primezeta.inputs.weights.tensors import type_name
from primezeta.inputs.weights.weight_file import open_file

_SHARD = re.compile(r".*-\d+-of-\d+\.\w+")


@dataclass(frozen=True)
class Checkpoint:
    embedding: Embedding
    entries: list[Entry]
    """The embedding under all its names and in all its files; they agree."""
    step_counters: dict[str, int]
    padding_index: object
    """The `pad_token_id` of the config beside the weights, unchecked."""


def open_checkpoint(
    path: Path, wanted: Wanted | None, key: str | None, *, lone_matrix: bool = False
) -> Checkpoint:
    """Read the embedding. Every set of weights in a folder must give the same one.

    With `lone_matrix`, a checkpoint's only matrix is taken whatever its name.
    """
    if not (path.is_dir() or path.is_file()):
        problem = "is neither a file nor a folder" if path.exists() else "does not exist"
        raise DamagedFileError(f"checkpoint {path} {problem}")
    sets = _weights_in(path) if path.is_dir() else [_open(path)]
    chosen = _choose_in_each(sets, wanted, key, lone_matrix and len(sets) == 1)
    (weights, entries), *others = chosen
    embedding = read_tied(entries)
    for other, other_entries in others:
        if not embedding.agrees_with(rival := read_tied(other_entries)):
            types = f"they store it as {type_name(embedding.dtype)} and {type_name(rival.dtype)}"
            cause = "one of them is stale" if embedding.dtype == rival.dtype else types
            raise VerificationError(
                f"{printable(weights.path.name)} and {printable(other.path.name)} in {path} "
                f"disagree about {embedding.label}: {cause}. Give the path of the file to verify"
            )
    config = json_beside(weights.path, "config.json")
    # Only too few rows prove a mix-up: some models add rows that their config does not count.
    if path.is_dir() and key is None and embedding.rows < (tokens := _vocabulary(config)):
        raise VerificationError(
            f"{embedding.label} has {embedding.rows} rows, but config.json in {path} has "
            f"vocab_size {tokens}: one of them is from another checkpoint"
        )
    step = json_beside(weights.path, "trainer_state.json").get("global_step")
    counters = [pair for each, _ in chosen for pair in each.step_counters.items()]
    return Checkpoint(
        embedding,
        [entry for _, found in chosen for entry in found],
        step_counters([("trainer_state.global_step", step), *counters]),
        text_setting(config, "pad_token_id"),
    )


def _open(path: Path) -> Weights:
    if path.name == METADATA_NAME:
        return open_distributed(path)
    if path.suffix == ".distcp":
        raise InputError(f"{path} is one rank's part of a checkpoint: give its folder")
    return open_index(path) if path.suffix == ".json" else open_file(path)


def _weights_in(folder: Path) -> list[Weights]:
    paths = sorted(path for path in folder.iterdir() if path.is_file() or path.is_symlink())
    sets = [_open(path) for path in paths if path.name == METADATA_NAME or is_index(path.name)]
    listed = {file for weights in sets for entry in weights.entries for file in entry.files}
    loose = [path for path in paths if is_weight_file(path.name) and path.name not in listed]
    if not sets and all(_SHARD.fullmatch(path.name) for path in loose):
        raise InputError(f"{folder} {_why_no_weights(folder, paths, loose)}")
    try:
        return sets + [open_file(path) for path in loose]
    except InputError as error:
        if len(sets) + len(loose) == 1:
            raise
        advice = "Every weight file in a folder is read: to verify one alone, give its path"
        raise type(error)(f"{error}. {advice}") from None


def _why_no_weights(folder: Path, paths: list[Path], shards: list[Path]) -> str:
    if shards:
        return f"has shards such as {shards[0].name!r}, but their index is missing"
    if any(path.suffix == METADATA_NAME for path in paths):
        return f"has a {METADATA_NAME} file for each rank: save with use_collectives=True"
    if any(path.suffix == ".distcp" for path in paths):
        return f"has .distcp shards, but {METADATA_NAME} (a hidden file) is missing"
    for path in paths:
        if what := OTHER_FORMATS.get(path.suffix.lower()):
            return f"holds no model weights that can be read. {path.name!r} is {what}"
    inner = sorted(p.name for p in folder.iterdir() if p.is_dir() and not p.name.startswith("."))
    hint = f": did you mean a folder inside it, such as {inner[0]!r}?" if inner else ""
    return f"holds no model weights{hint}"


def _choose_in_each(
    sets: list[Weights], wanted: Wanted | None, key: str | None, lone_matrix: bool
) -> list[tuple[Weights, list[Entry]]]:
    chosen, absent = [], []
    for weights in sets:
        try:
            found = weights.embedding(str(weights.path), wanted, key, lone_matrix=lone_matrix)
            # Among several files, that a matrix is the only one in its own shows nothing.
            if len(sets) > 1 and key is None and found[0].role is Role.UNKNOWN:
                raise not_found(found, str(weights.path), wanted)
        except NoEmbeddingError as error:
            # An adapter may lack the embedding. A model must not, or a stale file would answer
            # for it.
            shapes = [entry.shape for entry in weights.entries if len(entry.shape) == 2]
            fits = wanted and any(w == wanted.width and n >= wanted.rows for n, w in shapes)
            if weights.sharded or is_model_file(weights.path.name) or (fits and key is None):
                raise
            absent.append(error)
        else:
            chosen.append((weights, found))
    if not chosen:
        raise absent[0]
    return chosen


def _vocabulary(config: dict[str, Any]) -> int:
    """The fewest tokens that a config may mean for its input embedding. A text model's own wins."""
    text = config.get("text_config")
    parts = [text] if isinstance(text, dict) else [config, *config.values()]
    sizes = (part.get("vocab_size") for part in parts if isinstance(part, dict))
    return min((size for size in sizes if type(size) is int), default=0)
