"""The saved policy: its format and inference. NumPy only."""
