"""Trajectories of the `imitation` library. Their `infos` are pickles, and stay unread."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dualiq.data.log import Log
from dualiq.data.readers.episodes import read_episodes


def read_imitation_folder(files: Sequence[Path]) -> Log:
    """A folder of Arrow files with a row per episode."""
    from dualiq.data.readers.arrow import read_table, to_array

    table = read_table(files)

    def per_episode(name: str) -> list[np.ndarray]:
        return [to_array(row.values) for row in table[name]]

    return from_trajectories(
        observations=per_episode("obs"),
        actions=per_episode("acts"),
        rewards=per_episode("rews") if "rews" in table.column_names else None,
        done=to_array(table["terminal"]),
    )


def from_trajectories(
    observations: list[np.ndarray],
    actions: list[np.ndarray],
    rewards: list[np.ndarray] | None,
    done: np.ndarray,
) -> Log:
    paid = rewards or (None,) * len(actions)
    parts = zip(observations, actions, paid, done, strict=True)
    fields = ("observations", "actions", "rewards", "terminated")
    log = read_episodes([dict(zip(fields, part, strict=True)) for part in parts])
    log.dones, log.terminals = log.terminals, None  # the flag is set on time-outs too
    log.notes.insert(0, "Format: imitation.")
    return log
