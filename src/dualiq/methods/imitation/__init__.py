"""Methods that imitate an expert, with or without other data."""
