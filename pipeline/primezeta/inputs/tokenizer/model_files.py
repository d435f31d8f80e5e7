"""Find a tokenizer's files, on disk or on Hugging Face."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from primezeta.errors import InputError

TOKENIZER = "tokenizer.json"
_VOCABULARIES = (
    *("tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "sentencepiece.model"),
    *("spm.model", "tiktoken.model", "qwen.tiktoken", "vocab.json"),
)
# Translation models cut text with one file and number the pieces with another.
_COMPANIONS = ("vocab.json", "merges.txt", "source.spm", "target.spm")
_CONFIGS = ("config.json", "tokenizer_config.json")
_TOKEN_LISTS = ("added_tokens.json", "special_tokens_map.json")
_BPE_PAIRS = (("vocab.json", "merges.txt"), ("encoder.json", "vocab.bpe"))
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_FILE_SUFFIXES = (".json", ".model", ".txt", ".tiktoken", ".bpe", ".spm")
_NONE_OF_THEM = "SentencePiece model, tiktoken file or vocab.json"
HOW_TO_CONVERT = (
    "transformers converts others with AutoTokenizer.from_pretrained(name).save_pretrained(folder)"
    ", and AutoConfig in the same way adds the config.json that sizes the table"
)


class ModelFiles(NamedTuple):
    tokenizer: Path
    """The file that holds the vocabulary, in any of the formats."""
    companions: tuple[Path, ...] = ()
    """The files that go with it, such as the merges of a vocab.json."""
    config: Path | None = None
    tokenizer_config: Path | None = None
    added_tokens: Path | None = None
    special_tokens: Path | None = None
    commit: str | None = None
    warnings: tuple[str, ...] = ()

    @property
    def paths(self) -> list[Path]:
        settings = (self.config, self.tokenizer_config, self.added_tokens, self.special_tokens)
        return [self.tokenizer, *self.companions, *filter(None, settings)]

    @property
    def merges(self) -> Path | None:
        endings = tuple(merges for _, merges in _BPE_PAIRS)
        return next((path for path in self.companions if path.name.endswith(endings)), None)


def tokenizer_files(source: str | Path, revision: str | None = None) -> list[Path]:
    """Every file that is read for a tokenizer's file, a model folder or a Hugging Face name."""
    return find_model_files(str(source), revision).paths


def find_model_files(source: str, revision: str | None) -> ModelFiles:
    """A path that exists wins over a Hugging Face name that is spelt the same."""
    if not source.strip():
        raise InputError("the tokenizer is empty: give a file, a folder or a Hugging Face name")
    path = Path(source).expanduser() if source.startswith("~/") else Path(source)
    if path.exists():
        if revision is not None:
            raise InputError(f"a revision needs a Hugging Face name, but {source} is a local path")
        return _in_folder(path) if path.is_dir() else _one_file(path)
    if not _HUB_NAME.fullmatch(source) or source.lower().endswith(_FILE_SUFFIXES):
        raise InputError(f"tokenizer {source}: no such file or folder")
    return _download(source, revision)


def _one_file(path: Path) -> ModelFiles:
    """The file alone or, for either file of a BPE pair, both. They may share a prefix."""
    for pair in _BPE_PAIRS:
        for ending in filter(path.name.endswith, pair):
            vocabulary, merges = (path.with_name(path.name.removesuffix(ending) + n) for n in pair)
            if vocabulary.exists() and merges.exists():
                return ModelFiles(vocabulary, (merges,))
    return ModelFiles(path)


def _in_folder(folder: Path) -> ModelFiles:
    def find(name: str) -> Path | None:
        # A link to nothing counts, so that a half-copied snapshot is not read without its config.
        return path if (path := folder / name).exists() or path.is_symlink() else None

    if found := next(filter(None, map(find, (TOKENIZER, *_VOCABULARIES))), None):
        return _with_others(found, find)
    patterns = ("[!.]*.model", "[!.]*.tiktoken", "[!.]*vocab.json", "encoder.json")
    others = sorted(path for pattern in patterns for path in folder.glob(pattern))
    if not others:
        raise InputError(f"{folder} has no {TOKENIZER}, {_NONE_OF_THEM}: {HOW_TO_CONVERT}")
    if len(others) > 1:
        raise InputError(
            f"{folder} has no {TOKENIZER}, and both {others[0].name} and {others[1].name} could be "
            "its tokenizer: give the file"
        )
    return _with_others(others[0], find)._replace(companions=_one_file(others[0]).companions)


