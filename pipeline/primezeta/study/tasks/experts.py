"""How well a mixture does for the number of experts that it computes."""

from statistics import fmean
from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from primezeta.nn import LearnedScore, PrimeMoE
from primezeta.study.task import Metric, Run, Task
from primezeta.study.tasks.activations import ACTIVATIONS, ActivationSettings, Bases, block_bases
from primezeta.study.tasks.fitting import Stream, fit, log_error, seed_weights

EXPERTS = 8
COMPUTED = (1, 2, 4, EXPERTS)
_REGIMES = 8
_CUES = 8
_CONTENTS = 3
_EXAMPLES = 4096
_MEASURED_POINTS = 2048
_NOISE = 0.05


class ExpertSettings(ActivationSettings):
    router: Literal["softmax", "opening", "attenuation"] = "softmax"
    """A learned softmax, or `PrimeMoE` in one of its modes."""
    one_score: bool = False
    """Give `PrimeMoE` one score for an input, the mean of the experts' scores."""
    bases: Bases = "primes"
    balance: NonNegativeFloat = 0.01
    """The weight of the penalty on uneven use of the experts."""
    width: PositiveInt = 6
    batch: PositiveInt = 128


class Experts(nn.Module):
    """All the experts, side by side in one hidden layer: `[n, inputs]` to `[n, EXPERTS]`.

    At this size, computing all and masking them is far cheaper than skipping some, and the same.
    """

    def __init__(self, settings: ExpertSettings, inputs: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(inputs, EXPERTS * settings.width)
        self.activation = ACTIVATIONS[settings.activation]()
        self.heads = nn.Linear(settings.width, EXPERTS)

    def forward(self, x: Tensor) -> Tensor:
        h: Tensor = self.activation(self.hidden(x)).unflatten(-1, (EXPERTS, -1))
        return (h * self.heads.weight).sum(-1) + self.heads.bias


class Expert(nn.Module):
    """One of `Experts`, computed alone: `[n, inputs]` to `[n]`."""

    def __init__(self, experts: Experts, index: int) -> None:
        super().__init__()
        self.experts, self.index = experts, index

    def forward(self, x: Tensor) -> Tensor:
        hidden, heads = self.experts.hidden, self.experts.heads
        weight, bias = (part.chunk(EXPERTS)[self.index] for part in (hidden.weight, hidden.bias))
        h: Tensor = self.experts.activation(nn.functional.linear(x, weight, bias))
        return h @ heads.weight[self.index] + heads.bias[self.index]


class Mixture(nn.Module):
    """The `computed` heaviest experts, weighted.

    The weights are not normalised again after the cut: with one expert, that would leave the
    router no gradient.
    """

    def __init__(self, settings: ExpertSettings, inputs: int, computed: int) -> None:
        super().__init__()
        self.experts = Experts(settings, inputs)
        self.scores = LearnedScore(inputs, EXPERTS)
        self.computed, self.one_score = computed, settings.one_score
        self.moe = None
        if settings.router != "softmax":
            self.moe = PrimeMoE(
                [Expert(self.experts, index) for index in range(EXPERTS)],
                mode=settings.router,
                top_k=computed,
                renormalize=False,
                primes=block_bases(settings.bases, EXPERTS),
                allow_nonprime=True,
            )

    def route(self, x: Tensor) -> Tensor:
        """The weights `[n, EXPERTS]`, which are 0 for the experts that an input skips."""
        if self.moe is None:
            weights = self.scores.linear(x).softmax(-1)
            kept, chosen = weights.topk(self.computed)
            return torch.zeros_like(weights).scatter(-1, chosen, kept)
        return self.moe.block_weights(x, self._score(x))

    def _score(self, x: Tensor) -> Tensor:
        v: Tensor = self.scores(x)
        return v.mean(-1) if self.one_score else v

    def predict(self, x: Tensor) -> Tensor:
        """What `forward` predicts; through `PrimeMoE` itself, which skips the closed experts."""
        y: Tensor = self(x)[0] if self.moe is None else self.moe(x, self._score(x))
        return y

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The predictions `[n]`, and each expert's share of the weight."""
        weights = self.route(x)
        return (weights * self.experts(x)).sum(-1), weights.sum(0) / weights.sum()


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


METRICS = {
    "error": Metric("mean log₁₀ error"),
    **{f"error_{count}": Metric(f"error, {count} computed") for count in COMPUTED},
    "experts_used": Metric("experts in use at 2", lower_is_better=False, decimals=1),
}


class ExpertRouting(Task[ExpertSettings]):
    settings = ExpertSettings
    metrics = METRICS
    curve_label = "log₁₀ relative error"
    curve_axis = "experts computed for an input"

    def train(self, run: Run[ExpertSettings]) -> dict[str, float]:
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


TASK = ExpertRouting()
