"""TRAIL (Yang, Levine and Nachum): learn latent actions from all data, then clone them."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from dualiq.duality.bellman import masked_mean
from dualiq.methods.cloning import CloningSettings, actor_optimiser, actor_outputs, weighted_cloning
from dualiq.methods.contract import (
    Batch,
    Draw,
    Method,
    Metrics,
    Needs,
    Results,
    Share,
    Size,
    Stage,
    Step,
    Widths,
)
from dualiq.methods.descent import Adam, Networks, descent
from dualiq.networks.mlp import MLP
from dualiq.networks.shapes import Shapes


class TRAILSettings(CloningSettings):
    actor_hidden: Widths = (256, 256)
    final_phase: Share = 0.0
    latent: Size = 32
    embedding_steps: PositiveInt = 4_000
    embedding_hidden: Widths = (256, 256)
    embedding_rate: PositiveFloat = 1e-3
    shuffled: Share = 0.1
    finetuning_rate: NonNegativeFloat = 1e-4


def stages(settings: TRAILSettings, shapes: Shapes) -> list[Stage]:
    def network(rng: np.random.Generator, inputs: list[int], hidden: Widths, outputs: int) -> MLP:
        return MLP(rng, [shapes.observations, *inputs], hidden, outputs, settings.activation)

    def embedding_networks(rng: np.random.Generator, _: Results) -> Networks:
        hidden, latent = settings.embedding_hidden, settings.latent
        return {
            "encoder": network(rng, [shapes.actions], hidden, latent),
            "successor": network(rng, [], hidden, latent),
            "decoder": network(rng, [latent], hidden, shapes.actions),
        }

    def decoding_loss(decoder: MLP, latent: Array, batch: Batch, step: Step) -> Array:
        outputs = decoder(batch.observations, latent)
        return weighted_cloning(outputs, 1.0, batch, step, settings, shapes)

    def embed(nets: Networks, _: Networks, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        """InfoNCE on −|φ(s, a) − ψ(s′)|² among the batch's next states, and decoding of φ."""
        latent = nets["encoder"](batch.observations, batch.actions)
        successor = nets["successor"](batch.next_observations)
        logits = 2 * latent @ successor.T - jnp.square(successor).sum(-1)  # |φ|² cancels
        contrast = masked_mean(-jnp.diagonal(jax.nn.log_softmax(logits)), batch.has_backup)
        # Some rows get another's latent, so that the decoder learns to use the state too.
        swapped = jnp.arange(len(latent))[:, None] < settings.shuffled * len(latent)
        given = jnp.where(swapped, jnp.flip(latent, axis=0), latent)
        decoding = decoding_loss(nets["decoder"], given, batch, step)
        return contrast + decoding, {"contrastive_loss": contrast, "decoder_loss": decoding}

    def clone(nets: Networks, _: Networks, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        latent = step.earlier["embedding"]["encoder"](batch.observations, batch.actions)
        predicted = actor_outputs(nets["actor"], batch, step, settings)
        error = jnp.square(predicted - latent).sum(-1).mean()
        decoding = decoding_loss(nets["decoder"], latent, batch, step)
        return error + decoding, {"actor_loss": error, "decoder_loss": decoding}

    def policy_networks(rng: np.random.Generator, earlier: Results) -> Networks:
        actor = network(rng, [], settings.actor_hidden, settings.latent)
        return {"actor": actor, "decoder": earlier["embedding"]["decoder"]}

    adam = Adam(settings.embedding_rate, cosine=True)
    return [
        descent(
            "embedding",
            draw=Draw(settings.batch_size, "pooled"),
            networks=embedding_networks,
            loss=embed,
            optimisers=dict.fromkeys(("encoder", "successor", "decoder"), adam),
            steps=settings.embedding_steps,
        ),
        descent(
            "policy",
            draw=Draw(settings.batch_size, "best"),
            networks=policy_networks,
            loss=clone,
            optimisers={
                "actor": actor_optimiser(settings),
                "decoder": Adam(settings.finetuning_rate),
            },
        ),
    ]


def decoded_policy(results: Results) -> list[MLP]:
    return [results["policy"]["actor"], results["policy"]["decoder"]]


TRAIL = Method(
    name="trail",
    summary="Cloning of the best level in a latent action space learned from all levels.",
    settings=TRAILSettings,
    needs=Needs(levels=2),
    stages=stages,
    policy=decoded_policy,
)
