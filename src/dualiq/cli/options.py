"""Options that several commands share."""

from collections.abc import Sequence
from typing import Annotated

from typer import Option

from dualiq.errors import DualiqError, unknown

Json = Annotated[bool, Option("--json", help="Print JSON.")]
Seed = Annotated[int | None, Option(help="Only this seed's policy.")]
Steps = Annotated[int | None, Option(help="Main updates. By default, the method's own number.")]
Episodes = Annotated[
    int | None, Option(help="Episodes to evaluate: 20, or 100 on Panda and Push-T.")
]
MaxSteps = Annotated[int | None, Option(help="Replace the environment's time limit.")]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A setting; see `dualiq methods NAME`. Repeatable."),
]
Read = Annotated[
    list[str] | None,
    Option(
        metavar="KEY=VALUE",
        help="How to read the data: keys, discrete, choices, action_low, action_high, ends, "
        "time_limit, labels; for tables and zarr also observations, actions, reward, episode and "
        "so on. Repeatable.",
    ),
]
RankBy = Annotated[
    list[str] | None,
    Option(
        metavar="RULE",
        help="Split data into levels: return, return=4, raw-return, length, success, mask, "
        "is_intervention, or the values of a label or a column best first, as in operator=A,B,C. "
        "Repeatable: the first decides first.",
    ),
]


def pairs(assignments: Sequence[str] | None) -> dict[str, str]:
    for assignment in assignments or ():
        if "=" not in assignment:
            raise DualiqError(f"expected KEY=VALUE, not {assignment!r}.")
    return dict(assignment.split("=", 1) for assignment in assignments or ())


def read_options(assignments: Sequence[str] | None) -> dict[str, str]:
    """Checked here, since a stray key could be taken for another argument of the call."""
    from dualiq.data.log import ReadOptions

    options = pairs(assignments)
    for key in options:
        if key != "name" and key not in ReadOptions.model_fields:
            raise unknown("option", key, ReadOptions.model_fields)
    return options
