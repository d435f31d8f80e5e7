"""The tasks that a study file can name. Each is a module with a `TASK`."""

TASKS = {
    "language_model": "primezeta.study.tasks.language",
    "admission": "primezeta.study.tasks.language.admission",
    "pinn": "primezeta.study.tasks.pinn",
    "monotonic_regression": "primezeta.study.tasks.monotonic",
    "calibration": "primezeta.study.tasks.calibration",
    "sparse_routing": "primezeta.study.tasks.sparse",
    "expert_routing": "primezeta.study.tasks.experts",
}
