import json
from dataclasses import replace
from importlib.util import find_spec

import gymnasium
import minari
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dualiq
from dualiq import Dataset, DualiqError
from dualiq.methods.imitation.bc import BC
from dualiq.sim.collection import demonstrate
from dualiq.sim.suites import LevelSpec, is_panda, normalised_score, suite_levels, tasks
from problems import dualiq_cli, python, small

needs_panda = pytest.mark.skipif(not find_spec("panda_gym"), reason="needs the extra 'panda'")
TASKS = [pytest.param(task, marks=[needs_panda] * is_panda(task)) for task in tasks()]
# These fall in about one episode in seven, and which ones depends on the processor's rounding.
# The median of 21 episodes is a fall on fewer than one machine in 10,000.
FALLING = ("Ant-v5", "Humanoid-v5")


@pytest.mark.parametrize("task", TASKS)
def test_the_demonstrators_still_earn_their_returns(task):
    transitions = 400 if is_panda(task) else 21_001 if task in FALLING else 9_001
    expert = demonstrate(LevelSpec(task, 0, transitions, 0.0, False), seed=0)
    assert normalised_score(task, np.median(expert.returns[:-1])) == pytest.approx(100, abs=10)


def test_mujoco_leaves_no_log_in_the_working_folder(tmp_path):
    make = "from dualiq.sim.environments import make_environment as m; m('HalfCheetah-v5')"
    python(make, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suite", ["noisy", "biased"])
def test_lower_levels_are_worse_and_follow_from_the_seed(suite):
    # A noisy cheetah scores from 0 to 50, by when it flips over, so the mean needs many episodes.
    level = suite_levels("halfcheetah", suite, sizes=[1, 1, 20_000])[-1]
    assert 10 < normalised_score(level.task, demonstrate(level, seed=0).returns.mean()) < 50
    level = replace(level, transitions=2_000)
    data = demonstrate(level, seed=0)
    assert_array_equal(data.actions, demonstrate(level, seed=0).actions)
    assert not np.array_equal(data.actions, demonstrate(level, seed=1).actions)


@needs_panda
def test_collect_train_and_eval_on_dict_observations(tmp_path):
    done = dualiq_cli("collect", "PandaReach-v3", "--suite", "noisy", "--out", tmp_path / "data")
    folders = sorted((tmp_path / "data").iterdir())
    assert done.returncode == 0, done.stderr
    assert [minari.MinariDataset(f / "data").total_steps for f in folders] == [100, 5_000, 10_000]
    dualiq.train(folders, tmp_path / "run", method="bc", steps=1_000, settings=small(BC))
    done = dualiq_cli("eval", tmp_path / "run", "--env", "PandaReach-v3", "--episodes", 8, "--json")
    result = json.loads(done.stdout)  # PyBullet's own output must not be in it
    assert result["score"] > 50
    assert result["success_rate"] > 0.5


@pytest.fixture(scope="module")
def balancing(tmp_path_factory):
    """A run that clones a known CartPole controller, evaluated as it trains."""
    states = np.random.default_rng(0).normal(size=(2_000, 4)) * [1, 0.5, 0.1, 0.5]
    data = Dataset.from_arrays(states, (states @ [0.1, 0.3, 5, 1] > 0).astype(int))
    out = tmp_path_factory.mktemp("run")
    return dualiq.train(data, out, steps=1_000, settings=small(BC), env="CartPole-v1", episodes=4)


def test_training_with_an_environment_records_a_curve(balancing):
    curve = balancing.evaluations()
    assert [point["step"] for point in curve] == [200, 400, 600, 800, 1_000]
    assert curve[-1]["mean_return"] == 500
    assert curve[-1]["score"] is None  # no other task's references are borrowed


def test_an_environment_registered_by_the_user_reaches_the_workers(balancing):
    spec = gymnasium.spec("CartPole-v1")
    gymnasium.register("OwnPole-v0", spec.entry_point)
    assert dualiq.evaluate(balancing, "OwnPole-v0", episodes=2, max_steps=30)["returns"] == [30, 30]
    with pytest.raises(DualiqError, match="no time limit"):
        dualiq.evaluate(balancing, "OwnPole-v0")


@pytest.mark.parametrize(("env", "message"), [("Acrobot-v1", "does not fit"), ("No-v0", "No-v0")])
def test_a_wrong_environment_is_named(balancing, env, message):
    with pytest.raises(DualiqError, match=message):
        dualiq.evaluate(balancing, env)
