"""The PD controller on lanes. `env.engines.stable_pd` derives it, for the other engines."""

import math

from env.character.model import REVOLUTE, ROOT, SPHERICAL
from env.compiling import stage
from env.engines.simd import algebra as a
from env.engines.simd import block as b
from env.engines.simd.block import Block
from env.math import vectors as v
from env.math.lanes import broadcast, load, store, where_less
from env.spec import Array

_SLIDING = 0.5  # rad/s at which a hinge's friction is whole; any lower, a light one would chatter


@stage
def explicit_torques(links: Array, block: Block, horizon: float) -> None:
    """Kp e - Kd v, with the error `horizon` seconds ahead."""
    for j in range(len(links)):
        link = links[j]
        at, dof = link.pose_start, link.dof_start
        kp = link.kp * load(block.factors, b.FACTORS * j + b.KP_FACTOR)
        kd = link.kd * load(block.factors, b.FACTORS * j + b.KD_FACTOR)
        if link.kind == SPHERICAL:
            spin = a.load3(block.velocity, dof)
            ahead = v.multiply(a.load4(block.pose, at), a.from_rotvec(v.scale(spin, horizon)))
            error = a.to_rotvec(v.multiply(v.conjugate(ahead), a.load4(block.target, at)))
            a.store3(block.torque, dof, a.add_scaled(v.scale(error, kp), spin, -kd))
        elif link.kind == REVOLUTE:
            rate = load(block.velocity, dof)
            angle = load(block.target, at) - load(block.pose, at) - horizon * rate
            store(block.torque, dof, kp * angle - kd * rate)


@stage
def limit_torques(links: Array, block: Block, horizon: float, each_axis: bool) -> None:
    """Add the damping of the accelerations in `solution`, then hold each joint to its limit."""
    for j in range(len(links)):
        link = links[j]
        if link.kind == ROOT:
            continue
        damping = horizon * link.kd * load(block.factors, b.FACTORS * j + b.KD_FACTOR)
        dofs, squared = range(link.dof_start, link.dof_start + link.dof_count), broadcast(0.0)
        for dof in dofs:
            torque = load(block.torque, dof) - damping * load(block.solution, dof)
            store(block.torque, dof, torque)
            squared += torque * torque
        norm, limit = math.sqrt(squared), link.torque_limit
        for dof in dofs:
            torque = load(block.torque, dof)
            size = abs(torque) if each_axis else norm
            store(block.torque, dof, torque * where_less(limit, size, limit / size, 1.0))


@stage
def servo_torques(links: Array, block: Block) -> None:
    """A robot's: plain PD held to each hinge's limit, less its damping, friction and spring."""
    for j in range(len(links)):
        link = links[j]
        if link.kind == REVOLUTE:
            kp = link.kp * load(block.factors, b.FACTORS * j + b.KP_FACTOR)
            kd = link.kd * load(block.factors, b.FACTORS * j + b.KD_FACTOR)
            angle, rate = load(block.pose, link.pose_start), load(block.velocity, link.dof_start)
            torque = kp * (load(block.target, link.pose_start) - angle) - kd * rate
            torque = where_less(link.most_torque, torque, link.most_torque, torque)
            loss = link.damping * rate + link.friction * a.within(rate * (1 / _SLIDING), 1.0)
            loss += link.stiffness * (angle - link.spring_angle)
            store(block.torque, link.dof_start, max(torque, link.least_torque) - loss)
