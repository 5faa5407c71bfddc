"""A robot's policy for BeyondMimic's controller: how its tensors and metadata follow from ours."""

from collections.abc import Iterable

import numpy as np

from env.character import Character
from env.robots.motion_writer import tracks
from env.rotation import to_z_up
from env.scene import Scene
from env.spec import InputError
from env.tasks import robot_layouts as layouts
from kinemimic.policy.onnx_metadata import ROBOT_KEY
from learning.models import beyondmimic
from learning.networks.model import Model

VERSION = 1
_NO_BOUND = 1e9


def suits(scene: Scene, model: Model) -> bool:
    """The controller has neither other terms nor a recurrent state."""
    task = scene.task
    is_sensed = task.observation_layout in (layouts.WITH_ESTIMATOR, layouts.WITHOUT_ESTIMATOR)
    return is_sensed and task.action_layout == "robot_offset" and model.recurrence is None


def to_onnx(scene: Scene, model: Model) -> bytes:
    character, robot, step = scene.character, scene.character.robot, 1 / scene.physics.control_rate
    assert robot
    if len(scene.clips) > 1:
        raise InputError("the file can hold one clip of this policy's; name it as --motion_file")
    terms = layouts.terms(character, scene.task.observation_layout)
    size, count = sum(term.size for term in terms.values()), len(character.hinges)
    ends = np.cumsum([term.size for term in terms.values()])
    at = dict(zip(terms, np.split(np.arange(size), ends), strict=False))
    angles, speeds, hinges = *np.split(at["command"], 2), np.arange(count)
    defaults, scales = np.round(robot.default_angles, 3), layouts.action_scales(character)

    to_inputs, to_actions = np.eye(size + 1, size), np.zeros((size + 1, count))
    to_inputs[at["actions"], at["actions"]] = scales
    for name in ("joint_pos", "actions"):  # theirs are from the default pose, ours from the clip's
        to_inputs[angles, at[name]], to_inputs[-1, at[name]] = -1.0, defaults
    to_actions[angles, hinges], to_actions[-1] = 1.0, -defaults
    to_actions[speeds, hinges] = layouts.lags(character) + step / 2
    bounds = np.full(size, _NO_BOUND)
    bounds[at.get("motion_anchor_pos_b", [])] = layouts.MOST_DRIFT

    cues, bodies = layouts.Cues(scene.motions, step), _tracked_bodies(character)
    travel = to_z_up(scene.motions.frames.clips[0]["cycle_travel"])
    wrapping = beyondmimic.Wrapping(
        to_inputs,
        bounds,
        np.isin(np.arange(size), at["actions"]),
        cues.table,
        to_actions,
        scales,
        tracks(character, cues.frames(0), bodies),
        step / cues.spacings[0],
        travel if scene.clips[0].loops else None,
    )
    metadata = {
        "joint_names": _names(robot.hinge_names),
        "joint_stiffness": _numbers(joint.kp for joint in character.hinges),
        "joint_damping": _numbers(joint.kd for joint in character.hinges),
        "default_joint_pos": _numbers(defaults),
        "action_scale": _numbers(scales),
        "observation_names": _names(terms),
        "observation_history_lengths": _numbers([1] * len(terms)),
        "command_names": "motion",
        "anchor_body_name": character.names[robot.torso],
        "body_names": _names(character.names[body] for body in bodies),
        "run_path": scene.clips[0].name,
        # The rest is beyond their contract.
        ROBOT_KEY: str(VERSION),
        "control_rate": f"{1 / step:g}",
        "clip_seconds": f"{scene.clips[0].seconds:g}",
        "clip_loops": str(scene.clips[0].loops).lower(),
    }
    return beyondmimic.to_onnx(model, wrapping, metadata)


def _tracked_bodies(character: Character) -> tuple[int, ...]:
    """The root, the torso, and three along each limb: on the G1, BeyondMimic's fourteen."""
    robot = character.robot
    assert robot
    bodies = {0, robot.torso}
    for joint in character.end_effectors.tolist():
        limb: list[int] = []
        while joint not in (0, robot.torso):
            limb, joint = [joint] * (joint in robot.bodies) + limb, character.joints[joint].parent
        bodies |= {*limb[1:2], *limb[len(limb) // 2 :][:1], *limb[-1:]}
    return tuple(sorted(bodies))


def _names(names: Iterable[str]) -> str:
    names = list(names)
    if odd := [name for name in names if "," in name]:
        raise InputError(f"the metadata's lists cannot hold {odd[0]!r:.60}; take out its comma")
    return ",".join(names)


def _numbers(values: Iterable[float]) -> str:
    return ",".join(f"{value:.3f}" for value in values)