def _with_others(tokenizer: Path, find: Callable[[str], Path | None]) -> ModelFiles:
    names = () if tokenizer.name == TOKENIZER else _COMPANIONS
    companions = tuple(filter(None, (find(name) for name in names if name != tokenizer.name)))
    config, tokenizer_config, added, special = map(find, (*_CONFIGS, *_TOKEN_LISTS))
    return ModelFiles(tokenizer, companions, config, tokenizer_config, added, special)


def _download(name: str, revision: str | None) -> ModelFiles:
    where = "" if revision is None else f" at revision {revision!r}"
    try:
        found = (fetch(name, file, revision) for file in (TOKENIZER, *_VOCABULARIES))
        tokenizer = next(filter(None, found), None)
        if tokenizer is None:
            raise FetchError(
                f"Hugging Face has no {TOKENIZER} for it{where}, nor a {_NONE_OF_THEM}: "
                f"{HOW_TO_CONVERT}"
            )
    except FetchError as problem:
        if "/" in name and Path(name).parent.is_dir():
            raise InputError(f"tokenizer {name}: no such file or folder") from None
        raise InputError(f"tokenizer {name} is not a file or folder here, and {problem}") from None
    # The cache keeps a file in snapshots/<commit>/. Asking for the others at that commit keeps
    # them together even if the branch moves meanwhile.
    commit = tokenizer.parent.name
    warnings = []

    def find(file: str) -> Path | None:
        try:
            return fetch(name, file, commit)
        except FetchError as problem:
            # Few models have the token lists, and a cache that release 1 filled never asked for
            # them. Going on without any other file could give another size or fingerprint.
            if not (isinstance(problem, _OfflineError) and file in _TOKEN_LISTS):
                raise InputError(f"tokenizer {name}{where}: {problem}") from None
            warnings.append(f"{name} is read without any tokens that {file} may add: {problem}")
            return None

    return _with_others(tokenizer, find)._replace(commit=commit, warnings=tuple(warnings))


class FetchError(Exception):
    """Why a download failed, as the end of a sentence."""


class _OfflineError(FetchError):
    """There is no network, and the cache does not say whether the file exists."""


def fetch(name: str, file: str, revision: str | None) -> Path | None:
    """The cached copy of a file, downloaded if need be; None if it is known not to exist."""
    from huggingface_hub import _CACHED_NO_EXIST, errors, hf_hub_download, try_to_load_from_cache

    try:
        return Path(hf_hub_download(name, file, revision=revision))
    except errors.GatedRepoError:
        raise FetchError("the model is gated: ask for access, then run `hf auth login`") from None
    except errors.RepositoryNotFoundError:
        raise FetchError(
            "Hugging Face has no such model (for a private one, run `hf auth login`)"
        ) from None
    except errors.RevisionNotFoundError:
        raise FetchError(f"Hugging Face has no revision {revision!r} of it") from None
    except errors.HFValidationError:
        raise FetchError("it is not a valid Hugging Face name") from None
    except Exception as error:  # The client passes on the errors of whichever HTTP library it uses.
        # When the client falls back to its cache in vain, the server's answer is the cause.
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        status = getattr(response, "status_code", None)
        cached = try_to_load_from_cache(name, file, revision=revision)
        is_local = isinstance(error, errors.LocalEntryNotFoundError)
        is_absent = isinstance(error, errors.EntryNotFoundError) and not is_local
        if is_absent or status == 404 or cached is _CACHED_NO_EXIST:
            return None
        if status is not None:
            raise FetchError(f"Hugging Face answered HTTP {status} for its {file}") from None
        if is_local:
            raise _OfflineError(
                f"Hugging Face cannot be reached and its {file} is not in the local cache"
            ) from None
        raise FetchError(f"the download of its {file} failed: {error}") from None
