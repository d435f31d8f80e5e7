"""What a table is like: counts, comparisons, corpus figures and the report."""
