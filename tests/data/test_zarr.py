import json
import pickle
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import dualiq
from dualiq import DualiqError
from problems import python, real_file

RNG = np.random.default_rng(0)
STATE, ACTION, FORCE = (RNG.normal(size=(20, width)).astype("f") for width in (3, 2, 1))
USUAL = {"state": STATE, "action": ACTION, "force": FORCE, "img": np.ones((20, 32, 32), "u1")}


def write(folder, arrays=USUAL, ends=(8, 20), version=2, **layout):
    root = zarr.open_group(folder / "buffer.zarr", mode="w", zarr_format=version)
    for name, values in arrays.items():
        root.create_array(f"data/{name}", data=values, chunks=(6, *values.shape[1:]), **layout)
    if ends is not None:
        root.create_array("meta/episode_ends", data=np.array(ends))
    return folder / "buffer.zarr"


def zipped(store, top=False):
    inside = (store.parent, store.name) if top else (store,)
    return Path(shutil.make_archive(store, "zip", *inside))


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("pack", [Path, zipped, lambda s: zipped(s, True), lambda s: s.parent])
def test_folders_and_zips_of_both_versions_need_no_options(version, pack, tmp_path):
    data = dualiq.load(pack(write(tmp_path, version=version)))
    assert_array_equal(data.observations, STATE)
    assert_array_equal(data.actions, ACTION)
    assert data.lengths.tolist() == [8, 12]
    assert "Not read: data/force, data/img." in data.notes


def test_shards_are_read(tmp_path):
    store = write(
        tmp_path, {"state": STATE, "action": ACTION[:, [0, 1, 1]]}, version=3, shards=(12, 3)
    )
    assert_array_equal(dualiq.load(zipped(store)).observations, STATE)


@settings(max_examples=10)
@given(st.lists(st.integers(0, 9), min_size=1, max_size=6).filter(any))
def test_episodes_keep_their_lengths(lengths):
    with tempfile.TemporaryDirectory() as folder:
        store = write(Path(folder), {"obs": np.arange(sum(lengths))}, np.cumsum(lengths))
        assert dualiq.load(store).lengths.tolist() == list(filter(None, lengths))


@pytest.mark.parametrize(
    ("options", "shapes"),
    [
        ({"observations": "data/state", "actions": "data/action"}, {"": (3,)}),
        ({"observations": "force", "actions": "action"}, {"": (1,)}),
        ({"keys": "force"}, {"": (1,)}),
        ({"keys": "state,force"}, {"state": (3,), "force": (1,)}),
        ({"observations": "data/force,state"}, {"force": (1,), "state": (3,)}),
        ({"observations": "*"}, {"force": (1,), "state": (3,)}),
    ],
)
def test_one_array_is_a_plain_observation_and_several_are_a_dict(options, shapes, tmp_path):
    layout = dualiq.load(write(tmp_path), **options).layout
    assert list(layout.shapes.items()) == list(shapes.items())


def test_groups_rewards_and_flags_are_found(tmp_path):
    arrays = {"obs/pos": STATE, "obs/force": FORCE, "action": ACTION, "reward": FORCE[:, 0]}
    store = write(tmp_path, arrays | {"done": np.arange(20) == 4}, ends=None)
    data = dualiq.load(zipped(store, top=True))
    assert (data.layout.shapes, data.lengths.tolist()) == ({"force": (1,), "pos": (3,)}, [5, 15])
    assert_array_equal(data.rewards, FORCE[:, 0])
    assert dualiq.load(store, keys="pos").layout.shapes == {"pos": (3,)}
    assert dualiq.load(store, actions="").actions is None


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        (
            {"a": STATE, "b": FORCE, "action": ACTION},
            {},
            r"data/a \[20, 3\], data/b.*observations=",
        ),
        ({"state": STATE, "obs": FORCE}, {}, "observations=NAME"),
        ({"state": STATE, "command": ACTION}, {}, "data/command.*actions=NAME"),
        ({"state": STATE, "action": ACTION[1:]}, {}, "data/action has 19 rows"),
        ({"img": USUAL["img"], "action": ACTION}, {}, "img is an image"),
        (USUAL, {"observations": "data/stat"}, "Did you mean 'data/state'"),
        (USUAL, {"observations": "img"}, "img is an image"),
        (USUAL, {"step": "force"}, "is for tables"),
    ],
)
def test_what_is_unclear_is_named(arrays, options, message, tmp_path):
    with pytest.raises(DualiqError, match=message):
        dualiq.load(write(tmp_path, arrays), **options)


