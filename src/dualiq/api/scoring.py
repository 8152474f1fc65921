"""`dualiq.score`."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from dualiq.data.loading import load
from dualiq.data.splitting import episode_marks
from dualiq.errors import DualiqError
from dualiq.files import write_csv
from dualiq.judging.episodes import episode_scores, mean_scores
from dualiq.judging.findings import read_assessment
from dualiq.judging.judges import UNSEEN, Judges, fitted_to
from dualiq.policy.storage import load_reward, reward_file
from dualiq.training.folder import Run

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Scores:
    """Two tables, as columns. Scores run from 0 to 1, and higher is more like the best level.

    `level` and `looks_like` count from 1, and are 0 for an episode that the run never saw.
    """

    episodes: Columns  # episode, score, mean_step_score, length, level, looks_like, suspect
    steps: Columns  # episode, step, score
    note: str

    def save(self, path: str | PathLike[str], per_step: bool = False) -> None:
        columns = self.steps if per_step else self.episodes
        cells = [c.astype(float).round(4) if c.dtype.kind == "f" else c for c in columns.values()]
        write_csv(
            Path(path), list(columns), zip(*(column.tolist() for column in cells), strict=True)
        )


def score(run: str | PathLike[str], data: Any) -> Scores:
    """Score any data of the run's shape. A training episode gets a judge that did not see it."""
    opened, dataset = Run(run), load(data)
    assessment = read_assessment(opened) or {"judged": [], "suspects": []}
    if assessment["judged"]:
        judges, note = Judges.load(opened.path), "No episode was scored by a model that saw it."
    elif (opened.folder() / reward_file("reference")).exists():
        judges = Judges([load_reward(opened)])
        note = (
            "The run has no judges, so its reference reward was used. That saw the training data."
        )
    else:
        raise DualiqError(
            f"{opened.path} cannot score data. That takes a finished run that was assessed, on "
            "data with actions and with either several levels or returns that differ."
        )
    dataset = fitted_to(dataset, judges.models[0])
    steps = judges.step_scores(dataset)
    means, lengths = mean_scores(dataset, steps), dataset.lengths
    termination = assessment.get("termination") or opened.settings["termination"]
    levels = 1 + (judges.folds.find(dataset)[1] if judges.folds else np.full(len(means), UNSEEN))
    doubted = {int(each["mark"], 16): each["looks_like"] for each in assessment["suspects"]}
    marks = episode_marks(dataset).tolist()
    looks_like = np.array([doubted.get(mark, own) for mark, own in zip(marks, levels, strict=True)])
    return Scores(
        episodes={
            "episode": np.arange(dataset.episodes),
            "score": episode_scores(
                dataset, means, termination, assessment.get("horizon") or lengths.max()
            ),
            "mean_step_score": means,
            "length": lengths,
            "level": levels,
            "looks_like": looks_like,
            "suspect": looks_like != levels,
        },
        steps={
            "episode": dataset.episode_ids,
            "step": np.arange(len(dataset)) - np.repeat(dataset.first_rows, lengths),
            "score": steps,
        },
        note=note,
    )
