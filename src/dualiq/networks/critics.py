"""Action-value networks."""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from dualiq.networks.mlp import MLP
from dualiq.networks.shapes import Shapes


class Critics(eqx.Module):
    """Two independent estimates of Q(s, a), stacked on the first axis of each result."""

    members: tuple[MLP, ...]
    discrete: bool = eqx.field(static=True)
    positive: bool = eqx.field(static=True)

    def __init__(
        self,
        rng: np.random.Generator,
        shapes: Shapes,
        hidden: Sequence[int],
        layer_norm: bool = False,
        positive: bool = False,
    ) -> None:
        inputs = [shapes.observations] + ([] if shapes.discrete else [shapes.actions])
        outputs = shapes.actions if shapes.discrete else 1
        self.members = tuple(
            MLP(rng, inputs, hidden, outputs, layer_norm=layer_norm) for _ in range(2)
        )
        self.discrete = shapes.discrete
        self.positive = positive

    def __call__(self, observations: Array, actions: Array) -> Array:
        """Discrete actions are one-hot. Continuous ones may have extra leading axes."""
        if self.discrete:
            return (self.of_every_action(observations) * actions).sum(-1)
        observations = jnp.broadcast_to(observations, (*actions.shape[:-1], observations.shape[-1]))
        return self._outputs(observations, actions)[..., 0]

    def of_every_action(self, observations: Array) -> Array:
        return self._outputs(observations)

    def _outputs(self, *inputs: Array) -> Array:
        outputs = jnp.stack([net(*inputs) for net in self.members])
        return jax.nn.softplus(outputs) if self.positive else outputs
