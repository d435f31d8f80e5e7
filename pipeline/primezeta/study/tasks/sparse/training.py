"""One run of the sparse-routing task: a model for each strength, cut to each number of channels."""

from statistics import fmean

import torch
from torch import Tensor

from primezeta.study.task import Run
from primezeta.study.tasks.activations.fitting import Stream, fit, log_error, seed_weights
from primezeta.study.tasks.sparse import OPEN_CHANNELS, SparseSettings
from primezeta.study.tasks.sparse.model import INPUTS, Pruned, SparseNetwork

_EXAMPLES = 1024
_MEASURED_POINTS = 1024
_NOISE = 0.1


class Waves:
    """Four waves, each along two inputs. Input 0 fades two of them in and out."""

    def __init__(self, stream: Stream) -> None:
        self.pairs = 1 + stream.permutation(INPUTS - 1)[:8].reshape(4, 2)
        self.frequencies = 2 * torch.nn.functional.normalize(stream.normal(4, 2))
        self.phases = torch.pi * stream.uniform(4)

    def __call__(self, x: Tensor) -> Tensor:
        waves = torch.sin((x[:, self.pairs] * self.frequencies).sum(-1) + self.phases)
        return waves[:, :2].sum(1) + torch.sigmoid(2 * x[:, 0]) * waves[:, 2:].sum(1)


def train(run: Run[SparseSettings]) -> dict[str, float]:
    truth, training = Waves(Stream(run, "problem")), Stream(run, "train")
    x = training.uniform(_EXAMPLES, INPUTS)
    y = truth(x) + _NOISE * training.normal(_EXAMPLES)
    networks = [_trained(run, strength, x, y) for strength in run.settings.strengths]

    choosing = Stream(run, "strength").uniform(_MEASURED_POINTS, INPUTS)
    points = Stream(run, run.split).uniform(_MEASURED_POINTS, INPUTS)
    errors, excesses, strengths = {}, [], []
    with torch.no_grad():
        for count in OPEN_CHANNELS:
            candidates = {network.strength: Pruned(network, count, x, y) for network in networks}
            strength = min(
                candidates, key=lambda key: log_error(candidates[key](choosing), truth(choosing))
            )
            best = candidates[strength]
            errors[f"error_{count}"] = log_error(best(points), truth(points))
            run.record(count, errors[f"error_{count}"])
            excesses.append(best.is_open(points).sum().item() / len(points) - count)
            strengths.append(strength)
    run.facts["strengths"] = " ".join(f"{strength:g}" for strength in strengths)
    *closed, _ = errors.values()
    return errors | {"error": fmean(closed), "excess_channels": fmean(excesses[:-1])}


def _trained(run: Run[SparseSettings], strength: float, x: Tensor, y: Tensor) -> SparseNetwork:
    seed_weights(run)
    network = SparseNetwork(run.settings, strength).to(run.device)
    batches = Stream(run, "batches")

    def next_loss() -> Tensor:
        batch = batches.integers(len(x), run.settings.batch)
        loss: Tensor = (network(x[batch]) - y[batch]).square().mean() + network.penalty()
        return loss

    fit(run, network, next_loss)
    return network
