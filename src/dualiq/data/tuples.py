"""Tuples inside a dict observation, whose parts go by keys such as `arm/0`."""

from collections.abc import Collection, Mapping
from typing import Any


def with_tuples_opened(observation: Any, keys: Collection[str], path: str = "") -> Any:
    """With a dict for each tuple that `keys` reach into. Any other tuple is just an array."""
    if path and not any(key.startswith(path) for key in keys):
        return observation
    if path and isinstance(observation, tuple):
        observation = dict(enumerate(observation))
    if not isinstance(observation, Mapping):
        return observation
    return {k: with_tuples_opened(part, keys, f"{path}{k}/") for k, part in observation.items()}
