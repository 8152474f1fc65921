"""Online imitation as AlgaeDICE on a classifier's reward: OPOLO (Zhu, Lin, Dai and Zhou) and
OPIRL (Hoshino, Ota, Kanezaki and Yokota). Each adds a cloning term of its own.
"""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jax.nn import softplus
from jaxtyping import Array
from pydantic import NonNegativeFloat

from dualiq.methods.contract import Batch, Draw, Form, Method, Metrics, Needs, Stage, Step
from dualiq.methods.descent import Adam, Networks
from dualiq.methods.offline_rl.algae import AlgaeSettings, algae_objective
from dualiq.methods.parts.discriminator import ClassifierSettings, Discriminator, Reads
from dualiq.methods.parts.exploring import OnlineSoftQSettings, exploring
from dualiq.methods.parts.soft_q import Partner, soft_policy, soft_q_stage
from dualiq.methods.parts.termination import TerminationSettings
from dualiq.networks.mlp import MLP
from dualiq.networks.shapes import Shapes
from dualiq.policy.heads.mean import squared_error

# From the networks, the agent's batch and the expert's: more terms of the loss.
Imitation = Callable[[Networks, Batch, Batch, Step], Metrics]


class AdversarialSettings(
    OnlineSoftQSettings, AlgaeSettings, ClassifierSettings, TerminationSettings
):
    imitation: NonNegativeFloat = 3.0


def _stages(
    settings: AdversarialSettings, shapes: Shapes, reads: Reads, imitate: Imitation
) -> list[Stage]:
    judge = Discriminator(settings, reads, "rest")

    def networks(rng: np.random.Generator) -> Networks:
        nets = judge.networks(rng, shapes)
        if reads == "transition":
            inputs = [shapes.observations] * 2
            nets["inverse"] = MLP(rng, inputs, settings.critic_hidden, shapes.actions)
        return nets

    def loss(nets: Networks, batch: Batch, expert: Batch, step: Step) -> Metrics:
        judged = {"discriminator_loss": judge.loss(nets, expert, batch, step)}
        return judged | imitate(nets, batch, expert, step)

    def reward(nets: Networks, batch: Batch) -> Array:
        """A terminal state is worth 0, so the sign says whether to seek or avoid one."""
        logit = judge.log_ratio_by(nets, batch)
        return -softplus(-logit) if settings.termination == "success" else softplus(logit)

    optimisers = judge.optimisers | {"inverse": Adam(settings.critic_rate)}
    stage = soft_q_stage(
        settings,
        shapes,
        objective=algae_objective(settings),
        draw=Draw(settings.batch_size, "rest"),
        partner=Partner(
            Draw(max(1, settings.batch_size // 2), "best"), networks, optimisers, loss, reward
        ),
        entropy=settings.entropy,
    )
    return [exploring(stage, settings.temperature)]


def opolo_stages(settings: AdversarialSettings, shapes: Shapes) -> list[Stage]:
    def imitate(nets: Networks, batch: Batch, expert: Batch, step: Step) -> Metrics:
        """Clone the actions that would explain the expert's steps."""
        guessed, explained = (
            jnp.tanh(nets["inverse"](b.observations, b.next_observations)) for b in (batch, expert)
        )
        own = nets["actor"].mode(expert.observations, step.action_mask)
        errors = squared_error(own, stop_gradient(explained), step.action_mask)
        weight = settings.imitation * (1 - step.progress)
        return {
            "inverse_loss": squared_error(guessed, batch.actions, step.action_mask).mean(),
            "imitation_loss": weight * (errors * expert.has_backup).mean(),
        }

    return _stages(settings, shapes, "transition", imitate)


def opirl_stages(settings: AdversarialSettings, shapes: Shapes) -> list[Stage]:
    def imitate(nets: Networks, batch: Batch, expert: Batch, step: Step) -> Metrics:
        """Clone the expert's actions where the critics prefer them to the actor's."""
        own = nets["actor"].mode(expert.observations, step.action_mask)
        both = jnp.stack([expert.actions, own])
        theirs, ours = stop_gradient(nets["q"](expert.observations, both)).mean(0)
        errors = squared_error(own, expert.actions, step.action_mask) * (theirs > ours)
        return {"imitation_loss": settings.imitation * errors.mean()}

    return _stages(settings, shapes, "shaped", imitate)


OPOLO = Method(
    name="opolo",
    summary="Online imitation of an expert's states alone.",
    settings=AdversarialSettings,
    needs=Needs(expert_actions=False, accepts_discrete=False, environment=True),
    stages=opolo_stages,
    policy=soft_policy,
    form=Form("Q", "mixed", "match the expert, by KL"),
)
OPIRL = Method(
    name="opirl",
    summary="Online inverse RL: a policy and a reward.",
    settings=AdversarialSettings,
    needs=Needs(accepts_discrete=False, environment=True),
    stages=opirl_stages,
    policy=soft_policy,
    outputs=lambda results: {"recovered": results["policy"]["discriminator"]},
    form=OPOLO.form,
)
