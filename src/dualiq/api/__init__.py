"""What `dualiq.train` and `dualiq.evaluate` do."""
