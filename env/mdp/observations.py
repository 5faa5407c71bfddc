"""Observation terms. A released one never changes, since policies store only its name.

Unless a term says otherwise, vectors are in the axes of the reference's root. Like a heading frame,
these turn with the clip; unlike one, they do not jump when the character lies down or flips.
"""

import math

from env.character import kinematics as k
from env.character.kinematics import States
from env.compiling import inline
from env.math import vectors as v
from env.math.lanes import Index
from env.mdp.terms import observation
from env.motion.clips import Frames, phase_at
from env.motion.reference import Cursors
from env.spec import Array

_HARMONICS = 4
MOST_DRIFT = 0.5  # m on each axis; a policy sees no more of its distance from the reference


@observation
def phase(env: int, out: Array, frames: Frames, cursors: Cursors) -> int:
    """Its harmonics' sines, then their cosines."""
    angle = math.tau * phase_at(frames.clips[cursors.clip_ids[env]], cursors.times[env])
    first = harmonic = complex(math.cos(angle), math.sin(angle))
    for i in range(_HARMONICS):
        out[env, i], out[env, _HARMONICS + i] = harmonic.imag, harmonic.real
        harmonic *= first
    return 2 * _HARMONICS


@observation
def root_errors(n: Index, out: Array, state: States, reference: States) -> int:
    """The reference's height and the way up; then the errors of the root and of the momenta."""
    row, pose, wanted = out[n], state.pose[n], reference.pose[n]
    row[0] = wanted[1]
    at = v.append(row, v.append(row, 1, v.UP), near(v.apart(pose, wanted, 0)))
    for vector in (
        k.root_turn(wanted, pose),
        v.apart(state.velocity[n], reference.velocity[n], 0),
        v.apart(state.velocity[n], reference.velocity[n], 3),
        v.apart(state.com[n], reference.com[n], 3),
        v.apart(state.spin[n], reference.spin[n], 0),
    ):
        at = v.append(row, at, vector)
    return in_root_axes(row, 1, at, wanted)


@observation
def reference_velocities(n: Index, out: Array, reference: States, in_200_ms: States) -> int:
    """Its centre of mass's, now and soon; its root's spin, and the turn that is about to come."""
    row, wanted, at = out[n], reference.pose[n], 0
    for vector in (
        v.vector_at(reference.com[n], 3),
        v.vector_at(in_200_ms.com[n], 3),
        v.vector_at(reference.velocity[n], 3),
        k.root_turn(wanted, in_200_ms.pose[n]),
    ):
        at = v.append(row, at, vector)
    return in_root_axes(row, 0, at, wanted)


@observation
def end_effectors(
    n: Index, out: Array, state: States, reference: States, in_200_ms: States, ends: Array
) -> int:
    """From the centre of mass: their errors, the reference's own, and how those will change."""
    row, span = out[n], 3 * len(ends)
    for i in range(len(ends)):
        wanted = _reach(reference, n, ends[i])
        v.put(row, 3 * i, v.subtract(_reach(state, n, ends[i]), wanted))
        v.put(row, 3 * i + span, wanted)
        v.put(row, 3 * i + 2 * span, v.subtract(_reach(in_200_ms, n, ends[i]), wanted))
    return in_root_axes(row, 0, 3 * span, reference.pose[n])


@observation
def joint_errors(
    n: Index, out: Array, state: States, reference: States, links: Array, dofs: Array
) -> int:
    k.subtract_poses(links, reference.pose[n], state.pose[n], dofs[n])
    return v.copy(dofs[n][6:], out[n], 0)


@observation
def joint_angles(
    n: Index, out: Array, state: States, links: Array, rest: Array, dofs: Array
) -> int:
    k.subtract_poses(links, rest, state.pose[n], dofs[n])
    return v.copy(dofs[n][6:], out[n], 0)


@observation
def joint_velocities(n: Index, out: Array, state: States) -> int:
    return v.copy(state.velocity[n][6:], out[n], 0)


