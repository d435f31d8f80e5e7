"""pydantic models of stored files, with errors that fit on a line."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from primezeta.errors import InputError

Sha256: TypeAlias = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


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
        raise InputError(": ".join(filter(None, [str(shown), where, problem]))) from None
