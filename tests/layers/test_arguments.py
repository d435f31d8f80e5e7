import numpy as np
import pytest
import torch
from torch import nn

import primezeta.nn as pz
from layers.helpers import experts
from primezeta import InputError
from primezeta.nn import functional as PF

WITH_PRIMES = {
    "PrimeEulerGate": pz.PrimeEulerGate,
    "EulerGate": pz.EulerGate,
    "PESiLU": pz.PESiLU,
    "ResidualPESiLU": pz.ResidualPESiLU,
    "ConstraintGate": pz.ConstraintGate,
    "MultiplicativeLoss": pz.MultiplicativeLoss,
    "PrimeGate": lambda **options: pz.PrimeGate(2, **options),
    "ZetaDrop": lambda **options: pz.ZetaDrop(2, **options),
    "PrimeLoRA": lambda **options: pz.PrimeLoRA(nn.Linear(2, 2), 2, **options),
    "PrimeMoE": lambda **options: pz.PrimeMoE(experts(2), **options),
    "PrimeBlockLayer": lambda **options: pz.PrimeBlockLayer(2, 2, 2, **options),
    "FeatureGrammar": lambda **options: pz.FeatureGrammar(2, 20, **options),
}
X = torch.ones(2, 4)


@pytest.mark.parametrize("make", WITH_PRIMES.values(), ids=WITH_PRIMES)
def test_tau_and_bases_are_checked_at_construction(make):
    for options, message in [
        ({"tau": 0}, "tau must be above 0"),
        ({"tau": -1, "learn_tau": True}, "tau must be above 0"),
        ({"tau": float("nan")}, "tau must be a finite number"),
        ({"primes": (1, 2), "allow_nonprime": True}, "above 1"),
        ({"primes": (3, 3.0)}, "repeated"),
        ({"primes": (2, 9)}, "allow_nonprime"),
        ({"primes": (2, 2.5)}, "allow_nonprime"),
        ({"primes": (2, 2**61 - 1)}, "over 2\\^40"),
        ({"primes": ()}, "empty"),
        ({"primes": 5}, "sequence"),
    ]:
        with pytest.raises(InputError, match=message):
            make(**options)
    assert make(primes=(2.5, 9), allow_nonprime=True).primes == (2.5, 9)
    for primes in ([2, 7], np.array([2, 7]), torch.tensor([2.0, 7.0]), range(2, 8, 5)):
        assert make(primes=primes).primes == (2, 7)
    learned = make(tau=2, learn_tau=True, dtype=torch.float64)
    assert learned.tau.item() == pytest.approx(2, rel=1e-15)
    assert learned.tau.requires_grad


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pz.PrimeEulerGate(eps=2, max_val=1), "below max_val"),
        (lambda: pz.ResidualPESiLU(alpha=float("inf")), "alpha"),
        (lambda: pz.PESiLU()(torch.arange(3)), "floating-point"),
        (lambda: PF.pe_silu(X, tau=0), "tau"),
        (lambda: PF.pe_silu(X, (2, 2)), "repeated"),
        (lambda: PF.pe_silu(X, tau=torch.ones(4)), "one number"),
        (lambda: PF.sigmoid_gate(X, torch.ones(())), "slope must be a finite number"),
        (lambda: PF.mangoldt_gradient(X, terms=0), "terms"),
        (lambda: pz.ConstraintGate(combine="sum"), "'max', 'gate', 'product'"),
        (lambda: pz.ConstraintGate()(X), "no score"),
        (lambda: pz.ConstraintGate()(X, torch.ones(4)), "leading axes"),
        (lambda: pz.MultiplicativeLoss(reduction="avg"), "reduction"),
        (lambda: PF.smoothness_score(X, X), "requires_grad_"),
        (lambda: PF.incompressibility_score(lambda x: x.repeat(1, 2), X), "components"),
        (lambda: pz.PrimeGate(0), "blocks"),
        (lambda: pz.PrimeGate(2**40), "blocks"),
        (lambda: pz.PrimeGate(2, -1.0), "score must be 0 or more"),
        (lambda: pz.PrimeGate(2, top_k=3), "top_k"),
        (lambda: pz.PrimeGate(2, threshold=-1), "threshold"),
        (lambda: pz.PrimeGate(2, mode="open"), "mode"),
        (lambda: pz.PrimeGate(2, primes=(2, 3, 5)), "need 2 primes"),
        (lambda: pz.PrimeGate(3)(X, 1.0), "split into 3"),
        (lambda: pz.PrimeGate(2, dim=2)(X, 1.0), "no axis 2"),
        (lambda: pz.PrimeMoE([]), "experts"),
        (lambda: pz.PrimeMoE([nn.Identity()]).budget(), "no parameters"),
        (lambda: pz.PrimeLoRA(nn.ReLU(), 2), "linear layer"),
        (lambda: PF.l1_budget([]), "at least one block"),
        (lambda: pz.FeatureGrammar(4, 6), "at least 7"),
        (lambda: pz.FeatureGrammar(2000, 10**15), "over the limit"),
        (lambda: pz.FeatureGrammar(2, 6)(X, 0.0), "expected 2 features"),
        (lambda: pz.ZetaPositionalEncoding(5), "even"),
        (lambda: pz.ZetaPositionalEncoding(4, zero_stride=10**8), "over the limit"),
        (lambda: pz.ZetaPositionalEncoding(4, ordinates=[1.0]), "needs 2 ordinates"),
        (lambda: pz.ZetaPositionalEncoding(6)(X), "6 values"),
        (lambda: pz.ZetaPositionalEncoding(4)(X, torch.arange(2)), "count from 1"),
        (lambda: pz.ZetaPositionalEncoding(4)(X, torch.ones(3)), "are not"),
        (lambda: pz.swap_activations(nn.Linear(2, 2)), "found no activation"),
    ],
)
def test_the_error_names_the_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()
