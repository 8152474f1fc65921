"""`dualiq.train`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from dualiq.data.levels import Levels
from dualiq.data.loading import load
from dualiq.errors import DualiqError
from dualiq.methods.contract import Method
from dualiq.methods.registry import choose_method, find_method
from dualiq.sim.evaluation import Trial, checked_trial, describe
from dualiq.sim.workers import simulator_pool
from dualiq.training.execution import Outcome, enrol, train_and_evaluate
from dualiq.training.folder import RUN_FILE, Run, locked
from dualiq.training.member import Progress, Recipe, seed_list

CURVE_POINTS = 4


def train(
    data: Any,
    out: str | PathLike[str],
    *,
    method: str | Method | None = None,
    steps: int | None = None,
    seeds: int | Iterable[int] = 1,
    settings: Mapping[str, Any] | None = None,
    unranked: Any = None,
    env: str | None = None,
    episodes: int | None = None,
    max_steps: int | None = None,
    callback: Callable[[Progress], None] | None = None,
    quiet: bool = False,
) -> Run:
    """Train on one data set or a list of them, best first. Repeat the call to resume it.

    Each is a `Dataset` or anything that `load` takes. `unranked` data becomes the last level.
    `steps` counts the method's main updates, and `seeds` is a number of seeds or a list of them.
    `env` adds evaluation, over `episodes` of at most `max_steps`. `callback` gets each row of
    metrics, from a training thread. Raises `DualiqError` if no seed finishes.
    """
    say: Callable[[str], None] = (lambda _: None) if quiet else lambda line: print(line, flush=True)
    seeds, chosen = seed_list(seeds), None if method is None else find_method(method)
    sources = [*_sources(data), *([] if unranked is None else [unranked])]
    levels = Levels([load(source) for source in sources])
    reason = "as asked"
    if chosen is None:
        chosen, reason = choose_method(levels, unranked is not None)
    recipe = Recipe.checked(chosen, settings or {}, levels, steps)

    with simulator_pool() as simulators:
        trial = None
        if env is not None:
            trial = checked_trial(
                simulators, Trial(env, episodes, max_steps), levels.layout, levels.action_space
            )
        with locked(Path(out), RUN_FILE):
            members = enrol(recipe, seeds, Path(out), CURVE_POINTS if trial else 0)
            say("\n".join(_introduction(recipe, reason)))
            trials = dict.fromkeys(members, trial)
            outcomes = train_and_evaluate(trials, simulators, quiet=quiet, callback=callback)

    lines = [f"Seed {member.seed} {_described(each)}." for member, each in outcomes.items()]
    if all(outcome.status["state"] == "failed" for outcome in outcomes.values()):
        raise DualiqError(" ".join(lines))
    say("\n".join([*lines, f"Saved in {out}."]))
    return Run(out)


def _sources(data: Any) -> Sequence[Any]:
    return data if isinstance(data, list | tuple) else [data]


def _introduction(recipe: Recipe, reason: str) -> list[str]:
    lines: list[str] = []
    said: set[str] = set()
    for number, level in enumerate(recipe.levels, 1):
        size = f"{level.episodes:,} episodes, {len(level):,} transitions"
        lines.append(f"Level {number}: {level.name} ({size})")
        lines += [f"  {note}" for note in level.notes if note not in said]
        said.update(level.notes)
    return [
        *lines,
        f"Method: {recipe.method.name} ({reason}), {recipe.steps:,} updates.",
        *recipe.notes,
    ]


def _described(outcome: Outcome) -> str:
    if outcome.status["state"] == "failed":
        return f"failed: {outcome.status['reason']}"
    results = [f": {describe(result)}" for result in outcome.evaluations if result["final"]]
    return f"finished in {outcome.status['seconds']:.0f} s{''.join(results)}"
