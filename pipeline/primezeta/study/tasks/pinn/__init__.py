"""A physics-informed network on an equation whose solution is known."""

from collections.abc import Callable
from typing import Literal

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from primezeta.nn import MultiplicativeLoss
from primezeta.study.task import Metric, Run, Task
from primezeta.study.tasks.activations import ActivationSettings, Bases, perceptron, product_options
from primezeta.study.tasks.fitting import Stream, fit, log_error, seed_weights
from primezeta.study.tasks.pinn.derivatives import Jet, exact_jet, network_jet, stencil_jet
from primezeta.study.tasks.pinn.equations import EQUATIONS

_MEASURED_POINTS = 2048


class PinnSettings(ActivationSettings):
    equation: Literal["poisson", "heat"]
    loss: Literal["additive", "multiplicative", "multiplicative_product"] = "additive"
    weight: PositiveFloat = 1.0
    """The residual's weight in the additive loss, and γ in the multiplicative ones."""
    bases: Bases = "primes"
    """Of the multiplicative loss."""
    width: PositiveInt = 32
    layers: PositiveInt = 2
    batch: PositiveInt = 64


def _combination(settings: PinnSettings) -> Callable[[Tensor, Tensor], Tensor]:
    if settings.loss == "additive":
        return lambda data_loss, violation: data_loss + settings.weight * violation
    return MultiplicativeLoss(
        gamma=settings.weight,
        combine="max" if settings.loss == "multiplicative" else "product",
        **product_options(settings.bases),
    )


METRICS = {
    "error": Metric("log₁₀ relative error"),
    "residual": Metric("log₁₀ RMS residual", lower_is_better=True),
    "boundary_error": Metric("log₁₀ boundary error"),
}


class Pinn(Task[PinnSettings]):
    settings = PinnSettings
    metrics = METRICS
    curve_label = "log₁₀ relative error on validation points"
    shared_settings = ("equation",)

    def train(self, run: Run[PinnSettings]) -> dict[str, float]:
        settings, equation = run.settings, EQUATIONS[run.settings.equation]
        seed_weights(run)
        network = perceptron(settings.activation, 2, settings.width, settings.layers, 1).to(
            run.device
        )
        combine, training = _combination(settings), Stream(run, "train")

        def mean_squares(
            points: Tensor, differentiate: Callable[[nn.Module, Tensor], Jet]
        ) -> tuple[Tensor, Tensor]:
            """Of the error on the boundary, and of the residual within."""
            boundary = equation.onto_boundary(points)
            misfit = network(boundary).squeeze(-1) - equation.solution(boundary)
            _, slopes, curvatures = network_jet(network, points, differentiate)
            residual = equation.residual(points, slopes, curvatures)
            return misfit.square().mean(), residual.square().mean()

        def error(points: Tensor) -> float:
            return log_error(network(points).squeeze(-1), equation.solution(points))

        # A stencil would smear ReLU's kink into a curvature that it does not have.
        jet = exact_jet if settings.activation == "relu" else stencil_jet
        watched = Stream(run, "validation").uniform(_MEASURED_POINTS, 2)
        fit(
            run,
            network,
            lambda: combine(*mean_squares(training.uniform(settings.batch, 2), jet)),
            lambda: error(watched),
        )
        points = Stream(run, run.split).uniform(_MEASURED_POINTS, 2)
        boundary_error, residual = (
            value.sqrt().log10().item() for value in mean_squares(points, exact_jet)
        )
        return {"error": error(points), "residual": residual, "boundary_error": boundary_error}


TASK = Pinn()
