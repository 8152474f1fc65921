"""The table of methods, from their declarations."""

from collections.abc import Iterable

from dualiq.methods.contract import Method, Needs

HEADER = ("method", "dual", "gradient", "objective", "needs")


def overview(methods: Iterable[Method]) -> list[tuple[str, ...]]:
    """A row per method, under `HEADER`. Those outside the framework have blanks."""
    return [(each.name, *(each.form or ("", "", "")), _needed(each.needs)) for each in methods]


def _needed(needs: Needs) -> str:
    parts = {
        "an environment": needs.environment,
        "2 or more levels": needs.levels > 1,
        "an expert's states": needs.environment and not needs.expert_actions,
        "an expert": needs.environment and needs.levels == 1 and needs.expert_actions,
        "actions optional in the best": not (needs.environment or needs.expert_actions),
        "rewards": needs.rewards,
        "goals": needs.goals,
        "a policy": needs.policy == "required",
        "states alone": not needs.actions,
        "continuous actions": not needs.accepts_discrete,
        "discrete actions": not needs.accepts_continuous,
    }
    return ", ".join(part for part, needed in parts.items() if needed) or "states and actions"
