"""The forward pass, written once against the array API: JAX trains it and NumPy acts with it."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

ArrayT = TypeVar("ArrayT", bound=Any)
Activation = Literal["relu", "silu"]


def activate(x: ArrayT, activation: Activation) -> ArrayT:
    xp = x.__array_namespace__()
    if activation == "relu":
        return xp.where(x > 0, x, 0.0)
    # SiLU through tanh, which unlike exp cannot overflow.
    half = 0.5 * x
    return half + half * xp.tanh(half)


def normalise(x: ArrayT) -> ArrayT:
    """Layer normalisation, with no parameters."""
    xp = x.__array_namespace__()
    centred = x - xp.mean(x, axis=-1, keepdims=True)
    return centred * (1.0 / xp.sqrt(xp.mean(centred * centred, axis=-1, keepdims=True) + 1e-5))


def forward(
    layers: Sequence[tuple[ArrayT, ArrayT]], x: ArrayT, hidden: Callable[[ArrayT, int], ArrayT]
) -> ArrayT:
    """Affine layers, with `hidden(values, depth)` between each and the next."""
    for depth, (weight, bias) in enumerate(layers[:-1]):
        x = hidden(x @ weight + bias, depth)
    weight, bias = layers[-1]
    return x @ weight + bias
