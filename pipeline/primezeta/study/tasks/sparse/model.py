"""One hidden layer under each way of making it sparse, and the closing of its channels."""

import math
from statistics import fmean

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, softplus

from primezeta.nn import ZetaDrop
from primezeta.nn.functional import frobenius_budget, l1_budget
from primezeta.study.tasks.activations.controls import block_bases
from primezeta.study.tasks.activations.layers import ACTIVATIONS
from primezeta.study.tasks.sparse import CHANNELS, SparseSettings

INPUTS = 12
_RIDGE = 1e-5


class SparseNetwork(nn.Module):
    """`[n, INPUTS]` to `[n]`.

    `reader` gives ZetaDrop its score for each input. The other methods use it for a gain on all
    channels, so that they have the same parameters at work.
    """

    def __init__(self, settings: SparseSettings, strength: float) -> None:
        super().__init__()
        self.method, self.strength = settings.method, strength
        self.incoming = nn.Linear(INPUTS, CHANNELS)
        self.activation = ACTIVATIONS[settings.activation]()
        self.head = nn.Linear(CHANNELS, 1)
        self.reader = nn.Linear(INPUTS, 1)
        self.bases = block_bases(settings.bases, CHANNELS)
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

    def forward(self, x: Tensor) -> Tensor:
        h, weights = self.channels(x)
        y: Tensor = self.head(h * weights)
        return y.squeeze(-1)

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
        self._network = network
        h, weights = network.channels(x)
        self._importance = h.std(0) * network.head.weight[0].abs()
        claims = (weights * self._importance).flatten()
        closed = (CHANNELS - count) * len(x)
        self._threshold = claims.kthvalue(closed).values.item() if closed else -1.0
        features = self._features(x)
        gram = features.T @ features
        # Relative to each channel's size, so that no method gains by scaling its channels.
        ridge = (_RIDGE * gram.diagonal()).clamp(min=1e-30).diag()
        self._head = torch.linalg.solve_ex(gram + ridge, features.T @ y.double()).result

    def is_open(self, x: Tensor) -> Tensor:
        return self._network.channels(x)[1] * self._importance > self._threshold

    def _features(self, x: Tensor) -> Tensor:
        h, weights = self._network.channels(x)
        kept = h * weights * (weights * self._importance > self._threshold)
        return torch.cat([kept, torch.ones_like(x[:, :1])], dim=1).double()

    def __call__(self, x: Tensor) -> Tensor:
        y: Tensor = self._features(x) @ self._head
        return y.float()
