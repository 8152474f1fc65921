"""What a run records about its data, for `score` and `report`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dualiq.data.dataset import Dataset
from dualiq.data.levels import Levels
from dualiq.data.ranking import rank
from dualiq.data.splitting import episode_marks
from dualiq.data.summary import summarise
from dualiq.files import write_json
from dualiq.judging.cross_fitting import cross_fit
from dualiq.judging.episodes import mean_scores
from dualiq.judging.findings import ASSESSMENT_FILE, ASSESSMENT_FORMAT, MIN_GAP, PERCENTILES
from dualiq.judging.suspects import likeliest_levels
from dualiq.methods.parts.termination import TerminationSettings

MANY_SUSPECTS = 0.25
SHOWN = ("name", "episodes", "transitions", "lengths", "returns", "terminated", "warnings")


def assess(run: Path, levels: Levels, termination: str, count: int) -> dict[str, Any]:
    """Cross-fit judges where the data has ranks, or returns that give some.

    The first `count` levels are the user's own ranking, and are checked for suspects.
    """
    record: dict[str, Any] = {
        "format": ASSESSMENT_FORMAT,
        "data": [{key: summary[key] for key in SHOWN} for summary in map(summarise, levels)],
        "judged": [],
        "checked": False,
        "unclear": [],
        "suspects": [],
    }
    if ranked := _ranked(levels):
        judges, imitators = cross_fit(ranked)
        assert judges.folds is not None
        judges.save(run)
        settings = TerminationSettings.model_validate({"termination": termination})
        record["termination"] = settings.decide(ranked)[0].termination
        record["horizon"] = int(ranked.per_episode("lengths").max())
        scores = [judges.step_scores(level) for level in ranked]
        record["judged"] = [
            {
                "name": level.name,
                "mean": float(own.mean()),
                "percentiles": np.percentile(own, PERCENTILES).tolist(),
            }
            for level, own in zip(ranked, scores, strict=True)
        ]
        if ranked is levels and count > 1:
            verdicts = likeliest_levels(levels, count, imitators, judges.folds)
            record |= {"checked": True} | _suspects(levels.datasets[:count], scores, verdicts)
    # Last, because its presence says that the judges are there.
    write_json(run / ASSESSMENT_FILE, record)
    return record


def _ranked(levels: Levels) -> Levels | None:
    if any(level.actions is None for level in levels):
        return None
    if len(levels) > 1:
        return levels
    (only,) = levels
    return Levels(rank(only)) if only.returns is not None and np.ptp(only.returns) > 0 else None


def _suspects(
    levels: Sequence[Dataset], scores: Sequence[np.ndarray], verdicts: Sequence[np.ndarray]
) -> dict[str, Any]:
    means = [mean_scores(level, own) for level, own in zip(levels, scores, strict=False)]
    centres = np.array([np.median(own) for own in means])
    suspects, unclear = [], []
    for number, (level, own, verdict) in enumerate(zip(levels, means, verdicts, strict=True)):
        doubted = verdict != number
        if doubted.mean() > MANY_SUSPECTS:
            # Its imitator may just be poor, so the judges have to agree.
            unclear.append(level.name)
            apart = np.abs(centres[verdict] - centres[number]) > MIN_GAP
            doubted &= apart & (np.abs(own - centres[verdict]) < np.abs(own - centres[number]))
        marks, lengths, names = episode_marks(level), level.lengths, level.episode_names
        suspects += [
            {
                "level": number + 1,
                "episode": str(names[episode]),
                "looks_like": int(verdict[episode]) + 1,
                "length": int(lengths[episode]),
                "mean_step_score": round(float(own[episode]), 4),
                "mark": f"{marks[episode]:016x}",
            }
            for episode in np.flatnonzero(doubted)
        ]
    return {"suspects": suspects, "unclear": unclear}
