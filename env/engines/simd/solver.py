"""Contacts and limits, by projected Gauss-Seidel on the factors of the mass matrix.

A constraint's unit impulse, carried to the root as `dynamics.factor` carries a force, leaves a
sparse row z. Its speed after the step is its speed now plus z.y, and its impulse adds z to y.
"""

from env.compiling import inline, stage
from env.engines.simd import algebra as a
from env.engines.simd import block as b
from env.engines.simd.block import Block, Contacts
from env.engines.simd.model import Model, Record
from env.math import vectors as v
from env.math.lanes import Lanes, broadcast, inverse_sqrt, load, store, where_less
from env.spec import Array

_SWEEPS = 4
_WARM_START = 0.85  # of the last step's impulses
# The share of a penetration that one step corrects. Both are PyBullet's.
_CONTACT_CORRECTION, _LIMIT_CORRECTION = 0.08, 0.2
_LEAST_MOBILITY = 1e-4  # 1/kg; keeps a row that nothing can move from dividing by 0

Forces = tuple[a.Spatial, a.Spatial, a.Spatial]  # along a contact's normal and its two tangents
Touch = tuple[a.Vector, a.Vector, Lanes, Lanes]  # point, normal, gap, and 1 where it acts, else 0


@inline
def tangents(normal: a.Vector) -> tuple[a.Vector, a.Vector]:
    """X and Z, if the normal is Y."""
    x, y, z = normal
    sign = where_less(y, 0.0, -1.0, 1.0)
    bend = -1.0 / (sign + y)
    mixed = x * z * bend
    return (1.0 + sign * x * x * bend, -sign * x, sign * mixed), (mixed, -z, sign + z * z * bend)


@inline
def point_velocity(model: Model, block: Block, index: int, point: a.Vector) -> a.Vector:
    link, (spin, linear) = model.links[index], a.load6(block.frames[index], b.MOTION)
    arm = v.subtract(point, a.load3(block.pose, link.root_pose))
    return v.add(v.add(a.load3(block.velocity, link.root_dof), linear), v.cross(spin, arm))


@inline
def _unit_forces(
    link: Record, block: Block, point: a.Vector, ways: a.Matrix, sign: float
) -> Forces:
    arm = v.subtract(point, a.load3(block.pose, link["root_pose"]))
    x, y, z = v.scale(ways[0], sign), v.scale(ways[1], sign), v.scale(ways[2], sign)
    return (v.cross(arm, x), x), (v.cross(arm, y), y), (v.cross(arm, z), z)


@inline
def _carry(
    model: Model, block: Block, contacts: Contacts, entry: int, dof: int, stop: int, forces: Forces
) -> tuple[int, Forces]:
    """Write an entry for each degree of freedom from `dof` inward, short of `stop`."""
    x, y, z = forces
    while dof != stop:
        rows = block.dofs[dof]
        axis, projected = a.load6(rows, b.AXIS), a.load6(rows, b.PROJECTED)
        along = a.dot6(axis, x), a.dot6(axis, y), a.dot6(axis, z)
        shares = v.scale(along, load(rows, b.INVERSE_ROOT))
        x = a.add_scaled6(x, projected, -shares[0])
        y = a.add_scaled6(y, projected, -shares[1])
        z = a.add_scaled6(z, projected, -shares[2])
        a.store3(contacts.entries, 3 * entry, shares)
        contacts.entry_dofs[entry] = dof
        entry, dof = entry + 1, model.dof_parents[dof]
    return entry, (x, y, z)


@stage
def add_contact(
    model: Model,
    block: Block,
    contacts: Contacts,
    index: int,
    one: int,
    other: int,  # -1 for the ground
    touch: Touch,
    seconds: float,
    fall: v.Vector,  # what gravity adds to the relative velocity in this step
) -> None:
    point, normal, gap, acts = touch
    first, second = tangents(normal)
    ways, entry = (normal, first, second), contacts.starts[index]
    speed = v.add(point_velocity(model, block, one, point), fall)
    forces, dof = _unit_forces(model.links[one], block, point, ways, 1.0), model.links[one].last_dof
    if other >= 0:  # two chains, which go on as one from where they join
        speed = v.subtract(speed, point_velocity(model, block, other, point))
        start = model.links[other].last_dof
        join = _common_dof(model.dof_parents, dof, start)
        entry, (x, y, z) = _carry(model, block, contacts, entry, dof, join, forces)
        forces = _unit_forces(model.links[other], block, point, ways, -1.0)
        entry, forces = _carry(model, block, contacts, entry, start, join, forces)
        forces, dof = (a.add6(x, forces[0]), a.add6(y, forces[1]), a.add6(z, forces[2])), join
    contacts.starts[index + 1] = _carry(model, block, contacts, entry, dof, -1, forces)[0]
    speeds = a.transform_back(ways, speed)
    _finish(contacts, index, speeds, _allowance(gap, _CONTACT_CORRECTION, seconds), acts)


