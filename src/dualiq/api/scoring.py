"""`dualiq.score`."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from dualiq.data.splitting import episode_marks
from dualiq.errors import DualiqError
from dualiq.files import write_csv
from dualiq.judging.episodes import episode_scores, mean_scores
from dualiq.judging.findings import ranking_warnings, read_assessment
from dualiq.judging.fitting import fitted_to, load_for
from dualiq.judging.judges import UNSEEN, Judges
from dualiq.policy.storage import load_reward, model_file
from dualiq.training.folder import Run

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Scores:
    """Two tables, as columns. Scores run from 0 to 1, and higher is more like the best level.

    `level` and `looks_like` count from 1, and are 0 for an episode that the run never saw.
    """

    episodes: Columns  # episode, score, mean_step_score, length, level, looks_like, suspect
    steps: Columns  # episode, step, score
    notes: list[str]

    def save(self, path: str | PathLike[str], per_step: bool = False) -> None:
        path = Path(path)
        if path.suffix.lower() != ".csv":
            raise DualiqError(f"the file's name must end in .csv, and is {path}.")
        if path.exists() and not _holds_scores(path):
            raise DualiqError(f"{path} exists and holds no scores; choose another file.")
        columns = self.steps if per_step else self.episodes
        cells = [c.astype(float).round(4) if c.dtype.kind == "f" else c for c in columns.values()]
        write_csv(path, list(columns), zip(*(column.tolist() for column in cells), strict=True))


def _holds_scores(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.readline(100).strip()
    return header in (b"", b"episode,step,score") or header.startswith(
        b"episode,score,mean_step_score"
    )


def score(run: str | PathLike[str], data: Any, **options: Any) -> Scores:
    """Score any data of the run's shape. `options` are those of `load`.

    A training episode gets a judge that did not see it.
    """
    opened = Run(run)
    assessment = read_assessment(opened) or {"judged": [], "suspects": [], "unclear": []}
    if assessment["judged"]:
        judges = Judges.load(opened.path)
    elif (opened.folder() / model_file("reference")).exists():
        judges = Judges([load_reward(opened)])
        usual = [each["transitions"] / each["episodes"] for each in opened.description["levels"]]
        assessment |= {"horizon": max(usual), "termination": opened.settings["termination"]}
    else:
        raise DualiqError(
            f"{opened.path} cannot score data. That takes a finished, assessed run on actions with "
            "either several levels or returns that differ. --rank-by makes levels from one file."
        )
    dataset = fitted_to(load_for(judges.models[0], data, **options), judges.models[0])
    steps = judges.step_scores(dataset)
    means, lengths = mean_scores(dataset, steps), dataset.lengths
    levels = 1 + (judges.folds.find(dataset)[1] if judges.folds else np.full(len(means), UNSEEN))
    doubted = {int(each["mark"], 16): each["looks_like"] for each in assessment["suspects"]}
    marks = episode_marks(dataset).tolist()
    looks_like = np.array([doubted.get(mark, own) for mark, own in zip(marks, levels, strict=True)])
    note = "The run has no judges, so this is its reference reward, which saw the training data."
    if judges.folds:
        note = (
            f"{np.count_nonzero(levels):,} of {len(levels):,} match a training episode exactly. "
            "Those were scored by a judge that did not see them, and only those can be suspects."
        )
    return Scores(
        episodes={
            "episode": dataset.episode_names,
            "score": episode_scores(
                dataset, means, assessment["termination"], assessment["horizon"]
            ),
            "mean_step_score": means,
            "length": lengths,
            "level": levels,
            "looks_like": looks_like,
            "suspect": looks_like != levels,
        },
        steps={
            "episode": np.repeat(dataset.episode_names, lengths),
            "step": np.arange(len(dataset)) - np.repeat(dataset.first_rows, lengths),
            "score": steps,
        },
        notes=[note, *(f"Warning: {warning}" for warning in ranking_warnings(assessment))],
    )
