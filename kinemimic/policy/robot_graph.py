"""`robot_layouts` as ONNX nodes: from a controller's terms, by the robot's kinematics."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from env.character.kinematics import Kinematics
from env.character.model import Character
from env.character.roles import roles
from env.math import rotation
from env.mdp.observations import MOST_DRIFT
from env.spec import Array
from learning.models.onnx_graph import Flow, joined

_TO_Y_UP = rotation.to_y_up(np.eye(3))  # a row vector with Z up, times this
# A streamed reference: its rate in Hz, the poses that are now and ahead, and how many poses on
# from each the one that gives its velocity is.
STREAM_RATE, _MOMENTS, _SPAN = 50, (0, 5, 10, 20), 1
STREAM_POSES = _MOMENTS[-1] + _SPAN + 1


class _Motion(NamedTuple):
    """One state of the robot, in its root's axes with Y up. Places are from the root's origin."""

    angles: Flow
    rates: Flow
    travel: Flow  # the root's velocity
    spin: Flow
    turns: Flow  # (joints, 3, 3)
    origins: Flow  # (joints, 3)
    centre: Flow  # of mass
    speed: Flow  # of that
    arms: Flow  # (joints, 3) from there to each link's centre
    speeds: Flow  # of those, less `speed`
    momentum: Flow  # angular, over the mass


def on_a_clip(
    character: Character, terms: Mapping[str, Flow], clip: Kinematics, frame: Flow
) -> Flow:
    """The errors. `terms` are BeyondMimic's, and `frame` is a scalar: which of `clip`'s."""
    count, torso = len(character.hinges), roles(character).torso
    velocities = clip.velocity[:, :6].reshape(-1, 2, 3) @ rotation.to_matrix(clip.pose[:, 3:7])
    angles, rates, root = map(frame.row_of, (clip.pose[:, 7:], clip.velocity[:, 6:], velocities))
    wanted = _motion(character, angles, rates, root.take(0), root.take(1))
    wanted = wanted._replace(angles=terms["command"].take(np.arange(count)))
    own = _sensed(character, terms)
    x, y = (terms["motion_anchor_ori_b"].take(np.arange(n, 6, 2)) for n in (0, 1))
    seen = joined([x, y, x.cross(y)]).reshape(3, 3).transpose()  # the reference's torso's axes
    # A row vector in the torso's axes, times this, is in those of the reference's root.
    from_torso = _TO_Y_UP.T @ seen @ _TO_Y_UP @ wanted.turns.take(torso).transpose()
    way = terms.get("motion_anchor_pos_b")
    way = way and way @ -_TO_Y_UP @ from_torso
    return _errors(character, own, wanted, own.turns.take(torso) @ from_torso, way)


def on_a_stream(
    character: Character, terms: Mapping[str, Flow], reference: Flow
) -> tuple[Flow, Flow, Flow]:
    """The general layout, and the reference's angles and their velocities. `reference` is
    (`STREAM_POSES`, pose) as MuJoCo's qpos."""
    feet, torso, own = roles(character).feet, roles(character).torso, _sensed(character, terms)
    moments = [
        _moment(character, reference.take(at), reference.take(at + _SPAN)) for at in _MOMENTS
    ]
    place, axes, now = moments[0]
    own_axes, to_torso = _axes(terms["base_quat_w"]), np.array(roles(character).torso_origin)
    from_root = own_axes.transpose() @ axes
    torsos = [each.origins.take(torso) + each.turns.take(torso) @ to_torso for each in (own, now)]
    way = (terms["base_pos_w"] @ _TO_Y_UP - place) @ axes + torsos[0] @ from_root - torsos[1]
    parts = [_errors(character, own, now, from_root, way), place.take(1)]
    parts += [(_clearances(character, *moment) * 15.0).op("Tanh") for moment in moments]
    parts += [axes.take(1), now.speed, now.spin, now.arms.take(character.end_effectors)]
    for later_place, later_axes, later in moments[1:]:
        turn, shift = later_axes.transpose() @ axes, (later_place - place) @ axes
        steps = (later.arms.take(feet) + later.centre) @ turn - now.arms.take(feet) - now.centre
        parts += [later.speed @ turn - now.speed, turn.take(0), steps + shift]
    return joined([*parts, now.angles, moments[1][2].angles - now.angles]), now.angles, now.rates


def _errors(
    character: Character, own: _Motion, wanted: _Motion, from_root: Flow, way: Flow | None
) -> Flow:
    """A row vector in the robot's root's axes, times `from_root`, is in the reference's. `way` is
    the torso's from the reference's, in those, if there is a state estimator."""
    ends, feet = character.end_effectors, roles(character).feet
    parts = [
        own.angles - wanted.angles,
        own.rates,
        _axial(from_root.transpose()),
        own.spin @ from_root - wanted.spin,
        own.momentum @ from_root - wanted.momentum,
        (own.arms @ from_root - wanted.arms).take(ends),
        (own.speeds @ from_root - wanted.speeds).take(feet),
        own.turns.take(feet).take(1, axis=2) @ from_root,
    ]
    if way:
        parts += [own.speed @ from_root - wanted.speed, own.travel @ from_root - wanted.travel]
        parts.append(way.clip(-MOST_DRIFT, MOST_DRIFT))
    return joined(parts)


