"""The `dualiq` command. Each command imports what it needs, which keeps `--help` quick."""

import errno
import io
import re
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer
from typer.core import TyperCommand

import dualiq
from dualiq.cli import deploying
from dualiq.cli.options import Episodes, Json, MaxSteps, RankBy, Read, Seed, Set, Steps, pairs
from dualiq.cli.printing import print_fields, print_json, print_summary, print_table
from dualiq.errors import DualiqError

app = Typer(
    help=dualiq.__doc__,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(deploying.app)


def main() -> None:
    # Job schedulers stop a process with SIGTERM; treat it as Ctrl-C, which saves.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale may lack ± or a name's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (DualiqError, OSError, MemoryError, OverflowError) as error:
        sys.exit(f"dualiq: {_explained(error)}")


def _explained(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"out of memory. {error}".strip()
    if isinstance(error, OverflowError):
        return f"a number is too large: {error}."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"{error}. What was saved before is whole; make room and repeat the command."
    return str(error)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"dualiq {version('dualiq')}")
        raise Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        Option("--version", help="Print the version.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    """The options that come before a command."""


def _read(sources: list[str], read: list[str] | None, rules: list[str] | None) -> list[Any]:
    from dualiq.data.loading import load_each
    from dualiq.data.ranking import rank_as_written

    return rank_as_written(load_each(sources, pairs(read)), rules)


@app.command()
def demo(
    out: Annotated[Path, Option(help="The run folder.")] = Path("runs/demo"),
    seed: Annotated[int, Option(help="For the data and for training.")] = 1,
    steps: Steps = None,
) -> None:
    """Collect ranked data, then compare plain cloning with the default method."""
    print("Collecting ranked demonstrations, then training three policies...", flush=True)
    from dualiq.demo import PLOT_FILE, TASK, run_demo

    for group, scores in run_demo(out, seed, steps).items():
        print(f"\nScores of the {group} on {TASK} (0 is random, 100 the expert)")
        print_fields({name: f"{score:5.1f}" for name, score in scores.items()})
    print(f"\nPlot: {out / PLOT_FILE}\nPolicy: dualiq.load_policy({str(out)!r})")


@app.command()
def inspect(
    data: Annotated[str, Argument(help="A file, a folder or a Minari id.")],
    read: Read = None,
    rank_by: RankBy = None,
    json: Json = False,
) -> None:
    """Show what a data set holds, and how it was read."""
    from dualiq.data.summary import summarise

    summaries = [summarise(dataset) for dataset in _read([data], read, rank_by)]
    if json:
        print_json(summaries if rank_by else summaries[0])
    for summary in [] if json else summaries:
        print_summary(summary)


@app.command()
def train(
    out: Annotated[Path, Option(help="The run folder. Repeat the command to resume it.")],
    data: Annotated[list[str] | None, Argument(help="Data sets, best first.")] = None,
    unranked: Annotated[str | None, Option(help="Data of mixed or unknown quality.")] = None,
    find_levels: Annotated[
        bool | None,
        Option(help="Sort the unranked data into levels. The default with no --method."),
    ] = None,
    method: Annotated[str | None, Option(help="By default, the data decides.")] = None,
    policy: Annotated[
        Path | None, Option(help="A run or policy to start from, or for gendice to evaluate.")
    ] = None,
    steps: Steps = None,
    seeds: Annotated[int, Option(help="How many policies to train.")] = 1,
    holdout: Annotated[
        float, Option(help="The share of data to keep for choosing a policy.")
    ] = 0.0,
    assess: Annotated[bool, Option(help="Judge the data, for score and report.")] = True,
    env: Annotated[str | None, Option(help="A Gymnasium id to evaluate or learn in.")] = None,
    episodes: Episodes = None,
    max_steps: MaxSteps = None,
    settings: Set = None,
    read: Read = None,
    rank_by: RankBy = None,
) -> None:
    """Learn a policy from logged data."""
    levels = _read(data, read, rank_by) if data else []
    pile = unranked and dualiq.load(unranked, **{**pairs(read), "labels": None})
    dualiq.train(
        levels,
        out,
        unranked=pile,
        policy=policy,
        find_levels=find_levels,
        holdout=holdout,
        assess=assess,
        method=method,
        steps=steps,
        seeds=seeds,
        settings=pairs(settings),
        env=env,
        episodes=episodes,
        max_steps=max_steps,
    )


@app.command("eval")
def evaluate(
    run: Annotated[Path, Argument(help="A run folder or a policy file.")],
    env: Annotated[str, Option(help="A Gymnasium id.")],
    episodes: Episodes = None,
    max_steps: MaxSteps = None,
    seed: Seed = None,
    video: Annotated[Path | None, Option(help="Film an episode into a .gif or .mp4 file.")] = None,
    json: Json = False,
) -> None:
    """Roll a run's policies out in a simulator."""
    from dualiq.sim.evaluation import describe

    result = dualiq.evaluate(
        run, env, episodes=episodes, max_steps=max_steps, seed=seed, video=video
    )
    if json:
        return print_json(result)
    for each in result["seeds"] if len(result["seeds"]) > 1 else []:
        print(f"Seed {each['seed']}: {describe(each) if 'returns' in each else each['state']}")
    return print(f"{env}: {describe(result)}")


@app.command()
def collect(
    task: Annotated[str, Argument(help="For example Hopper-v5 or PandaPush-v3.")],
    out: Annotated[Path, Option(help="A new folder for the data sets.")],
    suite: Annotated[
        str, Option(help="noisy, biased, half-trained, hidden-expert, rewarded or maze.")
    ] = "noisy",
    seed: Annotated[int, Option(help="Each seed draws its own data.")] = 0,
    mixture: Annotated[str | None, Option(help="For example medium+few-expert.")] = None,
    scale: Annotated[float, Option(help="Multiply a mixture's sizes by this.")] = 1.0,
    size: Annotated[list[int] | None, Option(help="A level's transitions. Repeatable.")] = None,
    sigma: Annotated[list[float] | None, Option(help="A lower level's noise. Repeatable.")] = None,
    demonstrator: Annotated[
        Path | None, Option(help="Your own run or policy, for any Gymnasium id.")
    ] = None,
    policy: Annotated[
        Path | None, Option(help="Record this run's or policy's rollouts, with their success.")
    ] = None,
    episodes: Annotated[
        int | None, Option(help="The policy's rollouts: 20, or 100 on Panda and Push-T.")
    ] = None,
    max_steps: MaxSteps = None,
    success_at: Annotated[
        float | None, Option(help="A step's reward that counts as success, and ends the rollout.")
    ] = None,
) -> None:
    """Roll out a demonstrator or your own policy into Minari data sets."""
    levels = dualiq.collect(
        task,
        suite,
        seed=seed,
        out=out,
        mixture=mixture,
        scale=scale,
        sizes=size,
        sigmas=sigma,
        demonstrator=demonstrator,
        policy=policy,
        episodes=episodes,
        max_steps=max_steps,
        success_at=success_at,
    )
    for level in levels:
        held = f"{level.episodes:,} episodes, {len(level):,} transitions"
        if policy is None:
            print(f"{out / level.name}: {held}")
        elif "success" in level.labels:
            print(f"{out}: {held}, {level.labels['success'].sum():,} successful")
        else:
            print(f"{out}: {held}. {task} does not report success; --success-at can define it.")


class _WithLists(TyperCommand):
    """Lets `--tasks a b` stand for `--tasks a --tasks b`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        expanded: list[str] = []
        for word in args:
            continues = expanded[-2:-1] in (["--tasks"], ["--methods"]) and not word.startswith("-")
            expanded += [expanded[-2], word] if continues else [word]
        return super().parse_args(ctx, expanded)


@app.command(cls=_WithLists)
def bench(
    suite: Annotated[str, Argument(help="A built-in definition such as noisy, or a TOML file.")],
    out: Annotated[Path, Option(help="The results folder. Repeat the command to resume it.")],
    tasks: Annotated[list[str] | None, Option(help="Only these tasks.")] = None,
    methods: Annotated[list[str] | None, Option(help="These methods instead.")] = None,
    seeds: Annotated[int | None, Option(help="How many seeds.")] = None,
    first_seed: Annotated[int, Option(help="With --seeds. Seed 0 is for tuning.")] = 1,
    steps: Steps = None,
    settings: Set = None,
    sweep: Annotated[
        list[str] | None,
        Option(metavar="KEY=A,B", help="Try each value; put lists in [ ]. Repeatable."),
    ] = None,
    curve: Annotated[int, Option(help="Evaluations before the final one.")] = 3,
    last: Annotated[int, Option(help="Score the mean of this many last evaluations.")] = 1,
    scheduler: Annotated[str | None, Option(help="The address of a Dask scheduler.")] = None,
) -> None:
    """Make a table of tasks × methods × seeds."""
    from dualiq.bench.tables import markdown

    if seeds is None and first_seed != 1:
        raise DualiqError("--first-seed goes with --seeds.")
    results = dualiq.run_bench(
        suite,
        out,
        tasks=[name for word in tasks or () for name in word.split(",")],
        methods=[name for word in methods or () for name in word.split(",")],
        seeds=None if seeds is None else range(first_seed, first_seed + seeds),
        steps=steps,
        settings=pairs(settings),
        sweep={key: re.findall(r"\[[^]]*\]|[^,]+", text) for key, text in pairs(sweep).items()},
        curve=curve,
        last=last,
        scheduler=scheduler,
    )
    print(f"{markdown(results)}\nTables and learning curves are in {out}.")


@app.command()
def methods(
    name: Annotated[str | None, Argument(help="Show this method's settings.")] = None,
    json: Json = False,
) -> None:
    """List the methods, with their place in the Dual RL framework and what they need."""
    from dualiq.methods import overview, registry

    chosen = [registry.find_method(name)] if name else list(registry.methods().values())
    if json:
        return print_json([method.description() for method in chosen])
    print_table([overview.HEADER, *overview.overview(chosen)])
    if name:
        described = chosen[0].description()
        print(f"\n{described['summary']}")
        print(f"\nSettings, with their defaults (usually {described['steps']:,} steps):")
        return print_fields(described["settings"])
    return print("\ndualiq methods NAME describes one, with its settings.")