@stage
def add_limit(
    model: Model,
    block: Block,
    contacts: Contacts,
    index: int,
    dof: int,
    way: Lanes,  # 1 at the lowest angle, -1 at the highest
    gap: Lanes,
    acts: Lanes,
    seconds: float,
) -> None:
    """As a contact whose tangents move nothing."""
    rows, entry, zero = block.dofs[dof], contacts.starts[index], broadcast(0.0)
    share = way * load(rows, b.INVERSE_ROOT)
    a.store3(contacts.entries, 3 * entry, (share, zero, zero))
    contacts.entry_dofs[entry] = dof
    forces = a.scale6(a.load6(rows, b.PROJECTED), -share), a.still(), a.still()
    end, _ = _carry(model, block, contacts, entry + 1, model.dof_parents[dof], -1, forces)
    contacts.starts[index + 1] = end
    speeds = way * load(block.velocity, dof), zero, zero
    _finish(contacts, index, speeds, _allowance(gap, _LIMIT_CORRECTION, seconds), acts)


@inline
def _common_dof(parents: Array, one: int, other: int) -> int:
    while one != other:
        one, other = (parents[one], other) if one > other else (one, parents[other])
    return one


@inline
def _allowance(gap: Lanes, correction: float, seconds: float) -> Lanes:
    """The speed at which an open gap may close; negative where a penetration must shrink."""
    return where_less(gap, 0.0, correction * gap, gap) * (1 / seconds)


@inline
def _finish(
    contacts: Contacts, index: int, speeds: a.Vector, allowance: Lanes, acts: Lanes
) -> None:
    """Where a contact does not act its masses are 0, and so its impulses are exactly 0."""
    products = a.still()
    for entry in range(contacts.starts[index], contacts.starts[index + 1]):
        products = a.add_outer(products, a.load3(contacts.entries, 3 * entry), 1.0)
    (normal, first, second), (with_first, with_second, _) = products
    rows = contacts.rows[index]
    a.store3(rows, b.SPEED, (speeds[0] + allowance, speeds[1], speeds[2]))
    store(rows, b.NORMAL_MASS, acts / (normal + _LEAST_MOBILITY))
    # One mass for both tangents, so that sliding friction comes out opposite to the slip.
    store(rows, b.TANGENT_MASS, acts / (max(first, second) + _LEAST_MOBILITY))
    store(rows, b.COUPLING, with_first)
    store(rows, b.COUPLING + 1, with_second)


@inline
def _push(block: Block, contacts: Contacts, index: int, impulse: a.Vector) -> None:
    for entry in range(contacts.starts[index], contacts.starts[index + 1]):
        dof = contacts.entry_dofs[entry]
        x, y, z = a.load3(contacts.entries, 3 * entry)
        store(block.y, dof, load(block.y, dof) + x * impulse[0] + y * impulse[1] + z * impulse[2])


@stage
def solve(block: Block, contacts: Contacts, count: int, kept: Array, seconds: float) -> None:
    """Turn `y` from forces into the step's impulses. `kept` holds (3 slots,) impulses."""
    for dof in range(len(block.y)):
        store(block.y, dof, seconds * load(block.y, dof))
    for index in range(count):
        rows, slot, impulse = contacts.rows[index], contacts.slots[index], a.vector(0.0, 0.0, 0.0)
        if slot >= 0:
            share = where_less(0.0, load(rows, b.NORMAL_MASS), _WARM_START, 0.0)
            impulse = v.scale(a.load3(kept, 3 * slot), share)
            _push(block, contacts, index, impulse)
        a.store3(rows, b.IMPULSE, impulse)

    friction = load(block.surface, 4)
    for _ in range(_SWEEPS):
        for index in range(count):
            rows = contacts.rows[index]
            speed, before = a.load3(rows, b.SPEED), a.load3(rows, b.IMPULSE)
            for entry in range(contacts.starts[index], contacts.starts[index + 1]):
                share = load(block.y, contacts.entry_dofs[entry])
                speed = a.add_scaled(speed, a.load3(contacts.entries, 3 * entry), share)
            normal = max(before[0] - load(rows, b.NORMAL_MASS) * speed[0], 0.0)
            more, mass = normal - before[0], load(rows, b.TANGENT_MASS)
            first = before[1] - mass * (speed[1] + more * load(rows, b.COUPLING))
            second = before[2] - mass * (speed[2] + more * load(rows, b.COUPLING + 1))
            room = friction * normal * inverse_sqrt(first * first + second * second + 1e-20)
            shrink = where_less(room, 1.0, room, 1.0)  # onto the cone
            impulse = normal, first * shrink, second * shrink
            a.store3(rows, b.IMPULSE, impulse)
            _push(block, contacts, index, v.subtract(impulse, before))

    for row in range(len(kept)):
        store(kept, row, broadcast(0.0))
    for index in range(count):
        if contacts.slots[index] >= 0:
            a.store3(kept, 3 * contacts.slots[index], a.load3(contacts.rows[index], b.IMPULSE))
