"""Policies from anywhere, each as a function from a batch of observations to a batch of actions."""
