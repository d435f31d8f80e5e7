import doctest
import pkgutil
from importlib import import_module

import torch

import primezeta.nn
from layers.helpers import LAYERS, PUBLIC


def test_docstring_examples_give_what_they_show():
    results = [
        doctest.testmod(import_module(f"primezeta.nn.{module.name}"), extraglobs={"torch": torch})
        for module in pkgutil.iter_modules(primezeta.nn.__path__)
    ]
    assert sum(result.attempted for result in results) > 15
    assert sum(result.failed for result in results) == 0


def test_the_catalogue_has_every_layer():
    tested = {type(module).__name__ for make in LAYERS.values() for module in make().modules()}
    assert PUBLIC - tested == {
        "PrimeBlocks",
        "functional",
        "merge_adapters",
        "swap_activations",
    }
