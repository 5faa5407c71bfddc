"""`robot_layouts.errors` as ONNX nodes: from BeyondMimic's terms, by the robot's kinematics."""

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


class _Links(NamedTuple):
    """About the root's origin, in its axes."""

    turns: Flow  # (joints, 3, 3)
    centres: Flow  # (joints, 3)
    velocities: Flow  # of the centres
    spins: Flow


def errors(
    character: Character, terms: Mapping[str, Flow], angles: Flow, clip: Kinematics, frame: Flow
) -> Flow:
    """`terms` are vectors, `angles` the hinges' own, and `frame` a scalar: which of `clip`'s."""
    links, ends = character.links, character.end_effectors
    feet, torso = roles(character).feet, roles(character).torso
    shares = links["mass"] / links["mass"].sum()
    spin = terms["base_ang_vel"] @ _TO_Y_UP
    own = _forward(character, angles, terms["joint_vel"], spin)
    arms, speeds = (each - shares @ each for each in (own.centres, own.velocities))
    inertias = _inertias(character) / links["mass"].sum()
    rotors = own.turns @ inertias @ own.turns.transpose(0, 2, 1) @ own.spins.reshape(-1, 3, 1)
    momentum = shares @ arms.cross(speeds) + np.ones(len(shares)) @ rotors.reshape(-1, 3)

    # A row vector in the torso's axes, or the root's, times these is in the reference's root's.
    roots = rotation.to_matrix(clip.pose[:, 3:7])
    x, y = (terms["motion_anchor_ori_b"].take(np.arange(n, 6, 2)) for n in (0, 1))
    seen = joined([x, y, x.cross(y)]).reshape(3, 3).transpose()  # the reference's torso's axes
    torsos = rotation.to_matrix(clip.joint_rotations[:, torso]).swapaxes(1, 2) @ roots
    from_torso = _TO_Y_UP.T @ seen @ _TO_Y_UP @ frame.row_of(torsos)
    from_root = own.turns.take(torso) @ from_torso

    def error(vectors: Flow, wanted: Array) -> Flow:
        """`wanted` is (frames, ..., 3), in the world."""
        return vectors @ from_root - frame.row_of(wanted.reshape(len(roots), -1, 3) @ roots)

    centre, speed = clip.com[:, None, :3], clip.com[:, None, 3:]
    parts = [
        angles - terms["command"].take(np.arange(len(character.hinges))),
        terms["joint_vel"],
        (from_root - from_root.transpose()).reshape(9).take([5, 6, 1]) * 0.5,
        error(spin, clip.velocity[:, 3:6]),
        error(momentum, clip.spin),
        error(arms.take(ends), clip.body_positions[:, ends] - centre),
        error(speeds.take(feet), clip.body_velocities[:, feet] - speed),
        own.turns.take(feet).take(1, axis=2) @ from_root,
    ]
    if "base_lin_vel" in terms:
        travel = terms["base_lin_vel"] @ _TO_Y_UP
        parts += [
            error(travel + shares @ own.velocities, speed),
            error(travel, clip.velocity[:, :3]),
            (terms["motion_anchor_pos_b"] @ -_TO_Y_UP @ from_torso).clip(-MOST_DRIFT, MOST_DRIFT),
        ]
    return joined(parts)


def _forward(character: Character, angles: Flow, speeds: Flow, spin: Flow) -> _Links:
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
    rates = (speeds @ by_joint).reshape(-1, 1)
    axes, ways = (
        (turns @ links[key][..., None]).reshape(-1, 3) * rates for key in ("axis", "slide")
    )
    spins = below @ axes + spin
    return _Links(
        turns, centres, spins.cross(centres) + below @ (ways - axes.cross(origins)), spins
    )


def _inertias(character: Character) -> Array:
    """(joints, 3, 3) in each link's axes."""
    axes = rotation.to_matrix(character.links["body_rotation"])
    return axes * character.links["inertia"][:, None] @ axes.swapaxes(1, 2)
