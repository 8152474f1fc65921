"""Evaluation and data collection in simulators."""
