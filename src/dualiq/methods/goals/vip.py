"""Value-implicit pre-training (Ma et al.): KL dual-V for V(s, g) = −|φ(s) − φ(g)|."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from pydantic import PositiveFloat

from dualiq.duality.dual import normalised_kl_objective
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


class VIPSettings(ValueSettings):
    batch_size: Size = 256
    latent: Size = 32
    critic_rate: PositiveFloat = 1e-3
    discount: OpenShare = 0.98


def stages(settings: VIPSettings, shapes: Shapes) -> list[Stage]:
    def networks(rng: np.random.Generator, _: Results) -> Networks:
        hidden, width = settings.critic_hidden, settings.latent
        return {"representation": MLP(rng, [shapes.observations], hidden, width)}

    def loss(nets: Networks, _: Networks, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        seen = jnp.stack([batch.observations, batch.next_observations, batch.goals])
        embedded = nets["representation"](seen)
        here, following = -jnp.sqrt(jnp.square(embedded[:2] - embedded[2]).sum(-1) + 1e-8)
        # The authors' signs: their V counts a cost of 1 per step, so the dual is that of a minimum.
        residual = here + 1 - settings.discount * following
        flow = -(1 - settings.discount) * here.mean()
        total = normalised_kl_objective(flow, residual, batch.has_backup, 1.0)
        return total, {"value_loss": total, "distance": -here.mean()}

    main = descent(
        "representation",
        draw=Draw(settings.batch_size, "pooled", goals=True),
        networks=networks,
        loss=loss,
        optimisers={"representation": Adam(settings.critic_rate, cosine=True)},
    )
    return [main]


VIP = Method(
    name="vip",
    summary="A representation whose distances give a reward for any goal. It has no policy.",
    settings=VIPSettings,
    needs=Needs(actions=False),
    stages=stages,
    policy=None,
    outputs=lambda results: results["representation"],
    form=Form("V", "full", "regularised RL, for goals"),
)
