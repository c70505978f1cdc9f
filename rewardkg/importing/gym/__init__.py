"""Read the reward out of a Gymnasium environment's `step`."""
