"""Which of a LeRobot data set's features are what, and the names of their values."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from dualiq.data.log import ReadOptions
from dualiq.data.names import matches
from dualiq.errors import DualiqError

# Names that data sets use, the usual one first. The first that any column has is taken.
OBSERVATIONS = (r"observation\..+", r"(observations?|obs|states?|proprio)([._/].+)?|.+[._]state")
ACTIONS = ("action", "actions", r"actions?[./].+")


def default_columns(
    names: Sequence[str], text: Collection[str], options: ReadOptions, notes: list[str]
) -> dict[str, tuple[str, ...]]:
    """The columns of the roles that the options leave open. `text` are those that hold text."""
    given = [*(options.observations or ()), *(options.actions or ())]
    free = [name for name in names if not any(matches(name, pattern) for pattern in given)]
    defaults = {}
    if options.actions is None and (actions := _first_family(ACTIONS, free)):
        defaults["actions"] = tuple(name for name in actions if name not in text)
    if options.observations is None:
        notes += [f"Left out {n!r}: it is text." for n in _first_family(OBSERVATIONS, [*text])]
        numbers = [name for name in free if name not in text]
        defaults["observations"] = tuple(sorted(_first_family(OBSERVATIONS, numbers)))
        if not defaults["observations"]:
            raise DualiqError(
                "it has only images, or no state observation under a usual name. If any of "
                f"{', '.join(names[:40])} is one, name it with the option observations."
            )
    return defaults


def value_names(feature: Mapping[str, Any], width: int) -> tuple[str, ...]:
    """A name for each of a feature's values, or none. They may be grouped, as under `motors`."""
    names = feature.get("names")
    if isinstance(names, Mapping) and all(isinstance(place, int) for place in names.values()):
        names = sorted(names, key=names.__getitem__)
    elif isinstance(names, Mapping):
        names = list(names.values())
    if not isinstance(names, list):
        return ()
    flat = [name for part in names for name in (part if isinstance(part, list) else [part])]
    usable = all(isinstance(name, str) for name in flat) and len(set(flat)) == len(flat) == width
    return tuple(flat) if usable else ()


def _first_family(patterns: Sequence[str], names: Sequence[str]) -> list[str]:
    families = ([name for name in names if re.fullmatch(pattern, name)] for pattern in patterns)
    return next(filter(None, families), [])
