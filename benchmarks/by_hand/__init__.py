"""Rewards written by hand, to time the compiled ones against.

Each module has `SPEC`, the same reward as a spec; `SCALES`, the spread of the random signals where it is not 0.3;
`Arrays`, whose one code serves NumPy, torch and JAX; and `Loop`, a fused Numba loop that keeps its state in place.
"""
