"""Takes that are on the humanoid's own skeleton, as its exports are, and need no fitting."""

import numpy as np

from env.formats.skeleton import Take
from env.math import rotation
from env.retarget.humanoid import Humanoid
from env.spec import Array

_TOLERANCE = 1e-3  # metres and radians


def own_poses(model: Humanoid, take: Take) -> Array | None:
    """(frames, pose), or None if the humanoid cannot play the take exactly as it is."""
    character = model.character
    if sorted(take.names[: take.joint_count]) != sorted(character.names):
        return None
    nodes = [take.names.index(name) for name in character.names]
    for node, joint in zip(nodes[1:], character.joints[1:], strict=True):
        is_moved = np.abs(take.translations[:, node] - joint.offset).max() > _TOLERANCE
        if is_moved or take.parents[node] != nodes[joint.parent]:
            return None
    poses = np.empty((take.frame_count, character.pose_size))
    poses[:, :3] = take.translations[:, 0]
    for index, (node, joint) in enumerate(zip(nodes, character.joints, strict=True)):
        if joint.kind in ("root", "spherical"):
            poses[:, model.columns(index)] = take.rotations[:, node]
            continue
        turn = rotation.to_rotvec(take.rotations[:, node])
        if np.abs(turn[:, : 3 - joint.pose_size]).max() > _TOLERANCE:
            return None
        poses[:, model.columns(index)] = turn[:, 3 - joint.pose_size :]
    return poses
