"""`Dataset`: transitions, with the ways to make and to save them."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

from dualiq.data.intake import take_in
from dualiq.data.joining import join_datasets, stacked
from dualiq.data.log import Log
from dualiq.data.readers.episodes import read_episodes
from dualiq.data.transitions import Transitions


class Dataset(Transitions):
    """A row per action taken, episode after episode. Make one with `load` or `from_arrays`."""

    @staticmethod
    def from_arrays(
        observations: Any,
        actions: Any = None,
        *,
        next_observations: Any = None,
        rewards: Any = None,
        terminals: Any = None,
        timeouts: Any = None,
        dones: Any = None,
        episode_ids: Any = None,
        extras: Mapping[str, Any] | None = None,
        name: str = "arrays",
        **options: Any,
    ) -> "Dataset":
        """Build a data set from arrays with a row per action. `observations` may be a dict.

        `dones` is for one flag that is set on terminations and time-outs alike. `extras` are
        named columns to rank by, which are not trained on. `options` are those of `load`.
        """
        log = Log(
            observations=observations,
            actions=actions,
            next_observations=next_observations,
            rewards=rewards,
            terminals=terminals,
            timeouts=timeouts,
            dones=dones,
            episode_ids=episode_ids,
            extras=dict({} if extras is None else extras),
        )
        return take_in(Dataset, lambda _: log, name, options)

    @staticmethod
    def from_episodes(
        episodes: Iterable[Mapping[str, Any]], *, name: str | None = None, **options: Any
    ) -> "Dataset":
        """Build a data set from one dict of arrays per episode, with T or T + 1 observations."""
        listed = list(episodes)
        return take_in(Dataset, lambda _: read_episodes(listed), name or "data", options)

    @staticmethod
    def concatenate(datasets: Iterable["Dataset"], *, name: str | None = None) -> "Dataset":
        """One data set of several, with their labels, extras and episode names."""
        return join_datasets(list(datasets), name)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write a Minari data set into a new folder."""
        from dualiq.data.minari_writer import write_minari  # it imports HDF5

        write_minari(self, folder)


def concatenate(datasets: Sequence[Dataset], name: str) -> Dataset:
    """Data sets of one shape, one after another. Labels are dropped."""
    return stacked(datasets, name)
