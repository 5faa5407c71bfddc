"""A model as one ONNX graph that follows Unity ML-Agents' tensor contract."""

from collections.abc import Mapping

from learning.models import onnx_networks as networks
from learning.models.contract import DEVIATIONS, MEANS, RECURRENT_IN, RECURRENT_OUT, VALUE
from learning.models.onnx_graph import Graph
from learning.networks.architecture import LATENT_BOUND
from learning.networks.weights import Weights


def to_onnx(weights: Weights, metadata: Mapping[str, str]) -> bytes:
    """The whole file. The graph takes raw observations and gives raw actions."""
    graph, shape = Graph("policy"), weights.architecture
    actions, memory = shape.action_size, shape.recurrent_size
    observations = graph.input("obs_0", "batch", shape.observation_size)
    for_actor = for_critic = networks.latents(weights, observations)
    if memory:
        before = graph.input(RECURRENT_IN, "batch", 1, memory).op("Squeeze", axes=[1])
        after = networks.gru_step(weights, for_actor, before)
        for_actor = after.op("Concat", for_actor, axis=1)
        for_critic = before.op("Concat", for_critic, axis=1)
    if size := shape.groups.get("critic"):  # zeros stand for its mean
        for_critic = for_critic.op("Pad", pads=[0, size, 0, 0])
    means, deviations = networks.mean_actions(weights, for_actor), graph.lift(weights.deviations())
    noise = means.op("RandomNormalLike") * deviations
    graph.output("version_number", [3], 1)
    graph.output("memory_size", [memory], 1)
    graph.output("continuous_actions", means + noise, "batch", actions)
    graph.output("continuous_action_output_shape", [actions], 1)
    graph.output(MEANS, means, "batch", actions)
    graph.output(DEVIATIONS, deviations, actions)
    graph.output(VALUE, networks.value(weights, for_critic), "batch", 1)
    if memory:
        graph.output(RECURRENT_OUT, after.op("Unsqueeze", axes=[1]), "batch", 1, memory)
    return graph.sealed(metadata)


def world_model_to_onnx(weights: Weights) -> dict[str, bytes]:
    """A file for each network, by name. ML-Agents' contract has no room for them."""
    shape = weights.architecture
    size, actions = shape.latent_size, shape.action_size
    graphs = {name: Graph(name) for name in ("representation", "dynamics", "prediction")}
    graph = graphs["representation"]
    observations = graph.input("observation", "batch", shape.observation_size)
    graph.output("latent", networks.latents(weights, observations), "batch", size)

    graph, bins = graphs["dynamics"], shape.networks["dynamics"][-1] - size - 1
    latent = graph.input("latent", "batch", size)
    action = networks.normalized(weights, "action", graph.input("action", "batch", actions))
    flow = networks.forward(weights, "dynamics", latent.op("Concat", action, axis=1))
    moved = (latent + flow.columns(0, size)).op("Clip", min=-LATENT_BOUND, max=LATENT_BOUND)
    graph.output("next_latent", moved, "batch", size)
    reward = flow.columns(size + 1, size + 1 + bins)
    reward = networks.expectation(reward, bins) if bins > 1 else reward.op("Sigmoid")
    graph.output("reward", reward, "batch", 1)
    graph.output("survival", flow.columns(size, size + 1).op("Neg").op("Sigmoid"), "batch", 1)

    graph = graphs["prediction"]
    latent = graph.input("latent", "batch", size)
    graph.output("action", networks.mean_actions(weights, latent), "batch", actions)
    graph.output("value", networks.value(weights, latent), "batch", 1)
    return {name: graph.sealed({}) for name, graph in graphs.items()}
