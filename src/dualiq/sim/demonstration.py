"""Ranked data from a user's own demonstrator, in any environment."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace

from dualiq.data.dataset import Dataset
from dualiq.data.limits import MAX_LEVELS, MAX_ROWS
from dualiq.errors import DualiqError
from dualiq.policy.models import Policy
from dualiq.sim.evaluation import Trial, checked_trial
from dualiq.sim.suites import SIZES
from dualiq.sim.world import World

SIGMAS = (0.3, 0.6)


def collect_from(
    policy: Policy,
    env: str,
    sizes: Sequence[int] | None,
    sigmas: Sequence[float] | None,
    seed: int,
    pool: Executor,
) -> list[Dataset]:
    """The demonstrator's own level, then one for each of `sigmas`."""
    sizes = sizes or SIZES
    sigmas = SIGMAS[: len(sizes) - 1] if sigmas is None else sigmas
    if len(sizes) != len(sigmas) + 1:
        raise DualiqError(f"{len(sizes)} sizes need {len(sizes) - 1} sigmas, not {len(sigmas)}.")
    if min(sizes) < 1 or sum(sizes) > MAX_ROWS or len(sizes) > MAX_LEVELS:
        raise DualiqError(f"give at most {MAX_LEVELS} sizes from 1, and {MAX_ROWS:,} in all.")
    if not all(0 <= sigma < float("inf") for sigma in sigmas):
        raise DualiqError("sigmas must be finite, and not negative.")
    world = World(
        checked_trial(pool, Trial(env), policy.layout, policy.action_space), policy.layout
    )
    jobs = [
        pool.submit(world.demonstrate, policy, sigma, size, [seed, number])
        for number, (size, sigma) in enumerate(zip(sizes, [0.0, *sigmas], strict=True))
    ]
    return [replace(job.result(), name=f"level-{n}") for n, job in enumerate(jobs, 1)]
