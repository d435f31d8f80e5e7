"""A task without training, whose results are whatever its settings say."""

import math

import torch

from primezeta.study.design import Study
from primezeta.study.results import About, Results
from primezeta.study.runner import Runner
from primezeta.study.task import Metric, Task, TaskSettings


class ScriptedSettings(TaskSettings):
    offset: float = 0
    noise: float = 0
    best_rate: float = 0.1
    nan_seed: int = -1
    nan_rate: float = -1


class Scripted(Task):
    settings = ScriptedSettings
    curve_label = "error"

    def __init__(self):
        self.metrics = {"error": Metric("error"), "score": Metric("score", lower_is_better=False)}

    def train(self, run):
        settings = run.settings
        # Seeds differ by far more than conditions, so only a paired analysis tells those apart.
        error = 10 * run.seed + settings.offset + settings.noise * (-1) ** run.seed
        error += abs(math.log(run.learning_rate / settings.best_rate))
        run.record(1, error + 1)
        fails = run.seed == settings.nan_seed or run.learning_rate == settings.nan_rate
        run.record(2, math.nan if fails else error)
        return {"error": error, "score": -error}


TASK = Scripted()


class NoFloat64OnDevice(torch.overrides.TorchFunctionMode):
    """As on Apple's GPUs: `.double()` fails, except on what `.cpu()` or a comparison of it gave."""

    def __init__(self):
        self.moved, self.widened = torch.utils.weak.WeakTensorKeyDictionary(), 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        is_moved = bool(args) and isinstance(args[0], torch.Tensor) and args[0] in self.moved
        if function is torch.Tensor.double:
            assert is_moved
            self.widened += 1
        if isinstance(result, torch.Tensor) and (function is torch.Tensor.cpu or is_moved):
            result = result.clone()
            self.moved[result] = True
        return result


def design(arms=None, **changes):
    """A study file's content: each condition against `base`."""
    arms = arms or {"other": {"offset": 1, "noise": 0.01}}
    return {
        "question": "Which?",
        "task": "scripted",
        "seeds": 6,
        "steps": 2,
        "learning_rates": [0.01, 0.1, 1.0],
        "arms": {"base": {}} | arms,
        "primary_metric": "error",
        "smallest_difference": {"error": 0.1, "score": 0.1},
        "contrasts": [{"arm": arm, "against": "base"} for arm in arms],
    } | changes


def finish(content, name="trial"):
    study = Study.model_validate(content)
    runner = Runner(study, None, {})
    runs = [run for arm in study.conditions for run in runner.whole_arm(arm)]
    about = About(
        study_sha256=study.sha256, command="run it", primezeta_version="1", data={}, diagnostics=[]
    )
    return Results.gather(name, study, about, runs)


def save(results, folder):
    results.write(folder)
    (folder / "study.json").write_bytes(results.study.to_json().encode())
    return folder
