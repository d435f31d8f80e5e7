"""From a path to its input embedding, whatever else lies in the folder."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from primezeta._util.terminal import printable
from primezeta.errors import DamagedFileError, InputError, VerificationError
from primezeta.inputs.weights.choose import Entry, NoEmbeddingError, Wanted, choose, choose_in_file
from primezeta.inputs.weights.distributed import METADATA_NAME, open_distributed
from primezeta.inputs.weights.embedding import Embedding, read_tied
from primezeta.inputs.weights.foreign import format_by_suffix
from primezeta.inputs.weights.sharded import open_index
from primezeta.inputs.weights.single import open_file
from primezeta.inputs.weights.values import type_name
from primezeta.inputs.weights.weights import Weights, read_json_object, step_counters
from primezeta.store.layout import WEIGHT_SUFFIXES

# What Trainer and accelerate save beside the weights, and a copy of the codebook's own table.
_NOT_WEIGHTS = re.compile(
    r"(optimizer|scheduler|scaler|sampler|rng_state|random_states|training_args|table)"
    r"([-_]\d+)*\.\w+|\..*"
)
_MAIN_WEIGHTS = re.compile(r"(pytorch_)?model\.\w+(\.index\.json)?")
_MAIN_PART = re.compile(
    r"(pytorch_)?model(\.[\w-]+)?(-\d+-of-\d+)?(\.\w+)?\.(safetensors|bin)(\.index(\.\w+)?\.json)?"
)
_SHARD = re.compile(r".*-\d+-of-\d+\.\w+")


@dataclass(frozen=True)
class Checkpoint:
    embedding: Embedding
    entries: list[Entry]
    """The embedding under all its names and in all its files; they agree."""
    step_counters: dict[str, int]
    origin: str
    """Where the embedding was read, in words."""


def open_checkpoint(
    path: Path, wanted: Wanted | None, key: str | None, *, lone_matrix: bool = False
) -> Checkpoint:
    """Read the embedding. Every set of weights in a folder must give the same one.

    With `lone_matrix`, a checkpoint's only matrix is taken whatever its name.
    """
    if not path.exists():
        raise DamagedFileError(f"checkpoint {path} does not exist")
    if not path.is_dir() and not path.is_file():
        raise InputError(f"checkpoint {path} is neither a file nor a folder")
    folder = path if path.is_dir() else path.parent
    sets = _weights_in(folder) if path.is_dir() else [_open(path)]
    chosen = _choose_in_each(sets, wanted, key, lone_matrix and len(sets) == 1)

    (weights, entries), *others = chosen
    embedding = read_tied(entries)
    for other, other_entries in others:
        if not embedding.agrees_with(rival := read_tied(other_entries)):
            cause = "one of them is stale. Remove it, or give"
            if embedding.dtype != rival.dtype:
                types = type_name(embedding.dtype), type_name(rival.dtype)
                cause = f"they store it as {' and '.join(types)}. Give"
            raise VerificationError(
                f"{printable(weights.path.name)} and {printable(other.path.name)} in {folder} "
                f"disagree about {embedding.label}: {cause} the path of the file to verify"
            )
    if path.is_dir() and key is None:
        _check_vocabulary(folder, embedding)
    counters = _trainer_step(folder)
    for each, _ in chosen:
        for name, count in each.step_counters.items():
            counters[name] = max(count, counters.get(name, 0))
    origin = ", ".join(embedding.entry.files[:4]) + (", …" if embedding.entry.files[4:] else "")
    if weights.sharded:
        origin += " (a shard from another checkpoint of this shape would look the same)"
    return Checkpoint(embedding, [e for _, found in chosen for e in found], counters, origin)


def _open(path: Path) -> Weights:
    if path.name == METADATA_NAME:
        return open_distributed(path)
    if path.suffix == ".distcp":
        raise InputError(f"{path} is one rank's part of a checkpoint: give its folder")
    return open_index(path) if path.suffix == ".json" else open_file(path)


def _weights_in(folder: Path) -> list[Weights]:
    paths = sorted(path for path in folder.iterdir() if path.is_file() or path.is_symlink())
    listings = [p for p in paths if p.name == METADATA_NAME or _is_index(p)]
    sets = [_open(path) for path in listings]
    listed = {file for weights in sets for entry in weights.entries for file in entry.files}
    loose = [path for path in paths if _is_weight_file(path.name) and path.name not in listed]
    if not sets and all(_SHARD.fullmatch(path.name) for path in loose):
        raise InputError(_why_no_weights(folder, paths, loose))
    try:
        return sets + [open_file(path) for path in loose]
    except InputError as error:
        if len(sets) + len(loose) == 1:
            raise
        advice = "Every weight file in a folder is read: to verify one alone, give its path"
        raise type(error)(f"{error}. {advice}") from None


def is_main_weights(name: str) -> bool:
    """Whether this is the name under which transformers saves a model."""
    return _MAIN_WEIGHTS.fullmatch(name) is not None


def is_of_main_model(name: str) -> bool:
    """Whether this is the main weights, one of their shards, or a variant such as `fp16`."""
    return is_main_weights(name) or _MAIN_PART.fullmatch(name) is not None


def _is_weight_file(name: str) -> bool:
    return name.lower().endswith(WEIGHT_SUFFIXES) and not _NOT_WEIGHTS.fullmatch(name)


def _is_index(path: Path) -> bool:
    # A variant's index is called model.safetensors.index.fp16.json.
    indexed, found, _ = path.name.rpartition(".index.")
    return bool(found) and path.suffix == ".json" and _is_weight_file(indexed)


def _why_no_weights(folder: Path, paths: list[Path], shards: list[Path]) -> str:
    if shards:
        return f"{folder} has shards such as {shards[0].name!r}, but their index is missing"
    if any(path.suffix == METADATA_NAME for path in paths):
        return f"{folder} has a {METADATA_NAME} file for each rank: save with use_collectives=True"
    if any(path.suffix == ".distcp" for path in paths):
        return f"{folder} has .distcp shards, but {METADATA_NAME} (a hidden file) is missing"
    for path in paths:
        if what := format_by_suffix(path):
            return f"{folder} holds no model weights that can be read. {path.name!r} is {what}"
    inner = sorted(p.name for p in folder.iterdir() if p.is_dir() and not p.name.startswith("."))
    hint = f": did you mean a folder inside it, such as {inner[0]!r}?" if inner else ""
    return f"{folder} holds no model weights{hint}"


def choose_in(
    weights: Weights, where: str, wanted: Wanted | None, key: str | None, *, lone_matrix: bool
) -> list[Entry]:
    entries = weights.tensors()
    matrices = [entry for entry in entries if len(entry.shape) == 2]
    if lone_matrix and key is None and len(matrices) == 1 and all(all(e.shape) for e in entries):
        return matrices
    if key is not None:
        return choose(entries, where, wanted, key)
    return choose_in_file(entries, where, wanted, head_is_tied=_head_is_tied(weights.path.parent))


def _choose_in_each(
    sets: list[Weights], wanted: Wanted | None, key: str | None, lone_matrix: bool
) -> list[tuple[Weights, list[Entry]]]:
    chosen, absent = [], []
    for weights in sets:
        try:
            found = choose_in(weights, str(weights.path), wanted, key, lone_matrix=lone_matrix)
        except NoEmbeddingError as error:
            # An adapter may lack the embedding. The model must not, or a stale file would
            # answer for it.
            if weights.sharded or is_main_weights(weights.path.name):
                raise
            if key is None and wanted and any(wanted.fits(e.shape) for e in weights.tensors()):
                raise
            absent.append(error)
        else:
            chosen.append((weights, found))
    if not chosen:
        raise absent[0]
    return chosen


def _json_beside(folder: Path, name: str) -> dict[str, Any]:
    return read_json_object(folder / name) if (folder / name).is_file() else {}


def _head_is_tied(folder: Path) -> bool:
    config = _json_beside(folder, "config.json")
    # Multimodal models keep their text settings one level down.
    text = config.get("text_config")
    inner = text.get("tie_word_embeddings") if isinstance(text, dict) else None
    return config.get("tie_word_embeddings", inner) is True


def _vocabulary_sizes(config: object, depth: int = 3) -> Iterator[int]:
    """The sizes that a config may mean for its input embedding. A text model's own wins."""
    if not isinstance(config, dict) or not depth:
        return
    if sizes := list(_vocabulary_sizes(config.get("text_config"), depth - 1)):
        yield from sizes
        return
    for name, value in config.items():
        if name.endswith("vocab_size") and type(value) is int and "type" not in name:
            yield value
        yield from _vocabulary_sizes(value, depth - 1)


def _check_vocabulary(folder: Path, embedding: Embedding) -> None:
    # Only too few rows prove a mix-up: some models add rows that their config does not count.
    tokens = min(_vocabulary_sizes(_json_beside(folder, "config.json")), default=0)
    if embedding.rows < tokens:
        raise VerificationError(
            f"{embedding.label} has {embedding.rows} rows, but config.json in {folder} has "
            f"vocab_size {tokens}: one of them is from another checkpoint"
        )


def _trainer_step(folder: Path) -> dict[str, int]:
    step = _json_beside(folder, "trainer_state.json").get("global_step")
    return step_counters([("trainer_state.global_step", step)])
