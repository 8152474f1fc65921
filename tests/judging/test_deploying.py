import gymnasium
import imageio.v3 as imageio
import numpy as np
import pytest

import dualiq
from dualiq import Dataset, DualiqError
from dualiq.methods.imitation.bc import BC
from dualiq.methods.ranked.ranked_dvl import RANKED_DVL
from dualiq.sim.video import choose_renderer
from exporting import check_export
from problems import dualiq_cli, python, small


@pytest.fixture(scope="module")
def on_a_ring(tmp_path_factory):
    rng = np.random.default_rng(0)
    angles, grid = (
        rng.uniform(0, 2 * np.pi, 6_000),
        rng.normal(0, 1, (6_000, 1, 1)) * np.ones((2, 3)),
    )
    observations = {"action": np.c_[np.cos(angles), np.sin(angles)], "arm/grid": grid}
    data = Dataset.from_arrays(observations, np.sin(angles))
    return dualiq.train(
        data, tmp_path_factory.mktemp("run"), steps=50, settings=small(BC)
    ), observations


def test_dict_inputs_are_exported_by_key(on_a_ring, tmp_path):
    run, observations = on_a_ring
    check_export(run.policy(), {key: values[:9] for key, values in observations.items()})
    assert dualiq.export(run, tmp_path / "a.onnx") == {
        "inputs": {"action": ["batch", 2], "arm/grid": ["batch", 2, 3]},
        "outputs": {"action_": ["batch", 1]},
    }
    with pytest.raises(DualiqError, match="must end in"):
        dualiq.export(run, run.path / "run.json")


def test_novelty_sees_a_hole_in_the_data(on_a_ring):
    policy, observations = on_a_ring[0].policy(), on_a_ring[1]
    assert 0.97 < (policy.novelty(observations) <= 1).mean() < 1
    assert policy.novelty({"action": [0, 0], "arm/grid": np.zeros((2, 3))}) > 1


def test_exporting_imports_no_jax(on_a_ring, tmp_path):
    code = "import sys, dualiq; dualiq.export(*sys.argv[1:]); print('jax' in sys.modules)"
    assert python(code, on_a_ring[0].path, tmp_path / "a.onnx").strip() == "False"


@pytest.fixture(scope="module")
def pushing(tmp_path_factory):
    """The better level pushes right, and the worse one left."""
    rng = np.random.default_rng(0)
    levels = [
        Dataset.from_arrays(
            rng.normal(0, 0.1, (200, 4)), rng.normal(push, 0.1, 200), action_low=-3, action_high=3
        )
        for push in (1, -1)
    ]
    return dualiq.train(
        levels, tmp_path_factory.mktemp("run"), steps=50, settings=small(RANKED_DVL)
    )


def test_the_wrapper_pays_the_learned_reward(pushing):
    env, reward = (
        dualiq.LearnedReward(gymnasium.make("InvertedPendulum-v5"), pushing),
        dualiq.load_reward(pushing),
    )
    paid = []
    for push in ([1.0], [-1.0]):
        before, _ = env.reset(seed=0)
        _, learned, _, _, info = env.step(np.array(push))
        assert (learned, info["original_reward"]) == (reward(before, push), 1)
        paid.append(learned)
    assert paid[0] > 0.8 > 0.2 > paid[1]


@pytest.mark.skipif(not choose_renderer(), reason="needs OSMesa")
@pytest.mark.parametrize("name", ["a.gif", "a.mp4"])
def test_an_episode_is_filmed(pushing, name, tmp_path):
    trial = ("--env", "InvertedPendulum-v5", "--episodes", 1, "--max-steps", 3)
    done = dualiq_cli("eval", pushing.path, *trial, "--video", tmp_path / name)
    assert done.returncode == 0, done.stderr
    frames = list(imageio.imiter(tmp_path / name))
    assert len(frames) == 3
    assert (frames[0] != frames[-1]).any()
