"""A user's Python, read as text: what code a reward rests on, and whether it has changed. Nothing here runs it."""
