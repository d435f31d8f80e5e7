"""TEMPORARY: old names."""

from primezeta.tables.stored_recipe import *  # noqa: F403
