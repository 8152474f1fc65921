"""Training the models that judge the data. Each is kept from one fold of it.

A judge regresses on a step's rank. An imitator predicts the action that each level would take.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from dualiq.data.levels import Levels
from dualiq.data.splitting import thinned
from dualiq.duality.bellman import masked_mean
from dualiq.judging.judges import FOLDS, Folds, Judges
from dualiq.methods.contract import (
    Batch,
    Draw,
    Method,
    Metrics,
    Needs,
    Results,
    Settings,
    Stage,
    Step,
)
from dualiq.methods.descent import Adam, Networks, descent
from dualiq.networks.actors import cloning_loss
from dualiq.networks.mlp import MLP
from dualiq.networks.shapes import Shapes, noise
from dualiq.policy.models import Estimator, Reference
from dualiq.training.loop import fit
from dualiq.training.member import Recipe
from dualiq.training.outputs import as_model, saved

STEPS, BATCH_SIZE, HIDDEN = 1_500, 256, (64, 64)
OPTIMISER = Adam(1e-2, weight_decay=0.1, cosine=True)
BLUR = 0.5  # in standard deviations. It keeps a judge from knowing episodes by their states.
MAX_ROWS = 200_000  # per level


def _stages(_: Settings, shapes: Shapes) -> list[Stage]:
    def networks(rng: np.random.Generator, _: Results) -> Networks:
        states, actions = shapes.observations, shapes.actions
        return {
            "judges": [MLP(rng, [states, actions], HIDDEN, 1) for _ in range(FOLDS)],
            "imitators": [
                MLP(rng, [states], HIDDEN, shapes.levels * actions) for _ in range(FOLDS)
            ],
        }

    def loss(nets: Networks, _: Networks, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        blurred = batch.observations + BLUR * noise(step.stream("blur"), batch.observations.shape)
        scores = jnp.stack([judge(blurred, batch.actions)[:, 0] for judge in nets["judges"]])
        heads = jnp.stack([imitator(batch.observations) for imitator in nets["imitators"]])
        heads = heads.reshape(FOLDS, -1, shapes.levels, shapes.actions)
        own = (heads * jax.nn.one_hot(batch.levels, shapes.levels)[..., None]).sum(2)
        errors = jnp.square(jax.nn.sigmoid(scores) - batch.ranks) + cloning_loss(
            own, batch.actions, mask=step.action_mask, discrete=shapes.discrete
        )
        return masked_mean(errors, batch.extras["fold"] != jnp.arange(FOLDS)[:, None]).sum(), {}

    optimisers = dict.fromkeys(("judges", "imitators"), OPTIMISER)
    return [
        descent("all", draw=Draw(BATCH_SIZE), networks=networks, loss=loss, optimisers=optimisers)
    ]


_METHOD = Method("judges", "", Settings, Needs(levels=2), _stages, policy=None)


def cross_fit(levels: Levels) -> tuple[Judges, list[Estimator]]:
    """The judges, and an imitator per fold."""
    folds = Folds.assign(levels)
    marked = [replace(level, extras={"fold": folds.of_rows(level)}) for level in levels]
    sample = Levels([thinned(level, MAX_ROWS) for level in marked], columns=["fold"])
    nets = fit(Recipe.checked(_METHOD, {}, sample, STEPS))["all"]
    judges = Judges([as_model(Reference, sample, saved(net)) for net in nets["judges"]], folds)
    return judges, [as_model(Estimator, sample, saved(net)) for net in nets["imitators"]]
