"""The least change to a motion that plants what bears weight, keeps the rest off the floor, and
keeps links out of each other.

A straight knee must bend by 18 degrees to shorten its leg by 1 cm, so moving ankles and solving
for the knees would crouch every take. The root and all joints share the change instead.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from env.character.kinematics import Kinematics
from env.math import geometry as g
from env.math import rotation
from env.retarget import solver
from env.retarget.balance import add_balance, missing_reach
from env.retarget.ground import contact_shares
from env.retarget.humanoid import Humanoid
from env.retarget.joint_names import LIMBS
from env.retarget.overlap import Collider
from env.retarget.tracks import RATE, envelope, smooth
from env.spec import Array

# Tolerances: each is the error that costs as much as any other. Lengths are for a person's size.
_ROOT_M = 0.025
_DEGREES = {"root": 2, "chest": 2, "neck": 4, "hip": 3, "knee": 3.5, "ankle": 8}
_DEGREES |= {"shoulder": 8, "elbow": 8}
_STANCE_M, _SUPPORT_M, _SUNK_M, _SCUFF_M = 0.003, 0.008, 0.002, 0.012
_BALANCE_M = 0.01
_FOOT_SLIP, _HAND_SLIP = 0.025, 0.06  # m/s
_FOOT_SPIN = 0.3  # rad/s
# Seconds: the changes are about this smooth. A flight keeps its parabola.
_JOINT_EASE, _ROOT_EASE, _FLIGHT_EASE = 0.03, 0.07, 0.2
_SWAY_EASE = 0.25  # along the floor: else a hop takes up all that the feet skate, in one lurch

_SWING_CLEARANCE_M = 0.03  # a foot that scuffs the floor in the take would trip the character
_FLATTEN_DEGREES = ((0, 10, 35, 180), (0, 0, 35, 180))  # a stance foot's tilt, before and after
_NEAR_M = 0.12  # a point that never comes this near the floor is left out
_PLAY = 0.25  # rad that a leg twists before its standing foot turns
# Rounds past the least go on only while an overlap is deeper than this.
_ROUNDS, _LEAST_ROUNDS, _SHALLOW_M = (3, *[1] * 18), 3, 0.006
_PAIRS = slice(-1), slice(1, None)  # each frame, and the next


@dataclass(frozen=True, eq=False)
class _Goals:
    """What is asked of each of the humanoid's contacts, as (frames, contacts)."""

    hold: Array  # 1/m, how firmly it is held at `rest`
    rest: Array  # m above the floor
    clear: Array  # m that it should keep above the floor
    grip: Array  # s/m, how firmly the floor stops its body from sliding


def plant(
    model: Humanoid,
    poses: Array,
    stances: Array,
    supports: dict[str, Array],
    speeds: Array,
    collider: Collider,
) -> Array:
    """`stances` and `supports` are as `ground` finds them, and `speeds` as `solver` takes them."""

    def window(frames: slice) -> Array:
        state = model.forward(poses[frames])
        rests = {role: share[frames] for role, share in supports.items()}
        goals = _goals(model, state, stances[frames], rests)
        return _plant(model, state, goals, stances[frames], speeds[frames], collider)

    planted = solver.in_windows(model, window, len(poses))
    planted[:, 1] += envelope(np.maximum(-model.forward(planted).clearances.min(axis=1), 0), 0.1)
    return planted


def _plant(
    model: Humanoid,
    state: Kinematics,
    goals: _Goals,
    stances: Array,
    speeds: Array,
    collider: Collider,
) -> Array:
    character, near = model.character, _NEAR_M * model.size
    is_near = (model.contact_points(state)[..., 1] < near).any(axis=0) | goals.hold.any(axis=0)
    contacts = np.flatnonzero(is_near | np.isin(model.contact_joints, model.feet))
    reach = missing_reach(model, state.pose, stances)
    places = state.body_positions[:, model.feet] - state.com[:, None, :3] + reach[:, None]
    holds = stances * np.minimum(g.length(reach) / 0.05, 1)[:, None] / (_BALANCE_M * model.size)
    pivots = _pivots(_yaw_steps(model, state), stances)
    # Later rounds leave out what is only wished for, which they would else force.
    stands = (stances[..., None] & (model.contact_joints == np.c_[model.feet])).any(axis=1)
    musts = _Goals(goals.hold * stands, goals.rest, 0 * goals.clear, goals.grip * stands)

    def ask(step: solver.Step, done: int) -> bool:
        if collider.push_apart(step) < _SHALLOW_M and done >= _LEAST_ROUNDS:
            return True
        _add_floor(step, model, contacts, musts if done else goals)
        _add_pivots(step, model, pivots, stances)
        if holds.any() and not done:
            add_balance(step, model, places, holds)
        return False

    tolerances = np.radians(solver.by_dof(model, _DEGREES))
    tolerances[:3] = _ROOT_M * model.size
    for at, joint in enumerate(character.joints):
        if joint.dof_count > 1 and at not in model.feet:  # no other's yaw or twist is of any use
            tolerances[character.links["dof_start"][at] + joint.dof_count - 2] = 0.0
    ease = np.full(speeds.shape, _JOINT_EASE)
    ease[:, 1] = np.where(state.clearances.min(axis=1) > near, _FLIGHT_EASE, _ROOT_EASE)
    ease[:, :3:2] = _SWAY_EASE
    return solver.solve(model, state.pose, tolerances, ease, speeds, ask, _ROUNDS)


