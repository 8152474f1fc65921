"""GenDICE (Zhang, Dai, Li and Schuurmans): a given policy's visitation, relative to the data's.

The ratio τ minimises the χ² divergence between τ d° and its image after one step of the policy:

    max_f  (1 − γ) E f(s₀, π) + E τ (γ f(s′, π) − f − f²/4)  +  λ (E τ − 1)²/2
"""

from typing import Self

import jax
import numpy as np
from jax.lax import stop_gradient
from jaxtyping import Array
from pydantic import NonNegativeFloat, PositiveFloat

from dualiq.data.levels import Levels
from dualiq.data.spaces import Continuous
from dualiq.duality.bellman import discounted_next_value, masked_mean
from dualiq.duality.divergences import CHI_SQUARED
from dualiq.errors import DualiqError
from dualiq.methods.contract import (
    Batch,
    Draw,
    Form,
    Method,
    Metrics,
    Needs,
    OpenShare,
    Results,
    Size,
    Stage,
    Step,
)
from dualiq.methods.descent import Adam, Networks, descent
from dualiq.methods.parts.values import ValueSettings
from dualiq.networks.mlp import MLP
from dualiq.networks.shapes import Shapes

PROBED_ROWS = 1_000
SLACK = 0.05  # of an action's range, and of the states
WITNESS_LEAD = 5  # the inner player has to learn faster


class GenDICESettings(ValueSettings):
    batch_size: Size = 256
    discount: OpenShare = 0.95
    critic_rate: PositiveFloat = 1e-3
    normalisation: NonNegativeFloat = 1.0

    def decide(self, levels: Levels) -> tuple[Self, list[str]]:
        """Training clips actions to the data's bounds, which would evaluate another policy."""
        if levels.guide and isinstance(space := levels.action_space, Continuous):
            states = [d.observations[:: max(1, len(d) // PROBED_ROWS)] for d in levels]
            actions = levels.guide(np.concatenate(states))
            excess = np.abs(actions - space.rescale(space.encode(actions)))
            if (
                share := (excess > SLACK * np.subtract(space.high, space.low)).any(-1).mean()
            ) > SLACK:
                raise DualiqError(
                    f"the given policy leaves the data's action bounds in {share:.0%} of its "
                    "states, so the data cannot tell what it would earn."
                )
        return self, []


def stages(settings: GenDICESettings, shapes: Shapes) -> list[Stage]:
    def networks(rng: np.random.Generator, _: Results) -> Networks:
        inputs = [shapes.observations, shapes.actions]
        hidden = settings.critic_hidden
        return {name: MLP(rng, inputs, hidden, 1, "silu") for name in ("ratio", "witness")}

    def loss(
        nets: Networks, _: Networks, batches: tuple[Batch, Batch], step: Step
    ) -> tuple[Array, Metrics]:
        (batch, initial), witness, known = batches, nets["witness"], batches[0].has_backup
        ratio = jax.nn.softplus(nets["ratio"](batch.observations, batch.actions)[:, 0])
        start = witness(initial.observations, initial.proposed).mean()
        # A termination leads to an initial state, so that the visitation still sums to 1.
        following = discounted_next_value(
            witness(batch.next_observations, batch.next_proposed)[:, 0],
            terminal=batch.terminals,
            terminal_value=start,
            discount=settings.discount,
        )
        gain = following - CHI_SQUARED.dual(witness(batch.observations, batch.actions)[:, 0])
        gap = (1 - settings.discount) * start + masked_mean(stop_gradient(ratio) * gain, known)
        mass = masked_mean(ratio, known)
        ratio_loss = masked_mean(ratio * stop_gradient(gain), known)
        ratio_loss += settings.normalisation * (mass - 1) ** 2 / 2
        return ratio_loss - gap, {"divergence": gap, "mean_ratio": mass}

    size, rate = settings.batch_size, settings.critic_rate
    main = descent(
        "ratio",
        draw=(Draw(size, "pooled"), Draw(size, "pooled", initial=True)),
        networks=networks,
        loss=loss,
        # Momentum would carry the two players round in circles.
        optimisers={
            name: Adam(rate * lead, cosine=True, momentum=0.0)
            for name, lead in (("ratio", 1), ("witness", WITNESS_LEAD))
        },
    )
    return [main]


GENDICE = Method(
    name="gendice",
    summary="A given policy's visitation ratio and return, from others' logs. It has no policy.",
    settings=GenDICESettings,
    needs=Needs(policy="required"),
    stages=stages,
    policy=None,
    outputs=lambda results: {"ratio": results["ratio"]["ratio"]},
    form=Form("Q", "full", "policy evaluation"),
)
