"""The events that push. Each only chooses when and how; `State.pushes` carries a push out."""

import math
from functools import partial

import numpy as np

from env.character import kinematics as k
from env.character.kinematics import States
from env.compiling import inline
from env.math import vectors as v
from env.math.lanes import Index, Lanes
from env.math.random import chance, uniform
from env.mdp.context import Context, provide, remember
from env.mdp.rewards import ramp
from env.mdp.terms import EVENTS, Event, reward
from env.motion.clips import Frames, phase_at
from env.motion.reference import Cursors
from env.spec import Array

PUSH_SECONDS, RECOVERY_SECONDS = 0.2, 2.0
_PERTURB, _ROOT, _ADAPTIVE, _TURNING = range(4)  # each one's column of `waits`
_ROOT_PUSH, _ROOT_GAPS = (0.5, 0.2, 0.5), (1.0, 3.0)  # m/s at most, in one step; s
_TURNING_PUSH = 0.52, 0.78, 0.52  # rad/s at most
_KNOCK = np.array([1.2, 0.0, 1.2, 1.5, 1.5, 1.5])  # m/s, then rad/s: deviations on each axis

# Adaptive pushes. Each part of a cycle, and sector of direction in the clip's axes, has its size.
_PARTS, _SECTORS = 6, 8
_FIRST_SIZE, _LEAST_SIZE, _MOST_SIZE = 0.6, 0.4, 5.0  # m/s that a push adds
_WEAKEST = 0.4  # share of its size
_FOCUS = 3  # the power of a moment's weakness by which it is preferred
_TOLERATED_FALLS = 0.25  # a size settles where this share of pushes end in a fall
_RATE, _MOST_RATE = 30.0, 0.4  # over the number of characters, since fewer see fewer pushes
_FIRST_GAPS, _GAPS = (0.0, 1.0), (2.0, 3.5)  # s
# Over these shares of the schedules, fewer episodes are pushed, and the skill gets its polish back.
_POLISHING, _PUSHED_SHARES = (0.6, 0.8), (1.0, 0.5)
_UPRIGHT = 0.2  # the least reward under them, so that any recovery beats a fall


def toppling(count: int, rng: np.random.Generator) -> Array:
    """(count, 6) changes of a root's velocity and spin, which mostly end in a fall."""
    return rng.normal(0, _KNOCK, (count, 6))


@inline
def _is_due(waits: Array, env: int, column: int, step_seconds: float) -> bool:
    waits[env, column] -= step_seconds
    return bool(waits[env, column] <= 0)


@inline
def _in_a_cube(seeds: Array, env: int) -> v.Vector:
    return uniform(seeds, env, -1, 1), uniform(seeds, env, -1, 1), uniform(seeds, env, -1, 1)


@inline
def _await_perturb(env: int, waits: Array, seeds: Array, perturb_gaps: tuple[float, float]) -> None:
    waits[env, _PERTURB] = uniform(seeds, env, *perturb_gaps)


def _perturb(
    env: int,
    pushes: Array,
    waits: Array,
    seeds: Array,
    step_seconds: float,
    perturb_gaps: tuple[float, float],
    perturb_bodies: Array,
    min_perturb: float,
    max_perturb: float,
    min_pertrub_duration: float,
    max_perturb_duration: float,
) -> None:
    if _is_due(waits, env, _PERTURB, step_seconds):
        _await_perturb(env, waits, seeds, perturb_gaps)
        way, newtons = _in_a_cube(seeds, env), uniform(seeds, env, min_perturb, max_perturb)
        seconds = uniform(seeds, env, min_pertrub_duration, max_perturb_duration)
        body = perturb_bodies[int(uniform(seeds, env, 0, len(perturb_bodies)))]
        v.put(pushes[env, body], 0, (*v.scale(way, newtons / v.length(way)), seconds))


def _await_push(env: int, waits: Array, seeds: Array, column: int) -> None:
    waits[env, column] = uniform(seeds, env, 0.0, _ROOT_GAPS[1])


def _push_root(
    env: int,
    wrenches: Array,
    waits: Array,
    seeds: Array,
    mass: float,
    step_seconds: float,
    strength: float,
    severity: Array,
) -> None:
    if _is_due(waits, env, _ROOT, step_seconds):
        waits[env, _ROOT] = uniform(seeds, env, *_ROOT_GAPS)
        for axis, share in enumerate(_in_a_cube(seeds, env)):
            change = strength * severity[0] * _ROOT_PUSH[axis] * share
            wrenches[env, 0, axis] += mass * change / step_seconds


