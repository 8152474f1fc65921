"""The reference reward: a score in (0, 1) of how expert a state and action look."""

from collections.abc import Callable

import jax
from jaxtyping import Array
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from dualiq.methods.contract import Batch, Draw, Metrics, Results, Stage, Step, Widths
from dualiq.methods.descent import Adam, Networks, descent
from dualiq.methods.parts.termination import TerminationSettings
from dualiq.networks.mlp import MLP
from dualiq.networks.shapes import Shapes, noise

DELAY_COST = 0.1  # per step where the aim is to terminate, so that even the expert hurries


class ReferenceSettings(TerminationSettings):
    reference_steps: PositiveInt = 2_000
    reference_hidden: Widths = (256,)
    reference_rate: PositiveFloat = 3e-3
    reference_jitter: NonNegativeFloat = 0.1


def reference_stage(
    settings: ReferenceSettings, shapes: Shapes, draw: Draw, fit: Callable[[Array, Batch], Array]
) -> Stage:
    """Minimise `fit(scores, batch)`. Jitter keeps it from memorising the few expert rows."""

    def loss(nets: Networks, _: Networks, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        first, second = jax.random.split(step.stream("jitter"))
        jitter = settings.reference_jitter
        observations = batch.observations * (1 + jitter * noise(first, batch.observations.shape))
        actions = batch.actions + jitter * noise(second, batch.actions.shape) * step.action_mask
        error = fit(_score(nets["reference"], observations, actions), batch)
        return error, {"reference_loss": error}

    inputs = [shapes.observations, shapes.actions]
    return descent(
        "reference",
        draw=draw,
        networks=lambda rng, _: {"reference": MLP(rng, inputs, settings.reference_hidden, 1)},
        loss=loss,
        optimisers={"reference": Adam(settings.reference_rate)},
        steps=settings.reference_steps,
    )


def reference_score(batch: Batch, step: Step) -> Array:
    return _score(step.earlier["reference"]["reference"], batch.observations, batch.actions)


def reference_reward(results: Results) -> dict[str, MLP]:
    return results["reference"]


def _score(network: MLP, observations: Array, actions: Array) -> Array:
    return jax.nn.sigmoid(network(observations, actions)[..., 0])
