"""What the top-level functions do."""
