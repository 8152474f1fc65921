"""A bench's results."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dualiq.bench.planning import Job
from dualiq.errors import DualiqError
from dualiq.training.execution import Outcome


@dataclass(frozen=True)
class Result:
    """One seed of one method on one task. Figures are None if it failed or has no simulator."""

    task: str
    method: str
    seed: int
    state: str
    steps: int = 0
    score: float | None = None  # None too where the task has no reference returns
    mean_return: float | None = None
    success_rate: float | None = None
    seconds: float | None = None
    reason: str = ""
    scored: bool = False  # whether the task has a simulator and reference returns
    own_score: bool = False  # whether the score is the task's own, from 0 to 1
    curve: dict[int, float] = field(default_factory=dict)  # the score, or else the return

    @property
    def value(self) -> float | None:
        return self.mean_return if self.score is None else self.score


def make_result(job: Job, outcome: Outcome, last: int) -> Result:
    """The figures are the mean of the `last` evaluations."""
    task, status, evaluations = job.task, outcome.status, outcome.evaluations
    if job.trial and status["state"] == "finished" and len(evaluations) < last:
        raise DualiqError(
            f"{job.method} on {task.name} has {len(evaluations)} evaluations, not {last}: it was "
            "trained with another curve, or for too few steps."
        )
    if task.random_return is not None and task.expert_return is not None:
        for each in evaluations:
            gain = each["mean_return"] - task.random_return
            each["score"] = 100 * gain / (task.expert_return - task.random_return)

    def recent(key: str) -> Any:
        values = [each[key] for each in evaluations[-last:] if each[key] is not None]
        return float(np.mean(values)) if values and status["state"] == "finished" else None

    return Result(
        task=task.name,
        method=job.method,
        seed=job.member.seed,
        state=status["state"],
        steps=job.member.recipe.steps,
        score=recent("score"),
        mean_return=recent("mean_return"),
        success_rate=recent("success_rate"),
        seconds=status.get("seconds"),
        reason=status.get("reason", ""),
        scored=_has_references(job),
        own_score=bool(job.trial and job.trial.own_score and task.expert_return is None),
        curve={
            each["step"]: each["mean_return"] if each["score"] is None else each["score"]
            for each in evaluations
        },
    )


def _has_references(job: Job) -> bool:
    if job.trial is None:
        return False
    return job.trial.score(0.0) is not None or job.task.expert_return is not None
