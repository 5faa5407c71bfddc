"""Observation layouts. A released layout never changes, since policies store only its name."""

import math
from collections.abc import Callable

import numpy as np

from env.character import kinematics as k
from env.character.kinematics import Kinematics, States
from env.compiling import inline, kernel
from env.math import vectors as v
from env.mdp.deepmimic_layouts import BODY_OBSERVATIONS
from env.motion import clips
from env.motion.clips import Frames
from env.motion.reference import Cursors, Reference, sample_at
from env.spec import Array

# (reference, the state of the characters `ids`, ids) -> (ids, observations)
Observation = Callable[[Reference, Kinematics, Array], Array]

_LOOK_AHEAD = 0.2  # s
_PREVIEWS = (0.1, 0.45)  # s
_NEXT_POSE = 0.1  # s
_HARMONICS = 4


def tracking(reference: Reference, state: Kinematics, ids: Array) -> Array:
    """How the character differs from the reference, and what the reference is about to do.

    Vectors are in the axes of the reference's root. Like a heading frame, these turn with the
    clip; unlike one, they do not jump when the character lies down or flips.
    """
    character, ends = reference.character, reference.character.end_effectors
    ids = reference.everyone[ids]  # kernels do not check bounds
    k.checked(state.pose, len(ids), character.pose_size)
    size = 2 * _HARMONICS + 34 + 11 * len(ends) + 2 * (character.dof_count - 6)
    observations, soon = np.empty((len(ids), size)), Kinematics.empty(character, 1)
    states = state.arrays, reference.state.arrays, soon.arrays
    _tracking(*reference.arrays, ids, ends, *states, np.empty(character.dof_count), observations)
    return observations


@kernel
def _tracking(
    frames: Frames,
    cursors: Cursors,
    ids: Array,
    ends: Array,
    state: States,
    now: States,
    soon: States,  # scratch for one
    error: Array,  # (dofs,) scratch
    observations: Array,
) -> None:
    links, soon_rows = frames.links, soon.rows[0]
    for n in range(len(ids)):
        env, out = ids[n], observations[n]
        pose, velocity, rows, com = state.pose[n], state.velocity[n], state.rows[n], state.com[n]
        wanted, wanted_rows, wanted_com = now.pose[env], now.rows[env], now.com[env]
        sample_at(frames, cursors, env, _LOOK_AHEAD, soon.pose[0], soon.velocity[0])
        k.place_links(links, soon.pose[0], soon.velocity[0], soon_rows)
        soon_centre, soon_speed, _ = k.centre_of_mass(links, soon_rows)
        k.subtract_poses(links, wanted, pose, error)

        phase = clips.phase_at(frames.clips[cursors.clip_ids[env]], cursors.times[env])
        first = harmonic = complex(math.cos(math.tau * phase), math.sin(math.tau * phase))
        for i in range(_HARMONICS):
            out[i], out[_HARMONICS + i] = harmonic.imag, harmonic.real
            harmonic *= first
        out[2 * _HARMONICS] = wanted[1]

        at = first_vector = 2 * _HARMONICS + 1
        for vector in (
            (0.0, 1.0, 0.0),
            (_near(error[0]), _near(error[1]), _near(error[2])),
            v.vector_at(error, 3),
            v.apart(velocity, now.velocity[env], 0),
            v.apart(velocity, now.velocity[env], 3),
            v.apart(com, wanted_com, 3),
            v.apart(state.spin[n], now.spin[env], 0),
            v.vector_at(wanted_com, 3),
            soon_speed,
            v.vector_at(now.velocity[env], 3),
            k.root_turn(wanted, soon.pose[0]),
        ):
            at = v.append(out, at, vector)
        span = 3 * len(ends)
        for end in ends:
            reach = _reach(wanted_rows[end], v.vector_at(wanted_com, 0))
            v.put(out, at + 2 * span, v.subtract(_reach(soon_rows[end], soon_centre), reach))
            v.put(out, at + span, reach)
            at = v.append(out, at, v.subtract(_reach(rows[end], v.vector_at(com, 0)), reach))
        at += 2 * span
        _turn_vectors(out[first_vector:at], v.conjugate(v.quaternion_at(wanted, 3)))

        at = v.copy(velocity[6:], out, v.copy(error[6:], out, at))
        at = _nearness_to_floor(rows, ends, 20.0, out, at)
        _nearness_to_floor(wanted_rows, ends, 10.0, out, at)


def preview(reference: Reference, state: Kinematics, ids: Array) -> Array:
    """`tracking`, then where the reference's feet are going, and how the character's lie and move.

    A long take has too many moments to be known by its phase.
    """
    tracked, ids, feet = tracking(reference, state, ids), reference.everyone[ids], reference.feet
    more = np.empty((len(ids), len(_PREVIEWS) * (3 + 4 * len(feet)) + 6 * len(feet)))
    states = state.arrays, reference.state.arrays, Kinematics.empty(reference.character, 1).arrays
    _preview(*reference.arrays, ids, feet, *states, more)
    return np.hstack([tracked, more])


