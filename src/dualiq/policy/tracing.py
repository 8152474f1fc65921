"""An array that records what is done to it as ONNX nodes, so that no forward pass is rewritten."""

from collections.abc import Callable, Sequence
from functools import partialmethod
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

OPSET = 17
ML_DOMAIN, ML_OPSET = "ai.onnx.ml", 2  # for looking up text


class Graph:
    """The part of the array API that policies use. Each call also runs on an example."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._known: dict[tuple[Any, ...], str] = {}

    def emit(self, kind: str, example: Any, *inputs: Any, **attributes: Any) -> "Traced":
        names, output = [self._name(value) for value in inputs], f"dualiq:node{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], **attributes))
        return Traced(self, output, np.asarray(example))

    def _name(self, value: Any) -> str:
        if isinstance(value, Traced):
            return value.name
        array = np.asarray(value)
        exact = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        # A flow uses its weights at each of its steps.
        if (content := (exact.dtype, exact.shape, exact.tobytes())) not in self._known:
            self._known[content] = f"dualiq:constant{len(self.constants)}"
            self.constants.append(numpy_helper.from_array(exact, self._known[content]))
        return self._known[content]

    def exact(self, array: np.ndarray) -> "Traced":
        """A constant that keeps its type, where others become float32."""
        return self.emit("Constant", array, value=numpy_helper.from_array(array))

    def apply(self, kind: str, function: Callable[..., Any], *inputs: Any) -> "Traced":
        floats = [x if isinstance(x, Traced) else np.asarray(x, np.float32) for x in inputs]
        return self.emit(kind, function(*map(_example, floats)), *floats)

    abs = partialmethod(apply, "Abs", np.abs)
    tanh = partialmethod(apply, "Tanh", np.tanh)
    exp = partialmethod(apply, "Exp", np.exp)
    sqrt = partialmethod(apply, "Sqrt", np.sqrt)
    sin = partialmethod(apply, "Sin", np.sin)
    cos = partialmethod(apply, "Cos", np.cos)
    floor = partialmethod(apply, "Floor", np.floor)
    minimum = partialmethod(apply, "Min", np.minimum)
    maximum = partialmethod(apply, "Max", np.maximum)
    where = partialmethod(apply, "Where", np.where)

    def _reduce(
        self, kind: str, function: Any, x: "Traced", axis: int, keepdims: bool = False
    ) -> "Traced":
        example, kept = function(x.example, axis=axis, keepdims=keepdims), int(keepdims)
        if kind == "ReduceSum":  # alone in taking its axes as an input, in this opset
            return self.emit(kind, example, x, [axis], keepdims=kept)
        axes: Any = {"axis": axis} if kind == "ArgMax" else {"axes": [axis]}
        return self.emit(kind, example, x, keepdims=kept, **axes)

    sum = partialmethod(_reduce, "ReduceSum", np.sum)
    mean = partialmethod(_reduce, "ReduceMean", np.mean)
    max = partialmethod(_reduce, "ReduceMax", np.max)
    min = partialmethod(_reduce, "ReduceMin", np.min)
    argmax = partialmethod(_reduce, "ArgMax", np.argmax)

    def vecdot(self, x: "Traced", y: "Traced") -> "Traced":
        return self.sum(x * y, axis=-1)

    def astype(self, x: "Traced", kind: type) -> "Traced":
        code = helper.np_dtype_to_tensor_dtype(np.dtype(kind))
        return self.emit("Cast", x.example.astype(kind), x, to=code)

    def concat(self, parts: Sequence["Traced"], axis: int) -> "Traced":
        return self.emit("Concat", np.concat([p.example for p in parts], axis), *parts, axis=axis)

    def reshape(self, x: "Traced", shape: Sequence[int]) -> "Traced":
        return self.emit("Reshape", x.example.reshape(shape), x, shape)

    def permute_dims(self, x: "Traced", axes: Sequence[int]) -> "Traced":
        return self.emit("Transpose", x.example.transpose(axes), x, perm=axes)

    def take(self, table: Any, indices: Any, axis: int) -> "Traced":
        example = np.take(_example(table), _example(indices), axis)
        return self.emit("Gather", example, table, indices, axis=axis)


def _operator(kind: str, function: Any, reflected: bool = False) -> Any:
    def method(self: "Traced", other: Any) -> "Traced":
        return self.graph.apply(kind, function, *((other, self) if reflected else (self, other)))

    return method


class Traced:
    __array_ufunc__ = None  # makes NumPy leave mixed operations to this class

    def __init__(self, graph: Graph, name: str, example: np.ndarray) -> None:
        self.graph, self.name, self.example, self.shape = graph, name, example, example.shape

    def __array_namespace__(self) -> Graph:
        return self.graph

    def __getitem__(self, index: Any) -> "Traced":
        """By slices, new axes and at most one ellipsis."""
        parts = list(index) if isinstance(index, tuple) else [index]
        if Ellipsis in parts:
            spanned = len(self.shape) - sum(isinstance(part, slice) for part in parts)
            parts[(at := parts.index(Ellipsis)) : at + 1] = [slice(None)] * spanned
        slices, result = tuple(part for part in parts if part is not None), self
        if any(part != slice(None) for part in slices):
            end = np.iinfo(np.int64).max
            starts = [part.start or 0 for part in slices]
            stops = [end if part.stop is None else part.stop for part in slices]
            steps, axes = [part.step or 1 for part in slices], range(len(slices))
            result = self.graph.emit(
                "Slice", self.example[slices], self, starts, stops, axes, steps
            )
        if added := [axis for axis, part in enumerate(parts) if part is None]:
            result = self.graph.emit("Unsqueeze", self.example[index], result, added)
        return result

    __add__ = __radd__ = _operator("Add", np.add)
    __mul__ = __rmul__ = _operator("Mul", np.multiply)
    __sub__, __rsub__ = _operator("Sub", np.subtract), _operator("Sub", np.subtract, True)
    __truediv__, __rtruediv__ = _operator("Div", np.divide), _operator("Div", np.divide, True)
    __matmul__ = _operator("MatMul", np.matmul)
    __gt__ = _operator("Greater", np.greater)
    __lt__ = _operator("Less", np.less)


def _example(value: Any) -> Any:
    return value.example if isinstance(value, Traced) else value
