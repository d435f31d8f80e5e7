"""Put another activation into a model that is already built."""

from collections.abc import Callable

from torch import nn
from torch.nn import functional

from primezeta.errors import InputError
from primezeta.nn._activations import PESiLU
from primezeta.nn._record import track

Targets = type[nn.Module] | tuple[type[nn.Module], ...]

# Sigmoid and Tanh are left alone: they usually bound an output or a gate.
_RECTIFIERS = (nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Mish, nn.Hardswish)
# torch's transformer layers hold their activation as a plain function.
_FUNCTIONS = {functional.relu: nn.ReLU, functional.gelu: nn.GELU, functional.silu: nn.SiLU}


def _is_target(kind: type, targets: Targets | None) -> bool:
    if targets is not None:
        return issubclass(kind, targets)
    # Matched by name, so that transformers need not be installed.
    theirs = kind.__module__ == "transformers.activations" and any(
        word in kind.__name__.lower() for word in ("gelu", "silu", "relu", "mish")
    )
    return theirs or issubclass(kind, _RECTIFIERS)


def _find(model: nn.Module, targets: Targets | None) -> list[tuple[str, nn.Module, str]]:
    """The full name, owner and attribute of each activation."""
    found = []
    for path, owner in model.named_modules():
        if _is_target(type(owner), targets):
            continue
        # Not named_children(), which lists a module only once however often it is used.
        kinds = {name: type(child) for name, child in owner._modules.items()}
        for function, kind in _FUNCTIONS.items():
            kinds |= {name: kind for name, value in vars(owner).items() if value is function}
        found += [
            (f"{path}.{name}" if path else name, owner, name)
            for name, kind in kinds.items()
            if _is_target(kind, targets)
        ]
    return found


def swap_activations(
    model: nn.Module, factory: Callable[[], nn.Module] = PESiLU, targets: Targets | None = None
) -> list[str]:
    """Replace each activation of `model` in place by a new `factory()`; return their names.

    `targets` defaults to ReLU, ReLU6, LeakyReLU, ELU, GELU, SiLU, Mish and Hardswish, and their
    variants in transformers. A function called directly in a `forward` cannot be found, and finding
    nothing is an error. Build the optimizer afterwards, so that it has the new parameters.

    >>> swap_activations(nn.Sequential(nn.Linear(2, 2), nn.ReLU()))
    ['1']
    """
    found = _find(model, targets)
    if not found:
        raise InputError(
            f"found no activation to swap in {type(model).__name__}: name its class in targets="
        )
    # All are made first, so that a factory that fails leaves the model as it was.
    is_factory = callable(factory) and not isinstance(factory, nn.Module)
    replacements = [factory() for _ in found] if is_factory else []
    if not is_factory or not all(isinstance(layer, nn.Module) for layer in replacements):
        raise InputError("factory must make a module: pass PESiLU or lambda: PESiLU(tau=2)")
    for (_, owner, name), replacement in zip(found, replacements, strict=True):
        weights = (p for p in (*owner.parameters(), *model.parameters()) if p.is_floating_point())
        if (weight := next(weights, None)) is not None:
            replacement.to(weight.device, weight.dtype)
        setattr(owner, name, track(replacement).train(owner.training))
        _stop_bypasses(owner, name)
    for module in model.modules():
        if isinstance(module, nn.TransformerEncoder) and any(
            getattr(layer, "activation_relu_or_gelu", None) == 0 for layer in module.layers
        ):
            module.use_nested_tensor = False
    return [path for path, _, _ in found]


def _stop_bypasses(owner: nn.Module, name: str) -> None:
    """torch's transformer layers have two ways of going back to ReLU unasked."""
    if name != "activation":
        return
    if isinstance(owner, nn.TransformerEncoderLayer):
        # Its fused inference path reads this flag, not the activation.
        owner.activation_relu_or_gelu = 0
    if isinstance(owner, nn.TransformerDecoderLayer):
        # Copying or unpickling it puts F.relu here if it finds nothing.
        vars(owner)[name] = owner.get_submodule(name)
