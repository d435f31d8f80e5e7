"""The versions of the rules. Raising one makes every output of its kind out of date.

Raise one when the same settings would now give other content, and at no other time. The version
of a study's training is its task's `version`.
"""

COUNTS = 2
"""How a corpus is read and counted."""
TABLES = 1
"""Vectors, stages, tables and receipts. A recipe's digest never changes, whatever this is."""
REPORTS = 4
"""The reports on codebooks and on studies."""
