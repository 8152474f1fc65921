"""`dualiq.evaluate`."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from dualiq.errors import DualiqError
from dualiq.policy.models import Policy
from dualiq.policy.storage import as_policy, load_policy
from dualiq.sim.evaluation import Trial, checked_trial
from dualiq.sim.video import check_video, choose_renderer, film
from dualiq.sim.workers import simulator_pool
from dualiq.training.folder import RUN_FILE, Run


def evaluate(
    run: Policy | str | PathLike[str],
    env: str,
    *,
    episodes: int | None = None,
    max_steps: int | None = None,
    seed: int | None = None,
    video: str | PathLike[str] | None = None,
) -> dict[str, Any]:
    """Roll out a policy, or that of each seed of a run unless `seed` picks one.

    The result's figures are over all those episodes. `seeds` has each seed's own, or its status
    where it has no policy. `video` is a .gif or .mp4 file for the chosen policy's first episode.
    """
    policies, others = _policies(run, seed)
    first = next(iter(policies.values()))
    if video:
        check_video(Path(video))
    with simulator_pool(**(choose_renderer() if video else {})) as pool:
        trial = checked_trial(
            pool, Trial(env, episodes, max_steps), first.layout, first.action_space
        )
        if video:
            film(pool, trial, as_policy(run, seed), Path(video))
        results = {seed: trial.run(pool, policy) for seed, policy in policies.items()}
    overall = dict(next(iter(results.values())))
    for key in ("mean_return", "score", "success_rate", "mean_length"):
        if overall[key] is not None:
            overall[key] = float(np.mean([result[key] for result in results.values()]))
    returns = [value for result in results.values() for value in result["returns"]]
    per_seed = [{"seed": seed, "state": "finished"} | result for seed, result in results.items()]
    pooled = {"episodes": len(returns), "std_return": float(np.std(returns)), "returns": returns}
    return overall | pooled | {"seeds": per_seed + others}


def _policies(
    source: Policy | str | PathLike[str], seed: int | None
) -> tuple[dict[int | None, Policy], list[dict[str, Any]]]:
    if isinstance(source, Policy):
        return {None: source}, []
    if seed is not None or not (Path(source) / RUN_FILE).exists():
        return {seed: load_policy(source, seed)}, []
    run = Run(source)
    statuses = [{"seed": seed} | run.status(seed) for seed in run.seeds]
    finished = [status["seed"] for status in statuses if status["state"] == "finished"]
    if not finished:
        raise DualiqError(f"{run.path} holds no finished policy; its method may give none.")
    others = [status for status in statuses if status["seed"] not in finished]
    return {seed: run.policy(seed) for seed in finished}, others
