"""Array arithmetic that writes ONNX nodes, at opset 11, in place of computing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import numpy_helper

from learning.models.onnx_graph import Graph

OPSET = 11


@dataclass(frozen=True)
class Flow:
    """A float32 tensor of a graph. Any array or number that meets one becomes a constant."""

    graph: Graph
    name: str

    __array_ufunc__ = None  # so that NumPy leaves `array * flow` to us

    def op(self, operator: str, *others: Flow | ArrayLike, **attributes: Any) -> Flow:
        names = (self.lift(each).name for each in others)
        return Flow(self.graph, self.graph.node(operator, self.name, *names, **attributes))

    def lift(self, values: Flow | ArrayLike) -> Flow:
        """Into this one's graph."""
        return values if isinstance(values, Flow) else Flow(self.graph, self.graph.constant(values))

    def __add__(self, other: Flow | ArrayLike) -> Flow:
        return self.op("Add", other)

    def __sub__(self, other: Flow | ArrayLike) -> Flow:
        return self.op("Sub", other)

    def __mul__(self, other: Flow | ArrayLike) -> Flow:
        return self.op("Mul", other)

    def __matmul__(self, other: Flow | ArrayLike) -> Flow:
        return self.op("MatMul", other)

    def __rmatmul__(self, other: ArrayLike) -> Flow:
        return self.lift(other) @ self

    def take(self, indices: ArrayLike, axis: int = 0) -> Flow:
        return self.op("Gather", self._integers(indices), axis=axis)

    def row_of(self, table: ArrayLike) -> Flow:
        """The row whose number this scalar holds."""
        return self.lift(table).op("Gather", self.op("Cast", to=onnx.TensorProto.INT64))

    def reshape(self, *shape: int) -> Flow:
        return self.op("Reshape", self._integers(shape))

    def transpose(self, *order: int) -> Flow:
        return self.op("Transpose", perm=order or (1, 0))

    def clip(self, low: float, high: float) -> Flow:
        return self.op("Clip", low, high)

    def cross(self, other: Flow) -> Flow:
        """Along the last axis."""
        ahead, behind = (1, 2, 0), (2, 0, 1)
        first = self.take(ahead, -1) * other.take(behind, -1)
        return first - self.take(behind, -1) * other.take(ahead, -1)

    def _integers(self, values: ArrayLike) -> Flow:
        name = f"constant_{len(self.graph.constants)}"
        self.graph.constants.append(numpy_helper.from_array(np.asarray(values, np.int64), name))
        return Flow(self.graph, name)


def joined(parts: Sequence[Flow]) -> Flow:
    """(n,) all their numbers, end to end."""
    first, *others = (part.reshape(-1) for part in parts)
    return first.op("Concat", *others, axis=0)
