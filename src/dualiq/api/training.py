"""`dualiq.train`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from dualiq.api.selection import choose_seed
from dualiq.data.dataset import Dataset
from dualiq.data.levels import Levels
from dualiq.data.loading import load
from dualiq.data.splitting import hold_out
from dualiq.errors import DualiqError
from dualiq.judging import assessment
from dualiq.judging.findings import ranking_warnings, read_assessment
from dualiq.judging.selection import sampled, save_held_out
from dualiq.judging.sorting import sort_into_levels
from dualiq.methods.contract import Method
from dualiq.methods.registry import choose_method, find_method
from dualiq.sim.evaluation import Trial, checked_trial, describe
from dualiq.sim.workers import simulator_pool
from dualiq.training.execution import Outcome, enrol, train_and_evaluate
from dualiq.training.folder import RUN_FILE, Run, locked
from dualiq.training.member import Progress, Recipe, seed_list

CURVE_POINTS = 4
MAX_HOLDOUT = 0.5


def train(
    data: Any,
    out: str | PathLike[str],
    *,
    method: str | Method | None = None,
    steps: int | None = None,
    seeds: int | Iterable[int] = 1,
    settings: Mapping[str, Any] | None = None,
    unranked: Any = None,
    find_levels: bool | None = None,
    holdout: float = 0.0,
    assess: bool = True,
    env: str | None = None,
    episodes: int | None = None,
    max_steps: int | None = None,
    callback: Callable[[Progress], None] | None = None,
    quiet: bool = False,
) -> Run:
    """Train on one data set or a list of them, best first. Repeat the call to resume it.

    Each is a `Dataset` or anything that `load` takes. `unranked` data becomes the last level, or is
    sorted into several by `find_levels`, which is the default for one expert set and no `method`.
    `steps` counts the method's main updates, and `seeds` is a number of seeds or a list of them.
    `holdout` is the share of each level to keep for choosing a policy. `assess` trains the judges
    that `score` and the report use. `env` adds evaluation, over `episodes` of at most `max_steps`.
    `callback` gets each row of metrics, from a training thread. Raises `DualiqError` if no seed
    finishes.
    """
    say: Callable[[str], None] = (lambda _: None) if quiet else lambda line: print(line, flush=True)
    seeds, chosen = seed_list(seeds), None if method is None else find_method(method)
    if not 0 <= holdout <= MAX_HOLDOUT:
        raise DualiqError(f"holdout must be from 0 to {MAX_HOLDOUT}, not {holdout}.")
    piled = unranked is not None
    levels = Levels([load(source) for source in [*_sources(data), *[unranked] * piled]])
    if find_levels is None:
        acting = all(level.actions is not None for level in levels)
        find_levels = piled and len(levels) == 2 and acting and chosen is None
    if find_levels:
        levels = Levels(sort_into_levels(levels))
    reason = "as asked"
    if chosen is None:
        chosen, reason = choose_method(levels, piled and not find_levels)
        reason += ", found in the unranked data" * find_levels
    recipe = Recipe.checked(chosen, settings or {}, levels, steps)
    held: list[Dataset] = []
    if holdout:
        kept, spare = zip(*(hold_out(level, holdout) for level in levels), strict=True)
        # A lone episode's pieces would misstate what termination means.
        whole = recipe.settings.model_dump(include={"termination"})
        trimmed = Recipe.checked(chosen, {**(settings or {}), **whole}, Levels(kept), steps)
        sizes = ", ".join(
            f"{len(part):,} of {len(d):,}" for part, d in zip(spare, levels, strict=True)
        )
        notes = (*(recipe if whole else trimmed).notes, f"Steps held out, by level: {sizes}.")
        recipe, held = replace(trimmed, notes=notes), sampled(spare)

    with simulator_pool() as simulators:
        trial = None
        if env is not None:
            trial = checked_trial(
                simulators, Trial(env, episodes, max_steps), levels.layout, levels.action_space
            )
        with locked(Path(out), RUN_FILE):
            members = enrol(recipe, seeds, Path(out), CURVE_POINTS if trial or held else 0)
            say("\n".join(_introduction(recipe, reason)))
            trials = dict.fromkeys(members, trial)
            outcomes = train_and_evaluate(trials, simulators, quiet=quiet, callback=callback)

            lines = [f"Seed {each.seed} {_described(result)}." for each, result in outcomes.items()]
            if all(outcome.status["state"] == "failed" for outcome in outcomes.values()):
                raise DualiqError(" ".join(lines))
            say("\n".join(lines))
            run = Run(out)
            if held:
                save_held_out(run.path, held)
            comparable = levels.datasets[0].actions is not None  # else only poor actions are known
            if comparable and (
                why := choose_seed(run, held or sampled(levels.datasets), bool(held))
            ):
                say(why)
            if assess:
                for line in _assessed(run, levels, 0 if find_levels else len(levels) - piled):
                    say(line)
    say(f"Saved in {out}.")
    return run


def _assessed(run: Run, levels: Levels, ranked: int) -> list[str]:
    termination = run.settings.get("termination", "auto")
    found = read_assessment(run) or assessment.assess(run.path, levels, termination, ranked)
    count = len(found["suspects"])
    doubts = [f"Episodes that look ranked wrongly: {count:,}. dualiq report lists them."] * (
        count > 0
    )
    return [*doubts, *(f"Warning: {warning}" for warning in ranking_warnings(found))]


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
