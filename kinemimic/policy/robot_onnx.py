"""A robot's policy for BeyondMimic's controller: how its tensors and metadata follow from ours."""

from collections.abc import Iterable, Iterator

import numpy as np

from env.character.model import Character
from env.character.roles import roles
from env.math.rotation import to_z_up
from env.mdp import robot_layouts as layouts
from env.mdp.actions import lags
from env.robots.motion_writer import tracks
from env.scene import Scene
from env.spec import Array, InputError
from kinemimic.policy import robot_graph
from kinemimic.policy.onnx_metadata import ROBOT_KEY
from learning.models.onnx_graph import Flow, Graph, joined
from learning.models.onnx_networks import latents, mean_actions
from learning.networks.model import Model

VERSION, OPSET = 1, 11
_CONTROLLER_RATE = 50.0  # Hz; it never reads the file's
_FIT_SURVIVAL = 0.9


def suits(scene: Scene, model: Model) -> bool:
    """The controller has neither other terms nor a recurrent state."""
    task = scene.task
    is_sensed = task.observation_layout in (layouts.WITH_ESTIMATOR, layouts.WITHOUT_ESTIMATOR)
    is_sensed = is_sensed and not task.observe_ground
    return is_sensed and task.action_layout == "robot_offset" and model.recurrence is None


def doubts(scene: Scene, survival: float | None) -> Iterator[str]:
    """What its owner must know before the file drives motors. `survival` is of its last test."""
    if (rate := scene.physics.control_rate) != _CONTROLLER_RATE:
        yield (
            f"the policy acts at {rate:g} Hz. Set the controller to that: at its usual "
            f"{_CONTROLLER_RATE:g}, the clip plays at the wrong speed"
        )
    if survival is not None and survival < _FIT_SURVIVAL:
        yield f"the policy fell in {1 - survival:.0%} of its test; train it for longer"
    if derived := scene.character.guesses:
        yield (
            "some figures are guesses, and the gains among them will drive the real motors. Train "
            "with the motors' own in --char_ctrl_files:\n  " + "\n  ".join(derived)
        )


def to_onnx(scene: Scene, model: Model) -> bytes:
    character, step = scene.character, 1 / scene.physics.control_rate
    if len(scene.clips) > 1:
        raise InputError("the file can hold one clip of this policy's; name it as --motion_file")
    count, graph = len(character.hinges), Graph("policy")
    sizes = _terms(count, scene.task.observation_layout == layouts.WITH_ESTIMATOR)
    *columns, _ = np.split(np.arange(size := sum(sizes.values())), np.cumsum([*sizes.values()]))
    given, time = graph.input("obs", 1, size).reshape(-1), graph.input("time_step", 1, 1).reshape()
    terms = dict(zip(sizes, map(given.take, columns), strict=True))
    defaults, scales = np.round(character.default_angles, 3), _action_scales(character)
    features, bodies = layouts.ReferenceFeatures(scene.motions, step), _tracked_bodies(character)
    clip, last, loops = features.frames(0), int(features.counts[0]), scene.clips[0].loops

    def frame_at(steps: Flow) -> tuple[Flow, Flow]:
        """The clip's nearest frame, and the whole cycles before it."""
        place = steps.op("Relu") * (step / features.spacings[0])
        cycles = (place * (loops / last)).op("Floor")
        return (place - cycles * last).clip(0, last).op("Round"), cycles

    # The controller builds `obs` from the outputs of its last call, so of the frame before.
    frame, _ = frame_at(time - 1)
    errors = robot_graph.errors(character, terms, terms["joint_pos"] + defaults, clip, frame)
    inputs = joined([errors, frame.row_of(features.table)]).reshape(1, -1)
    offsets = mean_actions(model, latents(model, inputs))
    offsets = offsets @ np.eye(count)[character.driven_hinges]  # a passive hinge has none
    leads = np.vstack([np.eye(count), np.diag(lags(character)[6:] + step / 2)])
    targets = offsets + terms["command"] @ leads
    graph.output("actions", (targets - defaults) * (1 / scales), 1, count)
    frame, cycles = frame_at(time)
    travel = cycles * to_z_up(scene.motions.frames.clips[0]["cycle_travel"])
    for name, table in tracks(character, clip, bodies).items():
        row = frame.row_of(table[:, None])
        graph.output(name, row + travel if name == "body_pos_w" else row, 1, *table.shape[1:])
    metadata = {
        "joint_names": _names(character.hinge_names),
        "joint_stiffness": _numbers(joint.kp for joint in character.hinges),
        "joint_damping": _numbers(joint.kd for joint in character.hinges),
        "default_joint_pos": _numbers(defaults),
        "action_scale": _numbers(scales),
        "observation_names": _names(terms),
        "observation_history_lengths": _numbers([1] * len(terms)),
        "command_names": "motion",
        "anchor_body_name": character.names[roles(character).torso],
        "body_names": _names(character.names[body] for body in bodies),
        "run_path": scene.clips[0].name,
        # The rest is beyond their contract.
        ROBOT_KEY: str(VERSION),
        "control_rate": f"{1 / step:g}",
        "clip_seconds": f"{scene.clips[0].seconds:g}",
        "clip_loops": str(loops).lower(),
    }
    return graph.sealed(metadata, OPSET)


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
    spans = [(joint.torque_limit or 1) / (joint.kp or np.inf) for joint in character.hinges]
    return np.clip(0.25 * np.array(spans), 0.05, 1).round(3)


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
