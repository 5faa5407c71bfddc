"""Reward terms: DeepMimic's five, as its C++ code computes them, and the shaping of training."""

import math

import numpy as np

from env.character import kinematics as k
from env.character.kinematics import States
from env.compiling import inline
from env.math import vectors as v
from env.math.lanes import Index, Lanes, where_less
from env.mdp.context import Context, provide, remember
from env.mdp.terms import reward
from env.mdp.tracked import Errors
from env.spec import Array

SCORED = "pose", "velocity", "end_effector", "root", "com"
# Shares of the schedules over which the feet and the path come to count. Any sooner, that teaches
# the feet not to step.
SETTLING = 0.2, 0.5
_ROUNDED = 0.03  # rad, within which an error's size is rounded off, so that it has a gradient
_SOFT_LIMIT = 0.05  # of a joint's range, at each end
_POSITION_WEIGHT, _ACCELERATION_WEIGHT = 10.0, 8.0  # 1/m; 1/rad, of a second difference


@reward(0.5)
def pose(
    n: Index, state: States, reference: States, links: Array, dof_weights: Array, dofs: Array
) -> Lanes:
    errors, total = dofs[n], 0.0
    k.subtract_poses(links, reference.pose[n], state.pose[n], errors)
    for dof in range(len(errors)):
        total += dof_weights[dof] * errors[dof] * errors[dof]
    return math.exp(-2.0 * total)


@reward(0.05)
def velocity(n: Index, state: States, reference: States, dof_weights: Array) -> Lanes:
    total = 0.0
    for dof in range(len(dof_weights)):
        error = state.velocity[n][dof] - reference.velocity[n][dof]
        total += dof_weights[dof] * error * error
    return math.exp(-0.1 * total)


@reward(0.15)
def end_effector(n: Index, state: States, reference: States, ends: Array) -> Lanes:
    unturn, wanted_unturn, total = _unturn(state.pose[n]), _unturn(reference.pose[n]), 0.0
    for end in ends:
        goal = v.rotate(wanted_unturn, _from_under_root(reference, n, end))
        total += v.square(v.subtract(v.rotate(unturn, _from_under_root(state, n, end)), goal))
    return math.exp(-10.0 * total)


@reward(0.2)
def root(n: Index, state: States, reference: States, errors: Errors) -> Lanes:
    own, other = state.velocity[n], reference.velocity[n]
    total = v.square(v.apart(state.pose[n], reference.pose[n], 0))
    total += 0.1 * errors.angle[n] * errors.angle[n]
    total += 0.01 * v.square(v.apart(own, other, 0)) + 0.001 * v.square(v.apart(own, other, 3))
    return math.exp(-5.0 * total)


@reward(0.1)
def com(n: Index, errors: Errors) -> Lanes:
    return math.exp(-errors.speed[n] * errors.speed[n])


def weighted_mean(n: Index, terms: Array, weights: Array) -> Lanes:
    total = 0.0
    for i in range(len(weights)):
        total += weights[i] * terms[n][i]
    return total


def pay(env: int, reward: Array, rewards: Array) -> None:
    rewards[env] = reward[env]


@reward()
def balance(n: Index, reward: Array, errors: Errors, balance_weight: float) -> Lanes:
    """DeepMimic's reward stays high well into a fall, or a flip begun with too little spin. This
    drops as soon as either starts, and its long tail still tells bad from worse."""
    speed, angle, spin = errors.speed[n], errors.angle[n], errors.spin[n]
    kept = 1 / (1 + 3 * speed * speed + 5 * angle * angle + 20 * spin * spin)
    return reward[n] * (1 - balance_weight * (1 - kept))


@reward()
def limbs(
    n: Index, reward: Array, errors: Errors, balance_weight: float, limb_weight: float
) -> Lanes:
    return reward[n] / (1 + balance_weight * limb_weight * errors.limb[n] * errors.limb[n])


