"""The forward pass, written once against the array API: JAX trains it and NumPy acts with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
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


def _unit_scale(x: ArrayT) -> ArrayT:
    """RMS normalisation, with no parameters."""
    xp = x.__array_namespace__()
    return x * (1.0 / xp.sqrt(xp.vecdot(x, x)[..., None] / x.shape[-1] + 1e-5))


def forward(
    layers: Sequence[tuple[ArrayT, ArrayT]], x: ArrayT, hidden: Callable[[ArrayT, int], ArrayT]
) -> ArrayT:
    """Affine layers, with `hidden(values, depth)` between each and the next."""
    for depth, (weight, bias) in enumerate(layers[:-1]):
        x = hidden(x @ weight + bias, depth)
    weight, bias = layers[-1]
    return x @ weight + bias


@dataclass(frozen=True, eq=False)
class Network:
    """A perceptron. In a `residual` one, each pair of inner layers is a block h + f(rmsnorm(h))."""

    layers: Sequence[tuple[Any, Any]]
    activation: Activation
    layer_norm: bool = False
    residual: bool = False

    def __call__(self, *inputs: Any, thin: Callable[[Any, int], Any] | None = None) -> Any:
        """The inputs lie side by side. `thin` is dropout, on each hidden layer."""

        def hidden(x: Any, depth: int) -> Any:
            x = activate(normalise(x) if self.layer_norm else x, self.activation)
            return thin(x, depth) if thin else x

        x = inputs[0].__array_namespace__().concat(inputs, axis=-1) if inputs[1:] else inputs[0]
        if not self.residual:
            return forward(self.layers, x, hidden)
        first, *inner, last = self.layers
        x = forward([first], x, hidden)
        for depth, ((widen, bias), narrow) in enumerate(zip(inner[::2], inner[1::2], strict=True)):
            x = x + forward([narrow], hidden(_unit_scale(x) @ widen + bias, depth), hidden)
        return forward([last], x, hidden)
