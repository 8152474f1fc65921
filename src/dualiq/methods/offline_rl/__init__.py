"""Methods that learn from logged rewards."""
