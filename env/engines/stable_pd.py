"""DeepMimic's stable PD controller, for a batch, outside any simulator.

With `e` the error predicted one horizon `h` ahead, the accelerations solve

    (M + h Kd) a = Kp e - Kd v - C,    and the torques are    Kp e - Kd (v + h a).

The articulated-body algorithm solves this in time linear in the joints, with `h Kd` as extra joint
inertia. Contacts are not seen, and gravity drops out: it bends no joint of a free body. Spatial
vectors are (angular, linear), in world axes about the root, so none is transformed between links.
"""

import math

import numpy as np

from env.character import kinematics as k
from env.character.model import REVOLUTE, ROOT, SPHERICAL
from env.compiling import inline, kernel
from env.math import vectors as v
from env.spec import Array

MAX_SPEED = 500.0  # m/s or rad/s; a state past it has blown up
CONTACT_DISTANCE = 1e-3  # m


def scratch(joints: int, dofs: int) -> tuple[Array, ...]:
    """The arrays in which `control` works."""
    by_joint = (joints, k.ROW_SIZE), (joints, 6, 6), (joints, 6), (joints, 6)
    return tuple(np.empty(shape) for shape in (*by_joint, (dofs, 6), (dofs, 6), dofs))


@kernel
def control(
    links: Array,
    poses: Array,  # (n, pose)
    velocities: Array,  # (n, dofs)
    targets: Array,  # (n, pose); the root's part is not read
    horizon: float,
    limit_each_axis: bool,
    torques: Array,  # out (n, dofs), in each child's axes
    touched: Array,  # out (n, joints): set where a shape is on the ground, never cleared
    blown: Array,  # out (n,): likewise, where the state or the torque is no longer sane
    work: tuple[Array, ...],  # from `scratch`
) -> None:
    joints, dofs = len(links), velocities.shape[1]
    rows, inertia, bias, motion, axes, projected, accelerations = work
    for n in range(len(poses)):
        torque = torques[n]
        k.place_links(links, poses[n], velocities[n], rows)
        _explicit_torques(links, poses[n], velocities[n], targets[n], horizon, torque)
        _body_dynamics(links, rows, inertia, bias, motion)
        _joint_axes(links, rows, axes)
        _solve(links, horizon, torque, axes, inertia, bias, projected, motion, accelerations)
        _limit(links, horizon, accelerations, limit_each_axis, torque)
        for j in range(joints):
            if rows[j, k.CLEARANCE] <= CONTACT_DISTANCE:
                touched[n, j] = True
        is_sane = True
        for number in poses[n]:
            is_sane &= math.isfinite(number)
        for dof in range(dofs):
            is_sane &= math.isfinite(torque[dof]) and abs(velocities[n, dof]) < MAX_SPEED
        if not is_sane:
            blown[n] = True
            torque[:] = 0.0


@inline
def _dof_count(kind: int) -> int:
    return 6 if kind == ROOT else 3 if kind == SPHERICAL else 1 if kind == REVOLUTE else 0


@inline
def _explicit_torques(
    links: Array, pose: Array, velocity: Array, target: Array, horizon: float, torque: Array
) -> None:
    """Kp e - Kd v."""
    torque[:6] = 0.0
    for link in links:
        at, dof = link.pose_start, link.dof_start
        if link.kind == SPHERICAL:
            spin = v.vector_at(velocity, dof)
            ahead = v.multiply(v.quaternion_at(pose, at), v.from_rotvec(v.scale(spin, horizon)))
            error = v.to_rotvec(v.multiply(v.conjugate(ahead), v.quaternion_at(target, at)))
            v.put(torque, dof, v.subtract(v.scale(error, link.kp), v.scale(spin, link.kd)))
        elif link.kind == REVOLUTE:
            angle = target[at] - pose[at] - horizon * velocity[dof]
            torque[dof] = link.kp * angle - link.kd * velocity[dof]


@inline
def _unit(axis: int) -> v.Vector:
    return 1.0 * (axis == 0), 1.0 * (axis == 1), 1.0 * (axis == 2)


