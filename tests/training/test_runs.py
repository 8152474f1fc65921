import json
import shutil
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tensorboardX.proto.event_pb2 import Event

import dualiq
import writers
from dualiq import Dataset, DualiqError
from dualiq.data.levels import Levels
from dualiq.methods.contract import Draw
from dualiq.methods.imitation.bc import BC
from dualiq.networks.shapes import Shapes
from dualiq.training.sampling import draw_rows, gather
from dualiq.training.table import build_table
from exporting import check_export
from problems import homing_levels, python, small

QUICK = {"method": "bc", "steps": 200, "settings": small(BC)}
STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return dualiq.train(homing_levels(), tmp_path_factory.mktemp("run"), **QUICK)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_fresh_process_acts_identically_without_jax(run):
    code = (
        "import dualiq, sys; print(dualiq.load_policy(sys.argv[1])([0.3, -0.2]).tolist());"
        "assert not {'jax', 'gymnasium', 'h5py', 'pydantic'} & set(sys.modules)"
    )
    assert json.loads(python(code, run.path)) == run.policy()([0.3, -0.2]).tolist()


def test_training_needs_no_simulator(tmp_path):
    homing_levels()[0].save(tmp_path / "data")
    code = (
        "import sys; sys.modules.update(mujoco=None, minari=None, gymnasium=None); import dualiq;"
        "dualiq.train(sys.argv[1] + '/data', sys.argv[1] + '/run', method='bc', steps=2)"
    )
    python(code, tmp_path)
    assert dualiq.Run(tmp_path / "run").status()["state"] == "finished"


def test_one_observation_and_a_batch_agree(run):
    states, policy = np.random.default_rng(0).normal(size=(7, 2)), run.policy()
    assert_allclose([policy(state) for state in states], policy(states), rtol=1e-5, atol=1e-6)
    for bad, message in ((np.zeros(3), r"shape \(3,\)"), ([0, np.nan], "NaN"), ({"a": 1}, "dict")):
        with pytest.raises(DualiqError, match=message):
            policy(bad)


def test_dict_observations_go_by_key(tmp_path):
    flat = homing_levels()[0]
    keyed = {"x": flat.observations[:, 0], "goal": {"y": flat.observations[:, 1:]}}
    policy = dualiq.train(Dataset.from_arrays(keyed, flat.actions), tmp_path, **QUICK).policy()
    assert_array_equal(policy({"goal": {"y": [0.2]}, "other": 1, "x": 0.7}), policy([0.7, 0.2]))
    with pytest.raises(DualiqError, match="lacks 'goal/y'"):
        policy({"x": 0.7})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"steps": 300}, "steps is 200 there and 300 here"),
        ({"seeds": 2}, "seeds is"),
        ({"method": "iql"}, "method is bc there"),
        ({"settings": small(BC, dropout=0.2)}, "dropout is 0.1 there and 0.2 here"),
        ({"data": homing_levels(seed=3)}, "the data of level 1 differs"),
    ],
)
def test_another_run_is_refused_by_name_and_nothing_is_overwritten(run, change, message):
    before = contents(run)
    with pytest.raises(DualiqError, match=message):
        dualiq.train(**{"data": homing_levels(), "out": run.path} | QUICK | change)
    assert contents(run) == before


def test_a_finished_run_is_not_redone(run):
    before = contents(run)
    dualiq.train(homing_levels(), run.path, **QUICK, callback=pytest.fail)
    assert contents(run) == before


def test_methods_refuse_data_that_they_cannot_use(tmp_path):
    states = Dataset.from_arrays(np.eye(3), name="states")
    for method, message in (("bc", "needs actions, and states"), ("subiq", "at least 2 levels")):
        with pytest.raises(DualiqError, match=message):
            dualiq.train(states, tmp_path / "run", method=method)
    assert not (tmp_path / "run").exists()


def test_one_diverging_seed_fails_and_the_others_finish(tmp_path):
    doomed = np.random.default_rng([2, 0]).random()

    def stages(settings, shapes):
        (stage,) = BC.stages(settings, shapes)

        def init(rng, earlier):
            poison = np.float32(np.nan if rng.random() == doomed else 0)
            return jax.tree.map(lambda x: x + poison if x.ndim else x, stage.init(rng, earlier))

        return [replace(stage, init=init)]

    method = replace(BC, name="fragile", stages=stages)
    run = dualiq.train(homing_levels(), tmp_path, **QUICK | {"method": method}, seeds=5)
    assert [run.status(seed)["state"] for seed in range(5)].count("finished") == 4
    assert "diverged by update 100" in run.status(2)["reason"]
    with pytest.raises(DualiqError, match="no finished policy for seed 2"):
        run.policy(2)


