"""Arrays with more axes than a row per step: one for episodes, or one for planned actions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dualiq.data.log import Log
from dualiq.data.spaces import by_key

FLAGS = ("terminals", "timeouts", "dones")
MIN_STEPS = 8  # a shorter second axis more likely counts arms or agents
SMOOTHER = 0.7  # time runs along the first axis if values change this much less along it
GLANCE = 64  # entries of each axis, which is enough to tell


def step_axes(observations: tuple[int, ...], others: Mapping[str, tuple[int, ...]]) -> int:
    """How many leading axes count steps, going by the shapes of observations and other fields."""
    if len(observations) < 3 or not others:
        return 1
    for shape in others.values():
        if len(shape) < 2 or np.subtract(observations[:2], shape[:2]).tolist() not in (
            *([0, 0], [0, 1], [1, 0]),
        ):
            return 1
    second = next(iter(others.values()))[1]
    # Rewards and flags have one value a step, so theirs can only be an axis of steps.
    return 2 if second >= (2 if others.keys() - {"actions"} else MIN_STEPS) else 1


def unfolded(log: Log) -> Log:
    """`log` with a row per step, and one action in each."""
    fields = {f: getattr(log, f) for f in ("actions", "rewards", *FLAGS)}
    shapes = {field: _shape(values) for field, values in fields.items() if values is not None}
    observed = list(map(_shape, by_key(log.observations).values()))
    if log.episode_ids is None and observed and all(step_axes(s, shapes) == 2 for s in observed):
        log = _by_episode(log, {field: np.asarray(fields[field]) for field in shapes})
    return _one_action(log) if len(_shape(log.actions)) > 2 and not log.files else log


def _shape(values: Any) -> tuple[int, ...]:
    return tuple(getattr(values, "shape", ()))  # lists are checked later, with a better message


def _by_episode(log: Log, fields: dict[str, np.ndarray]) -> Log:
    observations = {key: np.asarray(part) for key, part in by_key(log.observations).items()}
    first, grid = next(iter(observations.values())), next(iter(fields.values())).shape[:2]
    time_first = first.shape[1] == grid[1] and (first.shape[0] > grid[0] or _time_is_first(first))
    episodes, steps = grid[::-1] if time_first else grid

    def turned(array: Any) -> np.ndarray:
        return np.swapaxes(array, 0, 1) if time_first else np.asarray(array)

    ended = np.zeros((episodes, steps), bool)
    for field in fields.keys() & FLAGS:
        ended |= turned(fields[field]).reshape(episodes, steps) != 0
    # Steps after a flag that never comes down again only pad the episode out.
    staying = np.logical_and.accumulate(ended[:, ::-1], axis=1).sum(axis=1)
    lengths = steps - np.maximum(staying - 1, 0)
    if log.lengths is not None and np.shape(log.lengths) == (episodes,):
        lengths = np.clip(log.lengths, 1, steps).astype(int)
    real = np.arange(steps) < lengths[:, None]

    def rows(array: Any) -> np.ndarray:
        return turned(array)[:, :steps][real]

    axes = (
        f"{steps} steps by {episodes} episodes"
        if time_first
        else f"{episodes} episodes by {steps} steps"
    )
    notes = [*log.notes, f"The arrays' first two axes are read as {axes}."]
    if not real.all():
        notes.append(f"{(~real).sum():,} steps only pad episodes out, and are left out.")
    flat: dict[str, Any] = {field: rows(array) for field, array in fields.items()}
    if log.next_observations is not None:
        flat["next_observations"] = {k: rows(v) for k, v in by_key(log.next_observations).items()}
    elif turned(first).shape[1] > steps:
        ends = np.arange(episodes), lengths
        flat["final_observations"] = {k: turned(v)[ends] for k, v in observations.items()}
    return replace(
        log,
        observations={key: rows(part) for key, part in observations.items()},
        extras={name: rows(v) if np.shape(v)[:2] == grid else v for name, v in log.extras.items()},
        episode_ids=np.repeat(np.arange(episodes), lengths),
        notes=notes,
        **flat,
    )


def _time_is_first(observations: np.ndarray) -> bool:
    sample = observations[:GLANCE, :GLANCE].astype(np.float64)
    if min(sample.shape[:2]) < 2:
        return False
    spread = sample.std(axis=(0, 1))
    along = [np.abs(np.diff(sample, axis=axis)).mean(axis=(0, 1)) for axis in (0, 1)]
    # A column that is the same in every episode, such as a clock, would mislead.
    telling = (along[0] > 0) & (along[1] > 0)
    first, second = ((moves[telling] / spread[telling]).sum() for moves in along)
    return bool(first < SMOOTHER * second)


def _one_action(log: Log) -> Log:
    actions = np.asarray(log.actions)
    shape = actions.shape[1:]
    if log.action_space is not None or sum(side > 1 for side in shape) < 2 or len(actions) < 2:
        return log
    overlap = (actions[:-1, 1] == actions[1:, 0]).reshape(len(actions) - 1, -1).all(axis=1)
    if overlap.mean() > 0.5 and (actions[:, 0] != actions[:, 1]).any():
        note = f"Each row holds the next {shape[0]} actions, so only its first is read."
        return replace(log, actions=actions[:, 0], notes=[*log.notes, note])
    note = (
        f"Actions of shape {shape} are read as one row of {actions[0].size} values. "
        "If they are plans, give only the first step of each."
    )
    return replace(log, actions=actions.reshape(len(actions), -1), notes=[*log.notes, note])
