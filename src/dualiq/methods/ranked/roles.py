"""The part that each level plays in `ranked-dvl`, decided from how the levels relate."""

from collections.abc import Collection
from typing import Literal

from dualiq.data.dataset import Dataset
from dualiq.data.levels import Levels
from dualiq.methods.ranked.kinship import Clone, agreements, akin

# lead: the policy to be learned. copy: the same, with habits and noise. apart: other states
# altogether. mined: its steps are taken where values say that they lead to the lead's states.
Role = Literal["lead", "copy", "apart", "mined", "unused"]
WORTH_USING = 0.1  # a weight, beside the lead's 1
NEEDY_ROWS = 2_000
HOPELESS = 0.3  # the error at which even the worst level is a better lead


def cast(
    levels: Levels, clones: list[Clone], ignored: Collection[int], falls: bool
) -> tuple[tuple[Role, ...], list[str]]:
    """Each level's role, and a sentence on it. With `falls`, termination is failure."""
    best, agreement = clones[0], agreements(clones)
    copies = [a > akin(best, clone) for a, clone in zip(agreement[1:], clones[1:], strict=True)]
    roles: list[Role] = ["lead"]
    notes = []
    for number, (clone, agreed) in enumerate(zip(clones[1:], agreement[1:], strict=True), 2):
        if number in ignored:
            roles.append("unused")
            continue
        other = f"is another policy (agreement {agreed:.2f})"
        copy = f"is a flawed copy of the best (agreement {agreed:.2f})"
        role: Role
        if copies[number - 2] and copy_share(levels.datasets[0]) > WORTH_USING:
            role, said = "copy", f"{copy}, and is cloned with it"
        elif copies[number - 2]:
            role, said = "unused", f"{copy}, which is large enough without it"
        elif clone.is_apart_from(best):
            role, said = "apart", "covers other states than the best, and is cloned there"
        elif mined_share(best, clone) > WORTH_USING and not any(copies):
            role = "mined"
            said = f"{other}. Only its steps that lead to the best level's states are cloned"
        else:
            role, said = "unused", f"{other}, and is left out"
        roles.append(role)
        notes.append(f"Level {number} {said}.")
    if not any(copies) and 2 not in ignored and _second_is_safer(levels, clones, falls):
        roles[:2] = "unused", "lead"
        notes[0] = (
            f"Level 1 is too small to clone (error {best.error:.3f}). Level 2 is another policy, "
            f"but clones well (error {clones[1].error:.3f}), so it is learned instead."
        )
    return tuple(roles), notes


def copy_share(lead: Dataset) -> float:
    """The more that the lead shows itself, the less a flawed copy can add, and the more spoil."""
    return min(1.0, NEEDY_ROWS / len(lead))


def mined_share(lead: Clone, other: Clone) -> float:
    """Values can help where the lead leaves doubt, and only choose among actions that were tried.

    A level that always acts alike in a state tried nothing.
    """
    return lead.error * other.error


def _second_is_safer(levels: Levels, clones: list[Clone], falls: bool) -> bool:
    """The further down the second level ranks, the worse the best one's clone has to be."""
    best, second = levels.datasets[:2]
    fails = falls and second.terminals.sum() > second.episodes / 2 and not best.terminals.any()
    floor = max(2 * clones[1].error, HOPELESS / (len(levels) - 1))
    return not fails and 3 * len(best) < len(second) and clones[0].error > floor
