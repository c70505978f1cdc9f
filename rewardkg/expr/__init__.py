"""The expression language: text to tree (`syntax`), and typed nodes built from one table (`operators`)."""

from rewardkg.expr import functions, operators

# Importing these two fills the table that every other module reads.
__all__ = ["functions", "operators"]
