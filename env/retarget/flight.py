"""Making jumps obey gravity, since no policy can steer a body in the air."""

import numpy as np

from env.character.kinematics import Kinematics
from env.math.geometry import HORIZONTAL, UP, length
from env.retarget.humanoid import Humanoid
from env.retarget.tracks import RATE, smooth, spans, velocity
from env.spec import Array

GRAVITY = 9.8
LONGEST_FLIGHT_SECONDS = 1.2
_AIRBORNE_M, _JUMP_M = 0.03, 0.15  # off the floor; high enough to measure
HARD_PUSH = 1.6  # body weights: more than a walk puts on the floor
PUSHING_M = 0.1  # a foot this near the floor during a hard push is on it
_MAX_SHIFT_M = 0.2  # farther from a parabola, the body was held up by something
_SPED_UP = 0.7  # scaling to the humanoid's size changes a real jump's timing by less
MIN_SPEED = 0.1
# Just beyond what captured people do, in g, in g, and in seconds for a leg of 1 m.
_MAX_FALL, _MAX_SWERVE, _LEAST_SWING = 1.95, 1.05, 0.335


def support(state: Kinematics) -> Array:
    """(frames,) the upward force that the motion needs from the floor, in body weights."""
    return 1 + smooth(velocity(velocity(state.com[:, 1])), 0.03) / GRAVITY


def natural_speed(model: Humanoid, poses: Array) -> tuple[float, str]:
    """The speed at which to play a take, and any sign that it is sped up.

    Only jumps tell by how much, since they last as long as their heights demand.
    """
    state = model.forward(poses)
    taken = needed = 0.0
    for span in _flights(state):
        heights = state.com[span, 1]
        taken += (len(heights) - 1) / RATE
        needed += float(np.sqrt(2 * (heights.max() - heights[[0, -1]]) / GRAVITY).sum())
    if taken < _SPED_UP * needed:
        speed = max(round(taken / needed, 2), MIN_SPEED)
        return speed, (
            f"the take's jumps fall {(needed / taken) ** 2:.1f} times as fast as gravity allows, "
            f"so it is played at {speed} of its speed"
        )
    sign = _haste(model, state)
    return 1.0, f"none, but the take seems to be sped up: {sign}" if sign else ""


def _haste(model: Humanoid, state: Kinematics) -> str:
    """What the take does faster than a body can, if anything."""
    pull = smooth(velocity(velocity(state.com[:, :3])), 0.03) / GRAVITY
    if (fall := -np.quantile(pull[:, 1], 0.03)) > _MAX_FALL:
        return f"the body drops at {fall:.1f} times gravity"
    if (swerve := np.quantile(length(pull * HORIZONTAL), 0.9)) > _MAX_SWERVE:
        return f"the body swerves at {swerve:.1f} times gravity, more than a floor's grip allows"
    is_airborne = state.clearances.min(axis=1) > _AIRBORNE_M
    swings = [
        (span.stop - span.start) / RATE
        for foot in state.joint_positions[:, model.feet].swapaxes(0, 1)
        for pace in [length(velocity(foot) * HORIZONTAL)]
        for span in spans(pace > 0.25 * pace.max())
        if span.start > 0 and span.stop < len(foot)
        if length(foot[span.stop] - foot[span.start]) > 0.9 * model.leg_length
    ]
    is_walking = is_airborne.mean() < 0.03 and np.median(length(velocity(state.com[:, :3]))) > 1.2
    if is_walking and swings and np.median(swings) < _LEAST_SWING * model.leg_length**0.5:
        return f"it walks with a foot's swing lasting only {np.median(swings):.2f} s"
    return ""


def ballistic_shift(model: Humanoid, poses: Array) -> Array:
    """(frames, 3) what puts the centre of mass on a parabola from each take-off to its landing."""
    state = model.forward(poses)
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