@observation
def reference_angles(
    n: Index,
    out: Array,
    reference: States,
    in_100_ms: States,
    links: Array,
    rest: Array,
    dofs: Array,
) -> int:
    """Its joints' angles, and how they are about to change."""
    at = joint_angles(n, out, reference, links, rest, dofs)
    return at + joint_errors(n, out[:, at:], in_100_ms, reference, links, dofs)


@observation
def clearances(n: Index, out: Array, state: States, ends: Array) -> int:
    return nearness_to_floor(state.rows[n], ends, 20.0, out[n], 0)


@observation
def foot_clearances(n: Index, out: Array, state: States, feet: Array) -> int:
    return nearness_to_floor(state.rows[n], feet, 20.0, out[n], 0)


@observation
def reference_clearances(n: Index, out: Array, reference: States, ends: Array) -> int:
    return nearness_to_floor(reference.rows[n], ends, 10.0, out[n], 0)


@observation
def footsteps(
    n: Index, out: Array, reference: States, in_100_ms: States, in_450_ms: States, feet: Array
) -> int:
    """At two moments ahead, its feet's clearances; then at each, how its velocity and feet move."""
    row, first = out[n], 2 * len(feet)
    at, nearness_at = first, 0
    for soon in in_100_ms, in_450_ms:
        nearness_at = nearness_to_floor(soon.rows[n], feet, 15.0, row, nearness_at)
        at = v.append(row, at, v.apart(soon.com[n], reference.com[n], 3))
        for foot in feet:
            way = v.apart(soon.rows[n][foot], reference.rows[n][foot], k.BODY_POSITION)
            at = v.append(row, at, way)
    return in_root_axes(row, first, at, reference.pose[n])


@observation
def foot_motion(n: Index, out: Array, state: States, reference: States, feet: Array) -> int:
    """Each foot's up axis and velocity."""
    row, at = out[n], 0
    for foot in feet:
        link = state.rows[n][foot]
        at = v.append(row, at, v.rotate(v.quaternion_at(link, k.BODY_ROTATION), v.UP))
        at = v.append(row, at, v.vector_at(link, k.BODY_VELOCITY))
    return in_root_axes(row, 0, at, reference.pose[n])


@observation
def body_motion(n: Index, out: Array, state: States, ends: Array) -> int:
    """In the character's own heading frame: the root, the momenta, and the end effectors."""
    row, root = out[n], v.quaternion_at(state.pose[n], 3)
    row[0], at = state.pose[n][1], 1
    for vector in (
        v.rotate(root, (1.0, 0.0, 0.0)),
        v.rotate(root, v.UP),
        v.vector_at(state.velocity[n], 0),
        v.vector_at(state.velocity[n], 3),
        v.vector_at(state.com[n], 3),
        v.vector_at(state.spin[n], 0),
    ):
        at = v.append(row, at, vector)
    for end in ends:
        at = v.append(row, at, _reach(state, n, end))
    return _turned(row, 1, at, v.about_y(-v.heading(root)))


@inline
def near(way: v.Vector) -> v.Vector:
    (x, y, z), most = way, MOST_DRIFT
    return v.clip(x, -most, most), v.clip(y, -most, most), v.clip(z, -most, most)


@inline
def in_root_axes(row: Array, start: int, end: int, pose: Array) -> int:
    return _turned(row, start, end, v.conjugate(v.quaternion_at(pose, 3)))


@inline
def _turned(row: Array, start: int, end: int, turn: v.Quaternion) -> int:
    for at in range(start, end, 3):
        v.put(row, at, v.rotate(turn, v.vector_at(row, at)))
    return end


@inline
def _reach(states: States, n: Index, body: int) -> v.Vector:
    place = v.vector_at(states.rows[n][body], k.BODY_POSITION)
    return v.subtract(place, v.vector_at(states.com[n], 0))


@inline
def nearness_to_floor(rows: Array, ends: Array, slope: float, out: Array, at: int) -> int:
    """tanh of the height: steep, so that touching and nearly touching look different."""
    for i in range(len(ends)):
        out[at + i] = 1 - 2 / (1 + math.exp(2 * slope * rows[ends[i], k.CLEARANCE]))
    return at + len(ends)
