"""Describes the public interface as plain data, so that it can be compared with a release's."""

import dataclasses
import inspect
import json
from importlib import import_module
from pathlib import Path

import typer

from primezeta.cli.commands import app

SCHEMAS = Path(__file__).parents[2] / "schemas"
WHOLE_MODULES = ("primezeta", "primezeta.torch", "primezeta.nn", "primezeta.nn.functional")
SINGLE_NAMES = {
    "primezeta.cli.app": ["main"],
    "primezeta.study.optimizer": ["ScheduledAdam"],
    "primezeta.study.task": ["Diagnostic", "Metric", "Run", "Task", "TaskSettings"],
    "primezeta.study.tasks": ["TASKS"],
    "primezeta.workflow": ["SNAKEFILE"],
}


def _parameters(function):
    return [
        {"name": p.name, "kind": p.kind.name, "default": _default(p)}
        for p in inspect.signature(function).parameters.values()
    ]


def _default(parameter):
    if parameter.default is parameter.empty:
        return "required"
    plain = isinstance(parameter.default, int | float | str | tuple | None)
    return repr(parameter.default) if plain else "an object"


def _members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("primezeta")]
    names = {name for base in ours for name in vars(base)} | set(getattr(cls, "model_fields", ()))
    if dataclasses.is_dataclass(cls):
        names |= {field.name for field in dataclasses.fields(cls)}
    return sorted(name for name in names if not name.startswith("_"))


def callables():
    """The parameters of every public function, class and method; None for other names."""
    names = {module: import_module(module).__all__ for module in WHOLE_MODULES} | SINGLE_NAMES
    found = {}
    for module, listed in names.items():
        for name in listed:
            item, path = getattr(import_module(module), name), f"{module}.{name}"
            ours = inspect.isfunction(item) or inspect.isfunction(getattr(item, "__init__", None))
            found[path] = _parameters(item) if ours else None
            for member in _members(item) if inspect.isclass(item) else ():
                value = getattr(item, member, None)
                is_method = inspect.isfunction(value) or inspect.ismethod(value)
                found[f"{path}.{member}"] = _parameters(value) if is_method else None
    return found


def flags():
    commands = typer.main.get_command(app).commands
    return {
        name: sorted(flag for p in command.params for flag in p.opts if flag.startswith("--"))
        for name, command in commands.items()
    }


def keys():
    """The keys of configurations and study files, by the title of the part that holds them."""
    found = {}
    for file in ("config", "study"):
        schema = json.loads((SCHEMAS / f"{file}.schema.json").read_text())
        for part in (schema, *schema["$defs"].values()):
            if "properties" in part:
                found[part["title"]] = sorted(part["properties"])
    tasks = import_module("primezeta.study.tasks").TASKS
    return found | {
        name: sorted(import_module(module).TASK.settings.model_fields)
        for name, module in tasks.items()
    }
