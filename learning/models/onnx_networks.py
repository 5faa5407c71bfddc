"""A model's networks as the nodes of an ONNX graph."""

import numpy as np

from env.spec import Array
from learning.models.onnx_graph import Flow
from learning.networks.weights import Layers, Weights


def forward(weights: Weights, network: str, flow: Flow) -> Flow:
    if f"{network}.context.0.weight" in weights.arrays:
        return _gated(weights, network, flow)
    return _stack(weights.layers(network), weights.architecture.activation, flow)


def gru_step(weights: Weights, flow: Flow, state: Flow) -> Flow:
    """Spelt out in the operators that the rest of the graph uses."""

    def by_gate(source: Flow, kind: str) -> list[Flow]:
        parts = (weights.arrays[f"recurrence.{name}_{kind}_l0"] for name in ("weight", "bias"))
        return [
            _affine(source, *each) for each in zip(*(np.split(x, 3) for x in parts), strict=True)
        ]

    seen, kept = by_gate(flow, "ih"), by_gate(state, "hh")
    reset, keep = ((seen[n] + kept[n]).op("Sigmoid") for n in (0, 1))
    new = (seen[2] + reset * kept[2]).op("Tanh")
    return new + keep * (state - new)


def normalized(weights: Weights, group: str, flow: Flow) -> Flow:
    offset, scale = weights.norm(group)
    return (flow + offset) * scale


def latents(weights: Weights, observations: Flow) -> Flow:
    flow = normalized(weights, "observation", observations)
    if "representation" not in weights.architecture.networks:
        return flow
    return forward(weights, "representation", flow).op("Tanh").op("Concat", flow, axis=1)


def mean_actions(weights: Weights, flow: Flow) -> Flow:
    offset, scale = weights.norm("action")
    return forward(weights, "actor", flow).op("Div", scale) - offset


def expectation(outputs: Flow, bins: int, precision: float | None = None) -> Flow:
    """Of a categorical head. Unless it is given, the precision of its prior is a new one's."""
    import torch

    from learning.networks.value_support import ValueSupport

    support = ValueSupport(bins)
    if precision is not None:
        support.precision.fill_(precision)
    bias = support.logits(torch.zeros(bins)).numpy()
    weight = support.logits(torch.eye(bins)).numpy() - bias
    return _affine(outputs, weight.T, bias).op("Softmax") @ support.centres.numpy()[:, None]


def value(weights: Weights, flow: Flow) -> Flow:
    values = [forward(weights, critic, flow) for critic in weights.critics]
    if bins := weights.architecture.value_bins:
        precision = float(weights.arrays["support.precision"])
        values = [expectation(each, bins, precision) for each in values]
    return values[0].op("Mean", *values[1:]) if values[1:] else values[0]


def _affine(flow: Flow, weight: Array, bias: Array) -> Flow:
    return flow.op("Gemm", weight.T, bias)


def _activate(flow: Flow, activation: str) -> Flow:
    if activation == "silu":
        return flow * flow.op("Sigmoid")
    return (
        flow.op("LeakyRelu", alpha=0.1)
        if activation == "leaky_relu"
        else flow.op(activation.title())
    )


def _stack(layers: Layers, activation: str, flow: Flow) -> Flow:
    for layer in layers[:-1]:
        flow = _activate(_affine(flow, *layer), activation)
    return _affine(flow, *layers[-1])


def _gated(weights: Weights, network: str, flow: Flow) -> Flow:
    layers, shape = weights.layers(f"{network}.plain"), weights.architecture
    end = layers[0][0].shape[1]
    goal = flow.columns(end - shape.goal_size, end)
    context = _affine(goal, *weights.layers(f"{network}.context")[0]).op("Relu")
    for index, (weight, bias) in enumerate(layers[:-1]):
        gates, width = (
            _stack(weights.layers(f"{network}.gates.{index}"), "relu", context),
            len(bias),
        )
        half = _affine(flow, weight, bias) * gates.columns(0, width).op("Sigmoid")
        flow = _activate(half.op("Sum", half, gates.columns(width, 2 * width)), shape.activation)
    return _affine(flow, *layers[-1])
