"""Actors, critics and reward models."""
