"""A robot's policy as ONNX: with its clip, for BeyondMimic's controller, or for a stream."""

from collections.abc import Iterable, Mapping

import numpy as np

from env.character.model import Character
from env.character.roles import roles
from env.math.rotation import to_z_up
from env.mdp import robot_layouts as layouts
from env.mdp.actions import lags, spans, target_bounds
from env.mdp.layouts import FEATURES
from env.mdp.terms import observed_size
from env.robots.motion_writer import tracks
from env.scene import Scene
from env.spec import Array, InputError
from env.tasks import Tracking
from kinemimic.policy import robot_graph
from kinemimic.policy.onnx_metadata import ROBOT_KEY
from learning.models.onnx_graph import Flow, Graph, joined
from learning.models.onnx_networks import latents, mean_actions
from learning.networks.weights import Weights

VERSION, OPSET = 1, 11


def tracks_any(scene: Scene) -> bool:
    return scene.is_library and scene.task.observation_layout == layouts.GENERAL


def with_its_clip(scene: Scene, weights: Weights) -> bytes:
    character, step, graph = scene.character, 1 / scene.physics.control_rate, Graph("policy")
    count = len(character.hinges)
    has_estimator = scene.task.observation_layout != layouts.WITHOUT_ESTIMATOR
    terms, time = _observed(graph, _terms(count, has_estimator)), graph.input("time_step", 1, 1)
    features, bodies = layouts.ReferenceFeatures(scene.motions, step), _tracked_bodies(character)
    clip, loops, spacing = features.frames(0), scene.clips[0].loops, features.spacings[0]
    first, last = int(features.firsts[0]), int(features.counts[0])

    def frame_at(steps: Flow) -> tuple[Flow, Flow]:
        """The nearest frame, and the whole cycles before it. Step 0 begins the lead-in."""
        place = steps.reshape().op("Relu") * (step / spacing)
        cycles = ((place - first).op("Relu") * (loops / last)).op("Floor")
        return (place - cycles * last).clip(0, first + last).op("Round"), cycles

    # The controller builds `obs` from the outputs of its last call, so of the frame before.
    frame, _ = frame_at(time - 1)
    table = _features(scene, spacing * np.arange(-first, last + 1))
    inputs = joined([robot_graph.on_a_clip(character, terms, clip, frame), frame.row_of(table)])
    metadata = _act(scene, weights, terms, inputs, terms["command"])
    frame, cycles = frame_at(time)
    travel = cycles * to_z_up(scene.motions.frames.clips[0]["cycle_travel"])
    for name, table in tracks(character, clip, bodies).items():
        row = frame.row_of(table[:, None])
        graph.output(name, row + travel if name == "body_pos_w" else row, 1, *table.shape[1:])
    seconds = scene.clips[0].seconds + (not loops) * (spacing * first + scene.motions.lead_outs[0])
    metadata |= {
        "command_names": "motion",
        "anchor_body_name": character.names[roles(character).torso],
        "body_names": _names(character.names[body] for body in bodies),
        "run_path": scene.clips[0].name,
        # The rest is beyond their contract.
        "clip_seconds": f"{seconds:g}",
        "lead_in_seconds": f"{spacing * first:g}",
        "clip_loops": str(loops).lower(),
    }
    return graph.sealed(metadata, OPSET)


def for_a_stream(scene: Scene, weights: Weights) -> bytes:
    """Of a policy that `tracks_any` motion. It holds no motion."""
    character, graph, count = scene.character, Graph("policy"), len(scene.character.hinges)
    sizes = {"base_pos_w": 3, "base_quat_w": 4, "base_lin_vel": 3, "base_ang_vel": 3}
    terms = _observed(graph, sizes | {"joint_pos": count, "joint_vel": count, "actions": count})
    reference = graph.input("reference", 1, robot_graph.STREAM_POSES, character.pose_size)
    inputs, *command = robot_graph.on_a_stream(character, terms, reference.take(0))
    metadata = _act(scene, weights, terms, inputs, joined(command))
    return graph.sealed(metadata | {"reference_rate": str(robot_graph.STREAM_RATE)}, OPSET)


