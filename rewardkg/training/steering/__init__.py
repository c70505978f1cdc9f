"""Steering: move a reward's weights during one training, until the objective is met."""
