"""`dualiq.train`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from dualiq.api.estimation import estimate_return
from dualiq.api.selection import choose_seed
from dualiq.data.dataset import Dataset
from dualiq.data.levels import Levels
from dualiq.data.loading import as_sources, load
from dualiq.data.splitting import hold_out
from dualiq.data.suspicions import ranking_suspicions, suspicions
from dualiq.data.units import in_one_unit
from dualiq.errors import DualiqError
from dualiq.judging import assessment
from dualiq.judging.findings import ranking_warnings, read_assessment
from dualiq.judging.fitting import require_fit
from dualiq.judging.selection import sampled, save_held_out
from dualiq.judging.sorting import sort_into_levels
from dualiq.methods.actor_settings import ActorSettings
from dualiq.methods.choosing import choose_method
from dualiq.methods.contract import Method
from dualiq.methods.registry import find_method
from dualiq.policy.guide import Guide
from dualiq.policy.models import Policy
from dualiq.policy.storage import as_policy
from dualiq.sim.evaluation import Trial, checked_trial, describe
from dualiq.sim.workers import simulator_pool
from dualiq.training.execution import Outcome, enrol, train_and_evaluate
from dualiq.training.folder import RUN_FILE, Run, locked
from dualiq.training.member import Progress, Recipe, seed_list
from dualiq.training.online import online_recipe
from dualiq.training.starting import starts_from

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
    policy: Policy | str | PathLike[str] | None = None,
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
    An online method also learns there, and its `data` may be `[]`. `policy` is the one that
    training starts from, or `gendice` evaluates. `callback` gets each row of metrics, from a
    training thread.
    Raises `DualiqError` if no seed finishes.
    """
    say: Callable[[str], None] = (lambda _: None) if quiet else lambda line: print(line, flush=True)
    seeds, chosen = seed_list(seeds), None if method is None else find_method(method)
    if not 0 <= holdout <= MAX_HOLDOUT:
        raise DualiqError(f"holdout must be from 0 to {MAX_HOLDOUT}, not {holdout}.")
    if chosen and chosen.policy is None and (env or holdout):
        raise DualiqError(f"{chosen.name} gives no policy, so it takes no env or holdout.")
    piled = unranked is not None
    datasets = [load(source) for source in [*as_sources(data), *[unranked] * piled]]
    given, settings = _given_policy(policy, datasets), settings or {}
    trial = None if env is None else Trial(env, episodes, max_steps)
    held: list[Dataset] = []
    with simulator_pool() as simulators:
        if chosen and chosen.needs.environment:
            if holdout or find_levels:
                raise DualiqError(f"{chosen.name} makes its own data: no holdout or find_levels.")
            guide = Guide(given) if given else None
            recipe = online_recipe(
                chosen,
                settings,
                datasets,
                steps,
                trial,
                simulators,
                Path(out),
                guide,
            )
            levels, ranked, reason = recipe.levels, 0, "as asked"
        else:
            levels = _checked(datasets, len(datasets) - piled, say)
            levels, ranked, chosen, reason = _arranged(levels, chosen, piled, find_levels, settings)
            plan = partial(_recipe, chosen, steps, given)
            recipe = plan(settings, levels)
            if holdout:
                recipe, held = _holding_out(recipe, levels, holdout, settings, plan)
        trial = trial and checked_trial(simulators, trial, levels.layout, levels.action_space)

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
            if chosen.policy and not recipe.world:
                lines = _judged(run, levels, held, ranked, assess)
            else:
                lines = _estimates(run, levels) if chosen.needs.policy == "required" else []
    say("\n".join([*lines, f"Saved in {out}."]))
    return run


def _given_policy(
    source: Policy | str | PathLike[str] | None, data: Sequence[Dataset]
) -> Policy | None:
    if source is None:
        return None
    policy = as_policy(source)
    if data:
        require_fit(policy, Levels(data))
    return policy


