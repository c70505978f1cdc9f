"""A spec as an RDF graph, and back."""
