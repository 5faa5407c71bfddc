"""Networks as the nodes of an ONNX graph."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper
from torch import Tensor, nn

from learning.models.onnx_file import CHECKSUM_KEY, UNSEALED, checksum
from learning.networks.layers import GatedMlp, linear_layers
from learning.networks.model import Model
from learning.networks.value_support import ValueSupport
from learning.normalizer import OffsetScale

OPSET, IR_VERSION = 9, 6  # as in ML-Agents' own models
_ACTIVATIONS: dict[type, str] = {nn.ELU: "Elu", nn.ReLU: "Relu"}


class Graph:
    """Nodes and constants, each known by the name of the tensor that it gives."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def constant(self, values: Tensor | ArrayLike) -> str:
        numbers = values.detach().cpu().numpy() if isinstance(values, Tensor) else values
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(numbers, np.float32), name))
        return name

    def node(self, operator: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = name or f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def affine(self, flow: str, weight: Tensor, bias: Tensor) -> str:
        return self.node("Gemm", flow, self.constant(weight.T), self.constant(bias))

    def columns(self, flow: str, start: int, stop: int) -> str:
        return self.node("Slice", flow, axes=[1], starts=[start], ends=[stop])

    def network(self, network: nn.Module, flow: str) -> str:
        if isinstance(network, GatedMlp):
            return self._gated(network, flow)
        if isinstance(network, nn.Linear):
            return self.affine(flow, network.weight, network.bias)
        if isinstance(network, nn.LeakyReLU):
            return self.node("LeakyRelu", flow, alpha=network.negative_slope)
        if isinstance(network, nn.SiLU):
            return self.node("Mul", flow, self.node("Sigmoid", flow))
        if not isinstance(network, nn.Sequential):
            return self.node(_ACTIVATIONS[type(network)], flow)
        for layer in network:
            flow = self.network(layer, flow)
        return flow

    def gru(self, gru: nn.GRU, flow: str, state: str) -> str:
        """One step, spelt out in the operators that the rest of the graph uses."""
        weights = dict(gru.named_parameters())
        seen, kept = (
            [
                self.affine(source, weight, bias)
                for weight, bias in zip(
                    weights[f"weight_{kind}_l0"].chunk(3),
                    weights[f"bias_{kind}_l0"].chunk(3),
                    strict=True,
                )
            ]
            for source, kind in ((flow, "ih"), (state, "hh"))
        )
        reset, keep = (self.node("Sigmoid", self.node("Add", seen[i], kept[i])) for i in (0, 1))
        new = self.node("Tanh", self.node("Add", seen[2], self.node("Mul", reset, kept[2])))
        return self.node("Add", new, self.node("Mul", keep, self.node("Sub", state, new)))

    def normalized(self, norm: OffsetScale, flow: str) -> str:
        shifted = self.node("Add", flow, self.constant(norm.offset))
        return self.node("Mul", shifted, self.constant(norm.scale))

    def latents(self, model: Model, observations: str) -> str:
        flow = self.normalized(model.observation_norm, observations)
        if "representation" not in model.architecture.networks:
            return flow
        features = self.node("Tanh", self.network(model.network("representation"), flow))
        return self.node("Concat", features, flow, axis=1)

    def mean_actions(self, model: Model, flow: str, name: str) -> str:
        norm = model.action_norm
        scaled = self.node("Div", self.network(model.actor, flow), self.constant(norm.scale))
        return self.node("Sub", scaled, self.constant(norm.offset), name=name)

    def expectation(self, support: ValueSupport, outputs: str) -> str:
        bias = support.logits(torch.zeros_like(support.centres))
        weight = support.logits(torch.eye(len(bias))) - bias
        logits = self.affine(outputs, weight.T, bias)
        centres = self.constant(support.centres[:, None])
        return self.node("MatMul", self.node("Softmax", logits), centres)

    def value(self, model: Model, flow: str) -> str:
        values = [self.network(critic, flow) for critic in model.critics]
        if model.support:
            values = [self.expectation(model.support, each) for each in values]
        return self.node("Mean", *values) if len(values) > 1 else values[0]

    def sealed(
        self,
        name: str,
        inputs: list[Any],
        outputs: list[Any],
        metadata: Mapping[str, str],
        opset: int = OPSET,
    ) -> bytes:
        """The whole file, with its checksum."""
        file = helper.make_model(
            helper.make_graph(self.nodes, name, inputs, outputs, self.constants),
            producer_name="Kinemimic",
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid("", opset)],
        )
        helper.set_model_props(file, {**metadata, CHECKSUM_KEY: UNSEALED})
        head, _, tail = file.SerializeToString().rpartition(UNSEALED.encode())
        return bytes(head + checksum(head, tail).encode() + tail)

    def _gated(self, network: GatedMlp, flow: str) -> str:
        *hidden, last = network.plain
        end = linear_layers(network)[0].in_features
        context = self.network(network.context, self.columns(flow, end - network.goal_size, end))
        for gate, linear, activation in zip(network.gates, hidden[::2], hidden[1::2], strict=True):
            gates, width = self.network(gate, context), linear_layers(gate)[-1].out_features // 2
            half_scale = self.node("Sigmoid", self.columns(gates, 0, width))
            flow = self.node("Mul", self.network(linear, flow), half_scale)
            flow = self.node("Sum", flow, flow, self.columns(gates, width, 2 * width))
            flow = self.network(activation, flow)
        return self.network(last, flow)


def floats(name: str, *shape: int | str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
