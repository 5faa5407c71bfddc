"""One control step of a block of characters: it is loaded, simulated and written back."""

import math
from typing import NamedTuple

import numpy as np

from env import terrain
from env.compiling import inline, stage
from env.engines.base import PARKING_HEIGHT
from env.engines.simd import block as b
from env.engines.simd import collision, control, dynamics, solver
from env.engines.simd.block import Block, Contacts
from env.engines.simd.model import Model
from env.engines.stable_pd import CONTACT_DISTANCE, MAX_SPEED
from env.math import vectors as v
from env.math.lanes import WIDTH, Index, Lanes, broadcast, load, members, store
from env.spec import Array


class Options(NamedTuple):
    pd_steps: int  # in a control step
    substeps: int  # in a PD step
    seconds: float  # of a substep
    horizon: float  # that stable PD looks ahead; 0 gives plain PD
    limit_each_axis: bool
    gravity: v.Vector
    late_contacts: bool
    has_servos: bool  # in place of stable PD: their damping is implicit, as in MuJoCo
    has_tiles: bool


class Batch(NamedTuple):
    """Arrays of (envs, ...), as `State` and `SimdEngine` describe them."""

    pose: Array
    velocity: Array
    origins: Array
    grounds: Array
    props: Array
    targets: Array
    wrenches: Array
    factors: Array
    friction: Array
    touched: Array
    pressed: Array
    blown: Array
    is_new: Array
    torques: Array
    impulses: Array  # that the solver starts from


def step(
    n: Index,
    model: Model,
    options: Options,
    batch: Batch,
    rest: Array,
    block: Block,
    contacts: Contacts,
) -> None:
    links, seconds, impulses = model.links, options.seconds, block.impulses
    fall, near_count = v.scale(options.gravity, seconds), 0
    steps = options.pd_steps * options.substeps
    _load(n, batch, block)
    was_fastest, pressed = _fastest(batch.velocity[n]), broadcast(0.0)
    for substep in range(steps):
        dynamics.place(links, block)
        if substep == 0:
            near_count = collision.find_near_pairs(model, block, contacts, steps * seconds)
        if options.has_servos:
            control.servo_torques(links, block)
        elif substep % options.substeps == 0:
            control.explicit_torques(links, block, options.horizon)
            if options.horizon:
                dynamics.factor(links, block, options.horizon, False)
                dynamics.back_substitute(links, block)
            control.limit_torques(links, block, options.horizon, options.limit_each_axis)
        dynamics.factor(links, block, seconds * options.has_servos, True)
        first = collision.touch_limits(model, block, contacts, 0, seconds)
        end = collision.touch_bodies(model, block, contacts, first, seconds, near_count)
        kinds = options.late_contacts, options.has_tiles
        count = collision.touch_ground(
            model, block, contacts, end, seconds, fall, impulses, kinds[0], kinds[1]
        )
        solver.solve(block, contacts, count, impulses, seconds)
        for index in range(first, end):
            pressed += load(contacts.rows[index], b.IMPULSE)
        dynamics.back_substitute(links, block)
        dynamics.integrate(links, block, seconds, fall)
    batch.pressed[n] = pressed * (1 / (steps * seconds))
    _unload(n, block, batch, was_fastest, rest)


@inline
def _copy_in(values: Array, rows: Array, at: int) -> None:
    for i in range(len(values)):
        store(rows, at + i, values[i])


@inline
def _copy_out(rows: Array, values: Array) -> Lanes:
    """Returns their sum."""
    total = broadcast(0.0)
    for i in range(len(values)):
        values[i] = load(rows, i)
        total += values[i]
    return total


@inline
def _fastest(velocity: Array) -> Lanes:
    most = broadcast(0.0)
    for dof in range(len(velocity)):
        most = max(most, abs(velocity[dof]))
    return most


@stage
def _load(n: Index, batch: Batch, block: Block) -> None:
    _copy_in(batch.pose[n], block.pose, 0)
    _copy_in(batch.velocity[n], block.velocity, 0)
    _copy_in(batch.targets[n], block.target, 0)
    _copy_in(batch.impulses[n], block.impulses, 0)
    for j in range(batch.wrenches.shape[1]):
        _copy_in(batch.wrenches[n][j], block.wrenches, 6 * j)
        _copy_in(batch.factors[n][j], block.factors, b.FACTORS * j)
    store(block.surface, 4, batch.friction[n])
    for row in range(len(block.clearance)):
        store(block.clearance, row, broadcast(math.inf))
    for row in range(len(block.solution)):  # plain PD multiplies it by 0, which a NaN survives
        store(block.solution, row, broadcast(0.0))

    count = 0
    for env in members(n):
        origin, prop, lane = v.vector_at(batch.origins[env], 0), batch.props[env], count
        _lay_ground(batch.grounds[env], origin, v.vector_at(batch.pose[env], 0), block, lane)
        if batch.is_new[env]:
            block.impulses[:, lane], batch.is_new[env] = 0.0, False
        if len(block.pose) > batch.pose.shape[1]:
            place = v.subtract(v.vector_at(prop, 0), origin)
            v.put(block.pose[-7:, lane], 0, place + v.quaternion_at(prop, 3))
            v.copy(prop[7:], block.velocity[-6:, lane], 0)
        count += 1
    inputs = block.pose, block.velocity, block.target, block.impulses, block.wrenches, block.factors
    for lane in range(count, WIDTH):  # spare lanes repeat a character, and so add no contacts
        for rows in (*inputs, block.surface, block.tiles):
            v.copy(rows[:, 0], rows[:, lane], 0)


@inline
def _lay_ground(ground: Array, origin: v.Vector, root: v.Vector, block: Block, lane: int) -> None:
    slope, (x, y, z) = ground[terrain.SLOPE], origin
    cosine, sine = (math.cos(slope), math.sin(slope)) if slope else (1.0, 0.0)
    v.put(block.surface[:, lane], 0, (-sine, cosine, 0.0, x * sine / cosine - y))
    along = x * cosine + y * sine
    row, column = np.rint(along + root[0] * cosine + root[1] * sine), np.rint(z + root[2])
    for i in range(b.ORIGIN):
        block.tiles[i, lane] = terrain.tile_height(ground, row + i // 3 - 1, column + i % 3 - 1)
    v.put(block.tiles[:, lane], b.ORIGIN, (along - row, z - column))


@stage
def _unload(n: Index, block: Block, batch: Batch, was_fastest: Lanes, rest: Array) -> None:
    _copy_out(block.impulses, batch.impulses[n])
    total = _copy_out(block.pose, batch.pose[n]) + _copy_out(block.velocity, batch.velocity[n])
    total += _copy_out(block.torque, batch.torques[n])
    # It is NaN if any number is not finite.
    store(block.y, 0, max(was_fastest, _fastest(batch.velocity[n])) + 0.0 * total)
    for lane, env in enumerate(members(n)):
        for j in range(batch.touched.shape[1]):
            batch.touched[env, j] = block.clearance[j, lane] <= CONTACT_DISTANCE
        if len(block.pose) > len(rest):
            prop = batch.props[env]
            v.copy(block.velocity[-6:, lane], prop, v.copy(block.pose[-7:, lane], prop, 0))
            v.put(prop, 0, v.add(v.vector_at(prop, 0), v.vector_at(batch.origins[env], 0)))
        batch.blown[env] = not block.y[0, lane] < MAX_SPEED
        if batch.blown[env]:
            v.copy(rest, batch.pose[env], 0)
            batch.pose[env, 1], batch.velocity[env], batch.is_new[env] = PARKING_HEIGHT, 0.0, True
