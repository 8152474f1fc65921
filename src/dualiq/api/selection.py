"""`dualiq.select`, and the choice of a run's seed."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from dualiq.data.dataset import Dataset
from dualiq.data.loading import as_sources
from dualiq.errors import DualiqError, about
from dualiq.files import write_json
from dualiq.judging.fitting import load_for
from dualiq.judging.selection import (
    HELD_OUT_FILE,
    action_scale,
    level_errors,
    load_held_out,
    ranked_error,
    sampled,
)
from dualiq.policy.storage import CHOICE_FILE, POLICY_FILE, load_policy
from dualiq.training.folder import Run


@dataclass(frozen=True)
class Candidate:
    path: Path  # of the policy's file
    error: float
    level_errors: list[float]


def select(runs: Any, data: Any = None, **options: Any) -> list[Candidate]:
    """Rank every seed and snapshot of these runs, and these policy files. The best comes first.

    `data` is data sets that none of them trained on, best first. By default it is what the runs
    held out, which must be the same for all. `options` are those of `load`.
    """
    paths = [Path(run) for run in ([runs] if isinstance(runs, str | PathLike) else runs)]
    files = [file for path in paths for file in _policy_files(path)]
    if not files:
        raise DualiqError("there is no policy to choose from.")
    if data is not None:
        first, given = load_policy(files[0]), as_sources(data)
        if not (levels := sampled([load_for(first, source, **options) for source in given])):
            raise DualiqError("the data has no actions to compare with.")
        return _ranked(files, levels)
    kept = [path / HELD_OUT_FILE for path in paths]
    if not all(file.is_file() and file.read_bytes() == kept[0].read_bytes() for file in kept):
        raise DualiqError(
            "give data that none of the policies trained on, or train every run on the same data "
            "with the same holdout."
        )
    return _ranked(files, load_held_out(paths[0]))


def choose_seed(run: Run, levels: Sequence[Dataset], held_out: bool) -> str | None:
    """Record the seed that `load_policy` is to take, if there are several. Returns the reason."""
    files = {run.folder(seed) / POLICY_FILE: seed for seed in run.seeds}
    if len(finished := [file for file in files if file.exists()]) < 2:
        return None
    ranking = _ranked(finished, levels)
    seed, (best, *_, worst) = files[ranking[0].path], ranking
    basis = "held-out data" if held_out else "the training data"
    reason = (
        f"Seed {seed} is chosen: its actions are the closest to {basis}, with better levels "
        f"counting for more (error {best.error:.4g}; the worst seed's is {worst.error:.4g})."
    ) + ("" if held_out else " That is weak evidence; a holdout gives better.")
    errors = {str(files[candidate.path]): candidate.error for candidate in ranking}
    write_json(run.path / CHOICE_FILE, {"seed": seed, "reason": reason, "errors": errors})
    return reason


def _policy_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    run = Run(path)
    folders = list(map(run.folder, run.seeds))
    patterns = (POLICY_FILE, "snapshots/*.safetensors")
    return [
        file for folder in folders for pattern in patterns for file in sorted(folder.glob(pattern))
    ]


def _ranked(files: Sequence[Path], levels: Sequence[Dataset]) -> list[Candidate]:
    scale, candidates = action_scale(load_policy(files[0])), []
    for file in files:
        with about(file):
            errors = level_errors(load_policy(file), levels, scale)
        candidates.append(Candidate(file, ranked_error(errors), errors))
    return sorted(candidates, key=lambda candidate: candidate.error)
