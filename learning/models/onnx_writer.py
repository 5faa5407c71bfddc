"""A model as one ONNX graph that follows Unity ML-Agents' tensor contract."""

from collections.abc import Mapping

from learning.models.contract import MEANS, RECURRENT_IN, RECURRENT_OUT
from learning.models.onnx_graph import Graph, floats
from learning.networks.model import Model
from learning.networks.world_model import LATENT_BOUND, WorldModel

# Beyond the contract; Unity ignores outputs that it does not know.
DEVIATIONS, VALUE = "action_deviations", "critic_value"
_WORLD_MODEL_PORTS = {  # each file's inputs and outputs
    "representation": (("observation",), ("latent",)),
    "dynamics": (("latent", "action"), ("next_latent", "reward", "survival")),
    "prediction": (("latent",), ("action", "value")),
}


def to_onnx(model: Model, metadata: Mapping[str, str]) -> bytes:
    """The whole file. The graph takes raw observations and gives raw actions."""
    graph, shape = Graph(), model.architecture
    actions, memory = shape.action_size, shape.recurrent_size
    for_actor = for_critic = graph.latents(model, "obs_0")
    if model.recurrence is not None:
        before = graph.node("Squeeze", RECURRENT_IN, axes=[1])
        after = graph.gru(model.recurrence, for_actor, before)
        graph.node("Unsqueeze", after, axes=[1], name=RECURRENT_OUT)
        for_actor = graph.node("Concat", after, for_actor, axis=1)
        for_critic = graph.node("Concat", before, for_critic, axis=1)
    if size := shape.groups.get("critic"):  # zeros stand for its mean
        for_critic = graph.node("Pad", for_critic, pads=[0, size, 0, 0])
    means = graph.mean_actions(model, for_actor, MEANS)
    deviations = graph.constant(model.deviations())
    noise = graph.node("Mul", graph.node("RandomNormalLike", means), deviations)
    graph.node("Add", means, noise, name="continuous_actions")
    for name, source in (
        ("version_number", graph.constant([3])),
        ("memory_size", graph.constant([memory])),
        ("continuous_action_output_shape", graph.constant([actions])),
        (DEVIATIONS, deviations),
        (VALUE, graph.value(model, for_critic)),
    ):
        graph.node("Identity", source, name=name)

    inputs = [floats("obs_0", "batch", shape.observation_size)]
    outputs = [
        floats("version_number", 1),
        floats("memory_size", 1),
        floats("continuous_actions", "batch", actions),
        floats("continuous_action_output_shape", 1),
        floats(means, "batch", actions),
        floats(DEVIATIONS, actions),
        floats(VALUE, "batch", 1),
    ]
    if memory:
        inputs.append(floats(RECURRENT_IN, "batch", 1, memory))
        outputs.append(floats(RECURRENT_OUT, "batch", 1, memory))
    return graph.sealed("policy", inputs, outputs, metadata)


def world_model_to_onnx(world: WorldModel) -> dict[str, bytes]:
    """A file for each network, by name. ML-Agents' contract has no room for them."""
    model, shape = world.model, world.model.architecture
    latent, graphs = shape.latent_size, {name: Graph() for name in _WORLD_MODEL_PORTS}
    graph = graphs["representation"]
    graph.node("Identity", graph.latents(model, "observation"), name="latent")

    graph = graphs["dynamics"]
    both = graph.node("Concat", "latent", graph.normalized(model.action_norm, "action"), axis=1)
    flow, end = graph.network(world.dynamics, both), shape.networks["dynamics"][-1]
    moved = graph.node("Add", "latent", graph.columns(flow, 0, latent))
    graph.node("Clip", moved, min=-LATENT_BOUND, max=LATENT_BOUND, name="next_latent")
    graph.node(
        "Sigmoid", graph.node("Neg", graph.columns(flow, latent, latent + 1)), name="survival"
    )
    flow, support = graph.columns(flow, latent + 1, end), world.reward_support
    flow = graph.expectation(support, flow) if support else graph.node("Sigmoid", flow)
    graph.node("Identity", flow, name="reward")

    graph = graphs["prediction"]
    graph.mean_actions(model, "latent", "action")
    graph.node("Identity", graph.value(model, "latent"), name="value")

    sizes = {"observation": shape.observation_size, "action": shape.action_size}
    sizes |= {"latent": latent, "next_latent": latent}
    files = {}
    for name, sides in _WORLD_MODEL_PORTS.items():
        inputs, outputs = ([floats(n, "batch", sizes.get(n, 1)) for n in side] for side in sides)
        files[name] = graphs[name].sealed(name, inputs, outputs, {})
    return files
