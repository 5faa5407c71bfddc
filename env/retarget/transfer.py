"""One body's motion on another of any size and build, whose hinges may not reach every pose."""

import numpy as np
from scipy.interpolate import CubicSpline

from env.math import geometry as g
from env.math import rotation
from env.retarget import ground, posing, solver
from env.retarget.hinge_search import search_hinges
from env.retarget.humanoid import Humanoid
from env.retarget.joint_names import ARM, LEG
from env.retarget.landmarks import scaled
from env.retarget.tracks import envelope, velocity
from env.spec import Array

_PACE_FACTOR, _LEAST_PACE = 2.0, 3.0  # a hinge keeps under twice its limb's pace, plus these rad/s
# Tolerances in radians, of each kind of aim, and of leaving the first guess.
_AIMS = {"hip.bone": 0.05, "knee.bone": 0.05, "knee.axis": 0.12, "ankle.up": 0.06}
_AIMS |= {"ankle.right": 0.12, "shoulder.bone": 0.05, "elbow.bone": 0.09, "elbow.axis": 0.6}
_AIMS |= dict.fromkeys(["root.up", "root.right", "chest.up", "chest.right"], 0.07)
_AIMS |= dict.fromkeys(["neck.up", "neck.right"], 0.3)
_FROM_GUESS = dict.fromkeys(["root", "chest", "neck", *LEG, *ARM[:2]], 0.6)
_EASE = 0.04  # s
_STRIDE = 2  # it is solved at every other frame, which is enough for a take that was filtered


def speed_limits(source: Humanoid, poses: Array, model: Humanoid) -> Array:
    """(frames, dofs) rad/s for `model`'s hinges: their own, or less where the source is slow.

    Where two axes line up, a hinge could otherwise spin half a turn in a frame, to gain a degree.
    """
    speeds = np.full((len(poses), model.character.dof_count), np.inf)
    if model is source:
        return speeds
    marks = source.landmarks(source.forward(poses))
    paces = {name: g.length(velocity(marks[name])) for name in source.aims if "axis" not in name}
    for joint in model.hinges:
        roles = next((limb.roles for limb in model.limbs if joint in limb.joints), ("neck",))
        near = [pace for name, pace in paces.items() if name.startswith((*roles, "root", "chest"))]
        speeds[:, model.character.links["dof_start"][joint]] = np.minimum(
            _PACE_FACTOR * envelope(np.max(near, axis=0), 0.05) + _LEAST_PACE,
            model.character.joints[joint].speed_limit,
        )
    return speeds


def transfer(source: Humanoid, poses: Array, model: Humanoid, speeds: Array) -> Array:
    """`model`'s poses. Its path is the source's, scaled as their legs are, and it comes as near to
    the floor. Its feet are not yet planted."""
    state, ratio = source.forward(poses), model.size / source.size
    marks = scaled(source.landmarks(state), ratio)

    def fit(window: slice) -> Array:
        # A robot's hips are wide. Aiming wholly at the ankles would cross its legs.
        own, aims = posing.point_limbs(model, {name: marks[name][window] for name in marks}, 0.5)
        for limb in model.limbs:
            search_hinges(model, limb, aims, own)
        return _fit(model, own, aims, speeds[window])

    own = posing.placed(model, solver.in_windows(model, fit, len(poses)), marks)
    own[:, 1] += ground.rise_to(model.forward(own), ratio * state.clearances.min(axis=1))
    return own


def _fit(model: Humanoid, poses: Array, aims: dict[str, Array], speeds: Array) -> Array:
    """From a first guess, the poses that come nearest to `aims`. The root stays in its place."""
    frames, turns = np.arange(len(poses)), model.character.quaternion_columns
    some = np.unique(np.append(frames[::_STRIDE], frames[-1]))
    joints, insides = (np.array(each) for each in zip(*model.aims.values(), strict=True))
    wanted = np.stack([aims[name][some] for name in model.aims], axis=1)
    weights = 1 / np.array([_AIMS[name.rpartition("_")[2]] for name in model.aims])[:, None]

    def ask(step: solver.Step, _: int) -> bool:
        own = rotation.rotate(step.state.joint_rotations[:, joints], insides)
        axes = rotation.cross((weights * own)[:, :, None], np.eye(3)).reshape(len(own), -1, 3)
        slopes = step.slopes(joints.repeat(3), solver.torque(axes))
        step.add((weights * (own - wanted)).reshape(len(own), -1), slopes)
        return False

    tolerances, speeds = solver.by_dof(model, _FROM_GUESS), _STRIDE * speeds[some]
    tolerances[:3], ease = 0.0, np.full(speeds.shape, _EASE / _STRIDE)
    found = solver.solve(model, poses[some], tolerances, ease, speeds, ask, (2, 2))
    found[:, turns] = rotation.without_flips(found[:, turns])
    poses = CubicSpline(some, found)(frames)
    poses[:, turns] = g.unit(poses[:, turns])
    return poses
