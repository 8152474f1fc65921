"""Models of formats 1 to 3: a chain of perceptrons, with flags for a transformer and a search."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dualiq.data.familiarity import Familiarity
from dualiq.data.scaling import Standardiser
from dualiq.data.spaces import Continuous, Discrete, Layout
from dualiq.policy.controller import Controller
from dualiq.policy.forward import Network
from dualiq.policy.heads.categorical import Categorical
from dualiq.policy.heads.mean import Mean
from dualiq.policy.models import Policy
from dualiq.policy.planner import Planner
from dualiq.policy.search import Search
from dualiq.policy.transformer import Transformer


def from_format_3(kind: Any, header: Mapping[str, Any], tensors: Mapping[str, np.ndarray]) -> Any:
    actions = {key: tuple(values) for key, values in header["actions"].items()}
    space = Discrete(**actions) if "values" in actions else Continuous(**actions)
    layout = Layout({key: tuple(shape) for key, shape in header["observations"]})
    scaling, names = Standardiser(tensors["mean"], tensors["gain"]), tuple(header["action_names"])
    networks = [
        Network(
            [(tensors[f"weight_{n}_{d}"], tensors[f"bias_{n}_{d}"]) for d in range(depth)],
            header["activation"],
        )
        for n, depth in enumerate(header["layers"])
    ]
    if kind is not Policy:
        return kind(layout, scaling, space, names, *networks)
    controller: Controller = Planner(networks, Categorical() if "values" in actions else Mean())
    if memory := header.get("memory"):
        controller = Transformer(networks, **memory)
    if search := header.get("search"):
        controller = Search(networks[0], **search)
    radius = header.get("radius")
    familiarity = Familiarity(tensors["centres"], radius) if radius else None
    return Policy(layout, scaling, space, names, controller, familiarity)