def _observed(graph: Graph, sizes: dict[str, int]) -> dict[str, Flow]:
    *columns, _ = np.split(np.arange(size := sum(sizes.values())), np.cumsum([*sizes.values()]))
    return dict(zip(sizes, map(graph.input("obs", 1, size).reshape(-1).take, columns), strict=True))


def _features(scene: Scene, times: Array) -> Array:
    """(times, features) the end of the observation, which is of the reference alone."""
    task, ids = Tracking(scene, len(times), "test"), np.arange(len(times))
    task.reference.restart(ids, 0 * ids, times, 0 * times)
    size = observed_size(task.context, FEATURES[scene.task.observation_layout])
    return task.observe(task.reference.state, ids)[:, -size:]


def _act(
    scene: Scene, weights: Weights, terms: Mapping[str, Flow], inputs: Flow, command: Flow
) -> dict[str, str]:
    """Adds the output `actions`, and gives the metadata by which a controller applies them."""
    character, step = scene.character, 1 / scene.physics.control_rate
    count, scales = len(character.hinges), _action_scales(character)
    defaults = np.round(character.default_angles, 3)
    offsets = mean_actions(weights, latents(weights, inputs.reshape(1, -1)))
    offsets = offsets @ np.eye(count)[character.driven_hinges]  # a passive hinge has none
    targets = offsets + command @ np.vstack(
        [np.eye(count), np.diag(lags(character)[6:] + step / 2)]
    )
    if scene.task.action_layout == "robot_clipped":
        low, high, most = target_bounds(character, step)
        last = terms["actions"] * scales + defaults
        targets = targets.op("Max", last - most).op("Min", last + most)
        targets = targets.op("Max", low).op("Min", high)
    inputs.graph.output("actions", (targets - defaults) * (1 / scales), 1, count)
    return {
        "joint_names": _names(character.hinge_names),
        "joint_stiffness": _numbers(joint.kp for joint in character.hinges),
        "joint_damping": _numbers(joint.kd for joint in character.hinges),
        "default_joint_pos": _numbers(defaults),
        "action_scale": _numbers(scales),
        "observation_names": _names(terms),
        "observation_history_lengths": _numbers([1] * len(terms)),
        ROBOT_KEY: str(VERSION),
        "control_rate": f"{1 / step:g}",
    }


def _terms(hinges: int, has_estimator: bool) -> dict[str, int]:
    """The parts of `obs`, in order, with their sizes."""
    sizes = {
        "command": 2 * hinges,
        "motion_anchor_pos_b": 3 * has_estimator,
        "motion_anchor_ori_b": 6,
        "base_lin_vel": 3 * has_estimator,
        "base_ang_vel": 3,
        "joint_pos": hinges,
        "joint_vel": hinges,
        "actions": hinges,
    }
    return {name: size for name, size in sizes.items() if size}


def _action_scales(character: Character) -> Array:
    """(hinges,) radians that ask for a quarter of the torque, rounded as the metadata is."""
    return (0.25 * spans(character)).clip(0.05, 1).round(3)


def _tracked_bodies(character: Character) -> tuple[int, ...]:
    """The root, the torso, and three along each limb: on the G1, BeyondMimic's fourteen."""
    torso, parents = roles(character).torso, character.links["parent"].tolist()
    bodies = {0, torso}
    for joint in character.end_effectors.tolist():
        limb: list[int] = []
        while joint not in (0, torso):
            limb, joint = [joint] * (joint in character.bodies) + limb, parents[joint]
        bodies |= {*limb[1:2], *limb[len(limb) // 2 :][:1], *limb[-1:]}
    return tuple(sorted(bodies))


def _names(names: Iterable[str]) -> str:
    names = list(names)
    if odd := [name for name in names if "," in name]:
        raise InputError(f"the metadata's lists cannot hold {odd[0]!r:.60}; take out its comma")
    return ",".join(names)


def _numbers(values: Iterable[float]) -> str:
    return ",".join(f"{value:.3f}" for value in values)
