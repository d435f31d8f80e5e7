"""How well a hidden layer does with few of its channels open."""

import math
from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import Annotated, Literal, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn.functional import dropout, softplus

from primezeta.errors import InputError
from primezeta.nn import ZetaDrop
from primezeta.nn.functional import frobenius_budget, l1_budget
from primezeta.study.task import Metric, Run, Task
from primezeta.study.tasks import activations
from primezeta.study.tasks.activations import Bases, Stream, fit_examples, log_error

CHANNELS = 32
OPEN_CHANNELS = (4, 8, 12, 16, CHANNELS)
INPUTS = 12
_RIDGE = 1e-5
_EXAMPLES = 1024
_MEASURED_POINTS = 1024
_NOISE = 0.1


class SparseSettings(activations.ActivationSettings):
    method: Literal[
        "dropout", "l1", "l2", "l1_budget", "frobenius_budget", "zeta_drop", "fixed_zeta_drop"
    ] = "l1"
    strengths: Annotated[tuple[NonNegativeFloat, ...], Field(min_length=1)] = (0.0,)
    """The method's rate, λ or scale of `v`. A run trains a model for each."""
    bases: Bases = "primes"
    """Of the budgets and ZetaDrop."""
    batch: PositiveInt = 128

    @model_validator(mode="after")
    def _check_rates(self) -> Self:
        if self.method == "dropout" and max(self.strengths) >= 1:
            raise InputError(f"a dropout rate must be below 1, not {max(self.strengths)}")
        return self


