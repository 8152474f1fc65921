"""Results as text."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

SHOWN_COLUMNS = 12
SHOWN_EPISODES = 10


def print_json(content: Any) -> None:
    print(json.dumps(content, indent=2))


def print_fields(fields: Mapping[str, Any]) -> None:
    width = max(map(len, fields))
    for name, value in fields.items():
        print(f"  {name:<{width}}  {value}")


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def print_summary(summary: Mapping[str, Any]) -> None:
    observations, actions = summary["observations"], summary["actions"]
    print(summary["name"])
    fields = {
        "episodes": f"{summary['episodes']:,}",
        "transitions": f"{summary['transitions']:,}",
        "lengths": _spread(summary["lengths"]),
        "returns": _spread(summary["returns"]) if summary["returns"] else "no rewards",
        "ends": f"{summary['terminated']:,} terminated, {summary['timed_out']:,} timed out; "
        f"{summary['without_last_observation']:,} lack their last observation",
        "observations": f"{observations['width']} values, {_range(observations)}",
    }
    if keys := observations["keys"]:
        fields["keys"] = ", ".join(f"{key} {list(shape)}" for key, shape in keys.items())
    if actions and actions["kind"] == "discrete":
        fields["actions"] = f"{actions['width']} choices: {_some(actions['values'])}"
    elif actions:
        fields["actions"] = f"{actions['width']} values, {_range(actions)}"
        fields["lower bounds"], fields["upper bounds"] = (
            _some(actions["low"]),
            _some(actions["high"]),
        )
    if actions and actions["kind"] == "mixed":
        sizes = list(map(len, actions["choices"]))
        numbers, choices = sizes.count(0), sum(size > 2 for size in sizes)
        counts = {"number": numbers, "switch": len(sizes) - numbers - choices, "choice": choices}
        fields["action kinds"] = ", ".join(f"{kind} × {n}" for kind, n in counts.items() if n)
    if summary["labels"]:
        fields["labels"] = ", ".join(summary["labels"])
    if summary["extras"]:
        fields["per-row columns"] = ", ".join(summary["extras"])
    print_fields(fields)
    for note in summary["notes"]:
        print(f"  {note}")
    for warning in summary["warnings"]:
        print(f"  Warning: {warning}")


def print_scores(episodes: Mapping[str, Any]) -> None:
    scores, names = episodes["score"], episodes["episode"]
    spread = {"min": scores.min(), "mean": scores.mean(), "max": scores.max()}
    print(
        f"{len(scores):,} episodes score",
        "{min:.2f} to {max:.2f}, mean {mean:.2f}.".format(**spread),
    )
    print("The lowest:")
    print_fields(
        {f"episode {names[n]}": f"{scores[n]:.3f}" for n in scores.argsort()[:SHOWN_EPISODES]}
    )
    if len(suspects := episodes["suspect"].nonzero()[0]):
        some = ", among them" if len(suspects) > SHOWN_EPISODES else ""
        print(f"{len(suspects):,} look ranked wrongly{some}:")
        own, other = episodes["level"], episodes["looks_like"]
        print_fields(
            {
                f"episode {names[n]}": f"in level {own[n]}, but like level {other[n]}"
                for n in suspects[:SHOWN_EPISODES]
            }
        )


def _spread(spread: Mapping[str, float]) -> str:
    return "{min:,.6g} to {max:,.6g}, mean {mean:,.6g}".format(**spread)


def _range(part: Mapping[str, Any]) -> str:
    return f"from {min(part['min']):.4g} to {max(part['max']):.4g}"


def _some(values: list[float]) -> str:
    if len(values) > 1 and len(set(values)) == 1:
        return f"all {values[0]:.4g}"
    more = ", ..." if len(values) > SHOWN_COLUMNS else ""
    return ", ".join(f"{value:.6g}" for value in values[:SHOWN_COLUMNS]) + more
