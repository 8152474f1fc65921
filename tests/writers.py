"""Writing episodes in each format, with that format's own library where it is light."""

import json
from typing import NamedTuple

import gymnasium
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage


class Episode(NamedTuple):
    observations: np.ndarray  # one more than the actions
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool

    def at_end(self, flag=True):
        return (np.arange(len(self.actions)) == len(self.actions) - 1) & flag


def make_episodes(ends, width=3, discrete=False, seed=0):
    """Each observation and action carries its (episode, step), so a shifted row shows."""
    rng, episodes = np.random.default_rng(seed), []
    for number, (length, terminated) in enumerate(ends):
        observations = rng.normal(size=(length + 1, width)).astype("f")
        observations[:, 0], observations[:, 1] = number, np.arange(length + 1)
        actions = (number + np.arange(length)) % 3 if discrete else observations[:-1, :2] + 0.5
        episodes.append(
            Episode(observations, actions, rng.normal(size=length).astype("f"), terminated)
        )
    return episodes


def flat(episodes):
    def joined(part):
        return np.concatenate([part(episode) for episode in episodes])

    return {
        "observations": joined(lambda e: e.observations[:-1]),
        "next_observations": joined(lambda e: e.observations[1:]),
        "actions": joined(lambda e: e.actions),
        "rewards": joined(lambda e: e.rewards),
        "terminals": joined(lambda e: e.at_end(e.terminated)),
        "timeouts": joined(lambda e: e.at_end(not e.terminated)),
    }


def episode_numbers(episodes):
    return np.repeat(np.arange(len(episodes)), [len(episode.actions) for episode in episodes])


def write_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file[name] = values
    return path


def d4rl(episodes, folder):
    return write_hdf5(folder / "data.hdf5", flat(episodes) | {"metadata/iteration": 3})


def d4rl_without_next(episodes, folder):
    arrays = flat(episodes)
    del arrays["next_observations"]
    return write_hdf5(folder / "data.hdf5", arrays | {"rewards": arrays["rewards"][:, None]})


def npz(episodes, folder):
    np.savez_compressed(folder / "data.npz", **flat(episodes))
    return folder / "data.npz"


def minari(episodes, folder, data_format="hdf5", observe=lambda rows: rows, space=None):
    first = episodes[0]
    space = space or gymnasium.spaces.Box(-np.inf, np.inf, first.observations.shape[1:])
    actions = (
        gymnasium.spaces.Box(-99, 99, (2,))
        if first.actions.ndim > 1
        else gymnasium.spaces.Discrete(3)
    )
    storage = MinariStorage.new(folder / "data", space, actions, data_format=data_format)
    storage.update_episodes(
        EpisodeBuffer(
            observations=observe(e.observations),
            actions=e.actions,
            rewards=e.rewards,
            terminations=e.at_end(e.terminated),
            truncations=e.at_end(not e.terminated),
        )
        for e in episodes
    )
    return folder


def minari_arrow(episodes, folder):
    return minari(episodes, folder, "arrow")


def minari_parquet(episodes, folder):
    return minari(episodes, folder, "parquet")


def robomimic(episodes, folder, masks=None):
    arrays = {f"mask/{name}": np.array(demos, "S") for name, demos in (masks or {}).items()}
    for number, e in enumerate(episodes):
        fields = {"actions": e.actions, "rewards": e.rewards, "dones": np.ones(len(e.actions))}
        for group, rows in (("obs", e.observations[:-1]), ("next_obs", e.observations[1:])):
            fields |= {f"{group}/eef": rows[:, :2], f"{group}/object": rows[:, 2:]}
            fields[f"{group}/camera"] = np.zeros((len(rows), 32, 32, 3), np.uint8)
        arrays |= {f"data/demo_{number}/{name}": values for name, values in fields.items()}
    return write_hdf5(folder / "data.hdf5", arrays)


def d3rlpy_1(episodes, folder):
    arrays = flat(episodes)
    kept = {
        name: arrays[name].astype("f")
        for name in ("observations", "actions", "rewards", "terminals")
    }
    ends = (arrays["terminals"] | arrays["timeouts"]).astype("f")
    extra = {
        "episode_terminals": ends,
        "discrete_action": arrays["actions"].ndim == 1,
        "version": "1.0",
    }
    return write_hdf5(folder / "data.h5", kept | extra)


