"""What a reward means, with no RDF: bounds and witnesses, classes of terms, the fingerprint and the difference."""
