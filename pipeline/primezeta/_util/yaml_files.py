"""Reading the YAML that users write: configurations and study files.

PyYAML does the reading, as it does for Snakemake. A reader of YAML 1.2 would give `yes` and `1e3`
other values, and the hashes of stored studies are made from those values.
"""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from primezeta._util.file_checks import refuse_placeholder
from primezeta._util.validation import THOUSANDS, AmbiguousFloat
from primezeta.errors import InputError

MAX_CONFIG_BYTES = 2**20
MAX_DEPTH = 64
_TOO_DEEP = f"it is nested deeper than the limit of {MAX_DEPTH} levels"


def read_config(path: str | Path) -> dict[str, Any]:
    """A YAML or JSON file's keys and values. A value that could mean two things is refused."""
    try:
        with Path(path).open("rb") as file:  # It may be a pipe, which has no size.
            if len(content := file.read(MAX_CONFIG_BYTES + 1)) > MAX_CONFIG_BYTES:
                raise InputError(f"{path} is over the limit of 1 MiB for a configuration")
        refuse_placeholder(path, content)
        text = content.decode(json.detect_encoding(content))
        # JSON may be indented with tabs, and YAML may not.
        config = yaml.load(text.expandtabs() if text.lstrip()[:1] == "{" else text, _Loader)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except RecursionError:
        raise InputError(f"{path}: {_TOO_DEEP}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        invalid = "" if type(error) is yaml.MarkedYAMLError else " is not valid YAML"
        raise InputError(f"{path}{line}{invalid}: {error.problem}") from None
    except (yaml.YAMLError, UnicodeDecodeError):
        raise InputError(f"{path} is not UTF-8 text") from None
    if not isinstance(config, dict):
        raise InputError(f"{path} should hold `key: value` lines")
    return config


class _Loader(yaml.SafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        size = 0
        for part in _checked_nodes(node, depth=1):
            size += 1 + (len(part.value) if isinstance(part, yaml.ScalarNode) else 0)
            if size > MAX_CONFIG_BYTES:
                raise _refusal(part, "written out, its aliases are over the limit of 1 MiB")
        return super().construct_document(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if not isinstance(node, yaml.ScalarNode):
            return super().construct_object(node, deep)
        kind, text = node.tag.rpartition(":")[2], node.value
        if kind == "int" and (octal := re.fullmatch(r"[-+]?0[0_]*([1-7][0-7_]*[0-7])", text)):
            advice = f"write {octal[1]:.40}, or put it in quotes if it is text"
            raise _refusal(node, f"YAML reads {text:.40} as an octal number: {advice}")
        try:
            # A date, a lone `=` and a time such as 1:30, which YAML takes for 90, stay as typed.
            if kind in ("str", "timestamp", "value") or ":" in text:
                # JSON escapes an emoji as two halves, which PyYAML leaves apart.
                return text.encode("utf-16", "surrogatepass").decode("utf-16")
            value = super().construct_object(node, deep)
        except UnicodeDecodeError:
            raise _refusal(node, f"{text!r:.40} holds half of an escaped character") from None
        except (ValueError, LookupError):
            problem = f"{text!r:.40} cannot be read as {kind}: if it is text, put it in quotes"
            raise _refusal(node, problem) from None
        return AmbiguousFloat(value) if kind == "float" and THOUSANDS.fullmatch(text) else value


def _checked_nodes(node: yaml.Node, depth: int) -> Iterator[yaml.Node]:
    """Every node, with aliases written out. PyYAML would pass over these mistakes in silence."""
    if depth > MAX_DEPTH:
        raise _refusal(node, f"{_TOO_DEEP}, or an alias is used inside its own value")
    yield node
    children = [] if isinstance(node, yaml.ScalarNode) else node.value
    if isinstance(node, yaml.MappingNode):
        children, seen = [child for pair in node.value for child in pair], set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise _refusal(key, f"{key.value!r} is set twice")
            seen.add(key.value)
    for left, right in pairwise(children):
        # Between brackets, 1,024 is two items.
        if isinstance(left.value, str) and right.start_mark.index == left.end_mark.index + 1:
            typed = f"{left.value},{right.value if isinstance(right.value, str) else ''}"
            if re.fullmatch(r"[1-9]\d{0,2},0\d\d", typed) and not (left.style or right.style):
                advice = f"write {typed.replace(',', '')}"
                raise _refusal(left, f"YAML splits {typed} at the comma: {advice}")
    for child in children:
        yield from _checked_nodes(child, depth + 1)


def _refusal(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
