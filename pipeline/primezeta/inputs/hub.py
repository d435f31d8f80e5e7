"""Models on Hugging Face: which sources name one, and how its files are fetched."""

import re
from pathlib import Path

from primezeta.errors import InputError

_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(@[\w./-]+)?", re.ASCII)
_FILE_ENDINGS = (
    *(".safetensors", ".pt", ".pth", ".bin", ".ckpt", ".npy", ".npz", ".gguf", ".gz"),
    *(".json", ".yaml", ".txt", ".model", ".tiktoken", ".bpe", ".spm"),
)
# A cached model with none of these was fetched a file at a time, and may lack any other.
_SIGNS_OF_A_WHOLE_DOWNLOAD = ("config.json", "tokenizer_config.json", ".gitattributes")


def is_hub_name(source: str) -> bool:
    """Whether `source` is spelt `ORG/NAME[@REVISION]`, and is no path, not even a mistyped one."""
    if not _NAME.fullmatch(source) or source.lower().endswith(_FILE_ENDINGS):
        return False
    owner, slash, _ = source.partition("@")[0].partition("/")
    return not (Path(source).exists() or (slash and Path(owner).is_dir()))


def fetch(name: str, file: str, revision: str | None = None) -> Path | None:
    """The cached copy of a model's file, downloaded if need be; None if it has no such file.

    The copy's folder is named after the commit. Give that as the revision of the model's other
    files, so that they belong together even if the branch moves meanwhile.
    """
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(name, file, revision=revision))
    except errors.GatedRepoError:
        problem = "the model is gated: ask for access, then run `hf auth login`"
    except errors.RepositoryNotFoundError:
        problem = "Hugging Face has no such model (for a private one, run `hf auth login`)"
    except errors.RevisionNotFoundError:
        problem = f"Hugging Face has no revision {revision!r} of it"
    except errors.HFValidationError:
        problem = "it is not a valid Hugging Face name"
    except Exception as error:  # The client passes on the errors of whichever HTTP library it uses.
        # When the client falls back on its cache in vain, the server's answer is the cause.
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        status = getattr(response, "status_code", None)
        offline = status is None and isinstance(error, errors.LocalEntryNotFoundError)
        if status == 404 or (offline and _is_absent_by_the_cache(name, file, revision)):
            return None
        if status is not None:
            problem = f"Hugging Face answered HTTP {status} for its {file}"
        elif offline:
            problem = f"Hugging Face cannot be reached and its {file} is not in the local cache"
        else:
            problem = f"the download of its {file} failed: {error}"
    raise InputError(f"{name} is not a file or folder here, and {problem}")


def _is_absent_by_the_cache(name: str, file: str, revision: str | None) -> bool:
    from huggingface_hub import _CACHED_NO_EXIST, snapshot_download, try_to_load_from_cache

    if try_to_load_from_cache(name, file, revision=revision) is _CACHED_NO_EXIST:
        return True
    try:
        # This raises if the cache has the model's list of files, and the file is on it.
        held = snapshot_download(
            name, revision=revision, allow_patterns=file, local_files_only=True
        )
    except OSError:
        return False
    return any(Path(held, sign).exists() for sign in _SIGNS_OF_A_WHOLE_DOWNLOAD)
