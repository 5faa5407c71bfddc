"""The least change to a motion that plants what bears weight, and keeps the rest off the floor.

A straight knee must bend by 18 degrees to shorten its leg by 1 cm, so moving ankles and solving
for the knees would crouch every take. The root and all joints share the change instead, by
Gauss-Newton steps over the whole motion.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from env.character import kinematics
from env.character.kinematics import Kinematics
from env.math import geometry as g
from env.math import rotation
from env.retarget.balance import missing_reach
from env.retarget.ground import contact_shares, find_stances, find_supports
from env.retarget.humanoid import Humanoid
from env.retarget.least_squares import TrackProblem
from env.retarget.tracks import RATE, envelope, smooth
from env.spec import Array

# Tolerances: each is the error that costs as much as any other.
_ROOT_M = 0.025
_DEGREES = {"root": 2, "neck": 10, "hip": 3, "knee": 3.5, "ankle": 8, "shoulder": 8, "elbow": 8}
_STANCE_M, _SUPPORT_M, _SUNK_M, _SCUFF_M = 0.003, 0.008, 0.002, 0.012
_BALANCE_M = 0.01
_FOOT_SLIP, _HAND_SLIP = 0.025, 0.06  # m/s
_PAST_LIMIT = 0.003  # rad
# Seconds: the changes are about this smooth. A flight keeps its parabola.
_JOINT_EASE, _ROOT_EASE, _FLIGHT_EASE = 0.03, 0.07, 0.2
_SWAY_EASE = 0.25  # along the floor: else a hop takes up all that the feet skate, in one lurch

_SWING_CLEARANCE_M = 0.03  # a foot that scuffs the floor in the take would trip the character
_FLATTEN_DEGREES = ((0, 10, 35, 180), (0, 0, 35, 180))  # a stance foot's tilt, before and after
_NEAR_M = 0.12  # a point that never comes this near the floor is left out
_STEPS = 5
_WINDOW, _MARGIN = 60 * RATE, 5 * RATE  # frames solved at once, which bounds the memory


@dataclass(frozen=True, eq=False)
class _Goals:
    """What is asked of each of the humanoid's contacts, as (frames, contacts)."""

    hold: Array  # 1/m, how firmly it is held at `rest`
    rest: Array  # m above the floor
    clear: Array  # m that it should keep above the floor
    grip: Array  # s/m, how firmly the floor stops its body from sliding


@dataclass(frozen=True, eq=False)
class _Stands:
    """Where the feet must be to bear the body."""

    places: Array  # (frames, 2, 3) from the centre of mass
    hold: Array  # (frames, 2) 1/m; 0 where the take is balanced already


def plant(model: Humanoid, poses: Array, excess: Array) -> Array:
    """`excess` is (frames, joints): how much higher each joint is in the take than in `poses`."""
    planted = np.empty_like(poses)
    for start in range(0, len(poses), _WINDOW):
        window = slice(max(start - _MARGIN, 0), start + _WINDOW + _MARGIN)
        solved = _plant_window(model, poses[window], excess[window])
        planted[start : start + _WINDOW] = solved[start - window.start :][:_WINDOW]
    planted[:, 1] += envelope(np.maximum(-model.forward(planted).clearances.min(axis=1), 0), 0.1)
    return planted


def _plant_window(model: Humanoid, poses: Array, excess: Array) -> Array:
    stances = find_stances(model, poses)
    poses = _flatten_feet(model, poses, stances)
    state = model.forward(poses)
    goals = _goals(model, state, stances, find_supports(model, state, excess))
    reach = missing_reach(model, poses, stances)
    is_near = (model.contact_points(state)[..., 1] < _NEAR_M).any(axis=0) | goals.hold.any(axis=0)
    solver = _Solver(model, np.flatnonzero(is_near | np.isin(model.contact_joints, model.feet)))
    stands = _Stands(
        state.body_positions[:, model.feet] - state.com[:, None, :3] + reach[:, None],
        stances * np.minimum(g.length(reach) / 0.05, 1)[:, None] / _BALANCE_M,
    )
    return solver.run(poses, goals, stands, is_flying=state.clearances.min(axis=1) > _NEAR_M)


