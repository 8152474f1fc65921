"""The report of a run."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from dualiq.judging.findings import data_warnings, read_assessment, run_warnings
from dualiq.plots import plot_curves, plot_percentiles
from dualiq.policy.storage import POLICY_FILE
from dualiq.report.page import Section, write_page
from dualiq.training.folder import Run

SHOWN_SUSPECTS = 200


def write_run_page(run: Run, path: Path) -> None:
    assessment = read_assessment(run)
    warnings = run_warnings(run) + (data_warnings(assessment) if assessment else [])
    sections = [_policy(run), _data(run, assessment), _curves(run)]
    if assessment and assessment["judged"]:
        sections += [_rewards(assessment), _suspects(assessment)]
    elif assessment:
        warnings.append(
            "The data has no levels, and no returns that differ, so none of it is scored."
        )
    else:
        warnings.append(
            "The data was not assessed, so this page cannot say which of it looks wrong."
        )
    settings = Section("Settings", header=("setting", "value"), rows=list(run.settings.items()))
    steps, version = run.description["steps"], run.description["versions"]["dualiq"]
    subtitle = f"{run.method}, {steps:,} updates, dualiq {version}"
    write_page(path, subtitle, warnings, [*sections, settings])


def _policy(run: Run) -> Section:
    choice, file = run.choice or {"errors": {}}, run.folder() / POLICY_FILE
    text = ["There is no finished policy."]
    if file.exists():
        text = [
            f"load_policy and export take {file.relative_to(run.path)}.",
            *filter(None, [choice.get("reason")]),
        ]
    rows = []
    for seed in run.seeds:
        status, error = run.status(seed), choice["errors"].get(str(seed))
        final = next((each for each in run.evaluations(seed) if each["final"]), {})
        figures = (
            status.get("seconds"),
            error,
            *map(final.get, ("mean_return", "score", "success_rate")),
        )
        rows.append([f"seed {seed}", status["state"], *figures])
    header = ["policy", "state", "seconds", "action error", "return", "score", "success rate"]
    return Section("Chosen policy", text, *_table(header, rows))


def _data(run: Run, assessment: dict[str, Any] | None) -> Section:
    header = ["level, best first", "episodes", "steps"]
    levels = assessment["data"] if assessment else run.description["levels"]
    rows = [
        [f"{n}: {d['name']}", f"{d['episodes']:,}", f"{d['transitions']:,}"]
        for n, d in enumerate(levels, 1)
    ]
    if assessment:
        header += ["mean length", "terminated", "mean return"]
        for row, level in zip(rows, levels, strict=True):
            mean_return = level["returns"] and level["returns"]["mean"]
            row += [level["lengths"]["mean"], level["terminated"], mean_return]
    return Section("Data", run.description["notes"], *_table(header, rows))


def _curves(run: Run) -> Section:
    panels: dict[str, Any] = defaultdict(lambda: defaultdict(list))
    for seed in run.seeds:
        for each in run.evaluations(seed):
            panels[f"return in {each['env']}"][each["step"]].append(each["mean_return"])
        for row in run.metrics(seed):
            for name, value in row["metrics"].items():
                if value is not None:
                    panels[f"{row['stage']}: {name}"][row["step"]].append(value)
    if not panels:
        return Section("Learning curves", ["Nothing has been logged yet."])
    text = (
        "The mean over seeds, with a band of one standard deviation. Losses show whether training "
        "settled, not whether the policy is good."
    )
    return Section(
        "Learning curves", [text], image=plot_curves({t: {"": c} for t, c in panels.items()})
    )


def _rewards(assessment: dict[str, Any]) -> Section:
    text = (
        "How like the best level each step looks, from 0 to 1, to a judge that did not see it. "
        "Boxes hold the middle half of the steps, and whiskers 90%. Each should lie below the last."
    )
    levels = {f"level {n}": level for n, level in enumerate(assessment["judged"], 1)}
    rows = [
        [f"{label}: {level['name']}", f"{level['mean']:.2f}"] for label, level in levels.items()
    ]
    image = plot_percentiles({label: level["percentiles"] for label, level in levels.items()})
    return Section("Reward per level", [text], ("level", "mean"), rows, image)


def _suspects(assessment: dict[str, Any]) -> Section:
    suspects = assessment["suspects"]
    if not assessment["checked"]:
        return Section(
            "Suspect episodes",
            ["The data has no ranking of yours to check. dualiq score rates each episode."],
        )
    text = (
        f"{len(suspects):,} episodes act more like another level than their own. Each has its "
        "id in your file, or else its place there, from 0."
    )
    rows = [
        [
            assessment["data"][s["level"] - 1]["name"],
            s["episode"],
            s["level"],
            s["looks_like"],
            s["length"],
            f"{s['mean_step_score']:.2f}",
        ]
        for s in suspects[:SHOWN_SUSPECTS]
    ]
    more = [f"The first {SHOWN_SUSPECTS} are shown."] * (len(suspects) > SHOWN_SUSPECTS)
    header = ("data", "episode", "level", "looks like", "length", "mean step score")
    return Section(
        "Suspect episodes",
        [text, *more] if suspects else ["No episode looks ranked wrongly."],
        header,
        rows,
    )


def _table(header: list[str], rows: list[list[Any]]) -> tuple[list[str], list[list[str]]]:
    """Without the columns that are empty."""
    known = [n for n in range(len(header)) if any(row[n] is not None for row in rows)]
    return [header[n] for n in known], [[_shown(row[n]) for n in known] for row in rows]


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1_000 else f"{value:.4g}"
    return "" if value is None else str(value)
