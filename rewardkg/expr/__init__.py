"""The expression language: text to tree (`syntax`), and typed nodes built from one table (`operators`)."""

from rewardkg.expr import arranging, functions, operators, rotations

# Importing these fills the table that every other module reads.
__all__ = ["arranging", "functions", "operators", "rotations"]
