"""The tasks that a study file can name. Each is a module with a `TASK`."""

from importlib import import_module
from typing import Any

from primezeta.errors import InputError
from primezeta.study.task import Task

TASKS = {
    "language_model": "primezeta.study.tasks.language",
    "admission": "primezeta.study.tasks.language.admission",
    "pinn": "primezeta.study.tasks.pinn",
    "monotonic_regression": "primezeta.study.tasks.monotonic",
    "calibration": "primezeta.study.tasks.calibration",
    "sparse_routing": "primezeta.study.tasks.sparse",
    "expert_routing": "primezeta.study.tasks.experts",
}


def find_task(name: str) -> Task[Any]:
    if name not in TASKS:
        raise InputError(
            f"unknown task {name!r}: the tasks are {', '.join(TASKS)}, or your own as module:Class"
        )
    task: Task[Any] = import_module(TASKS[name]).TASK
    return task
