"""A force on the root that helps a learner through the moments at which it keeps failing.

Without it, a policy can settle for a neat jump that never becomes a flip: it does not live long
enough to find out what the rest of the clip is worth. It starts at nothing, grows only where
episodes fail, and shrinks again as they stop.
"""

from typing import NamedTuple

import numpy as np

from env.character import kinematics as k
from env.character.kinematics import States
from env.compiling import inline
from env.math import vectors as v
from env.mdp.context import Context, provide
from env.mdp.terms import EVENTS, Event
from env.motion.clips import Frames, phase_at
from env.motion.reference import Cursors
from env.spec import Array

_SLOT_SECONDS = 0.1  # each slot of a clip has its own strength
_BLAMED_SLOTS = 8  # before a failure
_TOLERATED_FAILURES = 0.5  # the strength settles where this share of passes fail in that time
_RISE = 0.003  # per failure, as a share of full strength
# Per kilogram of the character, at full strength.
_DAMPING = 3.6  # 1/s, on the errors of momentum and angular momentum
_LIFT = 6.0  # 1/s^2, on the error of the centre of mass's height
_TURN = 2.7  # m^2/s^2 per radian of the root's error
_MAX_FORCE, _MAX_TORQUE = 4.0, 2.0  # on each axis
# A harness's, likewise: the most force, torque and level force, and its lift at a strength of 1.
# More torque sets the pelvis shaking.
_HARNESS_FORCE, _HARNESS_TORQUE, _HAUL, _UNLOADING = 9.8, 2.0, 3.9, 2.0


class Slots(NamedTuple):
    starts: Array  # of each clip's slots, then their end
    strengths: Array  # in [0, 1]


@inline
def _pull(env: int, wrench: Array, state: States, reference: States, kilograms: float) -> None:
    """Add to a (6,) `wrench` the force, then the torque, that so many kilograms get."""
    lift = 0.0, _LIFT * (reference.com[env, 1] - state.com[env, 1]), 0.0
    force = v.add(v.scale(v.apart(reference.com[env], state.com[env], 3), _DAMPING), lift)
    turn = v.scale(k.root_turn(state.pose[env], reference.pose[env]), _TURN)
    torque = v.add(v.scale(v.apart(reference.spin[env], state.spin[env], 0), _DAMPING), turn)
    for axis in range(3):
        wrench[axis] += kilograms * v.clip(force[axis], -_MAX_FORCE, _MAX_FORCE)
        wrench[3 + axis] += kilograms * v.clip(torque[axis], -_MAX_TORQUE, _MAX_TORQUE)


def harness(
    env: int, wrenches: Array, state: States, reference: States, mass: float, strength: Array
) -> None:
    """For a motion that must get through. It also takes some of the weight: hauled along with its
    feet pressed down, a body drops to its knees."""
    wrench = wrenches[env, 0]
    _pull(env, wrench, state, reference, strength[0])
    (x, y, z), torque = v.vector_at(wrench, 0), v.vector_at(wrench, 3)
    force = v.clip(x, -_HAUL, _HAUL), y + _UNLOADING * strength[0], v.clip(z, -_HAUL, _HAUL)
    v.put(wrench, 0, v.scale(force, mass / max(v.length(force) / _HARNESS_FORCE, 1.0)))
    v.put(wrench, 3, v.scale(torque, mass / max(v.length(torque) / _HARNESS_TORQUE, 1.0)))


def _assist(
    env: int,
    wrenches: Array,
    state: States,
    reference: States,
    assistance: Slots,
    frames: Frames,
    cursors: Cursors,
    mass: float,
    helping_share: float,
    progress: Array,
) -> None:
    slot = _slot(frames, assistance, cursors.clip_ids[env], cursors.times[env])
    share = min(assistance.strengths[slot], _ceiling(helping_share, progress))
    if share > 0:
        _pull(env, wrenches[env, 0], state, reference, mass * share)


def _learn(
    env: int,
    failed: Array,
    assistance: Slots,
    frames: Frames,
    cursors: Cursors,
    step_seconds: float,
    helping_share: float,
    progress: Array,
) -> None:
    clip, now, strengths = cursors.clip_ids[env], cursors.times[env], assistance.strengths
    ceiling = _ceiling(helping_share, progress)
    for back in range(_BLAMED_SLOTS if failed[env] else 0):
        if now - back * _SLOT_SECONDS >= cursors.start_times[env]:
            slot = _slot(frames, assistance, clip, now - back * _SLOT_SECONDS)
            strengths[slot] = min(strengths[slot] + _RISE, ceiling)
    slot = _slot(frames, assistance, clip, now)
    fall = _RISE * _TOLERATED_FAILURES * step_seconds / _SLOT_SECONDS
    strengths[slot] = v.clip(strengths[slot] - fall, 0.0, ceiling)


@inline
def _ceiling(helping_share: float, progress: Array) -> float:
    return v.clip(2 * (1 - progress[0] / helping_share), 0.0, 1.0) if helping_share else 0.0


@inline
def _slot(frames: Frames, slots: Slots, clip: int, time: float) -> int:
    count = slots.starts[clip + 1] - slots.starts[clip]
    return slots.starts[clip] + min(int(phase_at(frames.clips[clip], time) * count), count - 1)


def _slots(c: Context) -> Slots:
    counts = np.ceil(c.scene.motions.seconds / _SLOT_SECONDS).astype(int)
    return Slots(np.append(0, counts.cumsum()), np.zeros(counts.sum()))


EVENTS["assistive_force"] = Event(before_step=[_assist], after_step=[_learn])
provide(assistance=_slots)
