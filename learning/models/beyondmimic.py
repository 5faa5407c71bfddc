"""A robot's policy as one ONNX graph with the inputs and outputs of BeyondMimic's controller."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import onnx

from env.spec import Array
from learning.models.onnx_graph import Graph, floats
from learning.networks.model import Model

OPSET = 11


@dataclass(frozen=True)
class Wrapping:
    """What surrounds the network. `obs` is (1, n), and each table has a row for each frame."""

    to_inputs: Array  # (n + 1, n): the network's first inputs are [obs, 1] times this
    bounds: Array  # (n,) on their size
    is_remembered: Array  # (n,) those that are 0 until there has been an action
    cues: Array  # a table of its other inputs
    to_actions: Array  # (n + 1, joints): its output, plus [obs, 1] times this, is the action...
    scales: Array  # ...times these (joints,)
    tracks: Mapping[str, Array]  # tables, by the name of their output
    frames_per_step: float
    cycle_travel: Array | None  # (3,) of a clip that loops


def to_onnx(model: Model, wrapping: Wrapping, metadata: Mapping[str, str]) -> bytes:
    graph = Graph()
    node, constant, last = graph.node, graph.constant, len(wrapping.cues) - 1

    def within(flow: str, low: Array | float, high: Array | float) -> str:
        return node("Min", node("Max", flow, constant(low)), constant(high))

    def frame(step: str) -> tuple[str, str]:
        """Its (1,) index, and the whole cycles before it."""
        place = node("Mul", step, constant(wrapping.frames_per_step))
        cycles = node("Floor", node("Div", node("Max", place, constant(0.0)), constant(last)))
        if wrapping.cycle_travel is not None:
            place = node("Sub", place, node("Mul", cycles, constant(last)))
        nearest = node("Cast", node("Round", within(place, 0.0, last)), to=onnx.TensorProto.INT64)
        return node("Squeeze", nearest, axes=[1]), cycles

    def affine(matrix: Array) -> str:
        return node("Gemm", "obs", constant(matrix[:-1]), constant(matrix[-1]))

    # The controller builds `obs` from the outputs of its last call, so of the frame before.
    earlier = node("Sub", "time_step", constant(1.0))
    is_first = node("Sub", constant(1.0), within(earlier, 0.0, 1.0))
    kept = node("Sub", constant(1.0), node("Mul", is_first, constant(wrapping.is_remembered)))
    sensed = node(
        "Mul", within(affine(wrapping.to_inputs), -wrapping.bounds, wrapping.bounds), kept
    )
    cues = node("Gather", constant(wrapping.cues), frame(earlier)[0])
    latents = graph.latents(model, node("Concat", sensed, cues, axis=1))
    targets = node("Add", graph.mean_actions(model, latents, ""), affine(wrapping.to_actions))
    node("Div", targets, constant(wrapping.scales), name="actions")

    index, cycles = frame("time_step")
    outputs = [floats("actions", 1, len(wrapping.scales))]
    for name, table in wrapping.tracks.items():
        flow = node("Gather", constant(table), index)
        if name == "body_pos_w" and wrapping.cycle_travel is not None:
            flow = node("Add", flow, node("Mul", cycles, constant(wrapping.cycle_travel)))
        outputs.append(floats(node("Identity", flow, name=name), 1, *np.shape(table)[1:]))
    inputs = [floats("obs", 1, len(wrapping.bounds)), floats("time_step", 1, 1)]
    return graph.sealed("policy", inputs, outputs, metadata, OPSET)
