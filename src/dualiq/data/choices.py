"""Deciding which action columns are switches or choices, and what values they take."""

import re
from collections.abc import Sequence

import numpy as np

from dualiq.data.limits import MAX_CHOICES, MAX_WIDTH
from dualiq.data.log import Log, ReadOptions
from dualiq.data.names import matches
from dualiq.data.spaces import Choices, Mixed
from dualiq.errors import DualiqError, unknown

SWITCHES = ((0, 1), (-1, 1))
FEW = 10  # more whole values than this are taken for quantities
OFTEN = 5  # how many times the median value of a choice occurs, at least
GLANCE = 1_000  # rows, which rule most columns out without a sort
SHOWN = 12


def resolve_choices(
    actions: np.ndarray, log: Log, options: ReadOptions
) -> tuple[Choices, list[str]]:
    """Each column's values, or none for a number, and notes."""
    width, declared = actions.shape[1], log.action_space
    names = log.action_columns or log.action_names
    stated = declared.choices if isinstance(declared, Mixed) else ((),) * width
    source = "as asked"
    if options.choices is not None or options.discrete:
        columns = range(width) if options.discrete else _named(options.choices or (), names, width)
        choices = tuple(
            (stated[n] or _values(actions[:, n], n)) if n in columns else () for n in range(width)
        )
    elif options.discrete is False:
        choices = ((),) * width
    elif declared is not None or options.action_low or options.action_high:
        choices, source = stated, "as the file declares"
    else:
        choices = tuple(map(_guessed, actions.T))
        source = "going by their values; the option choices, or discrete=false, changes that"
    for n, values in enumerate(choices):
        if values and len(outside := np.setdiff1d(actions[:, n], np.array(values, np.float32))):
            raise DualiqError(f"action {outside[0]:g} is not among column {n}'s declared choices.")
    if (count := sum(map(len, choices))) > MAX_WIDTH:
        raise DualiqError(f"actions have {count:,} choices in all; the limit is {MAX_WIDTH:,}.")
    notes = [f"Switches and choices: {_listed(choices, names)}, {source}."] if count else []
    return choices, notes


def _guessed(column: np.ndarray) -> tuple[float, ...]:
    if (column[:GLANCE] % 1).any():
        return ()
    values, counts = np.unique(column, return_counts=True)
    repeated = 1 < len(values) <= FEW and np.median(counts) >= OFTEN and not (values % 1).any()
    found = tuple((values + 0).tolist())  # adding 0 turns -0.0 into 0.0
    return found if repeated or found in SWITCHES else ()


def _values(column: np.ndarray, number: int) -> tuple[float, ...]:
    if len(values := np.unique(column)) > MAX_CHOICES:
        raise DualiqError(
            f"action column {number} takes {len(values):,} values, and a choice is limited to "
            f"{MAX_CHOICES:,}. Name only the columns that are choices, with the option choices."
        )
    return tuple((values + 0).tolist())


def _named(patterns: Sequence[str], names: Sequence[str], width: int) -> set[int]:
    columns = set()
    for pattern in patterns:
        found = {n for n, name in enumerate(names) if matches(name, pattern)}
        if not found and re.fullmatch(r"-?\d{1,9}", pattern) and -width <= int(pattern) < width:
            found = {int(pattern) % width}
        if not found:
            raise unknown(
                "action column", pattern, [*dict.fromkeys(names), *map(str, range(width))]
            )
        columns |= found
    return columns


def _listed(choices: Choices, names: Sequence[str]) -> str:
    def described(n: int, values: Sequence[float]) -> str:
        short = len(values) <= FEW
        shown = "/".join(f"{value:g}" for value in values) if short else f"{len(values)} values"
        own_name = names and names.count(names[n]) == 1
        return f"{names[n] if own_name else f'action column {n}'} ({shown})"

    columns = [n for n, values in enumerate(choices) if values]
    more = " and more" if len(columns) > SHOWN else ""
    return ", ".join(described(n, choices[n]) for n in columns[:SHOWN]) + more