@reward()
def path(n: Index, reward: Array, errors: Errors, path_weight: float, progress: Array) -> Lanes:
    return reward[n] / (1 + ramp(progress, SETTLING, (0.0, path_weight)) * errors.path[n])


@reward()
def joint_positions(n: Index, reward: Array, errors: Errors) -> Lanes:
    return reward[n] / (1 + _POSITION_WEIGHT * errors.joints[n])


@reward()
def joint_accelerations(
    n: Index,
    reward: Array,
    state: States,
    reference: States,
    links: Array,
    dofs: Array,
    last_errors: Array,
    age: Array,
) -> Lanes:
    """Beyond the reference's. They are from poses, since a foot's slap is over within a step."""
    errors, last, total = dofs[n], last_errors[n], 0.0
    k.subtract_poses(links, reference.pose[n], state.pose[n], errors)
    for dof in range(6, len(errors)):
        change = errors[dof] - last[0, dof]
        total += (change - last[1, dof]) * (change - last[1, dof])
        last[0, dof], last[1, dof] = errors[dof], change
    size = where_less(1.5, age[n], math.sqrt(total / (len(errors) - 6)), 0.0)
    return reward[n] / (1 + _ACCELERATION_WEIGHT * size)


@reward()
def fourth_root(n: Index, reward: Array) -> Lanes:
    """Of the terms before it. Their product, and so its gradient, is next to nothing in a passage
    that is not yet learned."""
    return math.sqrt(math.sqrt(max(reward[n], 0.0)))


@reward()
def hinge_angles(
    n: Index, reward: Array, state: States, reference: States, hinges: Array, angle_weight: float
) -> Lanes:
    """`pose` is flat near its top, where a soft servo's sag of 0.1 rad costs almost nothing."""
    total = 0.0
    for column in hinges:
        error = state.pose[n][column] - reference.pose[n][column]
        total += math.sqrt(error * error + _ROUNDED * _ROUNDED) - _ROUNDED
    return reward[n] / (1 + angle_weight * total / len(hinges))


@reward()
def joint_limits(
    n: Index,
    reward: Array,
    state: States,
    reference: States,
    soft_limits: Array,
    limit_weight: float,
) -> Lanes:
    excess = 0.0
    for low, high, column in soft_limits:
        own, wanted = state.pose[n][int(column)], reference.pose[n][int(column)]
        excess += abs(own - v.clip(own, min(wanted, low), max(wanted, high)))
    return reward[n] / (1 + limit_weight * excess)


@inline
def ramp(progress: Array, span: tuple[float, float], values: tuple[float, float]) -> float:
    """From one value to the other over a span of the schedules."""
    share = v.clip((progress[0] - span[0]) / (span[1] - span[0]), 0.0, 1.0)
    return values[0] + share * (values[1] - values[0])


@inline
def _unturn(pose: Array) -> v.Quaternion:
    return v.about_y(-v.heading(v.quaternion_at(pose, 3)))


@inline
def _from_under_root(state: States, n: Index, joint: int) -> v.Vector:
    x, y, z = v.vector_at(state.rows[n][joint], k.JOINT_POSITION)
    return x - state.pose[n][0], y, z - state.pose[n][2]


def _dof_weights(c: Context) -> Array:
    weights = np.array([joint.reward_weight for joint in c.character.joints])
    weights = (weights / (np.abs(weights).sum() or 1.0) * len(weights) / 15)[c.character.dof_joints]
    weights[:3] = 0.0  # the root's travel has a term of its own
    return weights


def _soft_limits(c: Context) -> Array:
    """(hinges, 3) the lowest and the highest angle that cost nothing, and its place in a pose."""
    low, high = c.character.hinge_limits.reshape(2, -1)
    margins = _SOFT_LIMIT * np.where(np.isfinite(low), high - low, 0.0)
    return np.column_stack([low + margins, high - margins, c["hinges"]])


provide(reward=lambda c: c.batch(), dof_weights=_dof_weights, soft_limits=_soft_limits)
remember(last_errors=lambda c: c.batch(2, c.character.dof_count))  # and their last changes
