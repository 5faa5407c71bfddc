"""Start samplers: reference state initialization, on the moments that need practice."""

import math
from typing import NamedTuple

import numpy as np

from env.character.kinematics import States
from env.compiling import inline
from env.math import vectors as v
from env.math.random import chance, choice, uniform
from env.mdp.context import Context, provide, remember
from env.mdp.terms import START_SAMPLERS, Event
from env.motion import reference
from env.motion.clips import Frames, within
from env.motion.reference import Cursors
from env.spec import Array

_REMEMBERED_FAILURES = 256
_LEAD_IN = 0.5  # s; a clip's first frame is drawn as often as so much of it
_RUN_UP = (0.2, 1.0)  # seconds before a failure at which an episode then starts
# A failure this soon is blamed on the start too: a clip's state can be hard to be dropped into.
_EARLY_SECONDS = 2.5

_SLOT_SECONDS, _SLOT_LEAD_IN = 1.0, 0.3  # of a library, as above
_LEAD_WEIGHT = 0.3  # of a slot in a lead-in, since those of all the clips are much alike
_MEMORY = 0.1  # the weight of an episode in its slot's rate of failure
_MASTERED, _IMPOSSIBLE = 0.05, 0.01  # what keeps such slots in the draw
_MOST_INTEREST = 4 / 27 * (1 + _MASTERED) ** 3 + _IMPOSSIBLE  # of any rate


class Failures(NamedTuple):
    ring: Array  # (failures, 3) a clip, and the times at which its episode started and failed
    total: Array  # (1,) ever


class Slots(NamedTuple):
    """A library's clips are so many sets of variants, which share their slots."""

    seconds: Array  # (sets, clips)
    clips: Array  # (slots,), as are the rest
    starts: Array
    lengths: Array
    cumulative: Array  # of their weights, whatever fails
    failure_rates: Array


def take_reference_state(
    env: int, state: States, origins: Array, is_new: Array, frames: Frames, cursors: Cursors
) -> None:
    pose = state.pose[env]
    x, y, z = reference.sample_at(frames, cursors, env, 0.0, pose, state.velocity[env])
    v.put(origins[env], 0, (x, 0.0, z))
    v.put(pose, 0, (0.0, y, 0.0))
    is_new[env] = True


def _start_adaptively(
    env: int,
    failures: Failures,
    seeds: Array,
    frames: Frames,
    cursors: Cursors,
    clip_weights: Array,
    step_seconds: float,
    start_offset: float,
    hard_start_share: float,
    enable_rand_rot_reset: float,
) -> None:
    """Anywhere; or just before another episode failed, or where one that failed early started."""
    if chance(seeds, env, hard_start_share) and failures.total[0]:
        drawn = int(uniform(seeds, env, 0, min(failures.total[0], len(failures.ring))))
        index, start, time = v.vector_at(failures.ring[drawn], 0)
        if time - start < _EARLY_SECONDS and chance(seeds, env, 0.5):
            time = start + uniform(seeds, env, -0.5, 0.5) * step_seconds
        else:
            time -= uniform(seeds, env, *_RUN_UP)
        clip = int(index)
        time = within(frames.clips[clip], time)
    else:
        clip, phase = choice(seeds, env, clip_weights), uniform(seeds, env, 0.0, 1.0)
        own = frames.clips[clip]
        seconds = own["lead_in"] + own["seconds"] + own["lead_out"]
        # Without a loop, every episode plays the end but only early ones the start.
        loops = own["loops"] > 0 and not own["lead_in"]
        if start_offset and not loops:
            phase = max(phase + (phase - 1) * _LEAD_IN / seconds, 0.0)
        elif hard_start_share and not loops:
            phase *= phase
        time = phase * seconds - own["lead_in"]
    heading = enable_rand_rot_reset * uniform(seeds, env, -math.pi, math.pi)
    reference.restart(frames, cursors, env, clip, time, heading)


