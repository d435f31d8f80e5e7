"""TEMPORARY: old names."""

from primezeta.api import load as load
