"""What each function of NumPy, torch and JAX means, as a formula."""
