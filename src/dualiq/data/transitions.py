"""Logged transitions, in the user's units."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from dualiq.data.spaces import ActionSpace, Layout
from dualiq.errors import DualiqError, unknown

# What is known of an end that was guessed: its episode's length, the time limit that its own
# source showed, and whether anything marks it as more than the end of a recording. 0 is none.
GUESS = np.dtype([("length", np.int32), ("limit", np.int32), ("marked", bool)])


@dataclass(frozen=True, eq=False, repr=False)
class Transitions:
    """A row per action taken, episode after episode. Users know it as `Dataset`.

    An episode's last row has exactly one of `terminals` and `timeouts` set, and no other row has
    either. Most next observations are the following row, so only the others are stored:
    `extra_observations[k]` follows row `extra_rows[k]`.
    """

    name: str
    layout: Layout
    observations: np.ndarray
    actions: np.ndarray | None
    action_space: ActionSpace | None
    rewards: np.ndarray | None
    terminals: np.ndarray
    timeouts: np.ndarray
    extra_rows: np.ndarray
    extra_observations: np.ndarray
    action_names: tuple[str, ...] = ()
    labels: dict[str, np.ndarray] = field(default_factory=dict)  # one value per episode
    notes: tuple[str, ...] = ()  # how the source was read
    origins: np.ndarray | None = None  # each episode's id in the source, if not its place
    rate: float | None = None  # steps a second, where the source says
    ranked_by: str = ""  # the rule that made it a level, if one rule did
    extras: dict[str, np.ndarray] = field(default_factory=dict)  # one value per row
    guesses: np.ndarray | None = None  # a `GUESS` per row, if any end's kind was guessed

    def __len__(self) -> int:
        return len(self.observations)

    def __repr__(self) -> str:
        size = f"{self.episodes} episodes, {len(self)} transitions"
        return f"<{type(self).__name__} {self.name!r}: {size}>"

    @cached_property
    def last_rows(self) -> np.ndarray:
        return np.flatnonzero(self.terminals | self.timeouts)

    @property
    def episodes(self) -> int:
        return len(self.last_rows)

    @property
    def episode_names(self) -> np.ndarray:
        """Each episode's id in the source, or else its place there, from 0."""
        return np.arange(self.episodes) if self.origins is None else self.origins

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.last_rows, prepend=-1)

    @property
    def first_rows(self) -> np.ndarray:
        return self.last_rows - self.lengths + 1

    @property
    def returns(self) -> np.ndarray | None:
        if self.rewards is None:
            return None
        return np.add.reduceat(self.rewards, self.first_rows, dtype=np.float64)

    @property
    def row_guesses(self) -> np.ndarray:
        """`guesses`, or blanks where there are none for these rows."""
        if self.guesses is None or len(self.guesses) != len(self):
            return np.zeros(len(self), GUESS)
        return self.guesses

    @cached_property
    def episode_ids(self) -> np.ndarray:
        return np.repeat(np.arange(self.episodes), self.lengths)

    @cached_property
    def has_next(self) -> np.ndarray:
        known = ~(self.terminals | self.timeouts)
        known[self.extra_rows] = True
        return known

    @cached_property
    def next_observations(self) -> np.ndarray:
        """Built on first use. Where `has_next` is false, the row repeats its own observation."""
        following = self.observations[np.arange(len(self)) + ~(self.terminals | self.timeouts)]
        following[self.extra_rows] = self.extra_observations
        return following

    def select(self, episodes: Any) -> Self:
        """The episodes given by numbers, a slice or a Boolean mask, in that order."""
        try:
            chosen = np.atleast_1d(np.arange(self.episodes)[episodes])
        except IndexError as error:
            raise DualiqError(f"{self.name} has {self.episodes} episodes: {error}") from error
        if not len(chosen):
            raise DualiqError(f"{self.name}: the selection holds no episode.")
        lengths = self.lengths[chosen]
        shifts = self.first_rows[chosen] - (np.cumsum(lengths) - lengths)
        rows = np.arange(lengths.sum()) + np.repeat(shifts, lengths)
        return replace(
            self.take(rows),
            labels={name: values[chosen] for name, values in self.labels.items()},
            origins=self.episode_names[chosen],
        )

    def take(self, rows: np.ndarray) -> Self:
        """These rows, which must run on to the ends of their episodes. Labels are dropped."""
        extra_rows = np.flatnonzero(np.isin(rows, self.extra_rows, kind="table"))
        return replace(
            self,
            observations=self.observations[rows],
            actions=None if self.actions is None else self.actions[rows],
            rewards=None if self.rewards is None else self.rewards[rows],
            terminals=self.terminals[rows],
            timeouts=self.timeouts[rows],
            extra_rows=extra_rows,
            extra_observations=self.extra_observations[
                np.searchsorted(self.extra_rows, rows[extra_rows])
            ],
            extras={name: values[rows] for name, values in self.extras.items()},
            labels={},
            guesses=None if self.guesses is None else self.row_guesses[rows],
        )

    def with_keys(self, keys: Sequence[str]) -> Self:
        """The same data with only these observation keys, in this order."""
        if list(keys) == list(self.layout.shapes):
            return self
        for key in keys:
            if key not in self.layout.shapes:
                raise unknown("observation key", key, filter(None, self.layout.shapes))
        columns = np.r_[tuple(self.layout.columns[key] for key in keys)]
        return replace(
            self,
            layout=self.layout.with_keys(keys),
            observations=self.observations[:, columns],
            extra_observations=self.extra_observations[:, columns],
        )
