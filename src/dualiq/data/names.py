"""Matching the names that users type with those in their files."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase


def plain(name: str) -> str:
    """A name without its case and punctuation: `Obs[0]` and `obs_0` are the same."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def matches(name: str, pattern: str) -> bool:
    return plain(name) == plain(pattern) or fnmatchcase(name.lower(), pattern.lower())


def spellings(wanted: Sequence[str], present: Iterable[str]) -> list[str | None]:
    """For each wanted name: itself if present, else its only other spelling, else None."""
    exact = set(present)
    if exact.issuperset(wanted):
        return list(wanted)
    others: dict[str, str | None] = {}
    for name in exact.difference(wanted):
        others[plain(name)] = None if plain(name) in others else name
    return [name if name in exact else others.get(plain(name)) for name in wanted]


def without_stem(name: str) -> str:
    """`obs_0`, `Observation[0]` and `s0` all say only that they are column 0."""
    return re.sub(r"^(state_features?|observations?|obs|states?|[os](?=_?\d+$))_?", "", plain(name))
