"""Robot formats, named arrays, refusals, and agreement with Minari."""

import json
import subprocess
import sys
import zipfile

import gymnasium
import h5py
import minari
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from numpy.testing import assert_allclose, assert_array_equal

import dualiq
import writers
from dualiq import Dataset, DualiqError
from dualiq.sim.recording import Player, record_episode

ACTIONS = np.random.default_rng(0).uniform(-1, 1, (6, 2)).astype("f")
WALK = np.cumsum(np.vstack([[0, 0], ACTIONS]), axis=0, dtype="f")


def assert_aligned(data):
    moves = (data.next_observations - data.observations)[data.has_next]
    assert_allclose(moves, data.actions[data.has_next], atol=1e-6)


@pytest.mark.parametrize("source", ["obs", "obs/agent/qpos", "env_states/actors/cube"])
def test_maniskill_goes_on_after_success(source, tmp_path):
    fields = {source: WALK, "actions": ACTIONS, "truncated": np.arange(6) > 1}
    arrays = {f"traj_{n}/{name}": values for n in (2, 10) for name, values in fields.items()}
    for n in (2, 10):
        arrays[f"traj_{n}/terminated"] = arrays[f"traj_{n}/success"] = np.arange(6) > n
    data = dualiq.load(writers.write_hdf5(tmp_path / "t.h5", arrays))
    assert (data.lengths.tolist(), data.has_next.all()) == ([6, 6], True)
    assert data.terminals[data.last_rows].tolist() == data.labels["success"].tolist() == [1, 0]
    assert_aligned(data)


def test_libero_stores_the_observation_after_each_action(tmp_path):
    fields = {"obs/ee_pos": WALK[1:], "actions": ACTIONS, "rewards": np.arange(6) == 5}
    path = writers.write_hdf5(tmp_path / "a.h5", {f"data/demo_0/{k}": v for k, v in fields.items()})
    with h5py.File(path, "a") as file:
        file["data"].attrs["bddl_file_name"] = "task.bddl"
    data = dualiq.load(path)
    assert (len(data), data.has_next.all(), data.rewards[-1]) == (5, True, 1)
    assert_aligned(data)


