"""Ranking by return, where returns reflect more than skill."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import dualiq
from dualiq import Dataset
from dualiq.data.circumstances import find_luck, uncontrolled_columns
from dualiq.data.regression import PENALTIES, held_out_errors


def sailing(wind, start, seed=0):
    """A rower's effort sets the speed, and the speed moves the place. The wind only pays."""
    rng, episodes = np.random.default_rng(seed), []
    for number in range(90):
        effort = number % 2 + rng.normal(0, 0.3, 30)
        gusts, origin = np.cumsum(rng.normal(size=31)), rng.normal()
        speed = np.append(0, effort)
        place = origin + np.append(0, np.cumsum(speed[:-1]))
        episodes.append(
            {
                "observations": np.c_[place, speed, gusts],
                "actions": effort,
                "rewards": effort + wind * gusts[:-1] + start * origin,
                "labels": {"skilled": number % 2},
            }
        )
    return Dataset.from_episodes(episodes)


def skilled_share(data, by):
    return dualiq.rank(data, by, levels=2)[0].labels["skilled"].mean()


@pytest.mark.parametrize(("wind", "start"), [(1, 0), (0, 3), (1, 3)])
def test_skill_is_found_beneath_the_wind_and_the_start(wind, start):
    data = sailing(wind, start)
    assert skilled_share(data, "raw-return") < 0.75 < 0.9 < skilled_share(data, "return")
    assert "the means of observation[2])" in dualiq.rank(data)[0].notes[-1]


@given(st.integers(0, 1000))
def test_returns_that_reflect_skill_are_left_alone(seed):
    data = sailing(0, 0, seed)
    assert uncontrolled_columns(data).tolist() == [2]
    assert skilled_share(data, "return") == 1


def test_without_actions_no_column_is_taken_for_weather():
    assert find_luck(replace(sailing(0, 0), actions=None, action_space=None)) is None


def test_a_clock_does_not_explain_away_survival():
    rng, episodes = np.random.default_rng(0), []
    for length in rng.integers(5, 60, 80):
        push, steps = rng.normal(size=length), np.arange(length + 1)
        seen = np.c_[np.append(0, np.cumsum(push)), steps / 7, np.sin(steps / 20)]
        episodes.append({"observations": seen, "actions": push, "rewards": np.ones(length)})
    assert find_luck(Dataset.from_episodes(episodes)) is None


@given(st.integers(0, 1000), st.integers(1, 4))
def test_errors_are_those_of_refitting_without_each_row(seed, width):
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(12, width))
    targets = 3 * inputs[:, 0] + rng.normal(size=12)

    def refitted(row, penalty):
        x, y = np.delete(inputs, row, 0), np.delete(targets, row)
        centred = x - x.mean(axis=0)
        slopes = np.linalg.solve(centred.T @ centred + 12 * penalty * np.eye(width), centred.T @ y)
        return targets[row] - y.mean() - (inputs[row] - x.mean(axis=0)) @ slopes

    tried = [[refitted(row, penalty) for row in range(12)] for penalty in (*PENALTIES, 1e15)]
    best = min(tried, key=np.linalg.norm)
    assert_allclose(held_out_errors(inputs, targets[:, None])[:, 0], best, atol=1e-6)