@inline
def _body_dynamics(links: Array, rows: Array, inertia: Array, bias: Array, drift: Array) -> None:
    """Each body's spatial inertia, and the force that it needs while no joint accelerates."""
    origin = v.vector_at(rows[0], k.JOINT_POSITION)
    for j in range(len(links)):
        link, row = links[j], rows[j]
        spin = v.vector_at(row, k.ANGULAR_VELOCITY)
        joint, joint_speed = v.vector_at(row, k.JOINT_POSITION), v.vector_at(row, k.JOINT_VELOCITY)
        angular = linear = (0.0, 0.0, 0.0)  # accelerations of the joint's frame
        if link.kind != ROOT:
            parent = rows[link.parent]
            parent_spin = v.vector_at(parent, k.ANGULAR_VELOCITY)
            arm = v.subtract(joint, v.vector_at(parent, k.JOINT_POSITION))
            arm_speed = v.subtract(joint_speed, v.vector_at(parent, k.JOINT_VELOCITY))
            angular, linear = v.vector_at(drift[link.parent], 0), v.vector_at(drift[link.parent], 3)
            linear = v.add(linear, v.add(v.cross(angular, arm), v.cross(parent_spin, arm_speed)))
            angular = v.add(angular, v.cross(parent_spin, spin))
        v.put(drift[j], 0, angular)
        v.put(drift[j], 3, linear)

        centre = v.vector_at(row, k.BODY_POSITION)
        arm = v.subtract(centre, joint)
        arm_speed = v.subtract(v.vector_at(row, k.BODY_VELOCITY), joint_speed)
        linear = v.add(linear, v.add(v.cross(angular, arm), v.cross(spin, arm_speed)))
        force, centre = v.scale(linear, link.mass), v.subtract(centre, origin)
        moments, rotation = v.vector_at(link.inertia, 0), v.quaternion_at(row, k.BODY_ROTATION)
        gyroscopic = v.cross(spin, v.apply_inertia(moments, rotation, spin))
        moment = v.add(v.apply_inertia(moments, rotation, angular), gyroscopic)
        v.put(bias[j], 0, v.add(moment, v.cross(centre, force)))
        v.put(bias[j], 3, force)

        for axis in range(3):  # the momentum of a unit turn about, then shift along, each axis
            unit = _unit(axis)
            momentum = v.scale(v.cross(unit, centre), link.mass)
            own = v.apply_inertia(moments, rotation, unit)
            v.put(inertia[j, axis], 0, v.add(own, v.cross(centre, momentum)))
            v.put(inertia[j, axis], 3, momentum)
            v.put(inertia[j, 3 + axis], 0, v.scale(momentum, -1.0))
            v.put(inertia[j, 3 + axis], 3, v.scale(unit, link.mass))


@inline
def _joint_axes(links: Array, rows: Array, axes: Array) -> None:
    """(dofs, 6) the spatial motion of each degree of freedom."""
    origin = v.vector_at(rows[0], k.JOINT_POSITION)
    axes[:6] = 0.0
    for dof in range(6):
        axes[dof, dof] = 1.0
    for j in range(1, len(links)):
        link, row = links[j], rows[j]
        joint = v.subtract(v.vector_at(row, k.JOINT_POSITION), origin)
        for i in range(_dof_count(link.kind)):
            unit = _unit(2 if link.kind == REVOLUTE else i)
            axis = v.rotate(v.quaternion_at(row, k.JOINT_ROTATION), unit)
            v.put(axes[link.dof_start + i], 0, axis)
            v.put(axes[link.dof_start + i], 3, v.cross(joint, axis))


@inline
def _solve(
    links: Array,
    horizon: float,
    torque: Array,
    axes: Array,
    inertia: Array,
    bias: Array,
    projected: Array,
    motion: Array,
    accelerations: Array,
) -> None:
    """The articulated-body algorithm, one degree of freedom at a time."""
    for j in range(len(links) - 1, -1, -1):
        link = links[j]
        armature = 0.0 if link.kind == ROOT else horizon * link.kd
        for dof in range(link.dof_start + _dof_count(link.kind) - 1, link.dof_start - 1, -1):
            mass, spare = armature, torque[dof]
            for a in range(6):
                total = 0.0
                for b in range(6):
                    total += inertia[j, a, b] * axes[dof, b]
                motion[j, a] = total
                mass += total * axes[dof, a]
                spare -= bias[j, a] * axes[dof, a]
            inverse = 1.0 / mass
            accelerations[dof] = spare * inverse
            for a in range(6):
                projected[dof, a] = share = motion[j, a] * inverse
                bias[j, a] += share * spare
                for b in range(6):
                    inertia[j, a, b] -= share * motion[j, b]
        if link.kind != ROOT:
            for a in range(6):
                bias[link.parent, a] += bias[j, a]
                for b in range(6):
                    inertia[link.parent, a, b] += inertia[j, a, b]
    for j in range(len(links)):
        link = links[j]
        for a in range(6):
            motion[j, a] = 0.0 if link.kind == ROOT else motion[link.parent, a]
        for dof in range(link.dof_start, link.dof_start + _dof_count(link.kind)):
            acceleration = accelerations[dof]
            for a in range(6):
                acceleration -= projected[dof, a] * motion[j, a]
            for a in range(6):
                motion[j, a] += axes[dof, a] * acceleration
            accelerations[dof] = acceleration


@inline
def _limit(
    links: Array, horizon: float, accelerations: Array, each_axis: bool, torque: Array
) -> None:
    """Add the implicit damping, then hold each joint to its torque limit."""
    for j in range(1, len(links)):
        link = links[j]
        dofs = range(link.dof_start, link.dof_start + _dof_count(link.kind))
        squared = 0.0
        for dof in dofs:
            torque[dof] -= link.kd * horizon * accelerations[dof]
            squared += torque[dof] ** 2
        for dof in dofs:
            size = abs(torque[dof]) if each_axis else math.sqrt(squared)
            if size > link.torque_limit:
                torque[dof] *= link.torque_limit / size
