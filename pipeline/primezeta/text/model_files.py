"""Find a tokenizer's files, on disk or on Hugging Face."""

import re
from pathlib import Path
from typing import NamedTuple

from primezeta.errors import InputError

TOKENIZER = "tokenizer.json"
_CONFIGS = ("config.json", "tokenizer_config.json")
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_FILE_SUFFIXES = (".json", ".model", ".txt")
_HOW_TO_CONVERT = "transformers writes one with AutoTokenizer.from_pretrained(…).save_pretrained(…)"


class ModelFiles(NamedTuple):
    tokenizer: Path
    config: Path | None = None
    tokenizer_config: Path | None = None
    commit: str | None = None


def find_model_files(source: str, revision: str | None) -> ModelFiles:
    """A path that exists wins over a Hugging Face name that is spelt the same."""
    if not source.strip():
        raise InputError("the tokenizer is empty: give a file, a folder or a Hugging Face name")
    path = Path(source).expanduser() if source.startswith("~/") else Path(source)
    if path.exists():
        if revision is not None:
            raise InputError(f"a revision needs a Hugging Face name, but {source} is a local path")
        return _in_folder(path) if path.is_dir() else ModelFiles(path)
    if not _HUB_NAME.fullmatch(source) or source.lower().endswith(_FILE_SUFFIXES):
        raise InputError(f"tokenizer {source}: no such file or folder")
    return _download(source, revision)


def _in_folder(folder: Path) -> ModelFiles:
    if not (folder / TOKENIZER).exists():
        raise InputError(f"{folder} has no {TOKENIZER}: {_HOW_TO_CONVERT}")
    config, extra = (folder / name if (folder / name).exists() else None for name in _CONFIGS)
    return ModelFiles(folder / TOKENIZER, config, extra)


def _download(name: str, revision: str | None) -> ModelFiles:
    where = "" if revision is None else f" at revision {revision!r}"
    try:
        tokenizer = _fetch(name, TOKENIZER, revision)
        if tokenizer is None:
            raise _FetchError(f"Hugging Face has no {TOKENIZER} for it{where}")
    except _FetchError as problem:
        if "/" in name and Path(name).parent.is_dir():
            raise InputError(f"tokenizer {name}: no such file or folder") from None
        raise InputError(f"tokenizer {name} is not a file or folder here, and {problem}") from None
    # The cache keeps a file in snapshots/<commit>/. Asking for the others at that commit keeps
    # the three together even if the branch moves meanwhile.
    commit = tokenizer.parent.name
    try:
        config, extra = (_fetch(name, file, commit) for file in _CONFIGS)
    except _FetchError as problem:
        # Going on without a config could silently give another size or fingerprint.
        raise InputError(f"tokenizer {name}{where}: {problem}") from None
    return ModelFiles(tokenizer, config, extra, commit)


class _FetchError(Exception):
    """Why a download failed, as the end of a sentence."""


def _fetch(name: str, file: str, revision: str | None) -> Path | None:
    """The cached copy of a file, downloaded if need be; None if it is known not to exist."""
    from huggingface_hub import _CACHED_NO_EXIST, errors, hf_hub_download, try_to_load_from_cache

    try:
        return Path(hf_hub_download(name, file, revision=revision))
    except errors.GatedRepoError:
        raise _FetchError("the model is gated: ask for access, then run `hf auth login`") from None
    except errors.RepositoryNotFoundError:
        raise _FetchError(
            "Hugging Face has no such model (for a private one, run `hf auth login`)"
        ) from None
    except errors.RevisionNotFoundError:
        raise _FetchError(f"Hugging Face has no revision {revision!r} of it") from None
    except errors.HFValidationError:
        raise _FetchError("it is not a valid Hugging Face name") from None
    except Exception as error:  # The client passes on the errors of whichever HTTP library it uses.
        # When the client falls back to its cache in vain, the server's answer is the cause.
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        status = getattr(response, "status_code", None)
        cached = try_to_load_from_cache(name, file, revision=revision)
        if status == 404 or cached is _CACHED_NO_EXIST:
            return None
        if status is not None:
            raise _FetchError(f"Hugging Face answered HTTP {status} for its {file}") from None
        if isinstance(error, errors.LocalEntryNotFoundError):
            raise _FetchError(
                f"Hugging Face cannot be reached and its {file} is not in the local cache"
            ) from None
        raise _FetchError(f"the download of its {file} failed: {error}") from None
