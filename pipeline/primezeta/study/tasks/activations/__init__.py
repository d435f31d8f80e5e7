"""What the five activation tasks share. docs/activation-tasks.md describes them."""

from typing import Literal, TypeAlias

from primezeta.study.task import TaskSettings

Activation: TypeAlias = Literal[
    "identity",
    "relu",
    "gelu",
    "silu",
    "pe_silu",
    "nonprime_silu",
    "sigmoid_silu",
    "residual_pe_silu",
    "residual_nonprime_silu",
    "residual_sigmoid_silu",
]
Bases: TypeAlias = Literal["primes", "nonprime"]


class ActivationSettings(TaskSettings):
    activation: Activation = "silu"
