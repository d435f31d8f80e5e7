"""pydantic models of stored files and typed values, with errors that fit on a line."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError, WrapValidator

from primezeta.errors import InputError

Sha256: TypeAlias = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]

THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2}(\.000)+\s*")
"""Such as 1.000, which is one in English and a thousand in much of the world."""
_POWER_OF_TEN = re.compile(r"\d+(\.\d*)?[eE]\+?\d")


class AmbiguousFloat(float):
    """A number that was typed as `THOUSANDS`. It will do for a scale, but not for a count."""


def as_typed(typed: Any, validate: Callable[[Any], Any]) -> Any:
    """A wrap validator that refuses the numbers which pydantic would make of other things."""
    try:
        value = validate(typed)
    except ValidationError:
        # YAML leaves 1e3 as text, and pydantic reads that as a float but not as an int.
        if not (isinstance(typed, str) and _POWER_OF_TEN.fullmatch(typed)):
            raise
        value = validate(float(typed))
    _check_meant(typed, value)
    return value


def _check_meant(typed: Any, value: Any) -> None:
    if isinstance(typed, list | tuple) and isinstance(value, list | tuple):
        for pair in zip(typed, value, strict=False):
            _check_meant(*pair)
    elif isinstance(typed, bool) and type(value) in (int, float):
        kind = "a whole number" if type(value) is int else "a number"
        raise ValueError(f"should be {kind}, not yes, no, true or false")
    elif type(value) is int and (
        isinstance(typed, AmbiguousFloat) or (isinstance(typed, str) and THOUSANDS.fullmatch(typed))
    ):
        raise ValueError(f"{value}.000 could mean {value} or {value}000: write it without a point")


AS_TYPED = WrapValidator(as_typed)
"""Put it after a type's bounds, or the JSON schema will not show them."""

Whole: TypeAlias = Annotated[int, AS_TYPED]
"""A whole number as a person typed it: 1000, "1000", 1000.0 or 1e3, but neither 1.000 nor yes."""


class StoredModel(BaseModel):
    """A record in one of our files: immutable, and with no unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


def schema_text(model: type[BaseModel]) -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | model.model_json_schema()
    return json.dumps(schema, indent=2, ensure_ascii=False) + "\n"


@contextmanager
def validating(shown: object) -> Iterator[None]:
    """Turn a `ValidationError` into an `InputError` that names the file and the first fault."""
    try:
        yield
    except ValidationError as error:
        faults = error.errors(include_url=False, include_input=False)
        unknown = ("extra_forbidden", "unexpected_keyword_argument")
        # A misspelt key is also a missing one; the misspelling is the more useful to hear of.
        fault = min(faults, key=lambda fault: fault["type"] not in unknown)
        where = ".".join(map(str, fault["loc"]))[:100]
        if fault["type"] in unknown:
            raise InputError(f"{shown} has the unknown key {where!r}") from None
        problem = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "string_type":
            problem = "should be text: put it in quotes"
        raise InputError(": ".join(filter(None, [str(shown), where, problem]))) from None
