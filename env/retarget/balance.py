"""Where a take leans on nothing: its zero-moment point lies off the feet that stand."""

import numpy as np

from env.character import kinematics
from env.math import geometry as g
from env.retarget import solver
from env.retarget.humanoid import Humanoid
from env.retarget.tracks import RATE, smooth, velocity
from env.spec import Array

_G = 9.8
_EASE_SECONDS = 0.4  # a shorter lean can be caught, or is the noise of differentiating
_GROSS_M = (0.06, 0.1)  # a lean is left alone up to the first, and wholly taken out from the second
_INSIDE_M, _MOST_M = 0.03, 0.3
_HELPING_M = 0.06  # any body this near the floor may bear weight
_KNEE_M = 0.1  # a shin is always near the floor, so it is judged by its knee, less this
SQUAT = 0.7  # leg lengths: hips lower than this may well rest on something
_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), 0 * _ANGLES, np.sin(_ANGLES)])


def missing_reach(model: Humanoid, poses: Array, stances: Array) -> Array:
    """(frames, 3) by how much the standing feet must move under the body to bear it."""
    rates = RATE * kinematics.difference(model.character, poses[:-1], poses[1:])
    state = kinematics.forward(model.character, poses, np.vstack([rates, rates[-1:]]))
    centre = state.com[:, :3]
    force, torque = (smooth(velocity(each), 0.05) for each in (state.com[:, 3:], state.spin))
    load = force[:, 1:2] + _G  # per kilogram, as the other two
    # The point on the floor about which these have no horizontal moment.
    point = centre + (np.cross(g.UP, torque) - centre[:, 1:2] * force) / np.maximum(load, 1.0)

    may_bear = stances | (state.clearances[:, model.feet] < _HELPING_M)
    beyond = beyond_soles(model, state, point, may_bear)
    is_on_feet = stances.any(axis=1) & (clearance_but_for_feet(model, state) > _HELPING_M)
    is_on_feet &= poses[:, 1] > SQUAT * model.leg_length
    weights = is_on_feet[:, None] * load.clip(0) / _G
    weights[[0, -1]] = 0.0  # else smoothing would repeat the ends for ever
    gaps = _DIRECTIONS[beyond.argmax(axis=1)] * beyond.max(axis=1, keepdims=True).clip(
        0, 2 * _MOST_M
    )
    lean = smooth(weights * gaps, _EASE_SECONDS) / smooth(weights, _EASE_SECONDS).clip(0.4)
    size = g.length(lean)
    size = np.minimum(size + _INSIDE_M, _MOST_M) * np.interp(size, _GROSS_M, (0, 1))
    return g.unit(lean) * size[:, None]


def clearance_but_for_feet(model: Humanoid, state: kinematics.Kinematics) -> Array:
    """(frames,) m from the floor to the lowest of the other bodies."""
    others = np.delete(state.clearances, [*model.feet, *model.knees], axis=1).min(axis=1)
    return np.minimum(others, state.joint_positions[:, model.knees, 1].min(axis=1) - _KNEE_M)


def beyond_soles(
    model: Humanoid, state: kinematics.Kinematics, point: Array, may_bear: Array
) -> Array:
    """(frames, directions) m by which `point` is past the hull of the feet that `may_bear`."""
    reaches = (model.sole_corners(state) @ _DIRECTIONS.T).max(axis=2)
    return point @ _DIRECTIONS.T - np.where(may_bear[..., None], reaches, -9e9).max(axis=1)


def add_balance(step: solver.Step, model: Humanoid, places: Array, holds: Array) -> None:
    """`places` (frames, 2, 3) are where the feet must be, from the centre of mass, to bear it."""
    masses, centres = model.character.links["mass"], step.state.body_positions
    shares = np.eye(len(masses))[model.feet] - masses / masses.sum()  # (2, bodies)
    for way in g.FORWARD, g.RIGHT:
        slopes = shares @ step.slopes(np.arange(len(masses)), solver.force(centres, way))
        step.add(holds * ((shares @ centres - places) @ way), holds[..., None] * slopes)
