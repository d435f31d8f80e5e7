"""One run of the expert-routing task: a mixture for each number of experts computed."""

from statistics import fmean

import torch
from torch import Tensor

from primezeta.study.task import Run
from primezeta.study.tasks.activations.fitting import Stream, fit, log_error, seed_weights
from primezeta.study.tasks.experts import COMPUTED, EXPERTS, ExpertSettings
from primezeta.study.tasks.experts.model import Mixture

_REGIMES = 8
_CUES = 8
_CONTENTS = 3
_EXAMPLES = 4096
_MEASURED_POINTS = 2048
_NOISE = 0.05


class Regimes:
    """Clusters in the first inputs. Each has its own wave along the other inputs."""

    def __init__(self, stream: Stream) -> None:
        self.centres = stream.normal(_REGIMES, _CUES)
        self.frequencies = 2 * torch.nn.functional.normalize(stream.normal(_REGIMES, _CONTENTS))
        self.phases = torch.pi * stream.uniform(_REGIMES)

    def draw(self, stream: Stream, count: int) -> tuple[Tensor, Tensor]:
        regime, contents = stream.integers(_REGIMES, count), stream.uniform(count, _CONTENTS)
        cues = self.centres[regime] + stream.uniform(count, _CUES) / 4
        y = torch.sin((contents * self.frequencies[regime]).sum(1) + self.phases[regime])
        return torch.cat([cues, contents], dim=1), y


def train(run: Run[ExpertSettings]) -> dict[str, float]:
    problem, training = Regimes(Stream(run, "problem")), Stream(run, "train")
    x, y = problem.draw(training, _EXAMPLES)
    y = y + _NOISE * training.normal(_EXAMPLES)
    points, true = problem.draw(Stream(run, run.split), _MEASURED_POINTS)
    errors, used = {}, {}
    for count in COMPUTED:
        mixture = _trained(run, count, x, y)
        with torch.no_grad():
            predicted, shares = mixture.predict(points), mixture(points)[1]
        errors[f"error_{count}"] = log_error(predicted, true)
        run.record(count, errors[f"error_{count}"])
        used[count] = 1 / shares.square().sum().item()
    return errors | {"error": fmean(errors.values()), "experts_used": used[2]}


def _trained(run: Run[ExpertSettings], computed: int, x: Tensor, y: Tensor) -> Mixture:
    seed_weights(run)
    mixture = Mixture(run.settings, x.shape[1], computed).to(run.device)
    batches = Stream(run, "batches")

    def next_loss() -> Tensor:
        batch = batches.integers(len(x), run.settings.batch)
        predicted, shares = mixture(x[batch])
        unevenness = EXPERTS * shares.square().sum() - 1
        loss: Tensor = (predicted - y[batch]).square().mean() + run.settings.balance * unevenness
        return loss

    fit(run, mixture, next_loss)
    return mixture
