"""A reward as declared: its models, reading them from YAML, and resolving their expressions."""
