"""Random episodes, written in each format, come back as the same transitions."""

import json
import tempfile
from pathlib import Path

import gymnasium
import h5py
import minari
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import dualiq
import writers
from writers import flat, make_episodes

# For each format: whether it keeps last observations, and whether it tells how episodes end.
FORMATS = {
    writers.d4rl: (True, True),
    writers.d4rl_without_next: (False, True),
    writers.npz: (True, True),
    writers.minari: (True, True),
    writers.minari_arrow: (True, True),
    writers.minari_parquet: (True, True),
    writers.robomimic: (True, False),
    writers.d3rlpy_1: (False, True),
    writers.d3rlpy_2: (False, True),
    writers.imitation_npz: (True, False),
    writers.imitation_folder: (True, False),
    writers.stable_baselines: (False, False),
    writers.lerobot_2: (False, True),
    writers.lerobot_3: (False, True),
    writers.csv: (True, True),
    writers.parquet: (True, True),
    writers.frame: (True, True),
    writers.episode_list: (True, True),
}
random_episodes = st.builds(
    make_episodes,
    st.lists(st.tuples(st.integers(1, 6), st.booleans()), min_size=1, max_size=12),
    width=st.integers(3, 12),
    discrete=st.booleans(),
    seed=st.integers(0, 99),
)
SOME = make_episodes([(4, True), (6, False), (3, True)] * 4)


def assert_holds(data, episodes, has_last=True, has_ends=True):
    expected = flat(episodes)
    last = expected["terminals"] | expected["timeouts"]
    for field in ("observations", "actions", "rewards", *(["terminals", "timeouts"] * has_ends)):
        assert_array_equal(getattr(data, field), expected[field])
    assert data.actions.dtype.kind == expected["actions"].dtype.kind
    assert_array_equal(data.episode_ids, writers.episode_numbers(episodes))
    assert_array_equal(data.has_next, ~last | has_last)
    known = data.has_next
    assert_array_equal(data.next_observations[known], expected["next_observations"][known])
    assert_array_equal(
        data.next_observations[:, 0], data.observations[:, 0]
    )  # never across a reset


@pytest.mark.parametrize("write", FORMATS, ids=lambda write: write.__name__)
@settings(max_examples=12)
@given(random_episodes)
def test_every_row_lines_up(write, episodes):
    with tempfile.TemporaryDirectory() as folder:
        assert_holds(dualiq.load(write(episodes, Path(folder))), episodes, *FORMATS[write])


@given(random_episodes, st.sampled_from([writers.d4rl, writers.d4rl_without_next]))
def test_saving_loses_nothing(episodes, write):
    with tempfile.TemporaryDirectory() as folder:
        dualiq.load(write(episodes, Path(folder))).save(f"{folder}/saved")
        assert_holds(dualiq.load(f"{folder}/saved"), episodes, *FORMATS[write])


def test_saving_keeps_missing_rewards_key_order_and_labels(tmp_path):
    observations = {"z": np.ones((3, 2)), "goal": {"x": np.arange(3)}}
    data = dualiq.load([{"observations": observations, "actions": [5, 9], "labels": {"by": "a"}}])
    data.save(tmp_path / "saved")
    again = dualiq.load(tmp_path / "saved")
    assert again.rewards is None
    assert (again.action_space, again.labels["by"].tolist()) == (data.action_space, ["a"])
    assert list(again.layout.shapes) == ["z", "goal/x"]
    assert_array_equal(again.next_observations, data.next_observations)
    with pytest.raises(dualiq.DualiqError, match="already exists"):
        data.save(tmp_path / "saved")


