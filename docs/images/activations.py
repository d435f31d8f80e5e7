"""Draw activations.png, the plot in layers.md: python docs/images/activations.py"""

from pathlib import Path

import torch
from matplotlib.figure import Figure

import primezeta.nn as pz

PANELS = [
    (pz.PrimeEulerGate(), pz.SigmoidGate()),
    (pz.EulerGate(), torch.nn.SiLU()),
    (pz.PESiLU(), torch.nn.SiLU()),
    (pz.ResidualPESiLU(), torch.nn.SiLU()),
]

z = torch.linspace(-5, 4, 451, dtype=torch.float64, requires_grad=True)
figure = Figure(figsize=(11, 5), layout="constrained")
axes = figure.subplots(2, len(PANELS), sharex=True)
for column, (layer, baseline) in zip(axes.T, PANELS, strict=True):
    for module, style in ((layer, {"color": "#1f5fbf"}), (baseline, {"color": "0.4", "ls": "--"})):
        value = module(z)
        (slope,) = torch.autograd.grad(value.sum(), z)
        for axis, curve in zip(column, (value, slope), strict=True):
            axis.plot(z.detach(), curve.detach(), label=type(module).__name__, lw=1.5, **style)
            axis.grid(color="0.92")
            axis.spines[["top", "right"]].set_visible(False)
    column[0].set_title(type(layer).__name__)
    column[0].legend(frameon=False, fontsize=8, loc="upper left")
    column[1].set_xlabel("z")
axes[0, 0].set_ylabel("value")
axes[1, 0].set_ylabel("derivative")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)