def d3rlpy_2(episodes, folder):
    arrays = {"version": "2.1", "num_episodes": len(episodes), "columns": ["observations"]}
    for n, e in enumerate(episodes):
        arrays[f"observations_{n}"] = e.observations[:-1]
        arrays[f"actions_{n}"] = e.actions.reshape(len(e.actions), -1)
        arrays[f"rewards_{n}"], arrays[f"terminated_{n}"] = e.rewards[:, None], e.terminated
    return write_hdf5(folder / "data.h5", arrays)


def imitation_npz(episodes, folder, infos=None):
    arrays = flat(episodes)
    np.savez(
        folder / "data.npz",
        obs=np.concatenate([e.observations for e in episodes]),
        acts=arrays["actions"],
        rews=arrays["rewards"],
        infos=np.array([infos or {}]),
        terminal=np.ones(len(episodes), bool),
        indices=np.cumsum([len(e.actions) for e in episodes])[:-1],
    )
    return folder / "data.npz"


def imitation_folder(episodes, folder):
    rows = [
        {
            "obs": e.observations.tolist(),
            "acts": e.actions.tolist(),
            "rews": e.rewards,
            "terminal": True,
        }
        for e in episodes
    ]
    table = pa.Table.from_pylist(rows)
    with pa.ipc.new_stream(folder / "data-00000-of-00001.arrow", table.schema) as stream:
        stream.write(table)
    return folder


def stable_baselines(episodes, folder):
    arrays = flat(episodes)
    np.savez(
        folder / "data.npz",
        obs=arrays["observations"],
        actions=arrays["actions"].reshape(len(arrays["actions"]), -1),
        rewards=arrays["rewards"],
        episode_starts=np.diff(episode_numbers(episodes), prepend=-1) > 0,
    )
    return folder / "data.npz"


def lerobot(episodes, folder, version):
    arrays, numbers = flat(episodes), episode_numbers(episodes)
    table = pa.table(
        {
            "observation.state": list(arrays["observations"]),
            "observation.images.top": [{"bytes": b"\xff", "path": "a"}] * len(numbers),
            "action": list(arrays["actions"]),
            "episode_index": numbers,
            "frame_index": arrays["observations"][:, 1].astype(int),
            "next.reward": arrays["rewards"],
            "next.done": arrays["terminals"] | arrays["timeouts"],
            "next.truncated": arrays["timeouts"],
        }
    )
    (folder / "data/chunk-000").mkdir(parents=True)
    (folder / "meta/episodes").mkdir(parents=True)
    (folder / "meta/info.json").write_text(json.dumps({"codebase_version": version}))
    pq.write_table(pa.table({"length": [1]}), folder / "meta/episodes/file-000.parquet")
    files = numbers if version == "v2.1" else numbers // 4
    for file in np.unique(files):
        pq.write_table(table.filter(files == file), folder / f"data/chunk-000/{file:06}.parquet")
    return folder


def lerobot_2(episodes, folder):
    return lerobot(episodes, folder, "v2.1")


def lerobot_3(episodes, folder):
    return lerobot(episodes, folder, "v3.0")


def frame(episodes, folder=None):
    arrays, columns = flat(episodes), {"episode": episode_numbers(episodes)}
    for stem, name in (
        ("obs", "observations"),
        ("next_obs", "next_observations"),
        ("action", "actions"),
    ):
        rows = arrays[name].reshape(len(arrays[name]), -1)
        columns |= {f"{stem}_{n}": column for n, column in enumerate(rows.T)}
    flags = {
        "reward": arrays["rewards"],
        "terminal": arrays["terminals"],
        "timeout": arrays["timeouts"],
    }
    return pd.DataFrame(columns | flags)


def csv(episodes, folder):
    frame(episodes).to_csv(folder / "data.csv", index=False)
    return folder / "data.csv"


def parquet(episodes, folder):
    frame(episodes).to_parquet(folder / "data.parquet")
    return folder / "data.parquet"


def episode_list(episodes, folder=None):
    return [episode._asdict() for episode in episodes]
