"""A policy or a log to a recorded verdict."""
