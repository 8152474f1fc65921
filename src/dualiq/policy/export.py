"""`dualiq.export`: a policy as an ONNX model, with its scaling and bounds inside."""

import json
import math
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper, numpy_helper

from dualiq.errors import DualiqError
from dualiq.files import write_atomically
from dualiq.policy.controller import Percept
from dualiq.policy.models import Policy
from dualiq.policy.storage import as_policy
from dualiq.policy.tracing import OPSET, Graph, Traced

IR_VERSION = 8  # with opset 17, what ONNX Runtime has read since 1.13


def export(
    run: Policy | str | PathLike[str],
    path: str | PathLike[str],
    *,
    seed: int | None = None,
    novelty: bool = False,
) -> dict[str, dict[str, list[Any]]]:
    """Write the policy that `load_policy` gives. Returns the `inputs` and `outputs`, with shapes.

    With `novelty`, the last output is `Policy.novelty`.
    """
    if Path(path).suffix.lower() != ".onnx":
        raise DualiqError(f"the file's name must end in .onnx, and is {path}.")
    model = to_onnx(as_policy(run, seed), novelty)
    write_atomically(Path(path), model.SerializeToString())
    return {
        side: {
            v.name: [d.dim_param or d.dim_value for d in v.type.tensor_type.shape.dim]
            for v in values
        }
        for side, values in (("inputs", model.graph.input), ("outputs", model.graph.output))
    }


def to_onnx(policy: Policy, novelty: bool) -> ModelProto:
    graph = Graph()
    inputs: dict[str, Traced] = {}

    def new_input(name: str, shape: tuple[int, ...], default: float | None = None) -> Traced:
        name = _unused(name, inputs)
        inputs[name] = Traced(graph, name, np.full((1, *shape), default or 0, np.float32))
        if default is not None:
            graph.constants.append(numpy_helper.from_array(inputs[name].example, name))
        return inputs[name]

    parts = [
        graph.reshape(new_input(key or "observation", shape), (-1, math.prod(shape)))
        for key, shape in policy.layout.shapes.items()
    ]
    flat, reward, state = graph.concat(parts, axis=-1), None, None
    if (usual := policy.controller.reads_reward) is not None:
        reward = new_input("reward", (), usual)
    if shape := policy.state_shape:
        # The default has one row, and the observations may have more.
        rows = graph.reshape(0.0 * flat[:, :1], (-1, *[1] * len(shape)))
        state = rows + new_input("history", shape, 0.0)
    percept = Percept(flat, policy.standardiser(flat), reward)
    action, state = policy.controller.step(percept, state, policy.action_space)
    results = {"action": action} | ({} if state is None else {"next_history": state})
    if novelty:
        results["novelty"] = policy.distance(flat)

    outputs = {_unused(name, inputs): result for name, result in results.items()}
    naming = [
        helper.make_node("Identity", [result.name], [name]) for name, result in outputs.items()
    ]
    described = [[_describe(*each) for each in side.items()] for side in (inputs, outputs)]
    model = helper.make_model(
        helper.make_graph(
            [*graph.nodes, *naming], "policy", described[0], described[1], graph.constants
        ),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="dualiq",
    )
    helper.set_model_props(model, {"action_names": json.dumps(policy.action_names)})
    return model


def _unused(name: str, taken: dict[str, Traced]) -> str:
    """An observation's key may be one of our own names."""
    return _unused(f"{name}_", taken) if name in taken else name


def _describe(name: str, value: Traced) -> ValueInfoProto:
    kind = np.dtype(np.float32 if value.example.dtype.kind == "f" else np.int64)
    shape: list[Any] = ["batch", *value.shape[1:]]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(kind), shape)
