from importlib.util import find_spec
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualiq
from dualiq.bench.spec import read_spec
from dualiq.methods.imitation.bc import BC
from dualiq.sim.environments import make_environment
from dualiq.sim.evaluation import FIRST_SEED, Trial, describe
from problems import real_file, small

pytestmark = pytest.mark.skipif(not find_spec("gym_pusht"), reason="needs the extra 'pusht'")
ENV = "gym_pusht/PushT-v0"


def stock(**options):
    return gymnasium.make(f"gym_pusht:{ENV}", **options)


def start_at(env, state):
    """A reset turns the block about its centre of mass, which shifts it; aim off by as much."""
    shift = env.reset(options={"reset_to_state": state})[0] - state
    return env.reset(options={"reset_to_state": state - shift * [0, 0, 1, 1, 0]})[0]


def test_the_quickened_simulator_gives_the_same_steps():
    ours, theirs, rewards = make_environment(ENV), stock(), set()
    rng = np.random.default_rng(0)
    for seed in range(3):
        state, _ = theirs.reset(seed=seed)
        ours.reset(seed=seed)
        for _ in range(100):
            action = np.clip(rng.normal(state[2:4], 80), 0, 512).astype("f")
            state, *outcome, _ = theirs.step(action)
            our_state, *our_outcome, _ = ours.step(action)
            assert_array_equal(our_state, state)
            # The block's parts are a set, so their areas are summed in either order.
            assert_allclose(our_outcome, outcome, atol=1e-12)
            rewards.add(outcome[0])
    assert len(rewards) > 10


def test_the_human_episodes_replay_in_the_simulator():
    data, env = dualiq.load(real_file("pusht.zarr.zip")), make_environment(ENV)
    errors, scores = [], []
    for number in range(0, data.episodes, 10):
        episode = data.select([number])
        assert_allclose(start_at(env, episode.observations[0]), episode.observations[0], atol=1)
        states, rewards, *_ = zip(*map(env.step, episode.actions), strict=True)
        errors.append(np.abs(np.array(states)[:-1, :4] - episode.observations[1:, :4]).max())
        scores.append(max(rewards))
    assert np.mean(np.less(errors, 1)) > 0.9
    assert np.mean(scores) == pytest.approx(0.95, abs=0.02)


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """A bench whose policy runs at the block."""
    folder = tmp_path_factory.mktemp("pusht")
    states = np.random.default_rng(0).uniform(0, [512, 512, 512, 512, 6], (500, 5))
    np.savez(folder / "data.npz", observations=states, actions=states[:, 2:4])
    task = f'name = "pusht"\ndata = ["data.npz"]\nenv = "{ENV}"\nepisodes = 4\nmax_steps = 30'
    (folder / "bench.toml").write_text(f'seeds = 1\nmethods = ["bc"]\n[[tasks]]\n{task}')
    (result,) = dualiq.run_bench(
        folder / "bench.toml", folder / "out", steps=200, settings=small(BC), curve=0
    )
    return folder / "out", result


def test_the_score_is_the_mean_of_each_episodes_greatest_reward(bench):
    run = bench[0] / "runs/pusht/bc/1"
    policy, env, greatest = dualiq.load_policy(run), stock(), []
    for seed in range(FIRST_SEED, FIRST_SEED + 4):
        (state, _), rewards = env.reset(seed=seed), []
        policy.reset()
        for _ in range(30):
            state, reward, *_ = env.step(policy(state))
            rewards.append(reward)
        greatest.append(max(rewards))
    result = dualiq.evaluate(run, ENV, episodes=4, max_steps=30)
    assert 0 < result["score"] == bench[1].score == pytest.approx(np.mean(greatest), abs=0.01)
    assert f"score {result['score']:.3f}, success 0%" in describe(result)


def test_tables_keep_its_score_apart_from_normalised_ones(bench):
    out, result = bench
    for text in (dualiq.write_report(out).read_text(), (out / "results.md").read_text()):
        assert "pusht (own score)" in text
        assert f"{result.score:.3f}, 0% success" in text
        assert "IQM (95%" not in text


def test_the_shipped_definition_plays_a_hundred_episodes():
    (task,) = read_spec(Path(__file__).parents[2] / "benchmarks/pusht.toml").tasks
    assert Trial(task.env, task.episodes).count == 100
