"""A task in the user's own module. Only their study file leads here, never a folder of results."""

import ast
import hashlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Any

from primezeta.errors import InputError
from primezeta.study.task import Metric, Task, TaskSettings

_imported: dict[str, Path] = {}
"""The folder that each top-level module was last taken from."""


@dataclass(frozen=True)
class OwnCode:
    task: Task[Any]
    folder: Path
    """Where its module is imported from."""
    sha256: str
    """Of the module, and of the user's other modules that it imports."""
    uses: tuple[str, ...]
    """The modules of primezeta that those import."""


def parse_name(name: str) -> tuple[str, str] | None:
    """The module and class in `module:Class`, `module.Class` or `folder/file.py:Class`."""
    module, _, member = name.rpartition(":" if ":" in name else ".")
    module = module.removeprefix("./").removesuffix(".py").replace("/", ".")
    is_valid = all(part.isidentifier() for part in (*module.split("."), member))
    return (module, member) if is_valid and member != "py" else None


def import_task(module: str, member: str, base: Path) -> OwnCode:
    """Look in `base`, and then on Python's path."""
    invalidate_caches()
    top, places = module.partition(".")[0], [base, *map(Path, sys.path)]
    folder = next((place.resolve() for place in places if _file(place, module)), None)
    if folder and _imported.get(top, folder) != folder:
        # Another study has a module of the same name.
        sys.path[:] = [entry for entry in sys.path if entry != str(_imported[top])]
        for name in [name for name in sys.modules if name.partition(".")[0] == top]:
            del sys.modules[name]
    if folder and str(folder) not in sys.path:
        # Last, so that no file beside a study can stand in for a library.
        sys.path.append(str(folder))
    try:
        loaded = import_module(module)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise InputError(f"the module {module} is not in {base}, nor installed") from None
        raise InputError(f"importing {module} failed: {type(error).__name__}: {error}") from None
    file = Path(getattr(loaded, "__file__", None) or "").resolve()
    if folder is None:  # An editable install can be found without being on the path.
        folder = file.parents[module.count(".") + (file.name == "__init__.py")]
    if file != (_file(folder, module) or folder).resolve():
        raise InputError(f"another module has the name {module}: rename yours")
    if folder == base.resolve():
        _imported[top] = folder
    task = _instance(getattr(loaded, member, None), f"{module}:{member}")
    return OwnCode(task, folder, *_fingerprint(folder, module))


def _instance(found: object, name: str) -> Task[Any]:
    if inspect.isclass(found) and issubclass(found, Task):
        try:
            found = found()
        except Exception as error:
            raise InputError(f"cannot make the task {name}: {error}") from None
    if not isinstance(found, Task):
        raise InputError(f"{name} is missing, or is not a subclass of primezeta.study.task.Task")
    if not (inspect.isclass(found.settings) and issubclass(found.settings, TaskSettings)):
        raise InputError(f"the `settings` of {name} must be a subclass of TaskSettings")
    if not getattr(found, "metrics", None):
        raise InputError(f"the task {name} has no `metrics`")
    metrics: object = found.metrics
    if not isinstance(metrics, Mapping) or not all(isinstance(m, Metric) for m in metrics.values()):
        raise InputError(f'the `metrics` of {name} must be like {{"loss": Metric("test loss")}}')
    return found


def _file(folder: Path, module: str) -> Path | None:
    stem = folder.joinpath(*module.split("."))
    return next((f for f in (stem / "__init__.py", Path(f"{stem}.py")) if f.is_file()), None)


def _fingerprint(folder: Path, module: str) -> tuple[str, tuple[str, ...]]:
    # Beside an installed package lie other people's.
    is_installed = folder.name in ("site-packages", "dist-packages")
    within = f"{module.partition('.')[0]}." if is_installed else ""
    sources: dict[str, bytes] = {}
    ours, names = set(), [module]
    while names:
        name = names.pop()
        if name.startswith("primezeta."):
            if _file(Path(__file__).parents[2], name):
                ours.add(name)
        elif name and name not in sources and f"{name}.".startswith(within):
            names.append(name.rpartition(".")[0])
            if file := _file(folder, name):
                sources[name] = file.read_bytes()
                package = name if file.name == "__init__.py" else name.rpartition(".")[0]
                names += _imports(sources[name], file, package)
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest(), tuple(sorted(ours))


def _imports(source: bytes, file: Path, package: str) -> Iterator[str]:
    """Every name that may be a module, inside functions too."""
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}") from None
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else ""
            parent = ".".join(filter(None, [above, node.module]))
            yield from (parent, *(f"{parent}.{alias.name}" for alias in node.names))
