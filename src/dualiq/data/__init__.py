"""Data sets, their scaling and one reader per format. NumPy only."""
