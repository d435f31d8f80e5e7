"""Reading the YAML that users write: configurations and study files."""

from pathlib import Path
from typing import Any

import yaml

from primezeta.errors import InputError

MAX_CONFIG_BYTES = 2**20


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys without a word."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                raise yaml.MarkedYAMLError(None, None, f"{name!r} is set twice", key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


def read_config(path: str | Path) -> dict[str, Any]:
    """A YAML or JSON file's keys and values."""
    try:
        if Path(path).stat().st_size > MAX_CONFIG_BYTES:
            raise InputError(f"{path} is over the limit of 1 MiB for a configuration")
        config = yaml.load(Path(path).read_bytes(), _UniqueKeyLoader)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line} is not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not UTF-8 text") from None
    except ValueError as error:
        raise InputError(f"{path} has a value that YAML misreads ({error}): quote it") from None
    if isinstance(config, str) and config.startswith("version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the file: run `git lfs pull`")
    if not isinstance(config, dict):
        raise InputError(f"{path} should hold `key: value` lines")
    return config
