"""The commands for judging a run and shipping its policy."""

from pathlib import Path
from shlex import quote
from typing import Annotated

from typer import Argument, Option, Typer

import dualiq
from dualiq.cli.options import Json, Read, Seed, read_options
from dualiq.cli.printing import print_fields, print_json, print_scores
from dualiq.errors import DualiqError

app = Typer()
RunFolder = Annotated[Path, Argument(help="A run folder.")]


@app.command()
def score(
    run: RunFolder,
    data: Annotated[str, Argument(help="Any data of the run's shape.")],
    out: Annotated[Path | None, Option(help="A CSV file, with a row per episode.")] = None,
    per_step: Annotated[bool, Option("--per-step", help="Write a row per step instead.")] = False,
    read: Read = None,
) -> None:
    """Score episodes and steps, and list those that look ranked wrongly."""
    if per_step and not out:
        raise DualiqError("--per-step goes with --out.")
    scores = dualiq.score(run, data, **read_options(read))
    print_scores(scores.episodes)
    print("\n".join(scores.notes))
    if out:
        scores.save(out, per_step)
        print(f"Wrote {out}.")


@app.command()
def select(
    runs: Annotated[list[Path], Argument(help="Run folders or policy files.")],
    data: Annotated[
        list[str] | None,
        Option(help="Data that none trained on. Repeat it for levels, best first."),
    ] = None,
    read: Read = None,
    json: Json = False,
) -> None:
    """Rank seeds, snapshots and runs on held-out data, best first."""
    ranking = dualiq.select(runs, data or None, **read_options(read))
    if json:
        return print_json([vars(each) | {"path": str(each.path)} for each in ranking])
    print("Error on the logged actions, overall and per level:")
    levels = [", ".join(f"{error:.3g}" for error in each.level_errors) for each in ranking]
    print_fields(
        {str(c.path): f"{c.error:.4g}  ({own})" for c, own in zip(ranking, levels, strict=True)}
    )
    return print(f"To deploy the first: dualiq export {quote(str(ranking[0].path))} policy.onnx")


@app.command()
def report(run: Annotated[Path, Argument(help="The folder of a run or a bench.")]) -> None:
    """Write one self-contained page, report.html."""
    print(f"Wrote {dualiq.write_report(run)}.")


@app.command()
def export(
    run: Annotated[Path, Argument(help="A run folder or a policy file.")],
    file: Annotated[Path, Argument(help="For example policy.onnx.")],
    seed: Seed = None,
    novelty: Annotated[
        bool, Option("--novelty", help="Also output how unlike the training data an input is.")
    ] = False,
) -> None:
    """Write the policy as an ONNX model, with its scaling and bounds inside."""
    sides = dualiq.export(run, file, seed=seed, novelty=novelty)
    print(f"Wrote {file}.")
    for side, shapes in sides.items():
        print(f"{side.capitalize()}:")
        print_fields({name: " × ".join(map(str, shape)) for name, shape in shapes.items()})
