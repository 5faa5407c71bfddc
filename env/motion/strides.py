"""A biped's clip with other strides (longer, wider, aslant, nearer to the floor) or other legs."""

import numpy as np

from env.character import kinematics
from env.character.model import Character
from env.math import rotation
from env.motion.clips import Clip
from env.spec import Array

_SMOOTH_SECONDS = 0.05
_NEAR_THE_FLOOR = 0.1  # m
_STRAIGHT = 0.995  # of a leg's full length, past which its knee would snap


def restrided(
    character: Character, legs: Array, clip: Clip, ground: Array, lift: float, lean: float = 0.0
) -> Array:
    """(frames, pose) in which the (2, 2) matrix `ground` has moved the root and the ankles along
    the floor, and the feet rise `lift` times as high. `legs` are (2, 3) hips, knees and ankles.

    An inverted pendulum's motion along the floor is linear in where its foot is. So what was in
    balance still is, but for `lean`: metres that the root then moves forward of the feet.
    """
    from scipy.ndimage import gaussian_filter1d  # too slow to import for every run

    own, poses = kinematics.forward(character, clip.poses), clip.poses.copy()
    hips, _, ankles = legs.T
    poses[:, :3:2] = poses[:, :3:2] @ ground.T
    facing = rotation.about_y(rotation.heading(poses[:, 3:7]))
    poses[:, :3] += rotation.rotate(facing, np.array([lean, 0.0, 0.0]))
    targets = own.joint_positions[:, ankles]
    targets[..., ::2] = targets[..., ::2] @ ground.T
    nearness = np.exp(-own.clearances[:, ankles].clip(0) / _NEAR_THE_FLOOR)
    targets[..., 1] += (lift - 1) * _NEAR_THE_FLOOR * (1 - nearness)

    # The pelvis sinks over a longer stride, as a compass does, so that the legs still reach.
    before = own.joint_positions[:, ankles] - own.joint_positions[:, hips]
    after = targets - own.joint_positions[:, hips] - (poses - clip.poses)[:, None, :3]
    growth = np.square(after[..., ::2]).sum(axis=2) - np.square(before[..., ::2]).sum(axis=2)
    sinks = (nearness * growth).max(axis=1) / (2 * kinematics.standing_height(character))
    poses[:, 1] -= gaussian_filter1d(sinks, _SMOOTH_SECONDS / clip.durations[:-1].mean())

    return _reaching(character, legs, poses, targets, own.joint_rotations[:, ankles])


def on_body(character: Character, legs: Array, poses: Array, body: Character) -> Array:
    """(frames, pose) for a `body` with the same joints. Its steps are scaled as its legs are."""
    ankles, own, poses = legs[:, 2], kinematics.forward(character, poses), poses.copy()
    ratio = leg_length(body, legs) / leg_length(character, legs)
    poses[:, :3] *= ratio
    state, targets = kinematics.forward(body, poses), ratio * own.joint_positions[:, ankles]
    depths = state.joint_positions[:, ankles, 1] - state.clearances[:, ankles]  # under its ankles
    rises = ratio * own.clearances[:, ankles] + depths - targets[..., 1]
    targets[..., 1] += rises
    poses[:, 1] += rises.min(axis=1)
    poses = _reaching(body, legs, poses, targets, own.joint_rotations[:, ankles])
    lowest = kinematics.forward(body, poses).clearances.min(axis=1)
    poses[:, 1] += ratio * own.clearances.min(axis=1) - lowest
    return poses


def leg_length(character: Character, legs: Array) -> float:
    return float(np.linalg.norm(character.links["offset"][legs[0, 1:]], axis=1).sum())


def _reaching(
    character: Character, legs: Array, poses: Array, targets: Array, turns: Array
) -> Array:
    """In place: the ankles go to (frames, 2, 3) targets, with these rotations in the world."""
    _bend_knees(character, legs, poses, targets)
    state, (hips, _, ankles) = kinematics.forward(character, poses), legs.T
    starts = state.joint_positions[:, hips]
    swings = rotation.swing(state.joint_positions[:, ankles] - starts, targets - starts)
    _face(character, hips, poses, rotation.multiply(swings, state.joint_rotations[:, hips]))
    _face(character, ankles, poses, turns)
    return poses


def _bend_knees(character: Character, legs: Array, poses: Array, targets: Array) -> None:
    """Until each ankle is as far from its hip as its (frames, 2, 3) target is."""
    state, knees = kinematics.forward(character, poses), character.links[legs[:, 1]]
    hip, knee, ankle = np.moveaxis(state.joint_positions[:, legs], 2, 0)
    axis = rotation.rotate(state.joint_rotations[:, legs[:, 1]], knees["axis"])
    thigh, shin = np.cross(axis, knee - hip), np.cross(axis, ankle - knee)  # in the hinge's plane
    bends = np.arctan2(np.vecdot(axis, np.cross(thigh, shin)), np.vecdot(thigh, shin))
    # By the law of cosines.
    growth = np.square(targets - hip).sum(axis=2) - np.square(ankle - hip).sum(axis=2)
    sizes = 2 * np.linalg.norm(thigh, axis=2) * np.linalg.norm(shin, axis=2)
    most = np.maximum(np.cos(bends), 2 * _STRAIGHT**2 - 1)
    wanted = np.arccos((np.cos(bends) + growth / sizes).clip(-1, most))
    poses[:, knees["pose_start"]] += np.sign(bends.sum(axis=0)) * (wanted - np.abs(bends))


def _face(character: Character, joints: Array, poses: Array, wanted: Array) -> None:
    """Turn spherical `joints` to (frames, joints, 4) rotations in the world."""
    now = kinematics.forward(character, poses).joint_rotations[:, joints]
    columns = character.links["pose_start"][joints, None] + np.arange(4)
    poses[:, columns] = rotation.multiply(poses[:, columns], rotation.relative(now, wanted))
