"""The metadata of an exported policy: all that Kinemimic, or another engine, needs to run it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from env.character.model import REVOLUTE, Character
from env.mdp.actions import ACTIONS
from env.mdp.reflexes import Reflexes, add_reflexes
from env.motion.clips import Clip
from env.scene import Scene
from env.spec import InputError
from env.tasks import TASKS, Style, Tracking
from env.tasks.clip_task import ClipTask
from kinemimic import migrations
from learning.models.storage import NewerFormatError

VERSION = 2
VERSION_KEY, SCENE_KEY = "kinemimic.version", "kinemimic.scene"
SOURCES_KEY = "kinemimic.sources"  # the SHA-256 of each file that the policy was made from
ROBOT_KEY = "kinemimic.robot_version"  # of a file for a robot's controller, which has no scene
NO_MOTION = "no motion"  # begins the name of a clip that was left out

_CONVENTIONS = (
    "Metres, radians, seconds; right-handed, Y up. Quaternions are w, x, y, z. A pose is the "
    "root's position and rotation, then each joint's quaternion (spherical) or angle (revolute), "
    "in the order of `joints`. A target is held for one control step, under {control} with the "
    "joint's kp and kd, up to its torque_limit. A revolute joint turns about its own {axis}. "
    "Between frames, a reference's pose is interpolated (slerp). A frame's velocity is its change "
    "to the next over the time between them, in each joint's own axes and the root's in the "
    "world's; the last frame has that of the one before; and velocities are interpolated linearly."
)


def write_metadata(scene: Scene, action_size: int, holds_motion: bool = True) -> dict[str, str]:
    """Unless it `holds_motion`, the scene's clips are cut down to the poses at their ends."""
    name = scene.task.action_layout
    layout = ACTIONS[name] if is_described(scene) else None
    words = ("plain PD", "axis") if scene.character.has_servos else ("stable PD", "Z")
    stored = scene if holds_motion else replace(scene, clips=_without_motion(scene.clips))
    entries = {
        VERSION_KEY: VERSION,
        SCENE_KEY: stored.to_dict(),
        "observation_layout": scene.task.observation_layout,
        "action_layout": name,
        "control_rate": scene.physics.control_rate,
        "conventions": _CONVENTIONS.format(control=words[0], axis=words[1]),
        "joints": _joints(scene.character, action_size),
        "action_to_target": layout.description
        if layout
        else f"As the method `targets` of the task {scene.task.name} has it.",
    }
    if layout and layout.uses_reference:
        entries["reference"] = [_reference(clip) for clip in scene.clips]
    if layout and add_reflexes in layout.terms:
        entries["reflexes"] = Reflexes(scene.character).describe()
    return {
        key: value if isinstance(value, str) else json.dumps(value, default=lambda x: x.tolist())
        for key, value in entries.items()
    }


def is_described(scene: Scene) -> bool:
    """Not if a task of the user's makes its own targets."""
    targets = TASKS[scene.task.name].targets
    return targets in (ClipTask.targets, Tracking.targets) and scene.task.action_layout in ACTIONS


def needs_motion(scene: Scene) -> bool:
    """A style policy that neither sees its clip nor acts from it runs without one."""
    task, seen = scene.task, scene.task.observation_layout
    is_blind = seen.startswith(("body", "deepmimic")) and "phase" not in seen and "+" not in seen
    is_style = issubclass(TASKS[task.name], Style) and is_described(scene)
    return not (is_style and is_blind) or ACTIONS[task.action_layout].uses_reference


def _without_motion(clips: Sequence[Clip]) -> tuple[Clip, ...]:
    """Each keeps its length, and its first and last poses: a start, and a get-up's end."""
    return tuple(
        replace(
            clip,
            name=f"{NO_MOTION} {index}",
            durations=np.array([clip.seconds, 0.0]),
            poses=clip.poses[[0, -1]],
            source=None,
        )
        for index, clip in enumerate(clips)
    )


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
            return migrations.onnx_scene(dict(json.loads(metadata[SCENE_KEY])), version)
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError):
        raise InputError(f"{path}: damaged: its metadata cannot be read; export it again") from None
    raise NewerFormatError(
        f"{path}: its metadata's version is {version}, and this Kinemimic reads up to {VERSION}; "
        "upgrade Kinemimic"
    )


def _joints(character: Character, action_size: int) -> list[dict[str, Any]]:
    """`actions` are a joint's columns of the action; None if the layout is not one per joint."""
    moved = character.joints[1:]
    encodings = [[0, *(j.dof_count for j in moved)], [0, *(j.pose_size for j in moved)]]
    driven = np.flatnonzero(character.links["kind"] == REVOLUTE)[character.driven_hinges]
    if len(driven) < len(character.hinges):  # a passive hinge has none
        encodings.append([int(index in driven) for index in range(len(character.joints))])
    widths = next((each for each in encodings if sum(each) == action_size), None)
    fields = {"name", "kind", "parent", "kp", "kd", "torque_limit", "speed_limit", "limits"}
    return [
        joint.model_dump(mode="json", include=fields)
        | {"actions": widths and list(range(sum(widths[:index]), sum(widths[: index + 1])))}
        for index, joint in enumerate(character.joints)
    ]


def _reference(clip: Clip) -> dict[str, Any]:
    return {"name": clip.name, "loops": clip.loops, "times": clip.times, "poses": clip.poses}