@pytest.mark.parametrize("ends", [None, (8, 19), (8, 10**12), (12, 8, 20), (-1, 20), (2.5, 20), ()])
def test_wrong_episode_ends_are_refused(ends, tmp_path):
    with pytest.raises(DualiqError, match="episode_ends"):
        dualiq.load(write(tmp_path, ends=ends))


@pytest.mark.parametrize("file", ["1.0", ".zarray"])
@pytest.mark.parametrize("damage", [lambda f: f.write_bytes(f.read_bytes()[:20]), Path.unlink])
def test_damage_is_refused(file, damage, tmp_path):
    damage(write(tmp_path) / "data/state" / file)
    with pytest.raises(DualiqError, match="data/state"):
        dualiq.load(tmp_path / "buffer.zarr", observations="data/state")


@pytest.mark.parametrize("codec", [zarr.codecs.BloscCodec(), zarr.codecs.ZstdCodec(), None])
@pytest.mark.parametrize("kept", [0, 10, -4])
def test_a_cut_chunk_is_refused_whatever_packed_it(codec, kept, tmp_path):
    chunk = write(tmp_path, version=3, compressors=codec) / "data/state/c/1/0"
    chunk.write_bytes(chunk.read_bytes()[:kept])
    with pytest.raises(DualiqError, match=r"data/state.* damaged"):
        dualiq.load(zipped(tmp_path / "buffer.zarr"))


def test_chunks_that_a_writer_omitted_are_not_damage(tmp_path):
    resting = ACTION * (np.arange(20) > 8)[:, None].astype("f") + 0
    store = write(tmp_path, {"state": STATE, "action": resting})
    assert not (store / "data/action/0.0").exists()
    assert_array_equal(dualiq.load(store).actions, resting)


def test_unused_arrays_are_never_opened(tmp_path):
    store = write(tmp_path)
    edit(store / "data/img/.zarray", shape=[10**12, 96, 96], compressor={"id": "jpeg2k"})
    assert len(dualiq.load(store)) == 20


@pytest.mark.parametrize("field", ["shape", "chunks"])
def test_a_store_that_declares_too_much_is_refused_with_its_size(field, tmp_path):
    edit(write(tmp_path) / "data/state/.zarray", **{field: [10**9, 10**4]})
    with pytest.raises(DualiqError, match=r"40,000\.0 GB"):
        dualiq.load(tmp_path / "buffer.zarr")


class Tripwire:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


PICKLE = {"name": "numcodecs.pickle", "configuration": {}}


@pytest.mark.parametrize(
    ("version", "changes"),
    [
        (2, {"dtype": "|O", "filters": [{"id": "pickle"}], "compressor": None}),
        (2, {"compressor": {"id": "pickle"}}),
        (3, {"codecs": [PICKLE]}),
        (3, {"codecs": [{"name": "sharding_indexed", "configuration": {"codecs": [PICKLE]}}]}),
    ],
)
def test_nothing_is_unpickled(version, changes, tmp_path):
    state = write(tmp_path, version=version) / "data/state"
    metadata, chunk = (".zarray", "0.0") if version == 2 else ("zarr.json", "c/0/0")
    edit(state / metadata, **changes)
    (state / chunk).write_bytes(pickle.dumps(Tripwire()))
    with pytest.raises(DualiqError, match="never read"):
        dualiq.load(tmp_path / "buffer.zarr")


def test_other_formats_do_not_pay_for_importing_zarr():
    assert "zarr" not in python("import sys, dualiq.data.loading; print(*sys.modules)").split()


def test_the_human_push_t_demonstrations():
    data = dualiq.load(real_file("pusht.zarr.zip"))
    assert (data.episodes, len(data), data.layout.shapes) == (206, 25_650, {"": (5,)})
    assert (data.action_space.width, data.terminals.sum()) == (2, 0)
