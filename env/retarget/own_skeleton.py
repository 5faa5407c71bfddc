"""Takes that are on the humanoid's own skeleton, as its exports are, and need no fitting."""

from __future__ import annotations

import numpy as np

from env.formats.bvh import Take
from env.retarget.rig import Rig
from env.spec import Array

_TOLERANCE = 1e-3  # metres and radians


def own_poses(rig: Rig, take: Take) -> Array | None:
    """(frames, pose), or None if the humanoid cannot play the take exactly as it is."""
    character = rig.character
    if take.names[: take.joint_count] != character.names:
        return None
    if take.parents[: take.joint_count] != character.links["parent"].tolist():
        return None
    if np.abs(take.translations[:, 1:] - character.links["offset"][1:]).max() > _TOLERANCE:
        return None
    positions, turns = take.place(range(take.joint_count))
    poses = np.empty((take.frame_count, character.pose_size))
    poses[:, :3], poses[:, 3:7] = positions[0], turns[0].as_quat(scalar_first=True)
    for index, joint in enumerate(character.joints[1:], start=1):
        if joint.kind == "spherical":
            rig.turn(poses, joint.name, turns[index], turns[joint.parent])
            continue
        turn = (turns[joint.parent].inv() * turns[index]).as_rotvec()
        if np.abs(turn[:, : 3 - joint.pose_size]).max() > _TOLERANCE:
            return None
        poses[:, rig.columns(joint.name)] = turn[:, 3 - joint.pose_size :]
    return poses
