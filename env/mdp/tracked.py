"""The reference as terms read it: now, a moment ahead, and the characters' errors from it."""

import math
from typing import NamedTuple

import numpy as np

from env.character import kinematics as k
from env.character.kinematics import States
from env.math import vectors as v
from env.math.lanes import Index
from env.mdp.context import Computed, Context, Provider, provide, remember
from env.motion import reference as r
from env.motion.clips import Frames, cycles_at
from env.motion.reference import Cursors, Reference
from env.program import Call
from env.spec import Array


class Errors(NamedTuple):
    """How far each character is from its reference. Every array is (envs,)."""

    angle: Array  # rad, of the root
    height: Array  # m, of the root
    path: Array  # m, of the root, along the floor
    speed: Array  # m/s, of the centre of mass
    spin: Array  # m^2/s, of the angular momentum per kilogram
    joints: Array  # m, the mean over the joints, each relative to its root
    limb: Array  # m, the largest of any joint's, each in its root's axes


def placing(c: Context, states: States, ahead: float = 0.0) -> list[Call]:
    """These put the reference in `states`, as it will be so many seconds `ahead`."""
    return [*c.bind(_sample, ahead=ahead, states=states), Call(k.complete, c["links"], states)]


def _sample(
    env: int, frames: Frames, cursors: Cursors, origins: Array, ahead: float, states: States
) -> None:
    pose = states.pose[env]
    x, y, z = r.sample_at(frames, cursors, env, ahead, pose, states.velocity[env])
    v.put(pose, 0, (x - origins[env, 0], y, z - origins[env, 2]))


def _ahead(seconds: float) -> Provider:
    def make(c: Context) -> Computed:
        states = States.on_lanes(c.character, c.count)
        return Computed(states, placing(c, states, seconds))

    return make


def _midway(c: Context) -> Computed:
    states = States.on_lanes(c.character, c.count)
    return Computed(states, c.bind(_sample, ahead=c.step_seconds / 2, states=states))


def _errors(c: Context) -> Computed:
    errors = Errors(*(c.batch() for _ in Errors._fields))
    return Computed(errors, c.bind(_measure, errors=errors))


def _measure(n: Index, state: States, reference: States, errors: Errors) -> None:
    pose, wanted, own, other = state.pose[n], reference.pose[n], state.rows[n], reference.rows[n]
    shift, total, worst = v.apart(pose, wanted, 0), 0.0, 0.0
    errors.angle[n] = v.length(k.root_turn(wanted, pose))
    errors.height[n] = abs(shift[1])
    errors.path[n] = v.length((shift[0], 0.0, shift[2]))
    errors.speed[n] = v.length(v.apart(state.com[n], reference.com[n], 3))
    errors.spin[n] = v.length(v.apart(state.spin[n], reference.spin[n], 0))
    turn = v.multiply(v.quaternion_at(wanted, 3), v.conjugate(v.quaternion_at(pose, 3)))
    for j in range(1, len(own)):
        total += v.length(v.subtract(v.apart(own[j], other[j], k.JOINT_POSITION), shift))
        reach = v.rotate(turn, v.apart(own[j], own[0], k.JOINT_POSITION))
        way = v.subtract(reach, v.apart(other[j], other[0], k.JOINT_POSITION))
        worst = max(worst, v.square(way))
    errors.limb[n] = math.sqrt(worst)
    errors.joints[n] = total / (len(own) - 1)


def advance_clock(
    env: int,
    frames: Frames,
    cursors: Cursors,
    state: States,
    origins: Array,
    step_seconds: float,
    sync_char_root_pos: float,
    sync_char_root_rot: float,
) -> None:
    """Take one step. A reference whose cycle ends moves onto its character."""
    clip, time = frames.clips[cursors.clip_ids[env]], cursors.times[env]
    cursors.times[env] += step_seconds
    if cycles_at(clip, cursors.times[env]) > cycles_at(clip, time):
        to, own = r.sample_at(frames, cursors, env, 0.0, *cursors.scratch), cursors.scratch[0]
        angle = v.heading(v.quaternion_at(state.pose[env], 3)) - v.heading(v.quaternion_at(own, 3))
        if sync_char_root_pos:
            to = v.add(v.vector_at(origins[env], 0), v.vector_at(state.pose[env], 0))
        r.move(frames, cursors, env, angle * sync_char_root_rot, to)


def count_to_finish(
    env: int,
    frames: Frames,
    cursors: Cursors,
    hold: Array,
    step_seconds: float,
    steps_to_finish: Array,
) -> None:
    clip = frames.clips[cursors.clip_ids[env]]
    end = clip["seconds"] + (hold[0] and clip["lead_out"] + hold[0])  # a hold is after a lead-out
    steps = np.ceil((end - cursors.times[env]) / step_seconds - 1e-6)
    steps_to_finish[env] = math.inf if clip["loops"] else max(steps, 1.0)


provide(
    tracked=lambda c: Reference(c.scene.motions, c.count, c.step_seconds),
    frames=lambda c: c.scene.motions.frames,
    cursors=lambda c: c["tracked"].cursors,
    reference=lambda c: States.on_lanes(c.character, c.count),  # a task keeps it up to date
    midway=_midway,  # through the coming step; only its pose and velocity
    in_100_ms=_ahead(0.1),
    in_200_ms=_ahead(0.2),
    in_400_ms=_ahead(0.4),
    in_450_ms=_ahead(0.45),
    errors=_errors,
    hold=lambda c: np.zeros(1),  # seconds of the last frame of a clip that ends
)
remember(is_down=lambda c: np.zeros(c.count, bool))  # after a fall, and not yet on a get-up
