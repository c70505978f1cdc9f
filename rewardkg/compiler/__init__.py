"""Graph to callable: one lowered program, and a small module for each back end."""