@kernel
def _preview(
    frames: Frames,
    cursors: Cursors,
    ids: Array,
    feet: Array,
    state: States,
    now: States,
    soon: States,  # scratch for one
    observations: Array,
) -> None:
    soon_rows, heights = soon.rows[0], len(_PREVIEWS) * len(feet)
    for n in range(len(ids)):
        env, out, at, nearness_at = ids[n], observations[n], heights, 0
        for ahead in _PREVIEWS:
            sample_at(frames, cursors, env, ahead, soon.pose[0], soon.velocity[0])
            k.place_links(frames.links, soon.pose[0], soon.velocity[0], soon_rows)
            nearness_at = _nearness_to_floor(soon_rows, feet, 15.0, out, nearness_at)
            speed = k.centre_of_mass(frames.links, soon_rows)[1]
            at = v.append(out, at, v.subtract(speed, v.vector_at(now.com[env], 3)))
            for foot in feet:
                way = v.apart(soon_rows[foot], now.rows[env, foot], k.BODY_POSITION)
                at = v.append(out, at, way)
        for foot in feet:
            row = state.rows[n, foot]
            at = v.append(out, at, v.rotate(v.quaternion_at(row, k.BODY_ROTATION), (0.0, 1.0, 0.0)))
            at = v.append(out, at, v.vector_at(row, k.BODY_VELOCITY))
        _turn_vectors(out[heights:], v.conjugate(v.quaternion_at(now.pose[env], 3)))


def general(reference: Reference, state: Kinematics, ids: Array) -> Array:
    """`preview` with no phase, then the reference's joint angles and how they are about to change.

    Nothing in it tells which clip is playing, or how far it has got.
    """
    previewed, character = preview(reference, state, ids), reference.character
    ids, now = reference.everyone[ids], reference.state.pose
    angles = np.empty((len(ids), 2, character.dof_count))
    scratch = np.empty(character.pose_size), np.empty(character.dof_count)
    _next_poses(*reference.arrays, ids, character.rest_pose(), now, *scratch, angles)
    return np.hstack([previewed[:, 2 * _HARMONICS :], angles[:, 0, 6:], angles[:, 1, 6:]])


@kernel
def _next_poses(
    frames: Frames,
    cursors: Cursors,
    ids: Array,
    rest: Array,
    now: Array,
    soon: Array,  # (pose,) scratch
    velocity: Array,  # (dofs,) scratch
    angles: Array,  # out (ids, 2, dofs): from rest to now, and from now to soon
) -> None:
    for n in range(len(ids)):
        sample_at(frames, cursors, ids[n], _NEXT_POSE, soon, velocity)
        k.subtract_poses(frames.links, rest, now[ids[n]], angles[n, 0])
        k.subtract_poses(frames.links, now[ids[n]], soon, angles[n, 1])


def body(reference: Reference, state: Kinematics, ids: Array) -> Array:
    """The character alone, with no clock or reference. Vectors are in its heading frame."""
    character, ends = reference.character, reference.character.end_effectors
    k.checked(state.pose, len(ids), character.pose_size)
    observations = np.empty((len(ids), 19 + 4 * len(ends) + 2 * (character.dof_count - 6)))
    angles = np.empty(character.dof_count)
    _body(character.links, character.rest_pose(), ends, state.arrays, angles, observations)
    return observations


@kernel
def _body(
    links: Array, rest: Array, ends: Array, state: States, angles: Array, observations: Array
) -> None:
    for n in range(len(observations)):
        out, pose, velocity = observations[n], state.pose[n], state.velocity[n]
        out[0], root, at = pose[1], v.quaternion_at(pose, 3), 1
        for vector in (
            v.rotate(root, (1.0, 0.0, 0.0)),
            v.rotate(root, (0.0, 1.0, 0.0)),
            v.vector_at(velocity, 0),
            v.vector_at(velocity, 3),
            v.vector_at(state.com[n], 3),
            v.vector_at(state.spin[n], 0),
        ):
            at = v.append(out, at, vector)
        for end in ends:
            at = v.append(out, at, _reach(state.rows[n, end], v.vector_at(state.com[n], 0)))
        _turn_vectors(out[1:at], v.about_y(-v.heading(root)))
        k.subtract_poses(links, rest, pose, angles)
        at = v.copy(velocity[6:], out, v.copy(angles[6:], out, at))
        _nearness_to_floor(state.rows[n], ends, 20.0, out, at)


@inline
def _near(metres: float) -> float:
    return min(max(metres, -0.5), 0.5)


@inline
def _reach(row: Array, centre: v.Vector) -> v.Vector:
    return v.subtract(v.vector_at(row, k.BODY_POSITION), centre)


@inline
def _turn_vectors(vectors: Array, turn: v.Quaternion) -> None:
    for at in range(0, len(vectors), 3):
        v.put(vectors, at, v.rotate(turn, v.vector_at(vectors, at)))


@inline
def _nearness_to_floor(rows: Array, ends: Array, slope: float, out: Array, at: int) -> int:
    """tanh of the height: steep, so that touching and nearly touching look different."""
    for i in range(len(ends)):
        out[at + i] = 1 - 2 / (1 + math.exp(2 * slope * rows[ends[i], k.CLEARANCE]))
    return at + len(ends)


OBSERVATIONS: dict[str, Observation] = {
    "tracking": tracking,
    "preview": preview,
    "general": general,
    "body": body,
    **BODY_OBSERVATIONS,
}
