"""A user's reward code as a spec: front ends over one writer and one self-check."""
