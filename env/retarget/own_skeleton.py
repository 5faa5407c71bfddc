"""Takes that are on the humanoid's own skeleton, as its exports are, and need no fitting."""

import numpy as np

from env.formats.bvh import Take
from env.retarget.rig import Rig
from env.spec import Array

_TOLERANCE = 1e-3  # metres and radians


def own_poses(rig: Rig, take: Take) -> Array | None:
    """(frames, pose), or None if the humanoid cannot play the take exactly as it is."""
    character = rig.character
    if sorted(take.names[: take.joint_count]) != sorted(character.names):
        return None
    nodes = [take.names.index(name) for name in character.names]
    for node, joint in zip(nodes[1:], character.joints[1:], strict=True):
        is_moved = np.abs(take.translations[:, node] - joint.offset).max() > _TOLERANCE
        if is_moved or take.parents[node] != nodes[joint.parent]:
            return None
    positions, placed = take.forward(nodes)
    turns = [placed[node] for node in nodes]
    poses = np.empty((take.frame_count, character.pose_size))
    poses[:, :3], poses[:, 3:7] = positions[0], turns[0].as_quat(scalar_first=True)
    for index, joint in enumerate(character.joints[1:], start=1):
        if joint.kind == "spherical":
            rig.set_rotation(poses, joint.name, turns[index], turns[joint.parent])
            continue
        turn = (turns[joint.parent].inv() * turns[index]).as_rotvec()
        if np.abs(turn[:, : 3 - joint.pose_size]).max() > _TOLERANCE:
            return None
        poses[:, rig.columns(joint.name)] = turn[:, 3 - joint.pose_size :]
    return poses