def test_metrics_reach_the_file_the_callback_and_tensorboard(tmp_path):
    heard = []
    run = dualiq.train(homing_levels(), tmp_path, **QUICK, callback=heard.append)
    assert [(p.step, p.metrics) for p in heard] == [
        (r["step"], r["metrics"]) for r in run.metrics()
    ]
    records = next(run.folder().glob("events.out.tfevents*")).read_bytes()
    first = Event.FromString(records[12 : 12 + int.from_bytes(records[:8], "little")])
    assert (first.step, first.summary.value[0].tag) == (100, "policy/actor_loss")
    assert first.summary.value[0].simple_value == heard[0].metrics["actor_loss"]


def test_a_prime_number_of_steps_is_trained_exactly(tmp_path):
    run = dualiq.train(homing_levels(), tmp_path, **QUICK | {"steps": 211})
    assert [row["step"] for row in run.metrics()] == [100, 200, 211]


def test_samples_are_whole_transitions_of_the_right_level():
    episodes = writers.make_episodes([(4, True), (6, False), (3, False), (5, True)])
    arrays = writers.flat(episodes[2:])
    del arrays["next_observations"]
    levels = Levels(
        [Dataset.from_arrays(**writers.flat(episodes[:2])), Dataset.from_arrays(**arrays)]
    )
    shapes, draw = Shapes(3, 2, False, 2), Draw(400, window=3)
    table, (bounds,) = build_table([levels], shapes)
    starts = draw_rows(table, bounds, None, Draw(100, "pooled", initial=True), jax.random.key(0))
    assert set(starts.tolist()) == {0, 4, 10, 13}
    batch = gather(
        table, bounds, draw, draw_rows(table, bounds, None, draw, jax.random.key(0)), shapes
    )

    def place(scaled):
        unit = levels.standardiser
        return np.rint(np.moveaxis(scaled / unit.gain + unit.mean, -1, 0)[:2])

    (episode, step), (next_episode, next_step) = map(
        place, (batch.observations, batch.next_observations)
    )
    lacks_next = ((episode == 2) & (step == 2)) | ((episode == 3) & (step == 4))
    assert_array_equal(batch.levels, episode >= 2)
    assert batch.levels.mean() == 0.5
    assert_array_equal([next_episode, next_step], [episode, step + ~lacks_next])
    assert_array_equal(batch.has_backup, ~lacks_next | (episode == 3))
    assert_array_equal(batch.in_episode, step == step[:, :1] + np.arange(3))


def test_what_format_1_stored_still_opens():
    run = dualiq.Run(STORED / "run-1")
    expected = json.loads((STORED / "run-1-actions.json").read_text())
    assert_allclose(run.policy()(expected["observations"]), expected["actions"], rtol=1e-5)
    assert (run.method, run.status()["state"], len(run.metrics())) == ("bc", "finished", 2)
    data = dualiq.load(STORED / "data-1")
    assert (data.observations.tolist(), data.rewards) == ([[1, 2], [3, 4]], None)
    assert data.has_next.tolist() == [True, False]


def test_a_policy_of_format_2_still_acts_as_it_did():
    policy = dualiq.load_policy(STORED / "policy-2.safetensors")
    expected = json.loads((STORED / "policy-2.json").read_text())
    actions = [policy(observation, reward=-1) for observation in expected["observations"]]
    assert_allclose(actions, expected["actions"], rtol=1e-4)
    assert_allclose(policy.novelty(expected["observations"]), expected["novelty"], atol=0.01)


def test_a_newer_format_or_a_damaged_policy_is_refused(run, tmp_path):
    copy = shutil.copytree(run.path, tmp_path / "copy")
    (copy / "run.json").write_text(json.dumps(run.description | {"format": 99}))
    (copy / "seed-0/policy.safetensors").write_bytes(b"half a file")
    with pytest.raises(DualiqError, match="format version 99"):
        dualiq.Run(copy)
    with pytest.raises(DualiqError, match="damaged"):
        dualiq.load_policy(copy)


@pytest.mark.parametrize("name", ["ranked-dvl", "ibc", "decision-transformer", "trail", "choice"])
def test_a_policy_of_format_3_still_acts_as_it_did(name):
    policy = dualiq.load_policy(STORED / f"policies-3/{name}.safetensors")
    expected = json.loads((STORED / "policies-3/expected.json").read_text())[name]
    actions = [policy(observation, reward=-1) for observation in expected["observations"]]
    # In a search, rounding can decide between two candidates that are nearly as good.
    tolerance = (0.02 if name == "ibc" else 1e-4) * np.abs(expected["actions"]).max(0)
    assert (np.abs(np.subtract(actions, expected["actions"])) <= tolerance).all()
    check_export(policy, np.array(expected["observations"]))
    if "rewards" in expected:
        reward = dualiq.load_reward(STORED / "policies-3/reference-reward.safetensors")
        assert_allclose(reward(expected["observations"], actions), expected["rewards"], rtol=1e-3)
