"""A folder of immutable files, one for each version and each run, and SPARQL over them."""
