"""Where a take's floor is, and what rests on it.

The humanoid's proportions are not the performer's, so its own heights would mislead: a handstand
on long arms leaves it in the air. An `excess` is (frames, joints), in metres: how much higher each
joint is in the take than in the poses.
"""

import numpy as np
from scipy import ndimage

from env.character.kinematics import Kinematics
from env.math import geometry as g
from env.retarget.flight import HARD_PUSH, LONGEST_FLIGHT_SECONDS, PUSHING_M, support
from env.retarget.humanoid import Humanoid
from env.retarget.tracks import RATE, bridge, smooth, spans, velocity
from env.spec import Array

_STILL = 0.3  # m/s, of a point that bears weight
_FLOOR_RANGE_M = 0.12  # anything still that is higher than this is held in the air
_SKID = 1.2  # m/s, the most of a foot that takes off or lands
_TREADMILL = 0.3  # m/s
_STANCES = ((0.03, 0.6), (0.07, 0.25))  # a foot stands if lower (m) and slower (m/s) than either
_LEAST_STEP_M = 0.04
_SUPPORTS_M = (0.04, 0.08)  # a still hand or knee is on the floor, surely and possibly


def treadmill_velocity(model: Humanoid, poses: Array) -> Array:
    """(3,) how fast the ground passes under a take made on the spot; zero for any other."""
    heights, velocities = _soles(model, model.forward(poses))
    lower = heights.argmin(axis=1)[:, None]
    lowest = heights.min(axis=1)
    down = lowest <= np.quantile(lowest, 0.3) + 0.02
    moving = np.take_along_axis(velocities, lower[..., None], axis=1)[down, 0] * g.HORIZONTAL
    belt = np.median(moving, axis=0)
    travel = (poses[-1, :3] - poses[0, :3]) * g.HORIZONTAL * RATE / len(poses)
    return belt * (g.length(belt) > _TREADMILL > g.length(travel))


def floor_level(model: Humanoid, poses: Array, excess: Array) -> Array:
    """(frames,) the floor's height, which drifts in most captures: that of what rests on it."""
    state = model.forward(poses)
    points = _performers_contacts(model, state, excess)
    heights, speeds = points[..., 1], g.length(velocity(points))
    for joint, sole in zip(model.feet, _soles(model, state)[1].swapaxes(0, 1), strict=True):
        speeds[:, model.contact_joints == joint] = g.length(sole)[:, None]
    lowest = heights.min(axis=1)
    resting = ((heights < lowest[:, None] + 0.02) & (speeds < _STILL)).any(axis=1)
    resting = ndimage.binary_opening(resting, np.ones(4))  # the top of a hop is still, briefly
    # With every possible jump cut off, what remains is near the floor.
    jump = round(LONGEST_FLIGHT_SECONDS * RATE) + 1
    base = ndimage.grey_opening(lowest, jump, mode="reflect")
    # A foot that skates is never still, but the floor is where it bounces the body back up.
    bounces = lowest < ndimage.minimum_filter1d(lowest, 15) + 0.005
    bounces &= support(state) > 1.25
    resting &= lowest < base + _FLOOR_RANGE_M
    resting |= bounces & ~ndimage.maximum_filter1d(resting, jump // 2)
    return smooth(bridge(lowest, resting), 0.05) if resting.any() else base


def settling(model: Humanoid, poses: Array, excess: Array) -> Array:
    """(frames,) the rise that brings the humanoid as near to the floor as the performer is."""
    state = model.forward(poses)
    return rise_to(state, _performers_contacts(model, state, excess)[..., 1].min(axis=1))


def rise_to(state: Kinematics, theirs: Array) -> Array:
    """(frames,) what brings the lowest point to the heights `theirs`, while those are low."""
    is_down = theirs < theirs.min() + _FLOOR_RANGE_M
    return smooth(bridge(theirs - state.clearances.min(axis=1), is_down), 0.05)


def find_stances(model: Humanoid, poses: Array) -> Array:
    """(frames, 2) whether each foot stands on the floor."""
    state = model.forward(poses)
    heights, velocities = _soles(model, state)
    speeds = g.length(velocities)
    stands = np.any([(heights < low) & (speeds < slow) for low, slow in _STANCES], axis=0)
    # While the body is not falling freely, its lower foot bears it, however much that skates.
    load = support(state)
    stands |= (load[:, None] > HARD_PUSH) & (heights < PUSHING_M) & (speeds < _SKID)
    needed = (load > 0.5) & ~stands.any(axis=1) & (heights.min(axis=1) < _STANCES[1][0])
    needed &= np.delete(state.clearances, model.feet, axis=1).min(axis=1) > _SUPPORTS_M[0]
    stands[needed, heights.argmin(axis=1)[needed]] = True
    # A foot that goes nowhere has not stepped. At the edge of those bounds it would else tap.
    for own, ankle in zip(stands.T, state.joint_positions.swapaxes(0, 1)[model.feet], strict=True):
        for gap in spans(~own) if own.any() else ():
            own[gap] = g.length(np.ptp(ankle[gap], axis=0)) < _LEAST_STEP_M
    return ndimage.median_filter(stands, 5, mode="nearest", axes=0)


def find_supports(model: Humanoid, poses: Array, excess: Array) -> dict[str, Array]:
    """(frames,) from 0 to 1, by role: whether the performer rests on that hand or knee."""
    points = _performers_contacts(model, model.forward(poses), excess)
    points = points[:, list(model.supports.values())]
    is_low = np.interp(points[..., 1], _SUPPORTS_M, (1, 0))
    is_still = np.interp(g.length(velocity(points)), (_STILL, 2 * _STILL), (1, 0))
    return dict(zip(model.supports, smooth(is_low * is_still, 0.02).T, strict=True))


def contact_shares(heights: Array) -> Array:
    """Each corner's share of a contact, along the last axis: even when flat, else the lowest's."""
    weights = np.exp((heights.min(axis=-1, keepdims=True) - heights) / 0.004)
    return weights / weights.sum(axis=-1, keepdims=True)


def _performers_contacts(model: Humanoid, state: Kinematics, excess: Array) -> Array:
    """(frames, contacts, 3) with each at the height that it would have on the performer."""
    points = model.contact_points(state)
    points[..., 1] += excess[:, model.contact_anchors]
    return points


def _soles(model: Humanoid, state: Kinematics) -> tuple[Array, Array]:
    """(frames, 2) each foot's height, and (frames, 2, 3) the velocity of its lowest part."""
    corners = model.sole_corners(state)
    lowest = (velocity(corners) * contact_shares(corners[..., 1])[..., None]).sum(axis=2)
    return state.clearances[:, model.feet], smooth(lowest, 0.015)
