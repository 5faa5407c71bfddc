"""Finding the cycle in a take, and closing it."""

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from env.character import kinematics
from env.character.model import Character
from env.math import rotation
from env.math.geometry import HORIZONTAL, length
from env.retarget.tracks import RATE, smooth, spans, velocity
from env.spec import Array

_SHORTEST, _LONGEST = round(0.3 * RATE), 4 * RATE  # periods, in frames
_VELOCITY_SECONDS = 0.1  # weighs velocities against positions
# Distances between frames, as shares of the usual distance between any two.
_REPEATS, _CLOSES, _DEPARTS = 0.38, 0.45, 0.4
_LEAST_MOTION_M = 0.02
_MEETS_M = 0.06  # the mean gap between joints at a seam that needs no blending
_IN_PLACE_M = 0.1
_STRAYS = 0.7  # no frame of a cyclic take is this far from all of its cycle
_TURN, _TURN_IN_A_CYCLE = np.radians([40, 22])  # a path that bends less is only not quite straight


def find_cycle(character: Character, poses: Array, insist: bool) -> slice | None:
    """The frames of the best loop; unless `insist`, only if the take is cyclic."""
    features = _features(character, poses)
    spread = max(float(np.sqrt(2 * features.var(axis=0).sum())), _LEAST_MOTION_M)
    features /= spread
    period, yaw = _period(features), rotation.twist(poses[:, 3:7])
    if period:
        first, last = _best_repeat(features, yaw, period)
        travels = length((poses[last, :3] - poses[first, :3]) * HORIZONTAL) > 2 * _IN_PLACE_M
        is_cyclic = _is_all_cycle(features, first, last, bool(travels)) and not _turns(
            yaw, last - first
        )
    else:
        first, last, gap = _best_closure(features, 0.25 if insist else 0.1)
        is_straight = abs(_net_turn(character, poses[[first, last]])) < _TURN_IN_A_CYCLE
        is_cyclic = _is_one_cycle(features, first, last, gap) and is_straight
    return slice(first, last + 1) if insist or is_cyclic else None


def ends_meet(character: Character, poses: Array) -> bool:
    """Whether the poses can loop just as they are."""
    first, last = kinematics.forward(character, poses[[0, -1]]).joint_positions - (
        poses[[0, -1], None, :3] * HORIZONTAL
    )
    return bool(length(last - first).mean() < _MEETS_M)


def close_cycle(character: Character, poses: Array) -> Array:
    """Make the last frame repeat the first, with no net turn, by spreading the gap over all."""
    poses, share = without_net_turn(character, poses), np.linspace(0, 1, len(poses))
    gap = kinematics.difference(character, poses[-1:], poses[:1])
    if length(gap[0, :3] * HORIZONTAL) > _IN_PLACE_M:
        gap[0, [0, 2]] = 0.0
    return kinematics.displace(character, poses, share[:, None] * gap)


def without_net_turn(character: Character, poses: Array) -> Array:
    """The path is bent evenly, until its end faces as its start does."""
    share = np.linspace(0, 1, len(poses))
    poses = poses.copy()
    unturn = rotation.about_y(-share * _net_turn(character, poses[[0, -1]]))
    poses[:, 3:7] = rotation.multiply(unturn, poses[:, 3:7])
    steps = rotation.rotate(unturn[1:], np.diff(poses[:, :3], axis=0))
    poses[1:, :3] = poses[0, :3] + np.cumsum(steps, axis=0)
    return poses


