"""Simulators whose reward is a manager of terms: mjlab and Isaac Lab. Neither is imported until a task is made."""
