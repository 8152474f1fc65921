"""Judging data and policies with no simulator."""
