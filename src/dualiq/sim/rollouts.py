"""A policy's own rollouts as a data set, labelled with their success."""

import math
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace

import numpy as np

from dualiq.data.dataset import Dataset, concatenate
from dualiq.errors import DualiqError
from dualiq.policy.models import Policy
from dualiq.sim.evaluation import FIRST_SEED, Trial, checked_trial
from dualiq.sim.recording import Player, as_dataset, record_episode
from dualiq.sim.world import World

PARTS = 16  # fixed, so that the data does not depend on the number of workers


def collect_rollouts(
    policy: Policy, trial: Trial, success_at: float | None, seed: int, pool: Executor
) -> list[Dataset]:
    if success_at is not None and not math.isfinite(success_at):
        raise DualiqError(f"success_at must be finite, not {success_at}.")
    world = World(checked_trial(pool, trial, policy.layout, policy.action_space), policy.layout)
    # A policy repeats itself from the same start, so no two episodes share a seed.
    seeds = np.random.default_rng(seed).choice(FIRST_SEED, trial.count, replace=False)
    jobs = [
        pool.submit(_roll_out, world, policy, part.tolist(), success_at)
        for part in np.array_split(seeds, min(PARTS, trial.count))
    ]
    parts, flags = zip(*(job.result() for job in jobs), strict=True)
    successes = [flag for part in flags for flag in part]
    known = any(flag is not None for flag in successes)
    labels = {"success": np.array(successes, bool)} if known else {}
    rollouts = concatenate(parts, "rollouts")
    return [replace(rollouts, labels=labels, action_names=policy.action_names)]


def _roll_out(
    world: World, policy: Policy, seeds: list[int], success_at: float | None
) -> tuple[Dataset, list[bool | None]]:
    with closing(world.open()) as opened:
        player, options = opened.seated(Player(policy, policy.reset)), world.trial.reset_options
        played = [
            record_episode(opened.env, player, seed, options, success_at=success_at)
            for seed in seeds
        ]
    # The policy's space, not the environment's: with the demonstrations' bounds and switches, the
    # two train together as the demonstrations did alone.
    data = as_dataset([episode for episode, _ in played], policy.action_space)
    return opened.laid_out(data), [success for _, success in played]
