"""Find a tokenizer's files and its model's settings, on disk or on Hugging Face."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

from primezeta._util.file_checks import parse_json_object, read_limited
from primezeta.errors import InputError
from primezeta.inputs.hub import fetch, is_hub_name

TOKENIZER = "tokenizer.json"
FORMATS = f"{TOKENIZER}, SentencePiece model, tiktoken file, or vocab.json with its merges.txt"
_VOCABULARIES = (
    *(TOKENIZER, "tokenizer.model", "spiece.model", "sentencepiece.bpe.model"),
    *("sentencepiece.model", "spm.model", "tiktoken.model", "qwen.tiktoken", "vocab.json"),
)
# With these, only the model's tokenizer class knows the tokens. ByT5's needs no file at all.
FOR_A_CLASS = ("vocab.txt", "tokenizer_config.json", "config.json")
# Translation models cut text with one file and number the pieces with another.
_COMPANIONS = ("vocab.json", "merges.txt", "source.spm", "target.spm")
_SETTINGS = ("config.json", "tokenizer_config.json", "added_tokens.json", "special_tokens_map.json")
_BPE_PAIRS = (("vocab.json", "merges.txt"), ("encoder.json", "vocab.bpe"))


class LiveTokenizer(Protocol):
    """A tokenizer object of transformers or `tokenizers`."""

    def get_vocab(self) -> dict[str, int]: ...


TokenizerSource: TypeAlias = str | os.PathLike[str] | LiveTokenizer


class ModelFiles(NamedTuple):
    tokenizer: Path
    """The file that holds the vocabulary, in any of the formats."""
    others: dict[str, Path]
    """The files that go with it, by their usual names."""
    commit: str | None = None

    @property
    def paths(self) -> list[Path]:
        return list(dict.fromkeys([self.tokenizer, *self.others.values()]))

    def settings(self, name: str) -> dict[str, Any]:
        """The JSON object in one of the files; nothing if the model has no such file."""
        path = self.others.get(name)
        return {} if path is None else parse_json_object(read_limited(path), path)

    @property
    def names_a_class(self) -> bool:
        """Whether the settings name a tokenizer class or an architecture, and bring no code."""
        tokenizer, model = self.settings("tokenizer_config.json"), self.settings("config.json")
        named = tokenizer.get("tokenizer_class") or model.get("tokenizer_class")
        return bool(named or model.get("model_type")) and "auto_map" not in tokenizer


def tokenizer_files(source: str | Path, revision: str | None = None) -> list[Path]:
    """Every file that is read for a tokenizer's file, a model folder or a Hugging Face name."""
    return find_model_files(str(source), revision).paths


def read_model_config(source: str) -> dict[str, Any]:
    """The fields of a config.json: that file, a folder's, or that of `ORG/NAME[@REVISION]`."""
    path = Path(source, "config.json") if Path(source).is_dir() else Path(source)
    if is_hub_name(source):
        name, _, revision = source.partition("@")
        path = fetch(name, "config.json", revision or None) or path / "config.json"
    return parse_json_object(read_limited(path), path)


def find_model_files(source: str, revision: str | None) -> ModelFiles:
    if not source.strip():
        raise InputError("the tokenizer is empty: give a file, a folder or a Hugging Face name")
    if is_hub_name(source):
        found = (fetch(source, name, revision) for name in (*_VOCABULARIES, *FOR_A_CLASS))
        if (file := next(filter(None, found), None)) is None:
            raise InputError(f"{source} on Hugging Face has no {FORMATS}")
        commit = file.parent.name
        return _with_others(file, lambda name: fetch(source, name, commit))._replace(commit=commit)
    path = Path(source).expanduser() if source.startswith("~/") else Path(source)
    if not path.exists():
        raise InputError(f"tokenizer {source}: no such file or folder")
    if revision is not None:
        raise InputError(f"a revision needs a Hugging Face name, but {source} is a local path")
    return in_folder(path) if path.is_dir() else _one_file(path)


def _one_file(path: Path) -> ModelFiles:
    """The file alone or, for either file of a BPE pair, both. They may share a prefix."""
    for pair in _BPE_PAIRS:
        for ending in filter(path.name.endswith, pair):
            vocabulary, merges = (path.with_name(path.name.removesuffix(ending) + n) for n in pair)
            if vocabulary.exists() and merges.exists():
                return ModelFiles(vocabulary, {"merges.txt": merges})
    return ModelFiles(path, {})


def in_folder(folder: Path) -> ModelFiles:
    def find(name: str) -> Path | None:
        # A link to nothing counts, so that a half-copied snapshot is not read without its config.
        return folder / name if os.path.lexists(folder / name) else None

    usual, last = (list(filter(None, map(find, names))) for names in (_VOCABULARIES, FOR_A_CLASS))
    patterns = ("[!.]*.model", "[!.]*.tiktoken", "[!.]*vocab.json", "encoder.json")
    match usual[:1] or sorted(path for name in patterns for path in folder.glob(name)) or last[:1]:
        case [file]:
            return ModelFiles(file, _with_others(file, find).others | _one_file(file).others)
        case [one, other, *_]:
            raise InputError(
                f"{folder} has no {TOKENIZER}, and both {one.name} and {other.name} could be its "
                "tokenizer: give the file"
            )
    raise InputError(f"{folder} has no {FORMATS}")


def _with_others(tokenizer: Path, find: Callable[[str], Path | None]) -> ModelFiles:
    names = _SETTINGS if tokenizer.name == TOKENIZER else _COMPANIONS + _SETTINGS
    return ModelFiles(tokenizer, {name: path for name in names if (path := find(name))})
