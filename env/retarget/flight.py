"""Making jumps obey gravity, since no policy can steer a body in the air."""

import numpy as np

from env.kinematics import Kinematics
from env.retarget.geometry import RATE, UP, length, smooth, spans, velocity
from env.retarget.rig import Rig
from env.spec import Array

GRAVITY = 9.8
LONGEST_FLIGHT_SECONDS = 1.2
_AIRBORNE_M, _JUMP_M = 0.03, 0.15  # off the floor; high enough to measure
HARD_PUSH = 1.6  # body weights: more than a walk puts on the floor
PUSHING_M = 0.1  # a foot this near the floor during a hard push is on it
_MAX_SHIFT_M = 0.2  # farther from a parabola, the body was held up by something
_SPED_UP = 0.7  # scaling to the humanoid's size changes a real jump's timing by less


def support(state: Kinematics) -> Array:
    """(frames,) the upward force that the motion needs from the floor, in body weights."""
    return 1 + smooth(velocity(velocity(state.com[:, 1])), 0.03) / GRAVITY


def natural_speed(rig: Rig, poses: Array) -> float:
    """The playback speed at which a take's jumps last as long as their heights demand.

    It is 1 unless the take is plainly sped up.
    """
    state = rig.forward(poses)
    taken = needed = 0.0
    for span in _flights(state):
        heights = state.com[span, 1]
        taken += (len(heights) - 1) / RATE
        needed += float(np.sqrt(2 * (heights.max() - heights[[0, -1]]) / GRAVITY).sum())
    return round(taken / needed, 2) if taken < _SPED_UP * needed else 1.0


def ballistic_shift(rig: Rig, poses: Array) -> Array:
    """(frames, 3) what puts the centre of mass on a parabola from each take-off to its landing."""
    state = rig.forward(poses)
    shift = np.zeros((len(poses), 3))
    for span in _flights(state):
        path = state.com[span, :3]
        times = np.arange(len(path))[:, None] / RATE
        line = path[0] + (path[-1] - path[0]) * times / times[-1]
        change = line + GRAVITY / 2 * times * (times[-1] - times) * UP - path
        shift[span] = change * (length(change).max() < _MAX_SHIFT_M)
    return smooth(shift, 0.015)


def _flights(state: Kinematics) -> list[slice]:
    """Jumps that the take shows whole, each with a frame on the floor at both ends."""
    lowest = state.clearances.min(axis=1)
    pushing = (lowest < PUSHING_M) & (support(state) > HARD_PUSH)
    return [
        slice(span.start - 1, span.stop + 1)
        for span in spans((lowest > _AIRBORNE_M) & ~pushing)
        if span.start > 0 and span.stop < len(lowest) and lowest[span].max() > _JUMP_M
        if span.stop - span.start < LONGEST_FLIGHT_SECONDS * RATE
    ]
