"""From a reader's `Log` to checked transitions."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from dualiq.data.actions import resolve_actions
from dualiq.data.arrays import as_rows, numeric, one_per_row
from dualiq.data.chaining import order_notes
from dualiq.data.ends import id_ends, resolve_ends
from dualiq.data.final_rewards import counted
from dualiq.data.labelling import per_row
from dualiq.data.limits import MAX_ROWS, blocks
from dualiq.data.log import Log, ReadOptions
from dualiq.data.spaces import PLAIN, Layout, by_key
from dualiq.data.transitions import Transitions
from dualiq.errors import DualiqError, unknown

Kind = TypeVar("Kind", bound=Transitions)


def is_image(shape: tuple[int, ...]) -> bool:
    """Whether one step's value is a picture: two axes of at least 32."""
    return sum(side >= 32 for side in shape) >= 2


def choose_keys(
    keys: Iterable[str], unusable: Mapping[str, str], options: ReadOptions, notes: list[str]
) -> list[str]:
    """The observation keys to read. `unusable` says why, for those that cannot be."""
    keys = list(keys)
    if options.keys is not None:
        for key in options.keys:
            if key not in keys:
                raise unknown("observation key", key, filter(None, keys))
            if key in unusable:
                raise DualiqError(f"observation {key!r} cannot be used: it is {unusable[key]}.")
        chosen = list(dict.fromkeys(options.keys))
    else:
        chosen = [key for key in keys if key not in unusable]
        notes += [f"Left out {key!r}: it is {reason}." for key, reason in unusable.items()]
    if not chosen:
        reasons = "".join(f" {key or 'It'} is {reason}." for key, reason in unusable.items())
        raise DualiqError(f"there is no state observation to learn from.{reasons}")
    return chosen


def assemble(kind: type[Kind], log: Log, options: ReadOptions, name: str) -> Kind:
    notes = list(log.notes)
    layout = _layout(log, options, notes)
    observations = _flatten(log.observations, layout, "observations", None)
    rows = len(observations)
    if not 0 < rows <= MAX_ROWS:
        raise DualiqError(f"it has {rows:,} transitions; the limits are 1 and {MAX_ROWS:,}.")

    following, jumps = None, np.zeros(rows, bool)
    if log.next_observations is not None:
        following = _flatten(log.next_observations, layout, "next_observations", rows)
        notes += order_notes(log, observations, following)
        jumps = _jumps(observations, following)
    # In rows that mostly chain, a break in the chain is a reset that nothing flagged.
    chained = log.timeouts is None and jumps.mean() < 0.5
    resets = jumps & chained
    if log.episode_ids is None:
        resets[np.cumsum(list(log.files.values()), dtype=int) - 1] = True
    rewards = None if log.rewards is None else one_per_row(log.rewards, "rewards", rows)
    ends = resolve_ends(log, resets, rewards, options)
    last = ends.terminals | ends.timeouts
    source_ends = last if log.episode_ids is None else id_ends(log.episode_ids, rows)

    if following is not None:
        extra_rows = np.flatnonzero(last | jumps)
        extra = following[extra_rows]
    elif log.final_observations is not None:
        extra_rows = np.flatnonzero(source_ends)
        extra_rows = extra_rows if log.has_final is None else extra_rows[log.has_final]
        extra = _flatten(log.final_observations, layout, "last observations", len(extra_rows))
    else:
        extra_rows, extra = np.zeros(0, np.int64), observations[:0]

    actions, action_space, action_notes = (
        (None, None, ["There are no actions."])
        if log.actions is None
        else resolve_actions(log, rows, options)
    )
    source_episode = np.searchsorted(np.flatnonzero(source_ends), np.flatnonzero(last))
    names = log.episode_names
    if names is None and log.episode_ids is not None:
        names = np.ravel(log.episode_ids)[source_ends]
    elif names is None and len(log.files) == last.sum():
        names = list(log.files)
    data = kind(
        name=name,
        layout=layout,
        observations=observations,
        actions=actions,
        action_space=action_space,
        action_names=log.action_names,
        rate=log.rate,
        rewards=None if rewards is None else rewards.astype(np.float32, copy=False),
        terminals=ends.terminals,
        timeouts=ends.timeouts,
        guesses=ends.guesses,
        extra_rows=extra_rows,
        extra_observations=extra,
        labels={key: np.asarray(values)[source_episode] for key, values in log.labels.items()},
        extras={key: per_row(values, key, rows) for key, values in log.extras.items()},
        notes=(*notes, *ends.notes, *action_notes),
        origins=None if names is None else np.ravel(names)[source_episode],
    )
    return counted(data, may_terminate=options.ends != "timeout")


def _layout(log: Log, options: ReadOptions, notes: list[str]) -> Layout:
    try:
        shapes = {key: np.shape(part)[1:] for key, part in by_key(log.observations).items()}
    except ValueError as error:
        raise DualiqError(f"observations are not arrays of one shape: {error}") from error
    images = {key: "an image" for key, shape in shapes.items() if is_image(shape)}
    whole = Layout(shapes, log.column_names, log.readings)
    return whole.with_keys(choose_keys(shapes, images, options, notes))


def _flatten(observations: Any, layout: Layout, name: str, rows: int | None) -> np.ndarray:
    parts, columns = by_key(observations), []
    for key, shape in layout.shapes.items():
        label = name if key == PLAIN else f"{name}[{key!r}]"
        if key not in parts:
            raise DualiqError(f"{label} is missing.")
        part = numeric(parts[key], label, rows)
        if part.shape[1:] != shape:
            raise DualiqError(f"{label} has rows of shape {part.shape[1:]}, not {shape}.")
        rows = len(part)
        columns.append(as_rows(part))
    return columns[0] if len(columns) == 1 else np.concatenate(columns, axis=1)


def _jumps(observations: np.ndarray, following: np.ndarray) -> np.ndarray:
    """Flags on the rows whose next observation is not the following row."""
    jumps = np.zeros(len(observations), bool)
    for block in blocks(len(observations) - 1, observations.shape[1]):
        jumps[block] = (observations[1:][block] != following[block]).any(axis=1)
    return jumps