def _goals(
    model: Humanoid, state: Kinematics, stances: Array, supports: dict[str, Array]
) -> _Goals:
    points, aims, size = model.contact_points(state), model.landmarks(state), model.size
    hold, rest, clear, grip = np.zeros((4, *points.shape[:2]))
    for role, contact in model.supports.items():
        hold[:, contact] = supports[role] / _SUPPORT_M
        grip[:, contact] = supports[role] * role.endswith("wrist") / _HAND_SLIP
    for leg, joint, stands in zip(LIMBS, model.feet, stances.T, strict=False):
        if not stands.any():
            continue
        corners, height = model.contact_joints == joint, state.clearances[:, joint, None] / size
        away = ndimage.distance_transform_edt(~stands)[:, None] / RATE  # s from a stance
        level = rotation.rotate(_levelling(aims[f"{leg[2]}.up"])[:, None], points[:, corners])
        rest[:, corners] = level[..., 1] - level[..., 1].min(axis=1, keepdims=True)
        shares = contact_shares(rest[:, corners] / size)
        hold[:, corners] = (away == 0) * np.sqrt(shares) / _STANCE_M
        clear[:, corners] = _SWING_CLEARANCE_M * np.sin(np.minimum(away / 0.08, 1) * np.pi / 2)
        # The floor's grip fades just after lift-off and returns just before touch-down.
        fading = np.interp(away, (0, 0.05), (0.2, 0)) * np.interp(height, (0.02, 0.06), (1, 0))
        grip[:, corners] = np.maximum(away == 0, fading) / _FOOT_SLIP
    return _Goals(hold / size, rest, clear * size, grip / size)


def _levelling(ups: Array) -> Array:
    """(frames, 4) what levels a sole that is nearly level. A heel strike or a toe-off stays."""
    tilt = rotation.to_rotvec(rotation.swing(g.UP, ups))
    excess = g.length(tilt) - np.interp(g.length(tilt), *np.radians(_FLATTEN_DEGREES))
    return rotation.from_rotvec(-smooth(g.unit(tilt) * excess[:, None], 0.015))


def _add_floor(step: solver.Step, model: Humanoid, contacts: Array, goals: _Goals) -> None:
    points, joints = model.contact_points(step.state)[:, contacts], model.contact_joints[contacts]
    heights = points[..., 1]
    hold, rest, clear, grips = (each[:, contacts] for each in vars(goals).values())
    # Three squares of one height make one square, about their weighted mean.
    scuff, sunk = model.size * _SCUFF_M, model.size * _SUNK_M
    squares = hold**2, (heights < clear) / scuff**2, (heights < 0) / sunk**2
    total = np.maximum(sum(squares), 1e-12)
    wanted, weights = (squares[0] * rest + squares[1] * clear) / total, np.sqrt(total)
    lifts = solver.force(points, weights[..., None] * g.UP)
    step.add(weights * (heights - wanted), step.slopes(joints, lifts))
    for joint in np.unique(joints[grips.any(axis=0)]):
        _add_grip(step, joint, points[:, joints == joint], grips[:, joints == joint], model.size)


def _add_grip(step: solver.Step, joint: int, points: Array, grips: Array, size: float) -> None:
    grip, shares = grips.max(axis=1), contact_shares(points[..., 1] / size)
    ways = RATE * np.minimum(grip[1:], grip[:-1])[:, None, None] * np.array([g.FORWARD, g.RIGHT])
    shares, spots, slopes = (shares[1:] + shares[:-1])[..., None] / 2, [], []
    for frames in _PAIRS:  # the same spot on the sole, in both
        spots.append((shares * points[frames]).sum(axis=1, keepdims=True))
        slopes.append(step.slopes(np.array([joint]), solver.force(spots[-1], ways), frames))
    step.add_between(g.dot(ways, spots[1] - spots[0]), -slopes[0], slopes[1])


def _yaw_steps(model: Humanoid, state: Kinematics) -> Array:
    """(frames - 1, 2) radians by which each foot turns about the vertical."""
    turns = state.joint_rotations[:, model.feet]
    return rotation.to_rotvec(rotation.multiply(turns[1:], rotation.conjugate(turns[:-1])))[..., 1]


def _pivots(steps: Array, stances: Array) -> Array:
    """What is kept of `_yaw_steps`, once the legs have taken up their play."""
    kept, taken = np.empty_like(steps), np.zeros(2)
    for frame, stands in enumerate(stances[1:] & stances[:-1]):
        wanted = taken + steps[frame]
        taken = stands * np.minimum(np.maximum(wanted, -_PLAY), _PLAY)
        kept[frame] = wanted - taken
    return kept


def _add_pivots(step: solver.Step, model: Humanoid, pivots: Array, stances: Array) -> None:
    weights = (stances[1:] & stances[:-1]) * RATE / _FOOT_SPIN
    turns = solver.torque(weights[..., None] * g.UP)
    before, after = (step.slopes(np.array(model.feet), turns, each) for each in _PAIRS)
    step.add_between(weights * (_yaw_steps(model, step.state) - pivots), -before, after)
