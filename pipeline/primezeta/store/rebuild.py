"""TEMPORARY: old names."""

from primezeta.tables.data import Data

DataReader = Data
