"""Publishing, revising and reviewing versions, and their history."""
