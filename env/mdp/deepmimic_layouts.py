"""DeepMimic's observations and actions: today's, and the legacy ones of before April 2021."""

import math
from functools import partial
from itertools import compress, product

import numpy as np

from env.character import kinematics as k
from env.character.kinematics import States
from env.character.model import REVOLUTE, SPHERICAL, Character
from env.math import vectors as v
from env.math.lanes import Index, where_less
from env.mdp.terms import OBSERVATIONS, observation
from env.motion.clips import Frames, phase_at
from env.motion.reference import Cursors
from env.spec import Array


@observation
def linear_phase(env: int, out: Array, frames: Frames, cursors: Cursors) -> int:
    out[env, 0] = phase_at(frames.clips[cursors.clip_ids[env]], cursors.times[env])
    return 1


def bodies(
    env: int,
    out: Array,
    state: States,
    origins: Array,
    is_legacy: bool,  # a rotation is a quaternion, not two turned axes
    world_root_position: bool,
    world_root_rotation: bool,  # and both its velocities
) -> int:
    """The root's height, each body's position and rotation, then each body's two velocities.

    All are in the heading frame, but for what the controller's flags leave in world axes.
    """
    row, pose, rows = out[env], state.pose[env], state.rows[env]
    unturn = v.about_y(-v.heading(v.quaternion_at(pose, 3)))
    row[0], at, speeds_at = pose[1], 1, 1 + len(rows) * (7 if is_legacy else 9)
    for j in range(len(rows)):
        place = v.vector_at(rows[j], k.BODY_POSITION)
        if j == 0 and world_root_position:
            at = v.append(row, at, v.add(place, (origins[env, 0], 0.0, origins[env, 2])))
        else:
            at = v.append(row, at, v.rotate(unturn, v.subtract(place, v.vector_at(pose, 0))))
        frame = (1.0, 0.0, 0.0, 0.0) if j == 0 and world_root_rotation else unturn
        w, x, y, z = turn = v.multiply(frame, v.quaternion_at(rows[j], k.BODY_ROTATION))
        if is_legacy:
            row[at] = abs(w)
            at = v.append(row, at + 1, v.scale((x, y, z), where_less(w, 0.0, -1.0, 1.0)))
        else:
            at = v.append(row, at, v.rotate(turn, v.UP))
            at = v.append(row, at, v.rotate(turn, (1.0, 0.0, 0.0)))
        for column in k.BODY_VELOCITY, k.ANGULAR_VELOCITY:
            speeds_at = v.append(row, speeds_at, v.rotate(frame, v.vector_at(rows[j], column)))
    return speeds_at


def name(stem: str, *flags: bool) -> str:
    """By whether it is legacy, has the phase, and has the root's place and turn in world axes."""
    return stem + "".join(compress(("_legacy", "_phase", "_pos", "_rot"), flags))


for _old, _place, _turn in product((False, True), repeat=3):
    OBSERVATIONS[name("bodies", _old, False, _place, _turn)] = partial(
        bodies, is_legacy=_old, world_root_position=_place, world_root_rotation=_turn
    )


def action_ranges(character: Character, is_legacy: bool = False) -> Array:
    """(4, actions) the means, deviations, lower bounds and upper bounds."""
    columns: list[tuple[float, float, float, float]] = []
    for joint in character.joints:
        if joint.kind == "revolute" or (joint.kind == "spherical" and is_legacy):
            low, high = joint.limits or (-np.pi, np.pi)
            middle, reach = (low + high) / 2, 2 * (high - low)
            # A locked hinge has no range, but its deviation is divided by.
            columns.append((middle, reach or 1.0, middle - reach, middle + reach))
        if joint.kind == "spherical" and is_legacy:
            columns += [(mean, 1.0, -1.0, 1.0) for mean in (0.0, 0.0, 0.2)]
        elif joint.kind == "spherical":
            columns += [(0.0, np.pi, -math.tau, math.tau)] * 3
    return np.array(columns).reshape(-1, 4).T.copy()


def set_targets(n: Index, actions: Array, targets: Array, links: Array, is_legacy: bool) -> None:
    """From an angle per hinge, and a rotation vector or (angle, axis) per ball joint."""
    action, target = actions[n], targets[n]
    for link in links:
        at = link.pose_start - 7 if is_legacy else link.dof_start - 6
        if link.kind == REVOLUTE:
            target[link.pose_start] = action[at]
        elif link.kind == SPHERICAL:
            axis = v.vector_at(action, at + is_legacy)
            size = max(v.length(axis), 1e-12)
            angle = action[at] if is_legacy else min(size, math.tau)
            v.put(target, link.pose_start, v.from_rotvec(v.scale(axis, angle / size)))
