"""One body's motion on another of any size and build: the poses that point its limbs alike."""

import numpy as np
from scipy.interpolate import CubicSpline

from env.math import geometry as g
from env.math import rotation
from env.retarget import ground, solver
from env.retarget.humanoid import Humanoid
from env.retarget.joint_names import ARM, LEG, LIMBS
from env.retarget.limbs import Limb
from env.retarget.tracks import envelope, smooth, velocity
from env.spec import Array

_PACE_FACTOR, _LEAST_PACE = 2.0, 3.0  # a hinge keeps under twice its limb's pace, plus these rad/s
# Tolerances in radians, of an aim by its kind, and of leaving the first guess.
_AIMS = {"hip": 0.05, "knee": 0.05, "knee.axis": 0.12, "ankle.up": 0.06, "ankle.right": 0.12}
_AIMS |= {"shoulder": 0.05, "elbow": 0.09, "elbow.axis": 0.6, "neck.up": 0.3, "neck.right": 0.3}
_AIMS |= dict.fromkeys(["root.up", "root.right", "chest.up", "chest.right"], 0.07)
_TRUNK = "root", "chest"
_FROM_GUESS = dict.fromkeys([*_TRUNK, "neck", *LEG, *ARM[:2]], 0.6)
_NAMED_AXES = {"roll": g.FORWARD, "yaw": g.UP, "pitch": g.RIGHT}
_AXES = dict.fromkeys(["chest", "neck", "hip", "shoulder"], tuple(_NAMED_AXES))
_AXES |= {"elbow": ("pitch",), "knee": ("pitch",), "ankle": ("roll", "pitch")}
_EASE = 0.02  # s, as the solver counts them
_GRID, _STRIDE = 0.35, 3  # of the first guess: radians, and frames
_TRAVEL_COST, _STRAIN_COST = 0.05, 0.004  # per square radian, beside one less the bone's cosine


def left_out(model: Humanoid) -> list[str]:
    """What a person does, and it has no hinge for. Axes are named as it stands."""
    character, lacking = model.character, [] if model.limbs[2:] else ["arms"]
    axes = rotation.rotate(model.standing.joint_rotations[0], character.links["axis"])
    others = {at for limb in model.limbs[1::2] for at in limb.joints}  # both sides are alike
    for part, names in _AXES.items():
        joints = [at for at, own in model.parts.items() if own == part and at not in others]
        count = sum(character.joints[at].dof_count for at in joints)
        nearness = {name: g.length(axes[joints] @ _NAMED_AXES[name]) for name in names}
        label = "waist" if part == "chest" else part
        if count:
            lacking += [
                f"{label} {name}" for name in sorted(names, key=nearness.__getitem__)[:-count]
            ]
        elif model.limbs[2:] or part not in ARM:
            lacking.append(label)
    return lacking


def speed_limits(source: Humanoid, poses: Array, model: Humanoid) -> Array:
    """(frames, dofs) rad/s for `model`'s hinges: their own, or less where the source is slow.

    Where two axes line up, a hinge could otherwise spin half a turn in a frame, to gain a degree.
    """
    speeds = np.full((len(poses), model.character.dof_count), np.inf)
    if model is source:
        return speeds
    aims = source.directions(source.forward(poses))
    paces = {name: g.length(velocity(aim)) for name, aim in aims.items() if "axis" not in name}
    for joint in model.hinges:
        roles = next((limb.roles for limb in model.limbs if joint in limb.joints), ("neck",))
        pace = np.max([paces[name] for name in paces if name.startswith((*roles, *_TRUNK))], axis=0)
        speeds[:, model.character.links["dof_start"][joint]] = np.minimum(
            _PACE_FACTOR * envelope(pace, 0.05) + _LEAST_PACE,
            model.character.joints[joint].speed_limit,
        )
    return speeds


def transfer(source: Humanoid, poses: Array, model: Humanoid, speeds: Array) -> Array:
    """`model`'s poses. Its path is the source's, scaled as their legs are, and it comes as near to
    the floor. Its feet are not yet planted."""
    state, ratio = source.forward(poses), model.size / source.size
    aims, points = source.directions(state), ratio * source.limb_points(state)
    hips = points[:, [0, 3]].mean(axis=1)
    for leg, ankle in zip(model.limbs, points[:, [2, 5]].swapaxes(0, 1), strict=False):
        # Wider hips would set the feet wider. Each leg goes halfway to where the source's foot is.
        pelvis = rotation.facing(aims["root.up"], aims["root.right"])
        hip = hips + rotation.rotate(pelvis, leg.points[0] - model.middle("hip"))
        bones = np.array([aims[role] for role in leg.roles[:2]])
        own = np.einsum("b,bfi->fi", g.length(np.diff(leg.points, axis=0)), bones)
        turn = rotation.swing(own, own + ankle - hip)
        aims |= dict(zip(leg.roles, rotation.rotate(turn, bones), strict=False))

    def fit(window: slice) -> Array:
        """At every other frame, which is enough for a take that has been filtered."""
        frames = np.arange(len(poses))[window]
        some = np.unique(np.append(frames[::2], frames[-1]))
        found = _fit(model, {name: aims[name][some] for name in model.aims}, 2 * speeds[some])
        found, turns = CubicSpline(some, found)(frames), model.character.quaternion_columns
        found[:, turns] = g.unit(found[:, turns])
        return found

    own = solver.in_windows(model, fit, len(poses))
    own[:, :3] += hips - model.limb_points(model.forward(own))[:, [0, 3]].mean(axis=1)
    own[:, 1] += ground.rise_to(model.forward(own), ratio * state.clearances.min(axis=1))
    return own


