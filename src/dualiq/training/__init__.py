"""The one training loop, batch sampling and the run folder."""
