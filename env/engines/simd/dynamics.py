"""The articulated-body algorithm on lanes, one degree of freedom at a time.

`factor` eliminates them from the leaves inward, which writes the inverse of the mass matrix as
Z' Z, and leaves `y = Z (torque - bias)`. `back_substitute` gives `Z' y`. Whatever else acts on
the character, such as a contact, only has to add its share to `y` in between.
"""

from env.character.model import REVOLUTE, ROOT, SPHERICAL
from env.compiling import inline, stage
from env.engines.simd import algebra as a
from env.engines.simd import block as b
from env.engines.simd.block import Block
from env.math import vectors as v
from env.math.lanes import Lanes, broadcast, inverse_sqrt, load, store
from env.spec import Array

MAX_SPIN = 100.0  # rad/s on each axis, as in PyBullet


@stage
def place(links: Array, block: Block) -> None:
    """Each link's frame, each degree of freedom's axis, and each body's inertia and bias force."""
    pose, velocity, dofs = block.pose, block.velocity, block.dofs
    for j in range(len(links)):
        link, frame = links[j], block.frames[j]
        at, dof = link.pose_start, link.dof_start
        if link.kind == ROOT:
            rotation, position = a.load4(pose, at + 3), a.vector(0.0, 0.0, 0.0)
            matrix = a.to_matrix(rotation)
            motion, drift = (a.load3(velocity, dof + 3), position), a.still()
            for i in range(3):
                unit = a.vector(1.0 * (i == 0), 1.0 * (i == 1), 1.0 * (i == 2))
                a.store6(dofs[dof + i], b.AXIS, (position, unit))
                a.store6(dofs[dof + 3 + i], b.AXIS, (unit, position))
        else:
            parent = block.frames[link.parent]
            arm = a.transform(a.load9(parent, b.MATRIX), v.vector_at(link.offset, 0))
            position = v.add(a.load3(parent, b.POSITION), arm)
            rotation = a.load4(parent, b.ROTATION)
            if link.rotation[0] != 1:
                rotation = v.multiply(rotation, v.quaternion_at(link.rotation, 0))
            if link.kind == SPHERICAL:
                rotation = v.multiply(rotation, a.load4(pose, at))
            elif link.kind == REVOLUTE:
                turn = a.about_axis(v.vector_at(link.axis, 0), load(pose, at))
                rotation = v.multiply(rotation, turn)
            matrix, spin = a.to_matrix(rotation), a.vector(0.0, 0.0, 0.0)
            if link.kind == SPHERICAL:
                spin = a.transform(matrix, a.load3(velocity, dof))
                _store_hinge(dofs[dof], position, matrix[0])
                _store_hinge(dofs[dof + 1], position, matrix[1])
                _store_hinge(dofs[dof + 2], position, matrix[2])
            elif link.kind == REVOLUTE:
                axis = a.transform(matrix, v.vector_at(link.axis, 0))
                spin = v.scale(axis, load(velocity, dof))
                _store_hinge(dofs[dof], position, axis)
            (angular, linear), slide = a.load6(parent, b.MOTION), v.cross(position, spin)
            turning = v.cross(angular, spin), v.add(v.cross(angular, slide), v.cross(linear, spin))
            drift = a.add6(a.load6(parent, b.DRIFT), turning)
            motion = v.add(angular, spin), v.add(linear, slide)
        a.store4(frame, b.ROTATION, rotation)
        a.store9(frame, b.MATRIX, matrix)
        a.store3(frame, b.POSITION, position)
        a.store6(frame, b.MOTION, motion)
        a.store6(frame, b.DRIFT, drift)
        _weigh(link, load(block.factors, b.FACTORS * j + b.MASS_FACTOR), frame)


@inline
def _store_hinge(rows: Array, position: a.Vector, axis: a.Vector) -> None:
    a.store6(rows, b.AXIS, (axis, v.cross(position, axis)))


@inline
def _weigh(link: Array, factor: Lanes, frame: Array) -> None:
    matrix, mass = a.load9(frame, b.MATRIX), factor * link["mass"]
    centre = v.add(a.load3(frame, b.POSITION), a.transform(matrix, v.vector_at(link["centre"], 0)))
    own = a.still()  # about the centre
    for i in range(3):
        axis = a.transform(matrix, v.vector_at(link["principal_axes"], 3 * i))
        own = a.add_outer(own, axis, factor * link["moments"][i])
    (spin, linear), (angular_drift, linear_drift) = (
        a.load6(frame, b.MOTION),
        a.load6(frame, b.DRIFT),
    )
    speed = v.add(linear, v.cross(spin, centre))
    needed = v.add(v.add(linear_drift, v.cross(angular_drift, centre)), v.cross(spin, speed))
    force = v.scale(needed, -mass)
    gyroscopic = v.cross(spin, a.apply_symmetric(own, spin))
    moment = v.add(a.apply_symmetric(own, angular_drift), gyroscopic)
    a.store6(frame, b.OWN_FORCE, (v.subtract(v.cross(centre, force), moment), force))

    shift = mass * v.dot(centre, centre)  # the parallel-axis theorem
    about_root = a.add_outer((v.add(own[0], (shift, shift, shift)), own[1]), centre, -mass)
    a.store3(frame, b.CENTRE, centre)
    a.store6(frame, b.OWN_INERTIA, about_root)
    a.store3(frame, b.OWN_INERTIA + 6, v.scale(centre, mass))
    store(frame, b.OWN_INERTIA + 9, mass)


