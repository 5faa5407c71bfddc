"""A model's networks as the nodes of an ONNX graph."""

import torch
from torch import Tensor, nn

from learning.models.onnx_graph import Flow
from learning.networks.layers import GatedMlp, linear_layers
from learning.networks.model import Model
from learning.networks.value_support import ValueSupport
from learning.normalizer import OffsetScale

_ACTIVATIONS: dict[type, str] = {nn.ELU: "Elu", nn.ReLU: "Relu"}


def forward(network: nn.Module, flow: Flow) -> Flow:
    if isinstance(network, GatedMlp):
        return _gated(network, flow)
    if isinstance(network, nn.Linear):
        return _affine(flow, network.weight, network.bias)
    if isinstance(network, nn.LeakyReLU):
        return flow.op("LeakyRelu", alpha=network.negative_slope)
    if isinstance(network, nn.SiLU):
        return flow * flow.op("Sigmoid")
    if not isinstance(network, nn.Sequential):
        return flow.op(_ACTIVATIONS[type(network)])
    for layer in network:
        flow = forward(layer, flow)
    return flow


def gru_step(gru: nn.GRU, flow: Flow, state: Flow) -> Flow:
    """Spelt out in the operators that the rest of the graph uses."""
    parts = {name: each.chunk(3) for name, each in gru.named_parameters()}  # a third to a gate
    seen, kept = (
        [_affine(source, parts[f"weight_{kind}"][n], parts[f"bias_{kind}"][n]) for n in range(3)]
        for source, kind in ((flow, "ih_l0"), (state, "hh_l0"))
    )
    reset, keep = ((seen[n] + kept[n]).op("Sigmoid") for n in (0, 1))
    new = (seen[2] + reset * kept[2]).op("Tanh")
    return new + keep * (state - new)


def normalized(norm: OffsetScale, flow: Flow) -> Flow:
    return (flow + norm.offset) * norm.scale


def latents(model: Model, observations: Flow) -> Flow:
    flow = normalized(model.observation_norm, observations)
    if "representation" not in model.architecture.networks:
        return flow
    return forward(model.network("representation"), flow).op("Tanh").op("Concat", flow, axis=1)


def mean_actions(model: Model, flow: Flow) -> Flow:
    return forward(model.actor, flow).op("Div", model.action_norm.scale) - model.action_norm.offset


def expectation(support: ValueSupport, outputs: Flow) -> Flow:
    bias = support.logits(torch.zeros_like(support.centres))
    weight = support.logits(torch.eye(len(bias))) - bias
    return _affine(outputs, weight.T, bias).op("Softmax") @ support.centres[:, None]


def value(model: Model, flow: Flow) -> Flow:
    values = [forward(critic, flow) for critic in model.critics]
    if model.support:
        values = [expectation(model.support, each) for each in values]
    return values[0].op("Mean", *values[1:]) if values[1:] else values[0]


def _affine(flow: Flow, weight: Tensor, bias: Tensor) -> Flow:
    return flow.op("Gemm", weight.T, bias)


def _gated(network: GatedMlp, flow: Flow) -> Flow:
    *hidden, last = network.plain
    end = linear_layers(network)[0].in_features
    context = forward(network.context, flow.columns(end - network.goal_size, end))
    for gate, linear, activation in zip(network.gates, hidden[::2], hidden[1::2], strict=True):
        gates, width = forward(gate, context), linear_layers(gate)[-1].out_features // 2
        half = forward(linear, flow) * gates.columns(0, width).op("Sigmoid")
        flow = forward(activation, half.op("Sum", half, gates.columns(width, 2 * width)))
    return forward(last, flow)
