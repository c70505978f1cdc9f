"""Python array code to expressions: run it on stand-ins that note each operation, then check the result."""