def _sensed(character: Character, terms: Mapping[str, Flow]) -> _Motion:
    spin = terms["base_ang_vel"] @ _TO_Y_UP
    travel = terms["base_lin_vel"] @ _TO_Y_UP if "base_lin_vel" in terms else spin * 0.0
    angles = terms["joint_pos"] + np.round(character.default_angles, 3)
    return _motion(character, angles, terms["joint_vel"], travel, spin)


def _moment(character: Character, pose: Flow, later: Flow) -> tuple[Flow, Flow, _Motion]:
    """The root's place and its axes, with Y up, and the state that leads on to the `later` pose."""
    hinges, change = np.arange(7, character.pose_size), (later - pose) * (STREAM_RATE / _SPAN)
    axes, later_axes = (_axes(each.take(range(3, 7))) for each in (pose, later))
    turn = axes.transpose() @ later_axes
    # An angle over its sine is nearly 3 / (2 + its cosine), and the trace is 1 + twice that.
    spin = _axial(turn).op("Div", turn.reshape(9) @ np.eye(3).ravel() + 3.0) * (
        6 * STREAM_RATE / _SPAN
    )
    travel = change.take(range(3)) @ _TO_Y_UP @ axes
    state = _motion(character, pose.take(hinges), change.take(hinges), travel, spin)
    return pose.take(range(3)) @ _TO_Y_UP, axes, state


def _axes(quaternion: Flow) -> Flow:
    """(3, 3) its matrix, with Y up. Each entry is a quadratic form of q v q*, for q of any size."""
    units = rotation.to_y_up(np.eye(4))
    first = rotation.multiply(units[:, None, None], np.eye(4)[1:])
    forms = rotation.multiply(first, rotation.conjugate(units)[:, None])[..., 1:].swapaxes(2, 3)
    products = (quaternion.reshape(4, 1) * quaternion).reshape(16)
    return (products @ forms.reshape(16, 9)).op("Div", quaternion @ quaternion).reshape(3, 3)


def _axial(turn: Flow) -> Flow:
    """A rotation matrix's axis, times the sine of its angle."""
    return (turn - turn.transpose()).reshape(9).take([7, 2, 3]) * 0.5


def _clearances(character: Character, place: Flow, axes: Flow, state: _Motion) -> Flow:
    """(feet,)"""
    feet, up = roles(character).feet, axes.take(1)
    links = character.links[feet]
    balls = rotation.rotate(links["body_rotation"][:, None], links["balls"][..., :3])
    heights = (balls @ state.turns.take(feet).transpose(0, 2, 1)) @ up - links["balls"][..., 3]
    centres = (state.arms.take(feet) + state.centre) @ up + place.take(1)
    return heights.op("ReduceMin", axes=[1], keepdims=0) + centres


def _motion(character: Character, angles: Flow, rates: Flow, travel: Flow, spin: Flow) -> _Motion:
    links, count = character.links, len(character.joints)
    by_joint = np.eye(count)[character.dof_joints[6:]]  # (hinges, joints)
    fixed, across = np.tile(np.eye(4), (count, 1, 1)), np.zeros((count, 4, 4))
    fixed[1:, :3, :3], fixed[1:, :3, 3] = (
        rotation.to_matrix(links["rotation"][1:]),
        links["offset"][1:],
    )
    across[:, :3, :3] = np.cross(np.eye(3), links["axis"][:, None])
    turned = (angles @ by_joint).reshape(-1, 1, 1)
    frames = turned.op("Sin") * (fixed @ across) - turned.op("Cos") * (fixed @ across @ across)
    frames += fixed + fixed @ across @ across  # Rodrigues's formula
    slides = np.zeros((count, 4, 4))
    slides[:, :3, 3] = links["slide"]
    frames += turned * (fixed @ slides)
    parents, below = links["parent"].clip(0), np.eye(count)
    while parents.any():  # each round doubles how far up the tree a frame reaches
        frames, below = frames.take(parents) @ frames, np.maximum(below, below[parents])
        parents = parents[parents]

    turns, origins = frames.take(range(3), 1).take(range(3), 2), frames.take(range(3), 1).take(3, 2)
    centres = origins + (turns @ links["body_offset"][..., None]).reshape(-1, 3)
    by_link = (rates @ by_joint).reshape(-1, 1)
    axes, ways = (
        (turns @ links[key][..., None]).reshape(-1, 3) * by_link for key in ("axis", "slide")
    )
    spins = below @ axes + spin
    velocities = spins.cross(centres) + below @ (ways - axes.cross(origins))
    shares, inertias = links["mass"] / links["mass"].sum(), _inertias(character)
    centre, speed = shares @ centres, shares @ velocities
    arms, speeds = centres - centre, velocities - speed
    rotors = (turns @ inertias @ turns.transpose(0, 2, 1) @ spins.reshape(-1, 3, 1)).reshape(-1, 3)
    momentum = shares @ arms.cross(speeds) + np.full(count, 1 / links["mass"].sum()) @ rotors
    own = turns, origins, centre, speed + travel, arms, speeds, momentum
    return _Motion(angles, rates, travel, spin, *own)


def _inertias(character: Character) -> Array:
    """(joints, 3, 3) in each link's axes."""
    axes = rotation.to_matrix(character.links["body_rotation"])
    return axes * character.links["inertia"][:, None] @ axes.swapaxes(1, 2)
