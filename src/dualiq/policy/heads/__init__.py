"""What a network's outputs mean. Each module here is a head, found by its file's name.

A head is written against the array API, so that JAX trains it, NumPy runs it and ONNX gets it. Its
dataclass fields are settings: each takes the value of the method's setting of that name.
"""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, ClassVar, Literal

# The network at a batch of observations. It takes the head's own inputs, if there are any.
Conditioned = Callable[..., Any]
# Random values, from a shape and a distribution.
Draws = Callable[[tuple[int, ...], Literal["normal", "uniform"]], Any]


@dataclass(frozen=True)
class Head:
    """Actions are rows of `width` numbers. `mask` is false on those that do not count."""

    # Whether it wants actions with a deviation of 1, and not within ±1.
    standardised: ClassVar[bool] = False
    # Whether a deployed policy acts by `sample`, and not by `mode`.
    samples: ClassVar[bool] = False

    def widths(self, width: int) -> tuple[list[int], int]:
        """Those of the network's inputs after the observation, and that of its output."""
        return [], width

    def loss(self, network: Conditioned, actions: Any, mask: Any, draws: Draws) -> Any:
        """The cloning loss of each row."""
        raise NotImplementedError

    def mode(self, network: Conditioned, zeros: Any) -> Any:
        """The typical action. `zeros` has its shape."""
        raise NotImplementedError

    def sample(self, network: Conditioned, noise: Any) -> Any:
        """An action, from standard normal `noise` of its shape."""
        return self.mode(network, 0.0 * noise)

    def log_prob(self, network: Conditioned, actions: Any, mask: Any) -> Any:
        raise NotImplementedError(f"the {type(self).__name__} head has no density.")


@cache
def heads() -> dict[str, type[Head]]:
    """By name. The module `flow` defines the class `Flow`."""
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    return {name: getattr(import_module(f"{__name__}.{name}"), name.title()) for name in names}
