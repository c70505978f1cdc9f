"""Other trainers. Each module is imported only by its user."""
