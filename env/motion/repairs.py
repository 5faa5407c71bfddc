"""Repairs made as a clip is read, where its meaning is plain. Frames count from 0."""

from dataclasses import replace

import numpy as np

from env.character.model import Character, Joint
from env.math import rotation
from env.motion.clips import Clip
from env.spec import Array

# A flip leaves its track by this much in one step, and is back within this many frames.
_FLIP_RAD, _FLIP_SPEED, _FLIP_FRAMES = 1.0, 30.0, 3  # rad, rad/s
_NAMED_FLIPS = 5


def repair(character: Character, clip: Clip) -> tuple[Clip, list[str]]:
    """The clip without its flips and its hinges' whole turns, and a notice of any flips."""
    poses, flips = clip.poses.copy(), []
    for joint, start in zip(character.joints, character.links["pose_start"], strict=True):
        if joint.kind == "fixed":
            continue
        track = poses[:, start + 3 * (joint.kind == "root") : start + joint.pose_size]  # a view
        for before, after in _flips(track, clip.durations):
            _bridge(track[before : after + 1], clip.durations[before:after])
            flips.append((before + 1, joint.name))
        if joint.kind == "revolute":
            track[:, 0] = _without_whole_turns(joint, track[:, 0])
    places = [f"{name} in frame {frame}" for frame, name in sorted(flips)[:_NAMED_FLIPS]]
    more = f" and {len(flips) - len(places)} more" * (len(flips) > len(places))
    notice = f"repaired a sudden flip of {', '.join(places)}{more}, from the frames around it"
    return replace(clip, poses=poses), [notice] if flips else []


def _without_whole_turns(joint: Joint, angles: Array) -> Array:
    """The same poses, in angles that run on from one another and lie nearest the limits."""
    angles = np.unwrap(angles)
    if joint.limits and not joint.limits[0] <= np.median(angles) <= joint.limits[1]:
        turns = np.round((np.median(angles) - np.mean(joint.limits)) / (2 * np.pi))
        angles -= 2 * np.pi * turns
    return angles


def _angles(a: Array, b: Array) -> Array:
    """Radians between (..., 1) angles, or between (..., 4) unit quaternions."""
    if a.shape[-1] == 1:
        return np.abs(rotation.wrap_angle(a - b))[..., 0]
    return rotation.angle(a, b)


def _flips(track: Array, durations: Array) -> list[tuple[int, int]]:
    """For each, the sound frames before and after it."""
    steps = _angles(track[:-1], track[1:])
    leaps = np.flatnonzero(steps > np.maximum(_FLIP_RAD, _FLIP_SPEED * durations[:-1]))
    out, back = leaps[:-1], leaps[1:]
    is_back = _angles(track[out], track[back + 1]) < np.minimum(steps[out], steps[back]) / 3
    found: list[tuple[int, int]] = []
    for first, last in np.column_stack([out, back])[is_back & (back - out <= _FLIP_FRAMES)]:
        if not found or first >= found[-1][1]:  # else its leap out is the last one's leap back
            found.append((int(first), int(last) + 1))
    return found


def _bridge(track: Array, durations: Array) -> None:
    """Replace all frames but the first and the last by a blend of those."""
    shares = durations.cumsum()[:-1, None] / durations.sum()
    if track.shape[1] == 1:
        track[1:-1] = track[0] + shares * rotation.wrap_angle(track[-1] - track[0])
    else:
        track[1:-1] = rotation.slerp(track[0], track[-1], shares)
