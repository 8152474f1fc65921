"""Hindsight goals, and the methods that learn from them."""

import jax
import numpy as np
import pytest
from scipy.stats import spearmanr

import dualiq
from dualiq import Dataset
from dualiq.data.levels import Levels
from dualiq.methods.contract import Draw
from dualiq.methods.goals.gofar import GOFAR
from dualiq.methods.goals.vip import VIP
from dualiq.networks.shapes import Shapes
from dualiq.training.sampling import draw_rows, gather
from dualiq.training.table import build_table
from exporting import check_export
from problems import homing_levels, small


def walks(episodes, low, high):
    """Random steps of up to 1 along a line, with a goal that never varies."""
    rng, logs = np.random.default_rng(0), []
    for _ in range(episodes):
        moves, places = rng.uniform(-1, 1, 30), [rng.uniform(low, high)]
        for move in moves:
            places.append(np.clip(places[-1] + move, low, high))
        seen = {"achieved_goal": np.c_[places], "desired_goal": np.zeros((31, 1))}
        logs.append({"observations": seen, "actions": moves})
    return Dataset.from_episodes(logs, action_low=-1, action_high=1)


def test_a_goal_is_a_later_observation_of_the_same_episode():
    clock = [
        {"observations": 100.0 * n + np.arange(2 + 3 * n), "rewards": np.zeros(1 + 3 * n)}
        for n in range(4)
    ]
    levels, shapes = (
        Levels([Dataset.from_episodes(clock)]),
        Shapes(1, 0, False, 1),
    )
    (table, (bounds,)), draw = build_table([levels], shapes), Draw(4_000, "pooled", goals=True)
    batch = gather(
        table, bounds, draw, draw_rows(table, bounds, None, draw, jax.random.key(0)), shapes
    )
    scaling = levels.standardiser
    now, goal = (
        np.rint(x / scaling.gain + scaling.mean)[:, 0] for x in (batch.observations, batch.goals)
    )
    times = [episode["observations"] for episode in clock]
    assert set(zip(now, goal, strict=True)) == {
        (a, b) for t in times for a in t for b in t if a < b
    }


def test_gofar_heads_for_any_goal_faster_than_the_logs_did(tmp_path):
    data, settings = walks(300, 100, 108), small(GOFAR, discount=0.9, alpha=0.1, tolerance=0.1)
    policy = dualiq.train(data, tmp_path, method="gofar", steps=2_000, settings=settings).policy()
    asked = {
        "achieved_goal": np.c_[[101, 103, 105, 107]],
        "desired_goal": np.c_[[104, 100, 108, 104]],
    }
    assert (policy(asked)[:, 0] * [1, -1, 1, -1]).min() > 0.4  # cloning with these goals gives 0.2
    check_export(policy, asked)


def test_gofar_names_the_keys_that_it_needs(tmp_path):
    with pytest.raises(dualiq.DualiqError, match="achieved_goal and desired_goal"):
        dualiq.train(homing_levels(), tmp_path, method="gofar")


def test_vip_measures_distance_along_the_way_and_not_across_it(tmp_path):
    """The logs go nearly all the way round a circle, so its two ends look close."""
    rng = np.random.default_rng(0)

    def seen(angles):
        return np.c_[np.cos(angles), np.sin(angles)]

    logs = [{"observations": seen(np.arange(rng.uniform(0, 0.3), 6, 0.3))} for _ in range(100)]
    run = dualiq.train(
        Dataset.from_episodes(logs), tmp_path, method="vip", steps=3_000, settings=small(VIP)
    )
    embedding, way, goal = (
        dualiq.load_representation(run),
        seen(np.arange(0.2, 5.7, 0.3)),
        seen(5.8)[0],
    )
    assert embedding(way).shape == (len(way), 32)
    assert spearmanr(embedding.distance(way, goal), -np.arange(len(way))).statistic > 0.99
    assert (embedding.reward(way[:-1], way[1:], goal) > 0).all()
    with pytest.raises(dualiq.DualiqError, match="no finished policy"):
        run.policy()
