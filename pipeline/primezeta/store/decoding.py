"""TEMPORARY: old names."""

from primezeta.census.model import Census
from primezeta.store.contents import Contents

stored_rows, decode_texts = Contents.rows, Contents.texts
stored_census = declared_counts = Contents.census
DeclaredCounts = Census
