from importlib.util import find_spec

import numpy as np
import pytest

import dualiq
from dualiq.sim.drivers import Waypoints
from dualiq.sim.environments import make_environment
from dualiq.sim.recording import record_driver
from dualiq.sim.suites import normalised_score
from problems import dualiq_cli

needs_robotics = pytest.mark.skipif(
    not find_spec("gymnasium_robotics"), reason="needs the extra 'robotics'"
)


def test_the_labelled_episode_is_hidden_among_the_others(tmp_path):
    mixture = ("--mixture", "medium+expert", "--scale", 0.01)
    done = dualiq_cli(
        "collect", "HalfCheetah", "--suite", "hidden-expert", *mixture, "--out", tmp_path
    )
    assert done.returncode == 0, done.stderr
    expert, unranked = (dualiq.load(tmp_path / name) for name in ("expert", "unranked"))
    scores = np.sort(normalised_score("HalfCheetah-v5", unranked.returns))
    assert (expert.episodes, unranked.episodes) == (1, 12)
    assert expert.returns[0] in unranked.returns
    assert np.median(scores[:10]) == pytest.approx(38, abs=6)
    assert scores[10:] == pytest.approx(97, abs=6)


@needs_robotics
def test_the_maze_controller_roams_and_still_earns_its_reference():
    (data,) = dualiq.collect("PointMaze_UMaze", "maze", scale=0.006)
    assert len(data) == 6_000
    assert 0.03 < data.rewards.mean() < 0.3
    with make_environment("PointMaze_Medium-v3") as env:
        best = record_driver(env, Waypoints(env), 12_000, np.random.default_rng(0))
    assert normalised_score("PointMaze_Medium-v3", best.returns.mean()) == pytest.approx(100, abs=8)


@pytest.mark.parametrize(
    ("task", "suite", "options", "message"),
    [
        ("Hopper", "rewarded", {"mixture": "medum"}, "Did you mean 'medium'"),
        ("Humanoid", "rewarded", {}, "unknown task"),
        ("Hopper", "noisy", {"scale": 2}, "takes no mixture or scale"),
        ("Hopper", "hidden-expert", {"scale": 0}, "scale must be"),
    ],
)
def test_a_wrong_request_is_named(task, suite, options, message):
    with pytest.raises(dualiq.DualiqError, match=message):
        dualiq.collect(task, suite, **options)
