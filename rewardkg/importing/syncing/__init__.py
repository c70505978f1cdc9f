"""Keep a spec in step with the code that it was imported from."""