def with_margins(character: Character, cycle: Array) -> tuple[Array, Array, slice]:
    """A closed cycle amid what comes before and after it, the cycle's frame at each of those, and
    where the cycle itself lies.

    The change of speed at its seams is eased.
    """
    period = len(cycle) - 1
    margin = min(period, _LONGEST)
    travel = np.zeros(cycle.shape[1])
    travel[:3] = cycle[-1, :3] - cycle[0, :3]
    poses = np.vstack([cycle[-margin - 1 : -1] - travel, cycle, cycle[1 : margin + 1] + travel])
    leaving, arriving = kinematics.difference(character, cycle[[0, -2]], cycle[[1, -1]])
    # A sudden change of velocity, blurred, less itself: a small bump on each side of the seam.
    ramp = np.maximum(np.arange(-RATE, RATE + 1), 0)
    bump = (smooth(ramp, 0.03) - ramp)[RATE : RATE + RATE // 2]
    phase = (np.arange(len(poses)) - margin) % period
    weights = np.interp(np.minimum(phase, period - phase), np.arange(len(bump)), bump)
    eased = kinematics.displace(character, poses, weights[:, None] * (leaving - arriving))
    return eased, phase, slice(margin, margin + period + 1)


def _net_turn(character: Character, ends: Array) -> float:
    """Radians about the vertical that best carry the first of two poses onto the second."""
    joints = kinematics.forward(character, ends).joint_positions - ends[:, None, :3]
    first, last = joints[..., 0] - 1j * joints[..., 2]
    return float(np.angle(np.vdot(first, last)))


def _features(character: Character, poses: Array) -> Array:
    """(frames, n) whose distance is the RMS gap between joints, wherever the body is or faces."""
    joints = kinematics.forward(character, poses).joint_positions
    unturn = rotation.about_y(-rotation.twist(poses[:, 3:7]))[:, None]
    places = rotation.rotate(unturn, joints - poses[:, None, :3] * HORIZONTAL)
    speeds = rotation.rotate(unturn, smooth(velocity(joints), 0.03)) * _VELOCITY_SECONDS
    return np.hstack([places, speeds]).reshape(len(poses), -1) / np.sqrt(joints.shape[1])


def _gaps(features: Array, lag: int, stride: int = 1) -> Array:
    return length(features[lag::stride] - features[:-lag:stride])


def _period(features: Array) -> int | None:
    """The shortest lag after which most of the take repeats, having done something in between."""
    lags = np.arange(1, min(_LONGEST, int(0.7 * len(features))) + 1)
    stride = 1 + len(features) // 5000
    gaps = np.array([np.quantile(_gaps(features, int(lag), stride), 0.6) for lag in lags])
    dips = [
        at
        for at in np.flatnonzero((gaps[1:-1] < gaps[:-2]) & (gaps[1:-1] <= gaps[2:])) + 1
        if gaps[at] <= _REPEATS and lags[at] >= _SHORTEST and gaps[:at].max() - gaps[at] > _DEPARTS
    ]
    if not dips:
        return None
    return next(int(lags[at]) for at in dips if gaps[at] < 1.3 * gaps[dips].min() + 0.05)


def _best_repeat(features: Array, yaw: Array, period: int) -> tuple[int, int]:
    """The cycle that closes best and turns least, among those with the take's usual vigour."""
    vigour = ndimage.uniform_filter1d(_gaps(features, 1), period, origin=-(period // 2))
    feeble = vigour < 0.8 * np.median(vigour)
    best = (np.inf, 0, period)
    for lag in range(round(0.85 * period), min(round(1.15 * period), len(features) - 2) + 1):
        turn = np.abs(rotation.wrap_angle(yaw[lag:] - yaw[:-lag]))
        cost = _gaps(features, lag) + 0.5 * turn + feeble[: len(turn)]
        best = min(best, (cost.min(), int(cost.argmin()), int(cost.argmin()) + lag))
    return best[1:]


def _is_all_cycle(features: Array, first: int, last: int, travels: bool) -> bool:
    """Whether the take holds nothing but its cycle: no start, stop or other action."""
    gaps = cdist(features, features[first : last + 1]).min(axis=1)
    # A pause may look like one of the cycle's slow moments, but lasts longer.
    window = (last - first + 1) // 2
    pace = np.convolve(_gaps(features, 1), np.ones(window), "valid")
    is_moving = pace > 0.5 * pace[first : last - window + 1].min()
    # An exercise on the spot may begin and end with the performer standing by.
    is_steady = is_moving.all() if travels else len(spans(is_moving)) == 1
    return bool(is_steady and ndimage.minimum_filter1d(gaps, RATE // 5).max() < _STRAYS)


def _turns(yaw: Array, period: int) -> bool:
    """Whether the path bends, going by the heading at like moments of the cycle."""
    turns = rotation.wrap_angle(yaw[period:] - yaw[:-period])
    total = np.ptp(np.append(0, np.cumsum(turns))) / period * len(yaw) / len(turns)
    return bool(total > _TURN or np.abs(smooth(turns, 0.1)).max() > _TURN_IN_A_CYCLE)


def _best_closure(features: Array, trim: float) -> tuple[int, int, float]:
    """The most alike frames near the take's two ends, and their distance."""
    count = min(int(trim * len(features)), 2 * RATE) + 1
    gaps = length(features[:count, None] - features[None, -count:])
    first, last = np.unravel_index(gaps.argmin(), gaps.shape)
    return int(first), len(features) - count + int(last), float(gaps.min())


def _is_one_cycle(features: Array, first: int, last: int, gap: float) -> bool:
    """An action that starts and ends standing still also closes, but is no cycle."""
    pace = _gaps(features, 1)
    moving = min(pace[first], pace[last - 1]) > 0.4 * pace.mean()
    departs = length(features - features[first]).max() > gap + _DEPARTS
    return bool(gap < _CLOSES and moving and departs and _SHORTEST <= last - first <= 2 * _LONGEST)
