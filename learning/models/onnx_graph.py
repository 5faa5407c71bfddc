"""Array arithmetic that writes the nodes of an ONNX graph, in place of computing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from learning.models.onnx_file import CHECKSUM_KEY, UNSEALED, checksum

OPSET, IR_VERSION = 9, 6  # as in ML-Agents' own models


class Graph:
    """Nodes, constants and ports, each known by the name of the tensor that it gives."""

    def __init__(self, name: str) -> None:
        self.proto = helper.make_graph([], name, [], [])

    def input(self, name: str, *shape: int | str) -> Flow:
        self.proto.input.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        return Flow(self, name)

    def output(self, name: str, values: Flow | ArrayLike, *shape: int | str) -> None:
        self.proto.node.append(helper.make_node("Identity", [self.lift(values).name], [name], name))
        self.proto.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))

    def lift(self, values: Flow | ArrayLike, kind: type = np.float32) -> Flow:
        """Anything but a flow becomes a constant."""
        if isinstance(values, Flow):
            return values
        name = f"constant_{len(self.proto.initializer)}"
        self.proto.initializer.append(numpy_helper.from_array(np.asarray(values, kind), name))
        return Flow(self, name)

    def sealed(self, metadata: Mapping[str, str], opset: int = OPSET) -> bytes:
        """The whole file, with its checksum."""
        file = helper.make_model(
            self.proto,
            producer_name="Kinemimic",
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid("", opset)],
        )
        helper.set_model_props(file, {**metadata, CHECKSUM_KEY: UNSEALED})
        head, _, tail = file.SerializeToString().rpartition(UNSEALED.encode())
        return bytes(head + checksum(head, tail).encode() + tail)


@dataclass(frozen=True)
class Flow:
    """A float32 tensor of a graph. Any array or number that meets one becomes a constant."""

    graph: Graph
    name: str

    __array_ufunc__ = None  # so that NumPy leaves `array * flow` to us

    def op(self, operator: str, *others: Flow | ArrayLike, **attributes: Any) -> Flow:
        nodes, inputs = self.graph.proto.node, [self.graph.lift(x).name for x in (self, *others)]
        name = f"{operator.lower()}_{len(nodes)}"
        nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return Flow(self.graph, name)

    def __add__(self, other: Flow | ArrayLike) -> Flow:
        return self.op("Add", other)

    def __sub__(self, other: Flow | ArrayLike) -> Flow:
        return self.op("Sub", other)

    def __mul__(self, other: Flow | ArrayLike) -> Flow:
        return self.op("Mul", other)

    def __matmul__(self, other: Flow | ArrayLike) -> Flow:
        return self.op("MatMul", other)

    def __rmatmul__(self, other: ArrayLike) -> Flow:
        return self.graph.lift(other) @ self

    def take(self, indices: ArrayLike, axis: int = 0) -> Flow:
        return self.op("Gather", self.graph.lift(indices, np.int64), axis=axis)

    def row_of(self, table: ArrayLike) -> Flow:
        """The row whose number this scalar holds."""
        return self.graph.lift(table).op("Gather", self.op("Cast", to=onnx.TensorProto.INT64))

    def reshape(self, *shape: int) -> Flow:
        return self.op("Reshape", self.graph.lift(shape, np.int64))

    def transpose(self, *order: int) -> Flow:
        return self.op("Transpose", perm=order or (1, 0))

    def clip(self, low: float, high: float) -> Flow:
        """From opset 11 on."""
        return self.op("Clip", low, high)

    def columns(self, start: int, stop: int) -> Flow:
        """Up to opset 9."""
        return self.op("Slice", axes=[1], starts=[start], ends=[stop])

    def cross(self, other: Flow) -> Flow:
        """Along the last axis."""
        ahead, behind = (1, 2, 0), (2, 0, 1)
        first = self.take(ahead, -1) * other.take(behind, -1)
        return first - self.take(behind, -1) * other.take(ahead, -1)


def joined(parts: Sequence[Flow]) -> Flow:
    """(n,) all their numbers, end to end."""
    first, *others = (part.reshape(-1) for part in parts)
    return first.op("Concat", *others, axis=0)
