"""Calling transformers, which is optional, on someone else's settings."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

INSTALL = "install transformers (primezeta's `transformers` extra)"


@contextmanager
def contained() -> Iterator[Any]:
    """transformers, kept quiet and off the network: some configs name other models to fetch."""
    import transformers
    from huggingface_hub import constants

    offline, verbosity = constants.HF_HUB_OFFLINE, transformers.logging.get_verbosity()
    constants.HF_HUB_OFFLINE = True
    transformers.logging.set_verbosity(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield transformers
    finally:
        constants.HF_HUB_OFFLINE = offline
        transformers.logging.set_verbosity(verbosity)