@stage
def factor(links: Array, block: Block, horizon: float, is_pushed: bool) -> None:
    """`horizon` times a joint's Kd counts as its armature, as stable PD wants."""
    inertia, force = _own_inertia(block.frames[0]), a.still()  # only to give them their types
    for j in range(len(links) - 1, -1, -1):
        link, frame = links[j], block.frames[j]
        own_inertia, own_force = _own_inertia(frame), a.load6(frame, b.OWN_FORCE)
        if is_pushed:
            push, twist = a.load6(block.wrenches, 6 * j)
            moment = v.add(twist, v.cross(a.load3(frame, b.CENTRE), push))
            own_force = a.add6(own_force, (moment, push))
        if j + 1 < len(links) and links[j + 1].parent == j:  # its child's are still in registers
            inertia, force = a.add_inertias(inertia, own_inertia), a.add6(force, own_force)
        else:
            inertia, force = own_inertia, own_force
        if link.last_child > j + 1:
            inertia = a.add_inertias(inertia, a.load21(frame, b.INERTIA))
            force = a.add6(force, a.load6(frame, b.FORCE))
        armature = broadcast(0.0)
        if link.kind != ROOT:
            kd = link.kd * load(block.factors, b.FACTORS * j + b.KD_FACTOR)
            armature = link.armature + horizon * (kd + link.damping + horizon * link.stiffness)
        for dof in range(link.dof_start + link.dof_count - 1, link.dof_start - 1, -1):
            rows = block.dofs[dof]
            axis = a.load6(rows, b.AXIS)
            momentum = a.momentum(inertia, axis)
            inverse_root = inverse_sqrt(a.dot6(axis, momentum) + armature)
            projected = a.scale6(momentum, inverse_root)
            share = (load(block.torque, dof) + a.dot6(axis, force)) * inverse_root
            force = a.add_scaled6(force, projected, -share)
            inertia = a.subtract_outer(inertia, projected)
            a.store6(rows, b.PROJECTED, projected)
            store(rows, b.INVERSE_ROOT, inverse_root)
            store(block.y, dof, share)
        if link.kind != ROOT and link.parent != j - 1:
            parent = block.frames[link.parent]
            if j != links[link.parent].last_child:
                inertia = a.add_inertias(inertia, a.load21(parent, b.INERTIA))
                force = a.add6(force, a.load6(parent, b.FORCE))
            a.store21(parent, b.INERTIA, inertia)
            a.store6(parent, b.FORCE, force)


@inline
def _own_inertia(frame: Array) -> a.Inertia:
    (x, y, z), mass = a.load3(frame, b.OWN_INERTIA + 6), load(frame, b.OWN_INERTIA + 9)
    zero = broadcast(0.0)
    skew = (zero, z, -y), (-z, zero, x), (y, -x, zero)
    return a.load6(frame, b.OWN_INERTIA), skew, ((mass, mass, mass), (zero, zero, zero))


@stage
def back_substitute(links: Array, block: Block) -> None:
    """From `y` to `solution`. Each link's FORCE rows are reused for its change of motion."""
    for j in range(len(links)):
        link = links[j]
        change = a.still() if link.kind == ROOT else a.load6(block.frames[link.parent], b.FORCE)
        for dof in range(link.dof_start, link.dof_start + link.dof_count):
            rows = block.dofs[dof]
            spare = load(block.y, dof) - a.dot6(a.load6(rows, b.PROJECTED), change)
            rate = spare * load(rows, b.INVERSE_ROOT)
            change = a.add_scaled6(change, a.load6(rows, b.AXIS), rate)
            store(block.solution, dof, rate)
        a.store6(block.frames[j], b.FORCE, change)


@stage
def integrate(links: Array, block: Block, seconds: float, fall: v.Vector) -> None:
    """Semi-implicit Euler. `solution` is the change of velocity, less the `fall` that all share."""
    pose, velocity = block.pose, block.velocity
    for link in links:
        at, dof, end = link.pose_start, link.dof_start, link.dof_start + link.dof_count
        if link.kind == ROOT:
            speed = v.add(v.add(a.load3(velocity, dof), a.load3(block.solution, dof)), fall)
            a.store3(velocity, dof, speed)
            a.store3(pose, at, a.add_scaled(a.load3(pose, at), speed, seconds))
            at, dof = at + 3, dof + 3
        for each in range(dof, end):
            rate = load(velocity, each) + load(block.solution, each)
            store(velocity, each, a.within(rate, MAX_SPIN))
        if link.kind == REVOLUTE:
            store(pose, at, load(pose, at) + seconds * load(velocity, dof))
        elif end > dof:
            was, turn = a.load4(pose, at), a.from_rotvec(v.scale(a.load3(velocity, dof), seconds))
            # A root's spin is in world axes, and a joint's in its child's.
            turned = v.multiply(turn, was) if link.kind == ROOT else v.multiply(was, turn)
            a.store4(pose, at, a.renormalized(turned))
