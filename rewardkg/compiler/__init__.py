"""A resolved reward as callables: the pure step, a module for each back end, and the scorer of whole episodes."""
