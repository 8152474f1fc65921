"""Environments that take several switches or choices at once."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from dualiq import DualiqError
from dualiq.data.spaces import Continuous, Discrete, Layout, Mixed
from dualiq.sim.environments import check_fit
from dualiq.sim.evaluation import Trial, roll_out
from dualiq.sim.world import World

LAYOUT = Layout({"": (2,)})
SWITCHES, GEARS = spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3], start=[0, -1])
BOTH = Mixed((0, 0), (1, 1), ((0, 1), (0, 1)))


class Panel(gymnasium.Env):
    """Pays for each switch that shows whether its reading is positive."""

    observation_space = spaces.Box(-1, 1, (2,), float)

    def __init__(self, actions):
        self.action_space = actions

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.readings = self.np_random.uniform(-1, 1, 2)
        return self.readings, {}

    def step(self, action):
        assert action.dtype == self.action_space.dtype and self.action_space.contains(action)
        return self.readings, np.sum(action == (self.readings > 0)), False, False, {}


gymnasium.register("Panel-v0", Panel, max_episode_steps=5)


class Operator:
    layout = LAYOUT

    def reset(self, *_, **__):
        pass

    def __call__(self, readings, reward=0):
        return (readings > 0).astype(np.float32)


@pytest.mark.parametrize("space", [SWITCHES, GEARS])
def test_float_actions_reach_the_environment_in_its_own_type(space):
    episodes = roll_out(Trial("Panel-v0", options={"actions": space}), Operator(), [0, 1])
    assert [episode.total_reward for episode in episodes] == [10, 10]


@pytest.mark.parametrize(
    ("space", "fitting", "unfitting"),
    [
        (SWITCHES, BOTH, Continuous((0, 0), (1, 1))),
        (SWITCHES, Mixed((0, 1), (1, 1), ((0, 1), ())), Mixed((0, 0), (1, 1), ((0, 1), ()))),
        (GEARS, BOTH, Mixed.of_counts([2, 3])),
        (spaces.MultiBinary(1), Discrete((0, 1)), BOTH),
        (spaces.Discrete(2), Mixed.of_counts([2]), Discrete((0, 2))),
        (spaces.Box(0, 1, (2,)), BOTH, Discrete((0, 1))),
    ],
)
def test_a_policy_fits_if_the_environment_allows_all_that_it_can_do(space, fitting, unfitting):
    check_fit("Panel-v0", LAYOUT, fitting, None, {"actions": space})
    with pytest.raises(DualiqError, match="does not fit: it takes actions in"):
        check_fit("Panel-v0", LAYOUT, unfitting, None, {"actions": space})


def test_recorded_data_has_the_environments_choices_and_sigma_is_the_random_share():
    world = World(Trial("Panel-v0", options={"actions": GEARS}), LAYOUT)
    clean, noisy, random = (
        world.demonstrate(policy, sigma, 500, [0])
        for policy, sigma in ((Operator(), 0), (Operator(), 0.5), (None, 0))
    )
    assert clean.action_space.choices == ((0, 1), (-1, 0, 1))
    means = [data.rewards.mean() for data in (clean, noisy, random)]
    assert means == pytest.approx([2, 17 / 12, 5 / 6], abs=0.12)
