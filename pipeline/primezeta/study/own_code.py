"""Finding a task. Only a study file leads to the user's own code, never a folder of results."""

import hashlib
import inspect
import sys
from collections.abc import Mapping
from importlib import import_module, invalidate_caches
from modulefinder import Module, ModuleFinder
from pathlib import Path
from typing import Any, NamedTuple

from primezeta.errors import InputError
from primezeta.study.task import Metric, Task, TaskSettings
from primezeta.study.tasks import TASKS

_imported: dict[str, Path] = {}
"""The folder that each top-level module was last taken from."""


class OwnCode(NamedTuple):
    folder: Path
    """Where its module is imported from."""
    sha256: str
    """Of the module, and of the user's other modules that it imports."""


def open_task(name: str, base: Path) -> tuple[Task[Any], OwnCode | None]:
    """One of primezeta's tasks, or `module:Class` from the folder `base` or Python's path."""
    if name in TASKS:
        return import_module(TASKS[name]).TASK, None
    module, _, member = name.rpartition(":" if ":" in name else ".")
    module = module.removeprefix("./").removesuffix(".py").replace("/", ".")
    if not all(part.isidentifier() for part in (*module.split("."), member)):
        raise InputError(
            f"unknown task {name!r}: the tasks are {', '.join(TASKS)}, or your own as module:Class"
        )
    invalidate_caches()
    top, base, stem = module.partition(".")[0], base.resolve(), module.replace(".", "/")
    is_beside = (base / f"{stem}.py").is_file() or (base / stem / "__init__.py").is_file()
    if is_beside and (earlier := _imported.setdefault(top, base)) != base:
        # Another study has a module of the same name.
        sys.path[:] = [entry for entry in sys.path if entry != str(earlier)]
        for stale in [key for key in sys.modules if key.partition(".")[0] == top]:
            del sys.modules[stale]
        _imported[top] = base
    if is_beside and str(base) not in sys.path:
        # Last, so that no file beside a study can stand in for a library.
        sys.path.append(str(base))
    try:
        loaded = import_module(module)
        file = Path(inspect.getfile(loaded)).absolute()
        folder = file.parents[module.count(".") + (file.name == "__init__.py")].resolve()
        sha256 = _OwnModules(folder, top).fingerprint(module)
    except Exception as error:
        raise InputError(f"importing {module} from {base} failed: {error!r}") from None
    if is_beside and folder != base:
        raise InputError(f"another module has the name {module}: rename yours")
    return _instance(getattr(loaded, member, None), name), OwnCode(folder, sha256)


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
    metrics = getattr(found, "metrics", None)
    if not isinstance(metrics, Mapping) or not all(isinstance(m, Metric) for m in metrics.values()):
        raise InputError(f'the `metrics` of {name} must be like {{"loss": Metric("test loss")}}')
    return found


class _OwnModules(ModuleFinder):
    """Finds the modules in one folder that a module imports, inside its functions too."""

    def __init__(self, folder: Path, top: str) -> None:
        super().__init__([str(folder)], excludes=["primezeta"])
        # Beside an installed package lie other people's.
        self.within = f"{top}." if folder.name in ("site-packages", "dist-packages") else ""

    def import_module(self, partname: str, fqname: str, parent: Module) -> Module | None:
        if not f"{fqname}.".startswith(self.within):
            return None
        try:
            return super().import_module(partname, fqname, parent)
        except AttributeError:  # ModuleFinder's answer to a folder without an __init__.py.
            package = self.add_module(fqname)
            vars(package)["__path__"] = [str(Path(self.path[0], *fqname.split(".")))]
            return package

    def fingerprint(self, module: str) -> str:
        self.import_hook(module)
        files = {name: vars(found)["__file__"] for name, found in self.modules.items()}
        sources = sorted((name, Path(file).read_bytes()) for name, file in files.items() if file)
        return hashlib.sha256(repr(sources).encode()).hexdigest()
