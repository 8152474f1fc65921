"""Methods that act in an environment as they learn."""
