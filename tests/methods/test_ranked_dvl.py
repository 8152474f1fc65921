"""More data must never hurt: what the default takes from each kind of level."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dualiq
from dualiq import Dataset, DualiqError
from dualiq.data.dataset import concatenate
from dualiq.data.levels import Levels
from dualiq.methods.choosing import choose_method
from dualiq.methods.ranked.ranked_dvl import RANKED_DVL
from dualiq.methods.resolving import resolve
from exporting import check_export
from problems import from_units, homing, homing_expert, homing_levels, homing_score, small


def circling(x, _):
    """Another policy altogether."""
    return 2 * x[:, ::-1] * [1, -1]


def noisy(sigma):
    return lambda x, rng: homing_expert(x) + rng.normal(0, sigma, x.shape)


def aimless(x, rng):
    return rng.uniform(-1, 1, x.shape)


def roles(*levels, **chosen):
    return resolve(RANKED_DVL, chosen, Levels(levels))[0].roles


@settings(max_examples=5)
@given(st.integers(0, 2**16), st.floats(0.2, 3))
def test_a_noisy_expert_is_a_copy_and_other_policies_are_not(seed, sigma):
    acts = [noisy(0), noisy(sigma), circling, aimless]
    levels = [homing(act, 300 if n else 20, seed + n) for n, act in enumerate(acts)]
    assert roles(*levels) == ("lead", "copy", "unused", "unused")
    assert roles(*levels, ignored_levels=[2])[1] == "unused"


@pytest.mark.parametrize("other", [circling, aimless])
def test_much_data_of_another_policy_does_not_hurt(other, tmp_path):
    levels = [homing(noisy(0), 20, 0), homing(other, 500, 1)]
    run, states = dualiq.train(levels, tmp_path, steps=1_000, settings=small(RANKED_DVL)), levels[1]
    assert "Level 2 is another policy" in run.description["notes"][-1]
    misses = from_units(run.policy()(states.observations)) - homing_expert(states.observations)
    assert np.abs(misses).mean() < 0.1


def test_a_best_level_that_is_large_enough_needs_no_copies():
    assert roles(homing(noisy(0), 3_000, 0), homing(noisy(0.5), 300, 1)) == ("lead", "unused")


def test_a_best_level_too_small_to_clone_gives_way_to_one_that_clones_well():
    def level(rows, act):
        states = np.random.default_rng(rows).uniform(-1, 1, (rows, 4))
        return Dataset.from_arrays(states, act(states), action_low=-1, action_high=1)

    def intricate(states):
        return np.sin(9 * states[:, :2])

    second = level(4_000, lambda states: states[:, 2:])
    assert roles(level(40, intricate), second) == ("unused", "lead")
    assert roles(level(40, lambda states: states[:, :2]), second) == ("lead", "unused")


def test_values_find_the_way_back_in_random_steps(tmp_path):
    """The expert is seen only at the goal, so the way there is in the random level alone."""
    rng = np.random.default_rng(0)
    at_goal = rng.normal(0, 0.03, (10, 11, 2))
    wandering = homing(aimless, 600, 1)
    expert = Dataset.from_episodes(
        [{"observations": s, "actions": rng.normal([50, 0], [3, 5e-4], (10, 2))} for s in at_goal]
    )
    chosen = small(RANKED_DVL, critic_steps=3_000)
    run = dualiq.train([expert, wandering], tmp_path / "a", steps=1_500, settings=chosen)
    assert run.settings["roles"] == ["lead", "mined"]
    assert homing_score(run.policy()) > 0.6
    alone = dualiq.train(expert, tmp_path / "b", steps=1_500, settings={"actor_hidden": [32, 32]})
    assert homing_score(alone.policy()) < 0.3


def two_doors(chance_of_right, episodes, seed):
    """Each walk goes left or right for 8 steps. Only those to the right succeed."""
    rng, walks = np.random.default_rng(seed), []
    for side in np.where(rng.random(episodes) < chance_of_right, 1, -1):
        moves = side * rng.uniform(0.6, 1, (8, 1))
        path = np.r_[0, moves.cumsum()][:, None]
        walks.append({"observations": path, "actions": moves, "terminated": side > 0})
    return Dataset.from_episodes(walks, action_low=-1, action_high=1)


def test_values_choose_among_a_sampling_actors_plans(tmp_path):
    chosen = small(RANKED_DVL, head="flow", chunk=4, termination="success")
    levels = [two_doors(0.4, 60, 0), two_doors(0.1, 100, 1)]
    policy = dualiq.train(levels, tmp_path, steps=1_500, settings=chosen).policy()

    def goes_right(controller):
        tried = (replace(policy, controller=replace(controller, seed=n)) for n in range(30))
        return np.mean([each.plan([0.0]).mean() > 0 for each in tried])

    assert goes_right(policy.controller) == 1
    assert goes_right(replace(policy.controller, critic=None, candidates=1)) < 0.6
    check_export(policy, np.array([[0.0], [2.5]]))


def test_training_starts_from_a_given_policy(tmp_path):
    levels, chosen = homing_levels(), {"actor_hidden": (24, 16), "residual": True}
    first = dualiq.train(levels[0], tmp_path / "a", method="bc", steps=1_000, settings=chosen)
    brief = {"steps": 1, "settings": {"reference_steps": 1, "actor_rate": 1e-4}}
    again = dualiq.train(levels, tmp_path / "b", policy=first, **brief)
    assert again.settings["actor_hidden"] == [24, 16]
    assert homing_score(again.policy()) > 0.9
    assert homing_score(dualiq.train(levels, tmp_path / "c", **brief).policy()) < 0.5
    with pytest.raises(DualiqError, match="the given policy differs"):
        dualiq.train(levels, tmp_path / "b", policy=again, **brief)
    with pytest.raises(DualiqError, match="has chunk=1, which training keeps"):
        dualiq.train(levels, tmp_path / "d", policy=first, settings={"chunk": 4})


def paid_by_the_action(act, episodes, seed):
    """The start plays no part in the return."""
    data = homing(act, episodes, seed)
    misses = np.abs(from_units(data.actions) - homing_expert(data.observations)).sum(1) > 0.2
    return replace(data, rewards=-misses.astype("f"))


def test_one_set_with_rewards_is_ranked_where_returns_show_who_acted():
    parts = [paid_by_the_action(noisy(0), 100, 0), paid_by_the_action(circling, 300, 1)]
    mixed = Levels([concatenate(parts, "mixed")])
    method, levels, _ = choose_method(mixed, unranked=False)
    assert (method.name, levels.datasets[0].episodes) == ("ranked-dvl", 100)
    assert choose_method(mixed, False, settings=["optimism"])[0].name == "f-dvl"


def test_returns_that_reflect_circumstances_are_not_taken_for_skill():
    by_return = Levels(dualiq.rank(homing(noisy(0.3), 300, 0), "raw-return"))
    assert choose_method(by_return, unranked=False)[0].name == "f-dvl"