class SparseNetwork(nn.Module):
    """One hidden layer, whose channels the method weights or penalises.

    `reader` gives ZetaDrop its score for each input. The other methods use it for a gain on all
    channels, so that they have the same parameters at work.
    """

    def __init__(self, settings: SparseSettings, strength: float) -> None:
        super().__init__()
        self.method, self.strength = settings.method, strength
        self.incoming = nn.Linear(INPUTS, CHANNELS)
        self.activation = activations.ACTIVATIONS[settings.activation]()
        self.head = nn.Linear(CHANNELS, 1)
        self.reader = nn.Linear(INPUTS, 1)
        self.bases = activations.block_bases(settings.bases, CHANNELS)
        self.zeta_drop = ZetaDrop(CHANNELS, normalize="max", primes=self.bases, allow_nonprime=True)
        # A budget's λ is divided by its mean cost, so that it compares with a uniform penalty's.
        self.mean_base, self.mean_log = fmean(self.bases), fmean(map(math.log, self.bases))

    def channels(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Each channel's value, and the weight that the method gives it: both `[n, CHANNELS]`."""
        h, reading = self.activation(self.incoming(x)), self.reader(x)
        if self.method == "zeta_drop":
            return h, self.zeta_drop.block_weights(h, self.strength * softplus(reading))
        h = h * (2 * torch.sigmoid(reading))
        if self.method == "fixed_zeta_drop":
            return h, self.zeta_drop.block_weights(h, self.strength)
        rate = self.strength if self.method == "dropout" else 0.0
        return h, dropout(torch.ones_like(h), rate, self.training)

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        h, weights = self.channels(x)
        predicted: Tensor = self.head(h * weights).squeeze(-1)
        return (predicted - y).square().mean() + self.penalty()

    def penalty(self) -> Tensor | float:
        """On the weights into and out of each channel."""
        if self.method in ("dropout", "zeta_drop", "fixed_zeta_drop"):
            return 0.0
        weights = torch.cat([self.incoming.weight, self.head.weight.T], dim=1)
        if self.method == "l1_budget":
            return l1_budget(weights, self.strength / self.mean_base, primes=self.bases)
        if self.method == "frobenius_budget":
            return frobenius_budget(weights, self.strength / self.mean_log, primes=self.bases)
        return self.strength * (weights.abs() if self.method == "l1" else weights.square()).sum()


class Pruned:
    """A trained network with `count` channels open on average, and its output layer fitted again.

    A channel is open where its weight, times its spread and its outgoing weight, is over one
    threshold. Only a learned ZetaDrop makes that depend on the input.
    """

    def __init__(self, network: SparseNetwork, count: int, x: Tensor, y: Tensor) -> None:
        self.network = network
        h, weights = network.channels(x)
        self._importance = h.std(0) * network.head.weight[0].abs()
        claims = (weights * self._importance).flatten().cpu()
        closed = (CHANNELS - count) * len(x)
        self._threshold = claims.kthvalue(closed).values.item() if closed else -1.0
        features = self._features(x)
        gram = features.T @ features
        # Relative to each channel's size, so that no method gains by scaling its channels.
        ridge = (_RIDGE * gram.diagonal()).clamp(min=1e-30).diag()
        self._head = torch.linalg.solve_ex(gram + ridge, features.T @ y.cpu().double()).result

    def is_open(self, x: Tensor) -> Tensor:
        return self.network.channels(x)[1] * self._importance > self._threshold

    def _features(self, x: Tensor) -> Tensor:
        h, weights = self.network.channels(x)
        kept = h * weights * (weights * self._importance > self._threshold)
        # On the CPU, since Apple's GPUs have no float64.
        return torch.cat([kept, torch.ones_like(x[:, :1])], dim=1).cpu().double()

    def __call__(self, x: Tensor) -> Tensor:
        y: Tensor = self._features(x) @ self._head
        return y.to(x.dtype).to(x.device)


def waves(stream: Stream) -> Callable[[Tensor], Tensor]:
    """Four waves, each along two inputs. Input 0 fades two of them in and out."""
    pairs = 1 + stream.permutation(INPUTS - 1)[:8].reshape(4, 2)
    frequencies = 2 * torch.nn.functional.normalize(stream.normal(4, 2))
    phases = torch.pi * stream.uniform(4)

    def truth(x: Tensor) -> Tensor:
        each = torch.sin((x[:, pairs] * frequencies).sum(-1) + phases)
        return each[:, :2].sum(1) + torch.sigmoid(2 * x[:, 0]) * each[:, 2:].sum(1)

    return truth


class SparseRouting(Task[SparseSettings]):
    settings = SparseSettings
    metrics = {  # noqa: RUF012
        "error": Metric("mean log₁₀ error with channels closed"),
        **{f"error_{count}": Metric(f"error, {count} open") for count in OPEN_CHANNELS},
        "excess_channels": Metric("channels over the allowance", lower_is_better=True),
    }
    curve_label = "log₁₀ relative error"
    curve_axis = "open channels"

    def train(self, run: Run[SparseSettings]) -> dict[str, float]:
        truth, training = waves(Stream(run, "problem")), Stream(run, "train")
        x = training.uniform(_EXAMPLES, INPUTS)
        y = truth(x) + _NOISE * training.normal(_EXAMPLES)
        builds = (partial(SparseNetwork, run.settings, each) for each in run.settings.strengths)
        networks = [fit_examples(run, build, x, y).requires_grad_(False) for build in builds]

        choosing = Stream(run, "strength").uniform(_MEASURED_POINTS, INPUTS)
        points = Stream(run, run.split).uniform(_MEASURED_POINTS, INPUTS)
        errors, excesses, strengths = {}, [], []
        for count in OPEN_CHANNELS:
            candidates = (Pruned(network, count, x, y) for network in networks)
            best = min(candidates, key=lambda pruned: log_error(pruned(choosing), truth(choosing)))
            errors[f"error_{count}"] = log_error(best(points), truth(points))
            run.record(count, errors[f"error_{count}"])
            excesses.append(best.is_open(points).sum().item() / len(points) - count)
            strengths.append(f"{best.network.strength:g}")
        run.facts["strengths"] = " ".join(strengths)
        *closed, _ = errors.values()
        return errors | {"error": fmean(closed), "excess_channels": fmean(excesses[:-1])}


TASK = SparseRouting()
