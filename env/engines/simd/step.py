"""One control step of a batch: each block in turn is loaded, simulated and written back."""

import math
from typing import NamedTuple

from env.character.model import ROOT
from env.compiling import inline, kernel, stage
from env.engines.simd import collision, control, dynamics, solver
from env.engines.simd.block import Block, Contacts
from env.engines.simd.model import Model
from env.engines.stable_pd import CONTACT_DISTANCE, MAX_SPEED
from env.math import vectors as v
from env.math.lanes import WIDTH, broadcast, store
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
    """Arrays of (envs, ...), as `Engine` and `SimdEngine` describe them."""

    pose: Array
    velocity: Array
    targets: Array
    wrenches: Array
    factors: Array
    surfaces: Array
    tiles: Array
    torques: Array
    touched: Array
    blown: Array


@kernel
def step(
    model: Model, options: Options, batch: Batch, kept: Array, block: Block, contacts: Contacts
) -> None:
    """`kept` is (blocks, 3 slots, WIDTH): the impulses that the solver starts from."""
    links, seconds = model.links, options.seconds
    fall, near_count = v.scale(options.gravity, seconds), 0
    steps = options.pd_steps * options.substeps
    for first in range(0, len(batch.pose), WIDTH):
        _load(links, batch, first, block)
        impulses = kept[first // WIDTH]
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
            count = collision.touch_limits(model, block, contacts, 0, seconds)
            count = collision.touch_bodies(model, block, contacts, count, seconds, near_count)
            kinds = options.late_contacts, options.has_tiles
            count = collision.touch_ground(
                model, block, contacts, count, seconds, fall, impulses, kinds[0], kinds[1]
            )
            solver.solve(block, contacts, count, impulses, seconds)
            dynamics.back_substitute(links, block)
            dynamics.integrate(links, block, seconds, fall)
        _unload(links, block, batch, first)


@inline
def _spread(values: Array, rows: Array, lane: int) -> None:
    for row in range(len(values)):
        rows[row, lane] = values[row]


@inline
def _collect(rows: Array, lane: int, values: Array) -> float:
    """Returns their sum."""
    total = 0.0
    for row in range(len(values)):
        values[row] = rows[row, lane]
        total += values[row]
    return total


@inline
def _is_too_fast(velocity: Array) -> bool:
    is_slow = True
    for rate in velocity:
        is_slow &= abs(rate) < MAX_SPEED
    return not is_slow


@stage
def _load(links: Array, batch: Batch, first: int, block: Block) -> None:
    for lane in range(WIDTH):
        env = min(first + lane, len(batch.pose) - 1)  # spare lanes repeat the last character
        pose, surface = batch.pose[env], batch.surfaces[env]
        _spread(pose, block.pose, lane)
        _spread(batch.velocity[env], block.velocity, lane)
        _spread(batch.targets[env], block.target, lane)
        _spread(batch.wrenches[env], block.wrenches, lane)
        _spread(batch.factors[env], block.factors, lane)
        _spread(surface, block.surface, lane)
        _spread(batch.tiles[env], block.tiles, lane)
        batch.blown[env] = _is_too_fast(batch.velocity[env])
        # Float32 sees only the way from here, so it is as exact far from the origin as near it.
        rise = -(surface[0] * pose[0] + surface[2] * pose[2]) / surface[1]
        block.surface[3, lane] = surface[3] + rise
        for link in links:
            if link.kind == ROOT:
                for axis in 0, 2:
                    at = link.pose_start + axis
                    block.pose[at, lane] = pose[at] - pose[axis]
    for row in range(len(block.clearance)):
        store(block.clearance, row, broadcast(math.inf))
    for row in range(len(block.solution)):  # plain PD multiplies it by 0, which a NaN survives
        store(block.solution, row, broadcast(0.0))


@stage
def _unload(links: Array, block: Block, batch: Batch, first: int) -> None:
    for env in range(first, min(first + WIDTH, len(batch.pose))):
        lane, pose = env - first, batch.pose[env]
        x, z = pose[0], pose[2]
        total = _collect(block.pose, lane, pose)
        total += _collect(block.velocity, lane, batch.velocity[env])
        total += _collect(block.torque, lane, batch.torques[env])
        batch.blown[env] |= not math.isfinite(total) or _is_too_fast(batch.velocity[env])
        for j in range(len(links)):
            batch.touched[env, j] = block.clearance[j, lane] <= CONTACT_DISTANCE
            if links[j].kind == ROOT:
                pose[links[j].pose_start] += x
                pose[links[j].pose_start + 2] += z