def test_isaac_lab_skips_bare_resets_and_terminates_on_success(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for n in range(3):
            file[f"data/demo_{n}/initial_state/robot"] = WALK[:1]
            file[f"data/demo_{n}"].attrs["success"] = n == 1
            if n:
                file[f"data/demo_{n}/obs/x"], file[f"data/demo_{n}/actions"] = WALK[:-1], ACTIONS
    data = dualiq.load(tmp_path / "a.h5")
    assert data.episode_names.tolist() == ["demo_1", "demo_2"]
    assert data.terminals[data.last_rows].tolist() == [True, False]


def test_lerobot_features_of_other_names_with_joints_and_rate(tmp_path):
    (tmp_path / "meta").mkdir()
    (tmp_path / "data").mkdir()
    features = {"state": {"names": {"motors": ["hip", "knee"]}}, "actions": {"names": ["u", "v"]}}
    (tmp_path / "meta/info.json").write_text(json.dumps({"fps": 30, "features": features}))
    columns = {"state": [*WALK[:-1]], "actions": [*ACTIONS], "observation.language": "pick"}
    pd.DataFrame(columns | {"episode_index": 0}).to_parquet(tmp_path / "data/a.parquet")
    data = dualiq.load(tmp_path)
    assert (data.layout.names, data.action_names) == ({"state": ("hip", "knee")}, ("u", "v"))
    assert data.rate == 30
    assert_aligned(data)


@pytest.mark.parametrize("prefix", ["npz", "", "data/demo_0/", "run_1/"])
def test_any_array_can_be_named(prefix, tmp_path):
    arrays = {"seen": WALK[:-1], "arm": ACTIONS[:, 0], "hand": ACTIONS[:, 1], "pay": np.arange(6)}
    if prefix == "npz":
        np.savez(path := tmp_path / "a.npz", **arrays)
    else:
        path = writers.write_hdf5(tmp_path / "a.h5", {prefix + k: v for k, v in arrays.items()})
    data = dualiq.load(path, observations="seen", actions="arm,hand", reward="pay")
    assert data.rewards.tolist() == list(range(6))
    assert_aligned(data)
    with pytest.raises(DualiqError, match=r"seen \[6, 2\].*observations=NAME"):
        dualiq.load(path)


def test_a_flat_file_may_hold_the_last_observation(tmp_path):
    np.savez(tmp_path / "a.npz", obs=WALK, actions=ACTIONS)
    assert_array_equal(dualiq.load(tmp_path / "a.npz").next_observations, WALK[1:])


def test_a_refusal_says_what_the_file_is(tmp_path):
    (tmp_path / "a.hdf5").write_text("version https://git-lfs.github.com/spec/v1\n")
    np.save(tmp_path / "b.npy", WALK)
    for name, member in (("c.pth", "archive/data.pkl"), ("d.zip", "log.csv")):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr(member, "")
    causes = {"a.hdf5": "git lfs pull", "b.npy": "npz", "c.pth": "PyTorch", "d.zip": "unpack"}
    for name, cause in causes.items():
        with pytest.raises(DualiqError, match=cause):
            dualiq.load(tmp_path / name)


class Arm(gymnasium.Env):
    box = spaces.Box(-9, 9, (1,))
    observation_space = spaces.Dict(z=box, arm=spaces.Tuple([box, spaces.Box(-9, 9, (2,))]))
    action_space = box

    def reset(self, seed=None, options=None):
        return {"arm": (np.float32([2]), np.float32([3, 4])), "z": np.float32([1])}, {}

    def step(self, action):
        return self.reset()[0], 0.0, True, False, {}


def test_a_recording_keeps_the_declared_order_and_opens_tuples(tmp_path):
    episode, _ = record_episode(Arm(), Player(lambda *_: np.float32([0.5])), 0, None)
    Dataset.from_episodes([episode]).save(tmp_path / "saved")
    data, observation = dualiq.load(tmp_path / "saved"), Arm().reset()[0]
    assert_array_equal(data.observations[0], spaces.flatten(Arm.observation_space, observation))
    assert data.layout.flatten(observation).tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_minari_keeps_the_declared_order(data_format, tmp_path):
    space = spaces.Dict(z=spaces.Box(-99, 99, (3,)), a=spaces.MultiBinary(2))

    def observe(rows):
        return {"z": rows, "a": np.ones((len(rows), 2), np.int8)}

    source = writers.minari(
        writers.make_episodes([(3, True)]), tmp_path, data_format, observe, space
    )
    assert list(dualiq.load(source).layout.shapes.items()) == [("z", (3,)), ("a", (2,))]


def test_minari_lists_and_extends_what_we_save(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    episode = {"observations": WALK, "actions": ACTIONS, "rewards": np.ones(6)}
    ours = episode | {"labels": {"by": "ann"}, "extras": {"gear": np.arange(6)}}
    Dataset.from_episodes([ours]).save(tmp_path / "lab/walk-v2")
    assert minari.list_local_datasets()["lab/walk-v2"]["dataset_size"] >= 0
    flags = {"terminations": [False] * 6, "truncations": [False] * 5 + [True]}
    minari.load_dataset("lab/walk-v2").update_dataset_from_buffer(
        [EpisodeBuffer(**episode, **flags)]
    )
    data = dualiq.load("lab/walk-v2")
    assert data.labels["by"].tolist() == ["ann", ""]
    assert np.isnan(data.extras["gear"]).tolist() == [False] * 6 + [True] * 6


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on a file's size")
def test_a_full_disk_gives_one_line_and_leaves_nothing(tmp_path):
    program = """
import resource, numpy, dualiq
data = dualiq.Dataset.from_arrays(numpy.ones((900, 9)), numpy.ones(900), time_limit=9)
resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))
try:
    data.save("saved")
except dualiq.DualiqError as error:
    print(error)
""".replace('"saved"', repr(str(tmp_path / "saved")))
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr, list(tmp_path.iterdir())) == (0, "", [])
    assert done.stdout.startswith("cannot write")
