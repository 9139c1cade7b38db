"""The Numba bridge and the compiled loops over rows."""
