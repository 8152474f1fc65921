"""`dualiq.export`: a policy as an ONNX model, with its scaling and bounds inside."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper, numpy_helper

from dualiq.data.limits import MAX_MAGNITUDE
from dualiq.errors import DualiqError
from dualiq.files import write_atomically
from dualiq.policy.controller import Percept
from dualiq.policy.inputs import flat_input
from dualiq.policy.models import INCOMPLETE, Policy
from dualiq.policy.storage import as_policy
from dualiq.policy.tracing import ML_DOMAIN, ML_OPSET, OPSET, Graph, Traced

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

    def new_input(name: str, example: np.ndarray) -> Traced:
        name = _unused(name, inputs)
        inputs[name] = Traced(graph, name, example)
        return inputs[name]

    def optional_input(name: str, shape: tuple[int, ...], default: float) -> Traced:
        given = new_input(name, np.full((1, *shape), default, np.float32))
        graph.constants.append(numpy_helper.from_array(given.example, given.name))
        return graph.where(_is_sound(given), given, default)

    raw, reward, state = flat_input(policy.layout, new_input), None, None
    sound = _is_sound(raw)
    flat = graph.where(sound, raw, policy.stand_ins)
    if (usual := policy.controller.reads_reward) is not None:
        reward = optional_input("reward", (), usual)
    if shape := policy.state_shape:
        # The default has one row, and the observations may have more.
        rows = graph.reshape(0.0 * flat[:, :1], (-1, *[1] * len(shape)))
        state = rows + optional_input("history", shape, 0.0)
    percept = Percept(flat, policy.standardiser(flat), reward)
    action, state = policy.controller.step(percept, state, policy.action_space)
    results = {"action": action} | ({} if state is None else {"next_history": state})
    if novelty:
        least = graph.max(graph.where(sound, 0.0, INCOMPLETE), axis=-1)
        results["novelty"] = graph.maximum(policy.distance(flat), least)

    outputs = {_unused(name, inputs): result for name, result in results.items()}
    naming = [
        helper.make_node("Identity", [result.name], [name]) for name, result in outputs.items()
    ]
    taken = [_describe(name, value, value.example.dtype) for name, value in inputs.items()]
    given = [
        _describe(
            name, value, np.dtype(np.float32 if value.example.dtype.kind == "f" else np.int64)
        )
        for name, value in outputs.items()
    ]
    opsets = [helper.make_opsetid("", OPSET)]
    if any(node.domain == ML_DOMAIN for node in graph.nodes):
        opsets.append(helper.make_opsetid(ML_DOMAIN, ML_OPSET))
    model = helper.make_model(
        helper.make_graph([*graph.nodes, *naming], "policy", taken, given, graph.constants),
        opset_imports=opsets,
        ir_version=IR_VERSION,
        producer_name="dualiq",
    )
    helper.set_model_props(model, {key: json.dumps(v) for key, v in _metadata(policy).items()})
    return model


def _metadata(policy: Policy) -> dict[str, Any]:
    layout = policy.layout
    named = layout.has_keys or layout.names
    known = layout.readings.categories if layout.readings else {}
    return {
        "action_names": policy.action_names,
        "observation_names": list(map(layout.column_name, range(layout.width))) if named else [],
        "categories": {key: known[key] for key in layout.shapes if key in known},
    }


def _is_sound(values: Traced) -> Traced:
    """False for NaN too, as every comparison with it is."""
    return values.graph.abs(values) < 2 * MAX_MAGNITUDE


def _unused(name: str, taken: dict[str, Traced]) -> str:
    """An observation's key may be one of our own names."""
    return _unused(f"{name}_", taken) if name in taken else name


def _describe(name: str, value: Traced, kind: np.dtype) -> ValueInfoProto:
    shape: list[Any] = ["batch", *value.shape[1:]]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(kind), shape)
