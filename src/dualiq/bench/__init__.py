"""Tables of tasks × methods × seeds."""