def _push_round(
    env: int,
    wrenches: Array,
    waits: Array,
    seeds: Array,
    state: States,
    links: Array,
    step_seconds: float,
    strength: float,
    severity: Array,
) -> None:
    """Every link is pushed as if the whole body were spun about its centre of mass."""
    if _is_due(waits, env, _TURNING, step_seconds):
        waits[env, _TURNING] = uniform(seeds, env, *_ROOT_GAPS)
        (x, y, z), (roll, yaw, pitch) = _in_a_cube(seeds, env), _TURNING_PUSH
        rate = v.scale((x * roll, y * yaw, z * pitch), strength * severity[0] / step_seconds)
        for j in range(len(links)):
            place = v.vector_at(state.rows[env, j], k.BODY_POSITION)
            arm, wrench = v.subtract(place, v.vector_at(state.com[env], 0)), wrenches[env, j]
            force = v.scale(v.cross(rate, arm), links[j]["mass"])
            v.put(wrench, 0, v.add(v.vector_at(wrench, 0), force))


def _await_adaptive(
    env: int, waits: Array, since_push: Array, seeds: Array, progress: Array
) -> None:
    is_pushed = chance(seeds, env, ramp(progress, _POLISHING, _PUSHED_SHARES))
    waits[env, _ADAPTIVE] = uniform(seeds, env, *_FIRST_GAPS) if is_pushed else math.inf
    since_push[env] = math.inf


def _push_adaptively(
    env: int,
    pushes: Array,
    waits: Array,
    since_push: Array,
    push_cells: Array,
    push_sizes: Array,
    seeds: Array,
    frames: Frames,
    cursors: Cursors,
    mass: float,
    step_seconds: float,
) -> None:
    if not _is_due(waits, env, _ADAPTIVE, step_seconds):
        return
    place = uniform(seeds, env, 0, _SECTORS)
    phase = phase_at(frames.clips[cursors.clip_ids[env]], cursors.times[env])
    part, sector = min(int(phase * _PARTS), _PARTS - 1), int(place)
    # The weakest moments and directions get most of the practice. The others draw again.
    size, weakest = push_sizes[part, sector], min(push_sizes[:, sector])
    if chance(seeds, env, (weakest / size) ** _FOCUS * min(push_sizes.flat) / weakest):
        waits[env, _ADAPTIVE], since_push[env] = uniform(seeds, env, *_GAPS), 0.0
        v.put(push_cells[env], 0, (part, sector))
        turn = v.about_y((place - 0.5) * (math.tau / _SECTORS))
        newtons = size * uniform(seeds, env, _WEAKEST, 1.0) * mass / PUSH_SECONDS
        force = v.rotate(v.multiply(v.quaternion_at(cursors.turns[env], 0), turn), (newtons, 0, 0))
        v.put(pushes[env, 0], 0, (*force, PUSH_SECONDS))


def _adapt(
    env: int,
    failed: Array,
    since_push: Array,
    push_cells: Array,
    push_sizes: Array,
    step_seconds: float,
    sturdiness: float,
) -> None:
    was_recovering = since_push[env] < RECOVERY_SECONDS
    since_push[env] += step_seconds
    if was_recovering and (failed[env] or since_push[env] >= RECOVERY_SECONDS):
        cell, rate = (push_cells[env, 0], push_cells[env, 1]), min(_RATE / len(failed), _MOST_RATE)
        size = push_sizes[cell] * math.exp(rate * (_TOLERATED_FALLS - failed[env]))
        push_sizes[cell] = v.clip(size, _LEAST_SIZE, sturdiness * _MOST_SIZE)


@reward()
def survival(n: Index, reward: Array, progress: Array) -> Lanes:
    return reward[n] + _UPRIGHT * ramp(progress, _POLISHING, _PUSHED_SHARES) * (1 - reward[n])


def _gaps(c: Context) -> tuple[float, float]:
    return c["perturb_time_min"], c.scene.episode.perturb_time_max or c["perturb_time_min"]


# As DeepMimic's `perturb` keys describe. An environment adds it to any task.
PERTURBS = Event([_await_perturb], [_perturb])
EVENTS["root_pushes"] = Event([partial(_await_push, column=_ROOT)], [_push_root])
EVENTS["turning_pushes"] = Event([partial(_await_push, column=_TURNING)], [_push_round])
EVENTS["adaptive_pushes"] = Event([_await_adaptive], [_push_adaptively], [_adapt])

provide(
    perturb_gaps=_gaps,
    perturb_bodies=lambda c: np.array(c.scene.episode.perturb_part_ids or range(len(c["links"]))),
    push_sizes=lambda c: np.full(
        (_PARTS, _SECTORS), min(_FIRST_SIZE, c["sturdiness"] * _MOST_SIZE)
    ),
    is_pushed=lambda c: float("adaptive_pushes" in c["events"]),
)
remember(
    waits=lambda c: np.zeros((c.count, 4)),  # s until the next push
    since_push=lambda c: c.batch(fill=math.inf),  # s since this episode's last adaptive one
    push_cells=lambda c: np.zeros((c.count, 2), int),  # that one's part and sector
)