def _flatten_feet(model: Humanoid, poses: Array, stances: Array) -> Array:
    """Level a stance foot that is nearly level. A heel strike or a push from the toes stays."""
    turns, poses = model.forward(poses).joint_rotations, poses.copy()
    for joint, stands in zip(model.feet, stances.T, strict=True):
        ankle, foot = model.character.joints[joint], turns[:, joint]
        tilt = rotation.to_rotvec(rotation.swing(g.UP, rotation.rotate(foot, g.UP)))
        excess = g.length(tilt) - np.interp(g.length(tilt), *np.radians(_FLATTEN_DEGREES))
        change = g.unit(tilt) * (excess * envelope(stands * 1.0, 0.05))[:, None]
        level = rotation.multiply(rotation.from_rotvec(-smooth(change, 0.015)), foot)
        model.set_rotation(poses, ankle.name, level, turns[:, ankle.parent])
    return poses


def _goals(model: Humanoid, state: Kinematics, stances: Array, supports: Array) -> _Goals:
    heights = model.contact_points(state)[..., 1]
    rest, clear = np.zeros((2, *heights.shape))
    hold = supports / _SUPPORT_M
    grip = supports * np.isin(model.contact_joints, model.hands) / _HAND_SLIP
    for joint, stands in zip(model.feet, stances.T, strict=True):
        if not stands.any():
            continue
        corners, height = model.contact_joints == joint, state.clearances[:, joint, None]
        away = ndimage.distance_transform_edt(~stands)[:, None] / RATE  # s from a stance
        rest[:, corners] = heights[:, corners] - height
        hold[:, corners] = (away == 0) * np.sqrt(contact_shares(rest[:, corners])) / _STANCE_M
        clear[:, corners] = _SWING_CLEARANCE_M * np.sin(np.minimum(away / 0.08, 1) * np.pi / 2)
        # The floor's grip fades just after lift-off and returns just before touch-down.
        fading = np.interp(away, (0, 0.05), (0.2, 0)) * np.interp(height, (0.02, 0.06), (1, 0))
        grip[:, corners] = np.maximum(away == 0, fading) / _FOOT_SLIP
    return _Goals(hold, rest, clear, grip)


