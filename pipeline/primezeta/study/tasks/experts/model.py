"""Small experts under a softmax router or under `PrimeMoE`, with the same parameters."""

import torch
from torch import Tensor, nn

from primezeta.nn import LearnedScore, PrimeMoE
from primezeta.study.tasks.activations.controls import block_bases
from primezeta.study.tasks.activations.layers import ACTIVATIONS
from primezeta.study.tasks.experts import EXPERTS, ExpertSettings


class Experts(nn.Module):
    """All the experts, side by side in one hidden layer: `[n, inputs]` to `[n, EXPERTS]`.

    At this size, training on one product for all of them is far cheaper than skipping some.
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
