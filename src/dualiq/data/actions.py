"""Deciding what kind of actions a data set has, and what their bounds are."""

import numpy as np

from dualiq.data.arrays import as_rows, numeric
from dualiq.data.choices import resolve_choices
from dualiq.data.limits import MAX_CHOICES
from dualiq.data.log import Log, ReadOptions
from dualiq.data.outliers import fences, wild
from dualiq.data.spaces import ActionSpace, Continuous, Discrete, Mixed
from dualiq.errors import DualiqError


def resolve_actions(
    log: Log, rows: int, options: ReadOptions
) -> tuple[np.ndarray, ActionSpace, list[str]]:
    """Actions, their space and notes. The user's word comes first, then the file's."""
    actions = numeric(log.actions, "actions", rows)
    lone_integers = actions.dtype.kind != "f" and actions.size == rows
    discrete = options.discrete
    if options.choices is not None:
        if discrete is not None:
            raise DualiqError("give the option choices or the option discrete, not both.")
        discrete = lone_integers and any(resolve_choices(as_rows(actions), log, options)[0])
    if discrete is None and (options.action_low or options.action_high):
        discrete = False
    if discrete is None and log.action_space is not None:
        discrete = isinstance(log.action_space, Discrete)
    if discrete is None and lone_integers:
        note = "Actions are integers, read as discrete; discrete=false changes that."
        return *_discrete(actions, None), [note]
    if options.discrete and actions.size > rows:
        _require_whole(actions)
    elif discrete:
        return *_discrete(actions, log.action_space), []
    return _columns(as_rows(actions), log, options)


def _require_whole(actions: np.ndarray) -> None:
    if (fractional := (actions % 1).reshape(len(actions), -1).any(axis=1)).any():
        row = fractional.argmax()
        raise DualiqError(
            f"discrete actions are whole numbers, but row {row} is {actions[row]}. "
            "For other values, or only some columns, use the option choices."
        )


def _discrete(actions: np.ndarray, declared: ActionSpace | None) -> tuple[np.ndarray, Discrete]:
    if actions.size != len(actions):
        raise DualiqError(f"discrete actions are one number a row, not shape {actions.shape[1:]}.")
    _require_whole(actions)
    whole = actions.reshape(-1).astype(np.int64)
    values = np.unique(whole)
    if isinstance(declared, Discrete):
        if len(outside := np.setdiff1d(values, declared.values)):
            raise DualiqError(f"action {outside[0]} is not in the declared action space.")
        return whole, declared
    if len(values) > MAX_CHOICES:
        raise DualiqError(
            f"actions take {len(values):,} whole values, and discrete ones are limited to "
            f"{MAX_CHOICES:,}. If they are quantities, read with discrete=false."
        )
    return whole, Discrete(tuple(values.tolist()))


def _columns(
    actions: np.ndarray, log: Log, options: ReadOptions
) -> tuple[np.ndarray, Continuous, list[str]]:
    """Numbers, with any switches and choices among them."""
    bounds, source = _bounds(actions, log.action_space, options)
    choices, notes = resolve_choices(actions, log, options)
    for column, values in enumerate(choices):
        if values:
            bounds[:, column] = values[0], values[-1]
    if (bounds[0] > bounds[1]).any():
        raise DualiqError("a lower action bound is above its upper bound.")
    if not all(choices):
        notes.append(f"Action bounds come from {source}.")
    if (actions.min(axis=0) < bounds[0]).any() or (actions.max(axis=0) > bounds[1]).any():
        share = ((actions < bounds[0]) | (actions > bounds[1])).mean()
        notes.append(f"{share:.2%} of action values lie outside the bounds; training clips them.")
    low, high = map(tuple, bounds.tolist())
    if any(choices):
        return actions, Mixed(low, high, choices), notes
    if options.discrete is None and options.choices is None and (actions == actions.round()).all():
        notes.append("Actions are whole numbers, read as continuous; discrete=true changes that.")
    return actions, Continuous(low, high), notes


def _bounds(
    actions: np.ndarray, declared: ActionSpace | None, options: ReadOptions
) -> tuple[np.ndarray, str]:
    """The lower and the upper bounds, and where they come from."""
    tame = ~wild(actions, fences([actions]))
    seen = np.array(
        [actions.min(0, where=tame, initial=np.inf), actions.max(0, where=tame, initial=-np.inf)]
    )
    bounds, source = seen.copy(), "the data's range"
    if isinstance(declared, Continuous):
        if declared.width != actions.shape[1]:
            raise DualiqError(
                f"actions have {actions.shape[1]} values, but their space has {declared.width}."
            )
        stated = np.array([declared.low, declared.high])
        # Spaces write "unbounded" as infinity or as the largest float.
        if (real := np.abs(stated) < 1e30).any():
            bounds, source = np.where(real, stated, seen), "the file's action space"
    for side, given in enumerate([options.action_low, options.action_high]):
        if given is not None:
            if len(given) not in (1, actions.shape[1]):
                raise DualiqError(f"give 1 or {actions.shape[1]} action bounds, not {len(given)}.")
            bounds[side], source = given, "the options"
    return bounds, source
