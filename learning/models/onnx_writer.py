"""A model as one ONNX graph that follows Unity ML-Agents' tensor contract."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import helper, numpy_helper
from torch import Tensor, nn

from learning.models.onnx_file import CHECKSUM_KEY, UNSEALED, checksum
from learning.networks import Model

OPSET, IR_VERSION = 9, 6  # as in ML-Agents' own models
# Beyond the contract; Unity ignores outputs that it does not know.
DEVIATIONS, VALUE = "action_deviations", "critic_value"
_ACTIVATIONS = {nn.ELU: "Elu", nn.ReLU: "Relu"}


class _Graph:
    """Nodes and constants, each known by the name of the tensor that it gives."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def constant(self, values: Tensor | list[int]) -> str:
        numbers = values.detach().cpu().numpy() if isinstance(values, Tensor) else values
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(numbers, np.float32), name))
        return name

    def node(self, operator: str, *inputs: str, name: str = "") -> str:
        name = name or f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name))
        return name

    def network(self, layers: nn.Sequential, flow: str) -> str:
        for layer in layers:
            if isinstance(layer, nn.Linear):
                weight, bias = self.constant(layer.weight.T), self.constant(layer.bias)
                flow = self.node("Gemm", flow, weight, bias)
            else:
                flow = self.node(_ACTIVATIONS[type(layer)], flow)
        return flow


def to_onnx(model: Model, metadata: Mapping[str, str]) -> bytes:
    """The whole file. The graph takes raw observations and gives raw actions."""
    graph, actions = _Graph(), model.architecture.action_size
    inner, outer = model.observation_norm, model.action_norm
    shifted = graph.node("Add", "obs_0", graph.constant(inner.offset))
    normalized = graph.node("Mul", shifted, graph.constant(inner.scale))
    scaled = graph.node("Div", graph.network(model.actor, normalized), graph.constant(outer.scale))
    means = graph.node(
        "Sub", scaled, graph.constant(outer.offset), name="deterministic_continuous_actions"
    )
    deviations = graph.constant(model.deviations())
    noise = graph.node("Mul", graph.node("RandomNormalLike", means), deviations)
    graph.node("Add", means, noise, name="continuous_actions")
    for name, source in (
        ("version_number", graph.constant([3])),
        ("memory_size", graph.constant([0])),
        ("continuous_action_output_shape", graph.constant([actions])),
        (DEVIATIONS, deviations),
        (VALUE, graph.network(model.critic, normalized)),
    ):
        graph.node("Identity", source, name=name)

    inputs = [_floats("obs_0", "batch", model.architecture.observation_size)]
    outputs = [
        _floats("version_number", 1),
        _floats("memory_size", 1),
        _floats("continuous_actions", "batch", actions),
        _floats("continuous_action_output_shape", 1),
        _floats(means, "batch", actions),
        _floats(DEVIATIONS, actions),
        _floats(VALUE, "batch", 1),
    ]
    file = helper.make_model(
        helper.make_graph(graph.nodes, "policy", inputs, outputs, graph.constants),
        producer_name="Kinemimic",
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )
    helper.set_model_props(file, {**metadata, CHECKSUM_KEY: UNSEALED})
    head, _, tail = file.SerializeToString().rpartition(UNSEALED.encode())
    return bytes(head + checksum(head, tail).encode() + tail)


def _floats(name: str, *shape: int | str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
