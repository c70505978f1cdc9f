"""Read a reward that is a function of arrays, or of one environment's numbers."""
