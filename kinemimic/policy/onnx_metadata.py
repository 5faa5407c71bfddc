"""The metadata of an exported policy: all that Kinemimic, or another engine, needs to run it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from env.character import Character
from env.motion import Clip
from env.scene import Scene
from env.spec import InputError
from learning.models.storage import NewerFormatError

VERSION = 1
VERSION_KEY, SCENE_KEY = "kinemimic.version", "kinemimic.scene"
ROBOT_KEY = "kinemimic.robot_version"  # of a file for a robot's controller, which has no scene

_CONVENTIONS = (
    "Metres, radians, seconds; right-handed, Y up. Quaternions are w, x, y, z. A pose is the "
    "root's position and rotation, then each joint's quaternion (spherical) or angle about its "
    "own Z (revolute), in the order of `joints`. A target is held for one control step, under "
    "stable PD with the joint's kp and kd, up to its torque_limit."
)
_ROBOTS = (
    " This is a robot: its joints turn about their own axes, its PD is plain, and its reference "
    "is carried half a step ahead by its velocity."
)
_OFFSET_TARGETS = (
    "Offsets from `reference`. Sample its pose q and velocity v half a control step ahead. For "
    "each joint, d = action + v * kd / kp, with v in the joint's own axes. The target is q + d "
    "for a revolute joint, and q * quaternion_of_rotation_vector(d) for a spherical one."
)
_ABSOLUTE_TARGETS = (
    "Absolute targets: each joint's numbers are its PD target relative to its parent. No "
    "reference is added."
)
_VECTORS = " A revolute joint has an angle, a spherical one a rotation vector."
_ENCODINGS = {
    "absolute": _VECTORS,
    "deepmimic": _VECTORS,
    "deepmimic_legacy": " A revolute joint has an angle, a spherical one an angle and then an "
    "axis, which must be normalized.",
}


def write_metadata(scene: Scene, action_size: int) -> dict[str, str]:
    is_offset = scene.task.action_layout in ("reference_offset", "robot_offset")
    absolute = _ABSOLUTE_TARGETS + _ENCODINGS.get(scene.task.action_layout, "")
    entries = {
        VERSION_KEY: VERSION,
        SCENE_KEY: scene.to_dict(),
        "observation_layout": scene.task.observation_layout,
        "action_layout": scene.task.action_layout,
        "control_rate": scene.physics.control_rate,
        "conventions": _CONVENTIONS + _ROBOTS * bool(scene.character.robot),
        "joints": _joints(scene.character, action_size),
        "action_to_target": _OFFSET_TARGETS if is_offset else absolute,
    }
    if is_offset:
        entries["reference"] = [_reference(clip) for clip in scene.clips]
    return {
        key: value if isinstance(value, str) else json.dumps(value, default=lambda x: x.tolist())
        for key, value in entries.items()
    }


def read_scene(path: Path, metadata: Mapping[str, str]) -> Any:
    """What `Scene.to_dict` gave, or None for a file that another trainer wrote."""
    if ROBOT_KEY in metadata:
        raise InputError(
            f"{path} is for a robot's controller, and holds no model of the robot; give the .pt "
            "policy that it came from, or run it with examples/robot_in_mujoco.py"
        )
    if VERSION_KEY not in metadata:
        return None
    try:
        version = int(metadata[VERSION_KEY])
        if version <= VERSION:
            return dict(json.loads(metadata[SCENE_KEY]))
    except (KeyError, TypeError, ValueError, RecursionError):
        raise InputError(f"{path}: damaged: its metadata cannot be read; export it again") from None
    raise NewerFormatError(
        f"{path}: its metadata's version is {version}, and this Kinemimic reads up to {VERSION}; "
        "upgrade Kinemimic"
    )


def _joints(character: Character, action_size: int) -> list[dict[str, Any]]:
    """`actions` are a joint's columns of the action; None if the layout is not one per joint."""
    moved = character.joints[1:]
    encodings = [0, *(j.dof_count for j in moved)], [0, *(j.pose_size for j in moved)]
    widths = next((each for each in encodings if sum(each) == action_size), None)
    fields = {"name", "kind", "parent", "kp", "kd", "torque_limit", "limits"}
    return [
        joint.model_dump(mode="json", include=fields)
        | {"actions": widths and list(range(sum(widths[:index]), sum(widths[: index + 1])))}
        for index, joint in enumerate(character.joints)
    ]


def _reference(clip: Clip) -> dict[str, Any]:
    return {"name": clip.name, "loops": clip.loops, "times": clip.times, "poses": clip.poses}
