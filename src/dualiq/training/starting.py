"""Training on from an earlier policy: the new actor takes its form, and begins with its weights."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dualiq.data.levels import Levels
from dualiq.errors import DualiqError
from dualiq.methods.contract import Method
from dualiq.methods.resolving import given_settings
from dualiq.policy.models import Policy
from dualiq.policy.planner import Planner
from dualiq.training.member import Recipe


def starts_from(
    policy: Policy, method: Method, settings: Mapping[str, Any], levels: Levels, steps: int | None
) -> Recipe:
    """The scaling is that of the new data, so that nothing in it is clipped to the old range."""
    if not isinstance(planner := policy.controller, Planner) or len(planner.networks) > 1:
        raise DualiqError(f"{method.name} can start only from a policy that has the usual actor.")
    (network,) = planner.networks
    widths = [len(bias) for _, bias in network.layers[:-1]]
    form = {
        "head": type(planner.head).__name__.lower(),
        "history": planner.timing.history,
        "chunk": planner.timing.chunk,
        "actor_hidden": tuple(widths[1::2] if network.residual else widths),
        "residual": network.residual,
        "activation": network.activation,
    }
    asked = given_settings(method, settings)
    for name, value in form.items():
        if asked.is_given(name) and getattr(asked, name) != value:
            raise DualiqError(f"the given policy has {name}={value}, which training keeps.")
    levels = levels.scaled_by(replace(levels.standardiser, angles=policy.standardiser.angles))
    chosen = {"play": planner.timing.play, **settings, **form, "angles": False}
    recipe = Recipe.checked(method, chosen, levels, steps)
    if recipe.shapes.actions != policy.action_space.encoded_width:
        raise DualiqError("the data has choices that the given policy does not.")
    return replace(recipe, start=policy, notes=(*recipe.notes, "It starts from the given policy."))
