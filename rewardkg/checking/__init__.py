"""Find the specs and stores that a command names, and check them."""
