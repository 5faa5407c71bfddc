"""Clips with left and right exchanged: reflected in the plane z = 0."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from env.character import kinematics
from env.character.model import Character
from env.motion.clips import Clip
from env.spec import Array

_POINT, _AXIS = np.array([1.0, 1.0, -1.0]), np.array([-1.0, -1.0, 1.0])  # how each reflects
_SYMMETRY_M = 0.02
_CHECKED_POSES = 16


def mirrored(character: Character, clips: Sequence[Clip]) -> tuple[Clip, ...]:
    """Each clip's mirror image, or none at all if the character's two sides differ."""
    centres = kinematics.forward(character, character.rest_pose()[None]).body_positions[0]
    twins = np.linalg.norm(centres[:, None] * _POINT - centres, axis=2).argmin(axis=1)
    joints = character.joints
    if any(joints[twin].kind != own.kind for own, twin in zip(joints, twins, strict=True)):
        return ()
    columns, signs = _exchange(character, twins)
    turns = np.random.default_rng(0).uniform(-1, 1, (_CHECKED_POSES, character.dof_count))
    poses = kinematics.displace(character, np.tile(character.rest_pose(), (len(turns), 1)), turns)
    own, image = (
        kinematics.forward(character, each).body_positions
        for each in (poses, poses[:, columns] * signs)
    )
    if np.abs(own[:, twins] * _POINT - image).max() > _SYMMETRY_M:
        return ()
    return tuple(
        replace(
            clip,
            name=f"{clip.name}, mirrored",
            poses=np.ascontiguousarray(clip.poses[:, columns] * signs),
            fall_bodies=clip.fall_bodies and tuple(sorted(twins[list(clip.fall_bodies)].tolist())),
            source=None,
        )
        for clip in clips
    )


def _exchange(character: Character, twins: Array) -> tuple[Array, Array]:
    """Both (pose,): the image of a pose is `pose[columns] * signs`."""
    columns: list[int] = []
    signs: list[float] = []
    for joint, twin in zip(character.joints, twins, strict=True):
        columns.extend(character.links["pose_start"][twin] + np.arange(joint.pose_size))
        if joint.pose_size == 1:
            signs.append(np.sign(character.joints[twin].axis * _AXIS @ joint.axis))
        elif joint.pose_size:
            signs.extend((*_POINT, 1.0, *_AXIS)[-joint.pose_size :])
    return np.array(columns), np.array(signs)
