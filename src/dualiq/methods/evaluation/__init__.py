"""Methods that evaluate a given policy."""