class _Solver:
    """Its unknowns are changes to the root's position, then turns about some joints' own axes."""

    def __init__(self, model: Humanoid, contacts: Array) -> None:
        self.model, self.contacts = model, contacts
        character = model.character
        turns = []  # joint, axis, degree of freedom, tolerance
        for index, joint in enumerate(character.joints):
            degrees = _DEGREES.get(model.parts.get(index, ""))
            if degrees and model.carries[index, model.contact_joints[contacts]].any():
                last = character.links["dof_start"][index] + joint.dof_count - 1  # about Z
                turns.append((index, 2, last, np.radians(degrees)))
                turns += [(index, 0, last - 2, np.radians(degrees))] * (joint.dof_count > 1)
        self.joints, self.axes, dofs, radians = (np.array(x) for x in zip(*turns, strict=True))
        self.dofs = np.append([0, 1, 2], dofs)
        self.stiffness = 1 / np.append([_ROOT_M] * 3, radians)
        self.moves = model.carries[self.joints][
            :, model.contact_joints[contacts]
        ].T  # (contacts, turns)

    def run(self, poses: Array, goals: _Goals, stands: _Stands, is_flying: Array) -> Array:
        character, moved = self.model.character, poses
        ease = np.full((len(poses), len(self.dofs)), _JOINT_EASE)
        ease[:, :3] = np.where(is_flying, _FLIGHT_EASE, _ROOT_EASE)[:, None]
        ease[:, :3:2] = _SWAY_EASE
        change = np.zeros((len(poses), character.dof_count))
        for _ in range(_STEPS):
            problem, state = TrackProblem(change[:, self.dofs]), self.model.forward(moved)
            problem.keep_small(self.stiffness, self.stiffness * (ease * RATE) ** 2)
            self._add_floor(problem, state, goals)
            if stands.hold.any():
                self._add_balance(problem, state, stands)
            self._add_limits(problem, moved)
            change[:, self.dofs] = problem.solve()
            moved = kinematics.displace(character, poses, change)
        for name in self.model.hinges:
            self.model.set_angle(moved, name, moved[:, self.model.columns(name).start])
        return moved

    def _turns(self, state: Kinematics) -> tuple[Array, Array]:
        """(frames, turns, 3) axes and drifts: a turn moves the point p by axis x p + drift."""
        axes = np.tile(np.eye(3)[self.axes], (len(state.pose), 1, 1))  # the root's are the world's
        own = self.joints > 0
        axes[:, own] = rotation.rotate(state.joint_rotations[:, self.joints[own]], axes[:, own])
        return axes, rotation.cross(state.joint_positions[:, self.joints], axes)

    def _add_balance(self, problem: TrackProblem, state: Kinematics, stands: _Stands) -> None:
        (axes, drifts), masses = self._turns(state), self.model.character.links["mass"]
        for foot, place, hold in zip(
            self.model.feet, stands.places.swapaxes(0, 1), stands.hold.T, strict=True
        ):
            shares = np.eye(len(masses))[foot] - masses / masses.sum()  # the foot, from the centre
            moved = shares * self.model.carries[self.joints]  # (turns, bodies)
            moves = rotation.cross(axes, moved @ state.body_positions)
            moves += drifts * moved.sum(axis=1)[:, None]
            slopes = np.pad(moves.swapaxes(1, 2)[:, ::2], ((0, 0), (0, 0), (3, 0)))
            gaps = (shares @ state.body_positions - place)[:, ::2]
            problem.add(hold[:, None] * gaps, hold[:, None, None] * slopes)

    def _add_floor(self, problem: TrackProblem, state: Kinematics, goals: _Goals) -> None:
        axes, drifts = self._turns(state)
        points = self.model.contact_points(state)[:, self.contacts]
        heights = points[..., 1]
        rises = np.zeros((*heights.shape, len(self.dofs)))
        rises[..., 1] = 1
        rises[..., 3:] = points @ rotation.cross(g.UP, axes).swapaxes(1, 2)
        rises[..., 3:] = (rises[..., 3:] + drifts[:, None, :, 1]) * self.moves

        hold, rest, clear = (
            each[:, self.contacts] for each in (goals.hold, goals.rest, goals.clear)
        )
        # Three squares of one height make one square, about their weighted mean.
        squares = hold**2, (heights < clear) / _SCUFF_M**2, (heights < 0) / _SUNK_M**2
        total = np.maximum(sum(squares), 1e-12)
        wanted = (squares[0] * rest + squares[1] * clear) / total
        problem.add(np.sqrt(total) * (heights - wanted), np.sqrt(total)[..., None] * rises)

        for joint in (*self.model.feet, *self.model.hands):
            mine = self.model.contact_joints[self.contacts] == joint
            grip = goals.grip[:, self.contacts[mine]].max(axis=1, initial=0)
            if not grip.any():
                continue
            weight = RATE * np.minimum(grip[1:], grip[:-1])[:, None]
            shares = contact_shares(heights[:, mine])
            shares = (shares[1:] + shares[:-1])[..., None] / 2
            places, slopes = [], []
            for frames in (slice(-1), slice(1, None)):  # the same spot on the sole, in both
                places.append((points[frames, mine] * shares).sum(axis=1))
                moves = rotation.cross(axes[frames], places[-1][:, None]) + drifts[frames]
                moves = (moves * self.moves[mine][0, :, None]).swapaxes(1, 2)
                moves = np.concatenate([np.tile(np.eye(3), (len(moves), 1, 1)), moves], axis=2)
                slopes.append(weight[..., None] * moves[:, ::2])
            problem.add_between(weight * (places[1] - places[0])[:, ::2], -slopes[0], slopes[1])

    def _add_limits(self, problem: TrackProblem, poses: Array) -> None:
        beyond = np.zeros((len(poses), len(self.dofs)))
        for at, joint in enumerate(self.joints, start=3):
            if (name := self.model.character.names[joint]) in self.model.hinges:
                angles = poses[:, self.model.columns(name).start]
                beyond[:, at] = angles - angles.clip(*self.model.hinges[name])
        slopes = (beyond != 0)[..., None] * np.eye(len(self.dofs))
        problem.add(beyond / _PAST_LIMIT, slopes / _PAST_LIMIT)
