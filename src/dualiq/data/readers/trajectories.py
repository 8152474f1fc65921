"""HDF5 files with a numbered group per episode, such as ManiSkill's."""

import re
from typing import Any

from dualiq.data.hdf5 import Hdf5
from dualiq.data.log import Log, ReadOptions
from dualiq.data.readers.d4rl import describe, usual_paths
from dualiq.data.readers.episodes import FIELDS, read_episodes
from dualiq.data.readers.grouped import headers, numbered, observation_paths, read_fields
from dualiq.data.readers.naming import NAMING, joined_actions, names_any, sources, with_named


def episode_groups(parent: Hdf5, prefix: str | None = None) -> list[str]:
    """The groups whose names are one prefix and a number, in order."""
    names = parent.names()
    prefixes = {found[1] for name in names if (found := re.fullmatch(r"(\D*)\d+", name))}
    if prefix is not None:
        prefixes &= {prefix}
    if len(prefixes) != 1:
        return []
    groups = numbered(names, prefixes.pop())
    return groups if parent.is_group(groups[0]) else []


def read_trajectories(parent: Hdf5, names: list[str], options: ReadOptions) -> Log:
    first, notes = parent.group(names[0]), list[str]()
    # ManiSkill's demonstrations come with no observations until they are replayed.
    blind = "env_states" in first and not ("obs" in first and first.leaves("obs"))
    if blind and options.observations is None:
        notes.append("There are no observations, so the simulator's states serve as them.")
        paths = usual_paths(first, options.model_copy(update={"observations": ()}), notes)
        paths["observations"] = observation_paths(first, "env_states", options, notes)
    else:
        paths = usual_paths(first, options, notes)
    if names_any(options) or "observations" not in paths:
        paths = with_named(paths, headers(first), options, notes)
    paths = {field: at for field, at in paths.items() if field in FIELDS}
    if "success" in first:
        paths["labels"] = {"success": "success"}
    episodes: list[dict[str, Any]] = read_fields(parent, [(name, paths) for name in names])
    for episode in episodes:
        joined_actions(episode)
        for field in episode.keys() & {"terminals", "timeouts", "dones"}:
            if episode[field].ndim:
                episode[field][:-1] = 0  # a recording goes on after success, and past the limit
        if "terminals" in episode and not episode["terminals"].ndim:
            episode["terminated"] = episode.pop("terminals")
        if "labels" in episode:
            episode["labels"] = {"success": episode["labels"]["success"].any()}
    log = read_episodes(episodes)
    kind = "ManiSkill" if names[0].startswith("traj_") else "a group per episode"
    read = {path.partition("/")[0] for path in sources(paths)}
    log.notes = [*describe(first.names(), read, kind), *notes, *log.notes]
    log.episode_names = [names[number] for number in log.episode_names]
    log.options_used = tuple(role for role in NAMING if role not in ("episode", "start"))
    return log