def _note_failure(
    env: int, failed: Array, since_push: Array, failures: Failures, cursors: Cursors
) -> None:
    if failed[env] and since_push[env] == math.inf:
        start, time = cursors.start_times[env], cursors.times[env]
        _add(failures, cursors.clip_ids[env], start, time)
        if cursors.earlier_ids[env] >= 0 and time - start < _RUN_UP[1]:  # so it began there
            _add(failures, cursors.earlier_ids[env], -math.inf, cursors.earlier_times[env])


@inline
def _add(failures: Failures, clip: int, start: float, time: float) -> None:
    v.append(failures.ring[failures.total[0] % len(failures.ring)], 0, (clip, start, time))
    failures.total[0] += 1


def _start_in_library(
    env: int,
    slots: Slots,
    start_slot: Array,
    has_failed: Array,
    seeds: Array,
    frames: Frames,
    cursors: Cursors,
    enable_rand_rot_reset: float,
) -> None:
    """Most often where about a third of episodes fail, so training works outward from what it can
    do. The slot is found by rejection, at a cost that does not grow with the library."""
    rates, slot = slots.failure_rates, start_slot[env]
    if slot >= 0:
        rates[slot] += _MEMORY * (has_failed[env] - rates[slot])
    while True:
        slot = choice(seeds, env, slots.cumulative)
        interest = (_MASTERED + rates[slot]) * (1 - rates[slot]) ** 2 + _IMPOSSIBLE
        if chance(seeds, env, interest / _MOST_INTEREST):
            break
    start_slot[env], has_failed[env] = slot, False
    clip, copy = slots.clips[slot], int(uniform(seeds, env, 0, len(slots.seconds)))
    index = copy * slots.seconds.shape[1] + clip
    time = slots.starts[slot] + uniform(seeds, env, 0.0, slots.lengths[slot])
    time *= slots.seconds[copy, clip] / slots.seconds[0, clip]
    time = max(time, -frames.clips[index]["lead_in"])
    heading = enable_rand_rot_reset * uniform(seeds, env, -math.pi, math.pi)
    reference.restart(frames, cursors, env, index, time, heading)


def _note_in_library(env: int, failed: Array, has_failed: Array) -> None:
    has_failed[env] |= failed[env]


def _slots(c: Context) -> Slots:
    """Long clips get more draws than short ones, but fewer to a second."""
    motions = c.scene.motions
    by_set = motions.seconds.reshape(c["copies"], -1)
    seconds = by_set[0]
    leads = np.where(motions.loops, 0.0, _SLOT_LEAD_IN)[: len(seconds)]
    leads = np.maximum(leads, motions.lead_ins[: len(seconds)])
    counts = np.ceil((seconds + leads) / _SLOT_SECONDS).astype(int)
    clips = np.repeat(np.arange(len(counts)), counts)
    lengths = ((seconds + leads) / counts)[clips]
    starts = (np.arange(len(clips)) - (counts.cumsum() - counts)[clips]) * lengths - leads[clips]
    weights = motions.probabilities[clips] * (np.sqrt(seconds) / counts)[clips]
    weights[starts < -_SLOT_SECONDS] *= _LEAD_WEIGHT
    return Slots(by_set, clips, starts, lengths, weights.cumsum(), np.full(len(clips), 0.5))


START_SAMPLERS["adaptive"] = Event([_start_adaptively], after_step=[_note_failure])
START_SAMPLERS["library"] = Event([_start_in_library], after_step=[_note_in_library])

provide(
    clip_weights=lambda c: c.scene.motions.probabilities.cumsum(),
    failures=lambda c: Failures(np.zeros((_REMEMBERED_FAILURES, 3)), np.zeros(1, int)),
    slots=_slots,
)
remember(start_slot=lambda c: np.full(c.count, -1), has_failed=lambda c: np.zeros(c.count, bool))
