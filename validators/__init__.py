"""The checker: the shapes, and one module for each analysis."""