def test_minari_reads_what_we_write_and_we_find_it_by_id(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    dualiq.load(writers.episode_list(SOME)).save(tmp_path / "ours-v0")
    for theirs, ours in zip(minari.load_dataset("ours-v0"), SOME, strict=True):
        assert_array_equal(theirs.observations, ours.observations)
        assert theirs.terminations[-1] == ours.terminated
    assert_holds(dualiq.load("ours-v0"), SOME)


def test_old_and_unknown_minari_metadata_is_no_obstacle(tmp_path):
    path = writers.minari(SOME, tmp_path) / "data/metadata.json"
    spec = json.dumps({"id": "Gone-v0", "entry_point": "no_such_module:Env"})
    metadata = json.loads(path.read_text()) | {"minari_version": "9.9", "new": 1, "env_spec": spec}
    path.write_text(json.dumps(metadata))
    assert_holds(dualiq.load(tmp_path), SOME)
    path.unlink()
    with h5py.File(tmp_path / "data/main_data.hdf5", "a") as file:
        file.attrs.update(metadata)
    assert dualiq.load(tmp_path).action_space.low == (-99, -99)


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_minari_images_are_left_out_by_name(data_format, tmp_path):
    box = gymnasium.spaces.Box
    space = gymnasium.spaces.Dict(
        camera=box(0, 255, (32, 32, 3), np.uint8), state=box(-99, 99, (3,))
    )

    def observe(rows):
        return {"camera": np.zeros((len(rows), 32, 32, 3), np.uint8), "state": rows}

    data = dualiq.load(writers.minari(SOME, tmp_path, data_format, observe, space))
    assert_holds(data, SOME)
    assert "Left out 'camera': it is an image." in data.notes


def test_keys_are_chosen_by_name(tmp_path):
    path = writers.robomimic(SOME, tmp_path)
    data = dualiq.load(path, keys=["object", "eef"])
    assert_array_equal(data.observations, flat(SOME)["observations"][:, [2, 0, 1]])
    with pytest.raises(dualiq.DualiqError, match="Did you mean 'object'"):
        dualiq.load(path, keys=["objects"])
    with pytest.raises(dualiq.DualiqError, match="'camera' cannot be used: it is an image"):
        dualiq.load(path, keys=["camera"])


def test_isaac_lab_has_success_but_no_rewards(tmp_path):
    arrays = {}
    for n, episode in enumerate(SOME[:2]):
        fields = {"actions": episode.actions, "obs/actions": episode.actions, "states/a": [1]}
        fields["obs/joints"] = episode.observations[:-1]
        arrays |= {f"data/demo_{n}/{name}": values for name, values in fields.items()}
    with h5py.File(writers.write_hdf5(tmp_path / "isaac.hdf5", arrays), "a") as file:
        file["data"].attrs["total"] = 999
        file["data/demo_0"].attrs["success"], file["data/demo_1"].attrs["success"] = False, True
    data = dualiq.load(tmp_path / "isaac.hdf5")
    assert (len(data), data.rewards, list(data.layout.shapes)) == (10, None, ["joints"])
    assert [level.lengths.tolist() for level in dualiq.rank(data, "success")] == [[6], [4]]


def test_the_content_decides_the_reader_not_the_name(tmp_path):
    for write in (writers.d4rl, writers.npz, writers.parquet, writers.csv):
        assert_holds(dualiq.load(write(SOME, tmp_path).rename(tmp_path / "log.bin")), SOME)


def test_other_spellings_are_read_and_the_rest_is_named(tmp_path):
    np.savez(tmp_path / "a.npz", obs=np.eye(4), action=np.eye(4), truncated=[0, 1, 0, 1], extra=[1])
    data = dualiq.load(tmp_path / "a.npz")
    assert (data.episodes, data.actions.shape) == (2, (4, 4))
    assert "Not read: extra." in data.notes


def test_odd_keys_are_saved_whole_or_refused(tmp_path):
    dualiq.Dataset.from_arrays({"finger_index_1": [1, 2]}, [0.5, 1]).save(tmp_path / "a")
    assert list(dualiq.load(tmp_path / "a").layout.shapes) == ["finger_index_1"]
    with pytest.raises(dualiq.DualiqError, match="'/joint'"):
        dualiq.Dataset.from_arrays({"/joint": [1, 2]}, [0.5, 1]).save(tmp_path / "b")
