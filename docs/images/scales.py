"""Draw scales.png, the plot in the README: python docs/images/scales.py"""

from pathlib import Path

from matplotlib.figure import Figure

from primezeta.study.results import Results

LINES = {
    "frozen-random": ("random rows, frozen", "0.45", "--"),
    "trainable-prime_zeta": ("prime_zeta", "#c24a00", "-"),
    "gaussian": ("Gaussian", "0.15", "-"),
    "frozen-context": ("context, frozen", "#0067a5", "--"),
    "trainable-context": ("context", "#0067a5", "-"),
}

results = Results.read(Path(__file__).parents[2] / "results/meaning")
figure = Figure(figsize=(7, 3.4), layout="constrained")
axes = figure.subplots()
for arm, (label, colour, style) in LINES.items():
    best: dict[float, float] = {}
    for point, (loss,) in sorted(results.tried(arm).items(), key=lambda item: item[0].scale):
        best[point.scale] = min(loss, best.get(point.scale, loss))
    axes.plot(best.keys(), best.values(), style, color=colour, marker=".", label=label)
    chosen = min(best, key=best.get)
    axes.plot(chosen, best[chosen], "o", color=colour)
axes.set_xscale("log")
axes.set_xticks([0.033, 0.1, 0.3, 1, 3.3], ["0.03", "0.1", "0.3", "1", "3"])
axes.minorticks_off()
axes.set_xlabel("scale of the starting table")
axes.set_ylabel("validation loss after one pass (nats)")
axes.grid(color="0.92")
axes.spines[["top", "right"]].set_visible(False)
figure.legend(frameon=False, loc="outside right upper")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=130)
