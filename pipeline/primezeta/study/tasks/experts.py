"""How well a mixture does for the number of experts that it computes."""

from functools import partial
from statistics import fmean
from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from primezeta.nn import LearnedScore, PrimeMoE
from primezeta.study.task import Metric, Run, Task
from primezeta.study.tasks import activations
from primezeta.study.tasks.activations import Bases, Stream, fit_examples, log_error

EXPERTS = 8
COMPUTED = (1, 2, 4, EXPERTS)
_REGIMES = 8
_CUES = 8
_CONTENTS = 3
_EXAMPLES = 4096
_MEASURED_POINTS = 2048
_NOISE = 0.05


class ExpertSettings(activations.ActivationSettings):
    router: Literal["softmax", "opening", "attenuation"] = "softmax"
    """A learned softmax, or `PrimeMoE` in one of its modes."""
    one_score: bool = False
    """Give `PrimeMoE` one score for an input, the mean of the experts' scores."""
    bases: Bases = "primes"
    balance: NonNegativeFloat = 0.01
    """The weight of the penalty on uneven use of the experts."""
    width: PositiveInt = 6
    batch: PositiveInt = 128


class Mixture(nn.Module):
    """The `computed` heaviest experts, weighted: `[n, inputs]` to `[n]`.

    The weights are not normalised again after the cut: with one expert, that would leave the
    router no gradient. The experts lie side by side in one hidden layer, since at this size
    computing all and masking them is far cheaper than skipping some, and gives the same.
    """

    def __init__(self, settings: ExpertSettings, inputs: int, computed: int) -> None:
        super().__init__()
        self.settings, self.computed = settings, computed
        self.hidden = nn.Linear(inputs, EXPERTS * settings.width)
        self.activation = activations.ACTIVATIONS[settings.activation]()
        self.heads = nn.Linear(settings.width, EXPERTS)
        self.scores = LearnedScore(inputs, EXPERTS)
        if settings.router != "softmax":
            self.router = PrimeMoE(
                [nn.Identity()] * EXPERTS,
                mode=settings.router,
                top_k=computed,
                renormalize=False,
                primes=activations.block_bases(settings.bases, EXPERTS),
                allow_nonprime=True,
            )

    def route(self, x: Tensor) -> Tensor:
        """The weights `[n, EXPERTS]`, which are 0 for the experts that an input skips."""
        if self.settings.router == "softmax":
            weights = self.scores.linear(x).softmax(-1)
            kept, chosen = weights.topk(self.computed)
            return torch.zeros_like(weights).scatter(-1, chosen, kept)
        v = self.scores(x)
        return self.router.block_weights(x, v.mean(-1) if self.settings.one_score else v)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The predictions, and the sum of the experts' squared shares of the weight."""
        weights = self.route(x)
        h = self.activation(self.hidden(x)).unflatten(-1, (EXPERTS, -1))
        outputs = (h * self.heads.weight).sum(-1) + self.heads.bias
        return (weights * outputs).sum(-1), (weights.sum(0) / weights.sum()).square().sum()

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        predicted, crowding = self.forward(x)
        return (predicted - y).square().mean() + self.settings.balance * (EXPERTS * crowding - 1)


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


class ExpertRouting(Task[ExpertSettings]):
    settings = ExpertSettings
    metrics = {  # noqa: RUF012
        "error": Metric("mean log₁₀ error"),
        **{f"error_{count}": Metric(f"error, {count} computed") for count in COMPUTED},
        "experts_used": Metric("experts in use at 2", lower_is_better=False, decimals=1),
    }
    curve_label = "log₁₀ relative error"
    curve_axis = "experts computed for an input"

    def train(self, run: Run[ExpertSettings]) -> dict[str, float]:
        problem, training = Regimes(Stream(run, "problem")), Stream(run, "train")
        x, y = problem.draw(training, _EXAMPLES)
        y = y + _NOISE * training.normal(_EXAMPLES)
        points, true = problem.draw(Stream(run, run.split), _MEASURED_POINTS)
        errors, used = {}, {}
        for count in COMPUTED:
            mixture = fit_examples(run, partial(Mixture, run.settings, x.shape[1], count), x, y)
            predicted, crowding = mixture.requires_grad_(False)(points)
            errors[f"error_{count}"] = log_error(predicted, true)
            run.record(count, errors[f"error_{count}"])
            used[count] = 1 / crowding.item()
        return errors | {"error": fmean(errors.values()), "experts_used": used[2]}


TASK = ExpertRouting()