def _recipe(
    method: Method,
    steps: int | None,
    given: Policy | None,
    settings: Mapping[str, Any],
    levels: Levels,
) -> Recipe:
    if given and issubclass(method.settings, ActorSettings):
        return starts_from(given, method, settings, levels, steps)
    guided = Levels(levels.datasets, Guide(given)) if given else levels
    return Recipe.checked(method, settings, guided, steps)


def _arranged(
    levels: Levels,
    method: Method | None,
    piled: bool,
    find_levels: bool | None,
    settings: Mapping[str, Any],
) -> tuple[Levels, int, Method, str]:
    """The levels to train on, how many of them the user ranked, the method and why it is that."""
    if find_levels is None:
        acting = all(level.actions is not None for level in levels)
        find_levels = piled and len(levels) == 2 and acting and method is None
    if find_levels:
        levels = Levels(sort_into_levels(levels))
    reason, ranked = "as asked", 0 if find_levels else len(levels) - piled
    if method is None:
        method, levels, reason = choose_method(levels, piled and not find_levels, settings)
        reason += ", found in the unranked data" * find_levels
    return levels, ranked, method, reason


def _holding_out(
    recipe: Recipe,
    levels: Levels,
    share: float,
    settings: Mapping[str, Any],
    plan: Callable[..., Recipe],
) -> tuple[Recipe, list[Dataset]]:
    kept, spare = zip(*(hold_out(level, share) for level in levels), strict=True)
    # A lone episode's pieces would misstate what termination means.
    whole = recipe.settings.model_dump(include={"termination"})
    trimmed = plan({**settings, **whole}, Levels(kept))
    sizes = ", ".join(f"{len(part):,} of {len(d):,}" for part, d in zip(spare, levels, strict=True))
    notes = (*(recipe if whole else trimmed).notes, f"Steps held out, by level: {sizes}.")
    return replace(trimmed, notes=notes), sampled(spare)


def _judged(run: Run, levels: Levels, held: list[Dataset], ranked: int, assess: bool) -> list[str]:
    comparable = levels.datasets[0].actions is not None  # else only poor actions are known
    why = comparable and choose_seed(run, held or sampled(levels.datasets), bool(held))
    return [*([why] if why else []), *(_assessed(run, levels, ranked) if assess else [])]


def _estimates(run: Run, levels: Levels) -> list[str]:
    paid = all(level.rewards is not None for level in levels)
    return [
        f"Seed {seed} puts the given policy's return, discounted by {run.settings['discount']}, at "
        f"{estimate_return(run, levels.datasets, seed):.4g}."
        for seed in run.seeds
        if paid and run.status(seed)["state"] == "finished"
    ]


def _assessed(run: Run, levels: Levels, ranked: int) -> list[str]:
    termination = run.settings.get("termination", "auto")
    found = read_assessment(run) or assessment.assess(run.path, levels, termination, ranked)
    count = len(found["suspects"])
    doubts = [f"Episodes that look ranked wrongly: {count:,}. dualiq report lists them."] * (
        count > 0
    )
    return [*doubts, *(f"Warning: {warning}" for warning in ranking_warnings(found))]


def _checked(datasets: Sequence[Dataset], ranked: int, say: Callable[[str], None]) -> Levels:
    """The levels in one unit, once all warnings are said."""
    datasets, conversions = in_one_unit(Levels(datasets).datasets)
    levels = Levels(datasets)
    for warning in [*(f"Warning: {each}" for each in conversions), *_warnings(levels, ranked)]:
        say(warning)
    return levels


def _warnings(levels: Levels, ranked: int) -> list[str]:
    """Those of `inspect`, each once, and any doubt about the order of the first `ranked` levels."""
    found: dict[str, list[str]] = {}
    for number, level in enumerate(levels, 1):
        for warning in suspicions(level):
            found.setdefault(warning, []).append(str(number))
    lines = [f"Warning (level {', '.join(where)}): {warning}" for warning, where in found.items()]
    doubts = ranking_suspicions(levels.datasets[:ranked]) if ranked > 1 else []
    return lines + [f"Warning: {doubt}" for doubt in doubts]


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
