"""Reading the YAML that users write: configurations and study files."""

import json
import re
from itertools import pairwise
from pathlib import Path
from typing import Any, NoReturn

import yaml

from primezeta._util.validation import THOUSANDS, AmbiguousFloat
from primezeta.errors import InputError

MAX_CONFIG_BYTES = 2**20
MAX_DEPTH = 64

_TAG = "tag:yaml.org,2002:"


class _RefusedError(yaml.MarkedYAMLError):
    """Valid YAML that we will not read."""


def _refuse(where: Any, problem: str) -> NoReturn:
    raise _RefusedError(problem=problem, problem_mark=where.start_mark)


class _Loader(yaml.SafeLoader):
    """PyYAML without the readings of YAML 1.1 that nobody means.

    It is no YAML 1.2 loader, since `yes` and `1_000` must keep their values: a study's hash is
    made from them.
    """

    def __init__(self, stream: bytes | str) -> None:
        super().__init__(stream)
        self._depth = 0
        self._repeated = 0
        self._extents: dict[yaml.Node, tuple[int, int]] = {}
        """Each finished node's size and depth, with its aliases written out."""

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        self._depth += 1
        self._check_depth(event, 0)
        node = super().compose_node(parent, index)
        assert node is not None
        self._depth -= 1
        if not isinstance(event, yaml.AliasEvent):
            self._extents[node] = self._checked_extent(node)
            return node
        if node not in self._extents:
            _refuse(event, f"*{event.anchor} is used inside its own value")
        size, depth = self._extents[node]
        self._check_depth(event, depth)
        self._repeated += size
        if self._repeated > MAX_CONFIG_BYTES:
            _refuse(event, "written out, its aliases are over the limit of 1 MiB")
        return node

    def _check_depth(self, event: yaml.Event, below: int) -> None:
        if self._depth + below > MAX_DEPTH:
            _refuse(event, f"it is nested deeper than the limit of {MAX_DEPTH} levels")

    def _checked_extent(self, node: yaml.Node) -> tuple[int, int]:
        if isinstance(node, yaml.ScalarNode):
            return len(node.value) + 1, 1
        children = node.value
        if isinstance(node, yaml.MappingNode):
            _check_keys([key for key, _ in node.value])
            children = [child for pair in node.value for child in pair]
        _check_commas(children)
        extents = [self._extents[child] for child in children]
        return 1 + sum(size for size, _ in extents), 1 + max((d for _, d in extents), default=0)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        kind = node.tag.removeprefix(_TAG)
        if not isinstance(node, yaml.ScalarNode):
            return super().construct_object(node, deep)
        text = node.value
        # A date, a lone `=` and a time such as 1:30, which YAML 1.1 takes for 90, stay as typed.
        if kind in ("str", "timestamp", "value") or (kind in ("int", "float") and ":" in text):
            return _joined_surrogates(node)
        if kind == "int" and (octal := re.fullmatch(r"[-+]?0[0_]*([1-7][0-7_]*[0-7])", text)):
            _refuse(
                node,
                f"YAML reads {text:.40} as an octal number: write {octal[1]:.40}, or put it in "
                "quotes if it is text",
            )
        try:
            value = super().construct_object(node, deep)
        except (ValueError, LookupError):
            _refuse(node, f"{text!r:.40} cannot be read as {kind}: if it is text, put it in quotes")
        return AmbiguousFloat(value) if kind == "float" and THOUSANDS.fullmatch(text) else value


def _check_keys(keys: list[yaml.Node]) -> None:
    """PyYAML keeps the last of two equal keys without a word."""
    seen = set()
    for key in keys:
        if not isinstance(key, yaml.ScalarNode):
            _refuse(key, "a key must be a name, not a list or a mapping")
        if key.value in seen:
            _refuse(key, f"{key.value!r} is set twice")
        seen.add(key.value)


def _check_commas(items: list[yaml.Node]) -> None:
    """Between brackets, 1,024 is two items."""
    for left, right in pairwise(items):
        if isinstance(left.value, str) and isinstance(right.value, str):
            typed = f"{left.value},{right.value}"
            touching = right.end_mark.index - left.start_mark.index == len(typed)
            if touching and re.fullmatch(r"[1-9]\d{0,2},0\d\d", typed):
                _refuse(left, f"YAML splits {typed} at the comma: write {typed.replace(',', '')}")


def _joined_surrogates(node: yaml.ScalarNode) -> str:
    """JSON escapes an emoji as two halves, which PyYAML leaves apart."""
    try:
        return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        _refuse(node, f"{node.value!r:.40} holds half of an escaped character")


def read_config(path: str | Path) -> dict[str, Any]:
    """A YAML or JSON file's keys and values."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
        if len(content) > MAX_CONFIG_BYTES:
            raise InputError(f"{path} is over the limit of 1 MiB for a configuration")
        is_json = Path(path).suffix.lower() == ".json"
        # JSON may be indented with tabs, and YAML may not.
        stream = content.decode(json.detect_encoding(content)).expandtabs() if is_json else content
        config = yaml.load(stream, _Loader)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        invalid = "" if isinstance(error, _RefusedError) else " is not valid YAML"
        raise InputError(f"{path}{line}{invalid}: {error.problem}") from None
    except (yaml.YAMLError, UnicodeDecodeError):
        raise InputError(f"{path} is not UTF-8 text") from None
    if isinstance(config, str) and config.startswith("version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the file: run `git lfs pull`")
    if not isinstance(config, dict):
        raise InputError(f"{path} should hold `key: value` lines")
    return config
