"""Matching the names that users type with those in their files."""

import re
from fnmatch import fnmatchcase


def plain(name: str) -> str:
    """A name without its case and punctuation: `Obs[0]` and `obs_0` are the same."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def matches(name: str, pattern: str) -> bool:
    return plain(name) == plain(pattern) or fnmatchcase(name.lower(), pattern.lower())
