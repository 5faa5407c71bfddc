"""Putting a motion on the floor: its level, planted stance feet, and clear swinging ones."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from env import rotation
from env.retarget import geometry as g
from env.retarget.flight import HARD_PUSH, LONGEST_FLIGHT_SECONDS, PUSHING_M, support
from env.retarget.joint_names import SIDES
from env.retarget.rig import Rig
from env.spec import Array

_STILL = 0.3  # m/s, of a point that bears weight
_FLOOR_RANGE_M = 0.12  # anything still that is higher than this is held in the air
_SKID = 1.2  # m/s, the most of a foot that takes off or lands
_TREADMILL = 0.3  # m/s
_STANCES = ((0.03, 0.6), (0.07, 0.25))  # a foot stands if lower (m) and slower (m/s) than either
_FLATTEN_DEGREES = ((0, 10, 35, 180), (0, 0, 35, 180))  # a stance foot's tilt, before and after
_MAX_SHIFT_M = 0.12  # a planted foot stays this near to where the take has it
_SWING_CLEARANCE_M = 0.03
_STRETCH = 0.995  # the most of its length that a planted leg spans
_TRAILING_M = 0.15  # an ankle this far behind its hip
_MAX_CROUCH_M = 0.06


def treadmill_velocity(rig: Rig, poses: Array) -> Array:
    """(3,) how fast the ground passes under a take made on the spot; zero for any other."""
    heights, velocities = _soles(rig, poses)
    lower = heights.argmin(axis=1)[:, None]
    lowest = heights.min(axis=1)
    down = lowest <= np.quantile(lowest, 0.3) + 0.02
    moving = np.take_along_axis(velocities, lower[..., None], axis=1)[down, 0] * g.HORIZONTAL
    belt = np.median(moving, axis=0)
    travel = (poses[-1, :3] - poses[0, :3]) * g.HORIZONTAL * g.RATE / len(poses)
    return belt * (g.length(belt) > _TREADMILL > g.length(travel))


def floor_level(rig: Rig, poses: Array) -> Array:
    """(frames,) the floor's height, which drifts in most captures: that of what rests on it."""
    state = rig.forward(poses)
    speeds = g.length(g.velocity(state.body_positions))
    speeds[:, rig.feet] = g.length(_soles(rig, poses)[1])
    lowest = state.clearances.min(axis=1)
    is_lowest = state.clearances < lowest[:, None] + 0.02
    resting = (is_lowest & (speeds < _STILL)).any(axis=1)
    resting = ndimage.binary_opening(resting, np.ones(4))  # the top of a hop is still, briefly
    # With every possible jump cut off, what remains is near the floor.
    jump = round(LONGEST_FLIGHT_SECONDS * g.RATE) + 1
    base = ndimage.grey_opening(lowest, jump, mode="reflect")
    # A foot that skates is never still, but the floor is where it bounces the body back up.
    bounces = lowest < ndimage.minimum_filter1d(lowest, 15) + 0.005
    bounces &= support(state) > 1.25
    resting &= lowest < base + _FLOOR_RANGE_M
    resting |= bounces & ~ndimage.maximum_filter1d(resting, jump // 2)
    if not resting.any():
        return base
    frames = np.arange(len(poses))
    return g.smooth(np.interp(frames, frames[resting], lowest[resting]), 0.05)


def find_stances(rig: Rig, poses: Array) -> Array:
    """(frames, 2) whether each foot stands on the floor."""
    heights, velocities = _soles(rig, poses)
    speeds = g.length(velocities)
    stands = np.any([(heights < low) & (speeds < slow) for low, slow in _STANCES], axis=0)
    # While the body is not falling freely, its lower foot bears it, however much that skates.
    load = support(rig.forward(poses))
    stands |= (load[:, None] > HARD_PUSH) & (heights < PUSHING_M) & (speeds < _SKID)
    needed = (load > 0.5) & ~stands.any(axis=1) & (heights.min(axis=1) < _STANCES[1][0])
    stands[needed, heights.argmin(axis=1)[needed]] = True
    return ndimage.median_filter(stands, 5, mode="nearest", axes=0)


def plant_feet(rig: Rig, poses: Array, stances: Array) -> Array:
    """Poses whose stance feet neither slide nor hover."""
    state = rig.forward(poses)
    hips = state.joint_positions[:, [rig.index[f"{side}_hip"] for side in SIDES]]
    taken = state.joint_positions[:, rig.feet]
    flat = [
        _flatten(g.rotations(state.joint_rotations[:, joint]), stances[:, at])
        for at, joint in enumerate(rig.feet)
    ]
    toes = np.stack([foot.apply(g.FORWARD) for foot in flat], axis=1)
    trails = g.dot(hips - taken, g.unit(toes * g.HORIZONTAL)) > _TRAILING_M
    heels = np.zeros(stances.shape)  # radians by which each is raised
    for _ in range(3):
        feet = [flat[at] * Rotation.from_rotvec(-heels[:, at, None] * g.RIGHT) for at in range(2)]
        corners = [rig.corners(foot.as_quat(scalar_first=True)) for foot in feet]
        paths = [_ankle_path(taken[:, at], corners[at], stances[:, at]) for at in range(2)]
        ankles = np.stack(paths, axis=1)
        # The body follows its feet part of the way, so that the legs keep their shape.
        shift = g.smooth((ankles - taken).mean(axis=1) * g.HORIZONTAL, 0.15)
        legs = hips + shift[:, None] - ankles
        spare = (_STRETCH * rig.leg_length) ** 2 - g.length(legs * g.HORIZONTAL) ** 2
        short = np.maximum(legs[..., 1] - np.sqrt(np.maximum(spare, 0)), 0) * stances
        # A trailing leg that falls short raises its heel. For the rest, the body crouches.
        heels += g.envelope(np.minimum(short * trails / rig.foot_corners[:, 0].max(), 0.25), 0.08)
    poses = poses.copy()
    poses[:, :3] += shift
    poses[:, 1] -= g.envelope(np.minimum(short.max(axis=1), _MAX_CROUCH_M), 0.12)
    others = np.delete(rig.forward(poses).clearances, rig.feet, axis=1)
    poses[:, 1] += g.envelope(np.maximum(-others.min(axis=1), 0), 0.1)

    hips += (poses[:, :3] - state.pose[:, :3])[:, None]
    ankles = hips + _within_reach(ankles - hips, rig.leg_length)
    for at, side in enumerate(SIDES):
        axis = rotation.rotate(state.joint_rotations[:, rig.index[f"{side}_knee"]], g.RIGHT)
        rig.leg_ik(poses, side, ankles[:, at], axis, feet[at])
    return poses


def lift_out(rig: Rig, poses: Array) -> Array:
    """Raise the root smoothly wherever a shape is still under the floor."""
    poses = poses.copy()
    poses[:, 1] += g.envelope(np.maximum(-rig.forward(poses).clearances.min(axis=1), 0), 0.1)
    return poses


def _within_reach(legs: Array, leg_length: float) -> Array:
    """Hip-to-ankle vectors that near full stretch gently, since the knee would snap there."""
    stretch, slack = g.length(legs) / leg_length, 0.999 - _STRETCH
    eased = _STRETCH + slack * np.tanh((stretch - _STRETCH) / slack)
    return g.unit(legs) * (leg_length * np.where(stretch > _STRETCH, eased, stretch))[..., None]


def _contact_shares(corners: Array) -> Array:
    """(..., 8, 1) each corner's share of the contact: even when flat, else on the lowest edge."""
    weights = np.exp((corners[..., 1:2].min(axis=-2, keepdims=True) - corners[..., 1:2]) / 0.004)
    return weights / weights.sum(axis=-2, keepdims=True)


def _soles(rig: Rig, poses: Array) -> tuple[Array, Array]:
    """(frames, 2) each foot's height, and (frames, 2, 3) the velocity of its lowest part."""
    state = rig.forward(poses)
    corners = rig.corners(state.joint_rotations[:, rig.feet])
    moving = g.velocity(corners + state.joint_positions[:, rig.feet, None])
    lowest = (moving * _contact_shares(corners)).sum(axis=2)
    return state.clearances[:, rig.feet], g.smooth(lowest, 0.015)


def _flatten(foot: Rotation, stands: Array) -> Rotation:
    """Level a stance foot that is nearly level. A heel strike or a push from the toes stays."""
    tilt = g.swing(g.UP, foot.apply(g.UP)).as_rotvec(degrees=True)
    excess = g.length(tilt) - np.interp(g.length(tilt), *_FLATTEN_DEGREES)
    change = g.unit(tilt) * (excess * g.envelope(stands * 1.0, 0.05))[:, None]
    return Rotation.from_rotvec(-g.smooth(change, 0.015), degrees=True) * foot


def _ankle_path(ankle: Array, corners: Array, stands: Array) -> Array:
    """Where the ankle must be for the foot to roll without slipping, and swing clear."""
    height = ankle[:, 1] + corners[..., 1].min(axis=1)
    if not stands.any():
        return ankle + g.envelope(np.maximum(-height, 0), 0.05)[:, None] * g.UP
    away = ndimage.distance_transform_edt(~stands) / g.RATE  # seconds from the nearest stance

    # The floor's grip fades just after lift-off and returns just before touch-down.
    grip = np.interp(away, (0.02, 0.08), (1, 0)) * np.interp(height, (0.02, 0.06), (1, 0))
    grip = np.maximum(grip, stands)
    grip = np.minimum(grip[1:], grip[:-1])[:, None]
    shares = _contact_shares(corners)
    slips = (np.diff(corners + ankle[:, None], axis=0) * (shares[1:] + shares[:-1]) / 2).sum(1)
    slipped = np.vstack([np.zeros(3), np.cumsum(grip * slips * g.HORIZONTAL, axis=0)])
    anchors = slipped.copy()
    for span in g.spans(stands):
        held = slipped[span].mean(axis=0) - slipped[span]
        anchors[span] += g.unit(held) * np.minimum(g.length(held), _MAX_SHIFT_M)[:, None]
    # The foot makes up for what it was held back while it is free.
    freedom = np.append(0, np.cumsum(1 - grip + 1e-3))
    shift = np.column_stack([np.interp(freedom, freedom[stands], x) for x in anchors[stands].T])
    shift -= slipped

    frames = np.arange(len(ankle))
    rise = np.interp(frames, frames[stands], -height[stands]) * np.exp(-((away / 0.2) ** 2))
    # A foot that scuffs the floor in the take would trip the simulated character.
    wanted = _SWING_CLEARANCE_M * np.sin(np.minimum(away / 0.08, 1) * np.pi / 2)
    lack = np.maximum(wanted - height - rise, 0)
    shift[:, 1] = rise + np.maximum(lack, g.smooth(lack, 0.03) * np.minimum(away / 0.05, 1))
    return ankle + shift
