"""Inverse kinematics over a whole motion at once, by Gauss-Newton steps.

Whatever is asked of a body is a residual, and a *wrench* on one of its links gives the residual's
slope: how much it grows as that link turns about the world's origin (3), and as it moves (3).
"""

from collections.abc import Callable, Mapping

import numpy as np

from env.character import kinematics
from env.math import rotation
from env.retarget.humanoid import Humanoid
from env.retarget.least_squares import TrackProblem
from env.retarget.tracks import RATE
from env.spec import Array

# Tolerances: each is the error that costs as much as any other.
_PAST_LIMIT = 0.003  # rad, of an angle or of its change in a frame
_INSIDE = 0.003  # rad within the limits at which they start to push back
_WINDOW, _MARGIN = 60 * RATE, 2 * RATE  # frames solved at once, which bounds the memory
_TRUST = 2.0  # tolerances in one step: a straight limb that must shorten would else fling itself


class Step(TrackProblem):
    """The problem of one step, whose unknowns are changes to `dofs`."""

    def __init__(self, model: Humanoid, poses: Array, dofs: Array) -> None:
        super().__init__(len(poses), len(dofs))
        links, joints = model.character.links, model.character.dof_joints[dofs]
        self.state = model.forward(poses)
        self._moves = np.pad(model.carries[joints].T, ((0, 1), (0, 0)))  # joint -1 is the world
        is_hinge, within = np.isin(joints, model.hinges)[:, None], dofs - links["dof_start"][joints]
        axes = np.where(
            is_hinge, links["axis"][joints], np.eye(3)[within % 3] * (dofs > 2)[:, None]
        )
        slides = links["slide"][joints] + np.eye(3)[dofs % 3] * (dofs < 3)[:, None]
        turns = self.state.joint_rotations[:, joints]
        turns[:, joints == 0] = rotation.IDENTITY  # the root's axes are the world's
        axes, slides = rotation.rotate(turns, axes), rotation.rotate(turns, slides)
        slides += rotation.cross(self.state.joint_positions[:, joints], axes)
        self._twists = np.concatenate([axes, slides], axis=2).swapaxes(1, 2)  # (frames, 6, n)

    def slopes(self, joints: Array, wrenches: Array, frames: slice | Array = slice(None)) -> Array:
        """(frames, k, n) of wrenches (frames, k, 6), on the links of joints (k,) or (frames, k)."""
        return wrenches @ self._twists[frames] * self._moves[joints]


def force(points: Array, directions: Array) -> Array:
    """(..., 6) the wrenches for how far points move along directions."""
    moments = rotation.cross(points, directions)
    return np.concatenate([moments, np.broadcast_to(directions, moments.shape)], axis=-1)


def torque(axes: Array) -> Array:
    """(..., 6) the wrenches for how far links turn about axes."""
    return np.concatenate([axes, np.zeros(axes.shape)], axis=-1)


def by_dof(model: Humanoid, by_part: Mapping[str, float]) -> Array:
    """(dofs,) from a figure for each part of a person. It is 0 for any other joint."""
    parts = (model.parts.get(joint, "") for joint in model.character.dof_joints.tolist())
    return np.array([by_part.get(part, 0.0) for part in parts])


def solve(
    model: Humanoid,
    poses: Array,
    tolerances: Array,
    ease: Array,
    speeds: Array,
    ask: Callable[[Step, int], bool],
    rounds: tuple[int, ...],
) -> Array:
    """The least change to `poses` that does what `ask` adds to each step, within the hinges' ranges
    and under `speeds` (frames, dofs).

    `tolerances` (dofs,) are of the change, and 0 where none is allowed. It is about as smooth as
    `ease` (frames, dofs) seconds. Each of `rounds` is a number of steps, after which the change is
    measured afresh, so that what is asked is met ever more nearly. `ask` is told the round, and
    returns whether to stop.
    """
    character, dofs = model.character, np.flatnonzero(tolerances)
    joints, stiffness = character.dof_joints[dofs], 1 / tolerances[dofs]
    smoothness = stiffness * (ease[1:-1, dofs] * RATE) ** 2
    low, high = model.limits[:, joints] + [[_INSIDE], [-_INSIDE]]
    most, columns = speeds[1:, dofs] / RATE - _INSIDE, character.links["pose_start"][joints]
    change = np.zeros((len(poses), character.dof_count))
    for count, steps in enumerate(rounds):
        total = np.zeros((len(poses), len(dofs)))
        for _ in range(steps):
            step, angles = Step(model, poses, dofs), poses[:, columns]
            if ask(step, count):
                return _within_limits(model, poses, speeds)
            step.add_differences(0, total, stiffness)
            step.add_differences(2, np.diff(total, 2, axis=0), smoothness)
            beyond = angles - angles.clip(low, high)
            step.add_differences(0, beyond, (beyond != 0) / _PAST_LIMIT)
            beyond = (turns := np.diff(angles, axis=0)) - turns.clip(-most, most)
            step.add_differences(1, beyond, (beyond != 0) / _PAST_LIMIT)
            change[:, dofs] = step.solve().clip(-_TRUST / stiffness, _TRUST / stiffness)
            total += change[:, dofs]
            poses = kinematics.displace(character, poses, change)
    return _within_limits(model, poses, speeds)


def in_windows(model: Humanoid, make: Callable[[slice], Array], frames: int) -> Array:
    """(frames, pose), of which `make` gives any run. Each fades in over the one before."""
    poses = np.empty((frames, model.character.pose_size))
    for start in range(0, frames, _WINDOW):
        first, last = max(start - _MARGIN, 0), start + _WINDOW + _MARGIN
        own = make(slice(first, last))
        if start:
            earlier = poses[first : start + _MARGIN]
            shares = np.interp(np.arange(len(earlier)) / _MARGIN, (0.5, 1.5), (0, 1))[:, None]
            change = kinematics.difference(model.character, earlier, own[: len(earlier)])
            own[: len(earlier)] = kinematics.displace(model.character, earlier, shares * change)
        poses[first:last] = own
        if last >= frames:
            break
    return poses


def _within_limits(model: Humanoid, poses: Array, speeds: Array) -> Array:
    """In place: what little the steps leave past a range or a speed is cut off."""
    most = speeds[1:, model.character.links["dof_start"][model.hinges]] / RATE
    model.hold_in_range(poses)
    angles = poses[:, model.hinge_columns]
    if (np.abs(np.diff(angles, axis=0)) > most).any():
        for last, own, reach in zip(angles, angles[1:], most, strict=False):
            own.clip(last - reach, last + reach, out=own)
    poses[:, model.hinge_columns] = angles
    return poses
