"""Recording a policy's own episodes."""

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualiq
from dualiq import Dataset, DualiqError
from problems import dualiq_cli


@pytest.fixture(scope="module")
def planner(tmp_path_factory):
    """A Pendulum run with a history and chunks, so that every action depends on its memory."""
    rng = np.random.default_rng(0)
    data = Dataset.from_arrays(
        rng.normal(size=(200, 3)), rng.uniform(-2, 2, 200), timeouts=np.arange(200) % 20 == 19
    )
    folder = tmp_path_factory.mktemp("planner")
    data.save(folder / "demos")
    settings = {"actor_hidden": [8], "history": 2, "chunk": 6, "play": 3, "head": "mean"}
    dualiq.train(data, folder / "run", method="bc", steps=10, settings=settings, quiet=True)
    return folder / "run"


def replayed(run, data):
    policy, actions = dualiq.load_policy(run), []
    for episode in np.split(data.observations, data.first_rows[1:]):
        policy.reset()
        actions += map(policy, episode)
    return np.array(actions)


def test_rollouts_reset_the_policy_and_follow_from_the_seed(planner):
    # More episodes than parts, and a length that ends in the middle of a chunk.
    first, again, other = (
        dualiq.collect("Pendulum-v1", policy=planner, episodes=20, max_steps=7, seed=seed)[0]
        for seed in (0, 0, 1)
    )
    assert first.lengths.tolist() == [7] * 20 and first.has_next.all()
    assert_allclose(first.actions, replayed(planner, first), atol=1e-5)
    assert_array_equal(first.observations, again.observations)
    assert len({*first.returns, *other.returns}) == 40
    assert "success" not in first.labels  # Pendulum does not say


def test_a_demonstrator_may_have_memory(planner):
    best, _ = dualiq.collect("Pendulum-v1", demonstrator=planner, sizes=[410, 10])
    assert best.episodes == 3
    assert_allclose(best.actions, replayed(planner, best), atol=1e-5)


def test_success_is_the_environments_flag_at_any_step(planner):
    class Flagged(gymnasium.Wrapper):
        def step(self, action):
            seen, *rest, _ = super().step(action)
            return seen, *rest, {"is_success": seen[0] > 0.5}

    gymnasium.register(
        "FlaggedPendulum-v0", lambda: Flagged(gymnasium.make("Pendulum-v1")), max_episode_steps=15
    )
    (data,) = dualiq.collect("FlaggedPendulum-v0", policy=planner, episodes=12)
    high = (data.next_observations[:, 0] > 0.5).reshape(12, 15)
    assert_array_equal(data.labels["success"], high.any(axis=1))
    assert high[:, -1].sum() < high.any(axis=1).sum() < 12


def test_rollouts_that_stop_at_a_reward_are_ranked_behind_the_demonstrations(planner, tmp_path):
    options = ["--episodes", 12, "--max-steps", 20, "--success-at", -1, "--out", tmp_path / "tries"]
    done = dualiq_cli("collect", "Pendulum-v1", "--policy", planner, *options)
    data = dualiq.load(tmp_path / "tries")
    won = data.labels["success"]
    assert f"{won.sum()} successful" in done.stdout
    assert_array_equal(data.terminals, data.rewards >= -1)
    assert_array_equal(won, data.terminals[data.last_rows])

    sets = [planner.parent / "demos", tmp_path / "tries"]
    quick = ["--method", "bc", "--steps", 5, "--no-assess", "--out", tmp_path / "run"]
    done = dualiq_cli("train", *sets, "--rank-by", "success", *quick)
    assert done.returncode == 0, done.stderr
    assert f"Level 2: {sets[1]} [successful] ({won.sum()} episodes" in done.stdout
    assert f"Level 3: {sets[1]} [unsuccessful]" in done.stdout


def test_options_that_would_be_ignored_are_refused(planner):
    with pytest.raises(DualiqError, match="go with a policy"):
        dualiq.collect("Hopper-v5", episodes=3)
    with pytest.raises(DualiqError, match="a policy goes with no"):
        dualiq.collect("Pendulum-v1", policy=planner, sizes=[5])
    with pytest.raises(DualiqError, match="must be finite"):
        dualiq.collect("Pendulum-v1", policy=planner, success_at=float("nan"))