def _fit(model: Humanoid, aims: dict[str, Array], speeds: Array) -> Array:
    """With the root at the origin."""
    trunks = {role: rotation.facing(aims[f"{role}.up"], aims[f"{role}.right"]) for role in _TRUNK}
    poses = np.tile(model.default_pose, (len(speeds), 1))
    poses[:, 3:7] = rotation.without_flips(trunks["root" if model.index["root"] == 0 else "chest"])
    for limb in model.limbs:
        _guess(model, limb, aims, trunks["root" if limb.roles in LIMBS[:2] else "chest"], poses)
    joints, insides = (np.array(each) for each in zip(*model.aims.values(), strict=True))
    wanted = np.stack(list(aims.values()), axis=1)
    weights = 1 / np.array([_AIMS[name.rpartition("_")[2]] for name in aims])[:, None]

    def ask(step: solver.Step, _: int) -> bool:
        own = rotation.rotate(step.state.joint_rotations[:, joints], insides)
        axes = rotation.cross((weights * own)[:, :, None], np.eye(3)).reshape(len(own), -1, 3)
        slopes = step.slopes(joints.repeat(3), solver.torque(axes))
        step.add((weights * (own - wanted)).reshape(len(own), -1), slopes)
        return False

    tolerances = solver.by_dof(model, _FROM_GUESS)
    tolerances[:3] = 0.0
    return solver.solve(model, poses, tolerances, np.full(speeds.shape, _EASE), speeds, ask, (2, 2))


def _guess(model: Humanoid, limb: Limb, aims: dict[str, Array], trunk: Array, poses: Array) -> None:
    """Sets a limb's hinges in `poses`, near enough for the solver.

    Three hinges can point a bone in two ways, and their ranges may allow only one at a time. So the
    cheapest path through a grid of their angles is found for the whole motion, as by Viterbi.
    """
    top, hinge, _ = limb.roles
    names, bends = [top], g.angle_between(aims[top], aims[hinge])
    if limb.hinge:
        model.set_bend(poses, hinge, bends)
    tops = [each for each in limb.joints if each in model.hinges and each <= model.index[top]][-3:]
    if not tops:
        return
    if limb.hinge and len(tops) == 3:  # fewer cannot twist the bone, but by turning it over
        names.append(f"{hinge}.axis")
    columns, standing = model.character.links["pose_start"][tops], model.directions(model.standing)
    grids, turns, strain = [], rotation.IDENTITY, np.zeros(())
    for joint, default in zip(tops, model.default_pose[columns], strict=True):
        low, high = (model.limits[:, joint] - default).clip(-4.0, 4.0)
        grids.append(grid := np.linspace(low, high, int((high - low) / _GRID) + 2))
        axis = rotation.rotate(
            model.standing.joint_rotations[0, joint], model.character.links["axis"][joint]
        )
        turns = rotation.multiply(turns[..., None, :], rotation.from_rotvec(grid[:, None] * axis))
        strain = strain[..., None] + _STRAIN_COST * grid**2
    own = np.concatenate([rotation.rotate(turns, standing[name]) for name in names], axis=-1)
    frames = np.unique(np.append(np.arange(0, len(poses), _STRIDE), len(poses) - 1))
    weights = [1.0, 0.05 + np.sin(bends[frames, None]) ** 2 / 2]  # a straight limb shows no plane
    wanted = np.hstack([
        weight * rotation.unrotate(trunk[frames], aims[name][frames])
        for name, weight in zip(names, weights, strict=False)
    ])  # fmt: skip
    costs = (strain - np.tensordot(wanted, own, (1, -1))).astype(np.float32)  # (frames, *grids)
    travels = [(_TRAVEL_COST * (grid[:, None] - grid) ** 2).astype(np.float32) for grid in grids]
    for cost, best in zip(costs[1:], costs, strict=False):
        for travel in travels:  # one hinge at a time, whose axis then goes last
            best = (best.reshape(len(travel), 1, -1) + travel[..., None]).min(axis=0).T
        cost += best.reshape(cost.shape)
    path, onward = [], np.zeros(())
    for cost in costs[::-1]:
        cell = np.unravel_index((cost + onward).argmin(), cost.shape)
        onward = sum(
            np.ix_(*(travel[at] for travel, at in zip(travels, cell, strict=True))), np.zeros(())
        )
        path.append([grid[at] for grid, at in zip(grids, cell, strict=True)])
    for column, angles in zip(columns, np.transpose(path[::-1]), strict=True):
        poses[:, column] += smooth(np.interp(np.arange(len(poses)), frames, angles), 0.025)
