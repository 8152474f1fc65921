"""A quick regression, for asking what the data can predict before a method is set up."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from dualiq.networks.mlp import MLP

MAX_ROWS = 8_192
STEPS, BATCH_SIZE, HIDDEN, RATE = 1_000, 128, (64, 64), 1e-2


def predictions(inputs: np.ndarray, targets: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Fit `targets` to `inputs`, both of about unit size, and predict at `queries`."""
    # Shapes are rounded up, so that nearly all data shares one compiled program.
    reads, writes = (max(32, 1 << (a.shape[1] - 1).bit_length()) for a in (inputs, targets))
    network = MLP(np.random.default_rng(0), [reads], HIDDEN, writes, "silu")
    mask = np.arange(writes) < targets.shape[1]
    fitted = _fit(network, _padded(inputs, reads), _padded(targets, writes), mask, len(inputs))
    on_host = jax.tree.map(np.asarray, fitted).network
    return on_host(np.pad(queries, [(0, 0), (0, reads - queries.shape[1])]))[:, mask]


def spread_rows(rows: np.ndarray) -> np.ndarray:
    """As many of these as a probe takes."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:MAX_ROWS])


def held_out(count: int) -> np.ndarray:
    """A quarter of so many rows, in ten blocks: a row's neighbours in time would give it away."""
    return np.arange(count) * 40 // count % 4 == 1


def _padded(array: np.ndarray, width: int) -> np.ndarray:
    padding = [(0, MAX_ROWS - len(array)), (0, width - array.shape[1])]
    return np.pad(array.astype(np.float32), padding)


@jax.jit
def _fit(network: MLP, inputs: Array, targets: Array, mask: Array, count: Array) -> MLP:
    optimiser = optax.adamw(optax.cosine_decay_schedule(RATE, STEPS), weight_decay=0.1)

    def update(state: tuple[MLP, optax.OptState], rows: Array) -> tuple[tuple[MLP, object], None]:
        def loss(net: MLP) -> Array:
            return (jnp.square(net(inputs[rows]) - targets[rows]) * mask).mean()

        change, moments = optimiser.update(jax.grad(loss)(state[0]), state[1], state[0])
        return (optax.apply_updates(state[0], change), moments), None

    batches = jax.random.randint(jax.random.key(0), (STEPS, BATCH_SIZE), 0, count)
    return jax.lax.scan(update, (network, optimiser.init(network)), batches)[0][0]
