"""The monitor: the figures of any training as it goes, and alarms. It needs NumPy alone."""
