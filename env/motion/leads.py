"""A clip's lead-in from a robot's default stance, and its lead-out to it.

Policies are trained on these, but do not store them, so the method never changes. The clip's first
stride is repeated backward in time while it shrinks into the stance: smaller steps at the same
cadence are steps that a body can take. A lead-out is the lead-in of the clip played backward.
"""

import numpy as np

from env.character import kinematics
from env.character.model import Character
from env.character.roles import roles
from env.math import rotation
from env.motion.clips import Clip, Lead, Motions
from env.spec import Array

_RATE = 30.0  # frames a second
_REST_SECONDS, _LEAST_SECONDS = 0.5, 1.2  # in the stance; of the way from it
_ACCELERATION, _JOINT_SPEED = 2.0, 1.0  # m/s^2 and rad/s: what more speed or a far pose adds
_STRIDE_SECONDS = 0.4, 2.0
_STILL = 0.25  # m/s of the root, under which a clip begins with no stride
_VELOCITY_SECONDS = 0.15  # what a velocity counts for beside a pose, in finding the stride
_LEAST_HEIGHT, _MOST_TILT = 0.4, 1.0  # of the stance's root, and rad: past these it is not standing
_DOWN = 0.03  # m


def stance(character: Character) -> Array:
    """(pose,) the default angles, upright on the floor."""
    pose = character.default_pose()
    pose[1] = -kinematics.forward(character, pose[None]).clearances.min()
    return pose


def leads(character: Character, clip: Clip) -> tuple[Lead, Lead]:
    """Before it, and after it. An end at which it is not on its feet has none, nor has a loop's."""
    count = max(round(clip.seconds * _RATE), 1)
    step, span = clip.seconds / count, min(count, round(2 * _STRIDE_SECONDS[1] * _RATE))
    times = step * np.arange((count if clip.loops else span) + 1)
    motions, first = Motions(character, [Clip("", clip.durations, clip.poses, False)]), 0 * times
    start, end = (motions.sample(first.astype(int), t)[0] for t in (times, clip.seconds - times))
    before = _lead_in(character, start, step, clip.loops)
    after = before[:0] if clip.loops else _lead_in(character, end, step, False)[::-1]
    origin = clip.poses[0, :3] * (1, 0, 1)  # which `Motions` took off
    before[:, :3] += origin
    after[:, :3] += origin
    return Lead(before, step), Lead(after, step)


def _lead_in(character: Character, poses: Array, step: float, loops: bool) -> Array:
    """(frames, pose) that come before these, which are `step` seconds apart."""
    standing, yaws = stance(character), np.unwrap(rotation.heading(poses[:, 3:7]))
    tilts = rotation.to_rotvec(rotation.multiply(rotation.about_y(-yaws), poses[:, 3:7]))
    if poses[0, 1] < _LEAST_HEIGHT * standing[1] or np.linalg.norm(tilts[0]) > _MOST_TILT:
        return poses[:0].copy()
    state = kinematics.forward(character, poses)
    # A shape is the height off the floor, the tilt and the angles. A move is a step's travel in the
    # heading's axes, with its turn in place of the way up.
    shapes = np.column_stack([state.clearances.min(axis=1), tilts, poses[:, 7:] - standing[7:]])
    moves = rotation.rotate(rotation.about_y(-yaws[:-1]), np.diff(poses[:, :3], axis=0))
    moves[:, 1] = np.diff(yaws)
    stride = len(moves) if loops else _stride(shapes, moves, step)
    speed = np.linalg.norm(moves[:stride, ::2].mean(axis=0)) / step if stride else 0.0
    seconds = max(_LEAST_SECONDS + speed / _ACCELERATION, np.abs(shapes[0]).max() / _JOINT_SPEED)

    back = np.arange(round((seconds + _REST_SECONDS) / step) + 1)  # frames before the first
    shares = (1 - back * step / seconds).clip(0)[:, None]
    shares, frames = shares * shares * (3 - 2 * shares), -back % max(stride, 1)
    shapes = shapes[frames] - np.outer(frames / max(stride, 1), shapes[stride] - shapes[0])
    shapes, moves = shares * shapes, (shares * moves[frames])[1:] * bool(stride)
    turns = rotation.about_y(yaws[0] - np.append(0.0, moves[:, 1].cumsum()))
    made = np.tile(poses[0], (len(back), 1))
    made[1:, :3] -= rotation.rotate(turns[1:], moves * (1, 0, 1)).cumsum(axis=0)
    made[:, 3:7] = rotation.multiply(turns, rotation.from_rotvec(shapes[:, 1:4]))
    made[:, 7:] = (standing[7:] + shapes[:, 4:]).clip(*character.hinge_limits)
    placed, feet = kinematics.forward(character, made), roles(character).feet
    if not stride:  # the feet that are down stay where they are, on average
        down = feet[state.clearances[0, feet] <= state.clearances[0, feet].min() + _DOWN]
        places = placed.body_positions[:, down].mean(axis=1)
        made[:, :3:2] -= (places - places[0])[:, ::2]
    made[:, 1] += shapes[:, 0] - placed.clearances.min(axis=1)
    return made[:0:-1]


def _stride(shapes: Array, moves: Array, step: float) -> int:
    """Frames until the motion is most nearly as at first; 0 if it begins standing still."""
    least, most = (round(seconds / step) for seconds in _STRIDE_SECONDS)
    if len(moves) <= least or np.linalg.norm(moves[: least // 2, ::2].mean(axis=0)) < _STILL * step:
        return 0
    rates = np.hstack([np.diff(shapes, axis=0), moves]) * (_VELOCITY_SECONDS / step)
    features = np.hstack([shapes[:-1], rates])
    return least + int(np.square(features[least:most] - features[0]).sum(axis=1).argmin())
