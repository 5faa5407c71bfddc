"""DeepMimic's imitation reward, term for term as its C++ code computes it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from env.character import kinematics as k
from env.character.kinematics import Kinematics, States
from env.character.model import Character
from env.compiling import inline, kernel
from env.math import vectors as v
from env.spec import Array

WEIGHTS = {"pose": 0.5, "velocity": 0.05, "end_effector": 0.15, "root": 0.2, "com": 0.1}

# Users' terms, by name: a weight, and a function from the simulated and the reference states to
# (envs,) values in [0, 1].
RewardTerm = Callable[[Kinematics, Kinematics], Array]
EXTRA_TERMS: dict[str, tuple[float, RewardTerm]] = {}


class ImitationReward:
    """Called with the simulated and the reference states, gives each term: (envs,) in [0, 1]."""

    def __init__(self, character: Character) -> None:
        self._character = character
        weights = np.array([joint.reward_weight for joint in character.joints])
        weights = weights / (np.abs(weights).sum() or 1.0) * len(weights) / 15
        self._dof_weights = weights[character.dof_joints]
        self._dof_weights[:3] = 0.0  # the root's travel has a term of its own

    def __call__(self, state: Kinematics, reference: Kinematics) -> dict[str, Array]:
        character, terms = self._character, np.empty((len(WEIGHTS), len(state.pose)))
        k.checked(reference.pose, len(state.pose), character.pose_size)
        figures = character.links, character.end_effectors, self._dof_weights
        _terms(*figures, state.arrays, reference.arrays, np.empty(character.dof_count), terms)
        return dict(zip(WEIGHTS, terms, strict=True))


@kernel
def _terms(
    links: Array,
    ends: Array,
    dof_weights: Array,
    state: States,
    wanted: States,
    error: Array,  # (dofs,) scratch
    terms: Array,  # out (5, n), in the order of `WEIGHTS`
) -> None:
    for n in range(len(state.pose)):
        k.subtract_poses(links, wanted.pose[n], state.pose[n], error)
        own, other = state.velocity[n], wanted.velocity[n]
        pose = velocity = reach = 0.0
        for dof in range(len(error)):
            pose += dof_weights[dof] * error[dof] ** 2
            velocity += dof_weights[dof] * (own[dof] - other[dof]) ** 2
        unturn, wanted_unturn = _unturn(state.pose[n]), _unturn(wanted.pose[n])
        for end in ends:
            goal = v.rotate(wanted_unturn, _from_under_root(wanted, n, end))
            reach += v.square(v.subtract(v.rotate(unturn, _from_under_root(state, n, end)), goal))
        root = v.square(v.vector_at(error, 0)) + 0.1 * v.square(v.vector_at(error, 3))
        root += 0.01 * v.square(v.apart(own, other, 0)) + 0.001 * v.square(v.apart(own, other, 3))
        com = 0.1 * v.square(v.apart(state.com[n], wanted.com[n], 3))
        exponents = 2.0 * pose, 0.1 * velocity, 10.0 * reach, 5.0 * root, 10.0 * com
        for term in range(len(exponents)):
            terms[term, n] = math.exp(-exponents[term])


@inline
def _unturn(pose: Array) -> v.Quaternion:
    return v.about_y(-v.heading(v.quaternion_at(pose, 3)))


@inline
def _from_under_root(state: States, n: int, joint: int) -> v.Vector:
    x, y, z = v.vector_at(state.rows[n, joint], k.JOINT_POSITION)
    return x - state.pose[n, 0], y, z - state.pose[n, 2]


class Errors(NamedTuple):
    """How far each character is from its reference. Every array is (envs,)."""

    angle: Array  # rad, of the root
    height: Array  # m, of the root
    path: Array  # m, of the root, along the floor
    speed: Array  # m/s, of the centre of mass
    spin: Array  # m^2/s, of the angular momentum per kilogram
    joints: Array  # m, the mean over the joints, each relative to its root
    limb: Array  # m, the largest of any joint's, each in its root's axes

    @classmethod
    def between(cls, state: Kinematics, reference: Kinematics) -> Errors:
        errors = cls(*np.empty((len(cls._fields), len(state.pose))))
        k.checked(state.pose, *reference.pose.shape)
        _errors(state.arrays, reference.arrays, errors)
        return errors

    def balance(self) -> Array:
        """(envs,) in (0, 1].

        DeepMimic's reward stays high well into a fall, or a flip begun with too little spin. This
        drops as soon as either starts, and its long tail still tells bad from worse.
        """
        return 1 / (1 + 3 * self.speed**2 + 5 * self.angle**2 + 20 * self.spin**2)


@kernel
def _errors(state: States, wanted: States, errors: Errors) -> None:
    for n in range(len(state.pose)):
        errors.angle[n] = math.sqrt(v.square(k.root_turn(wanted.pose[n], state.pose[n])))
        errors.height[n] = abs(state.pose[n, 1] - wanted.pose[n, 1])
        errors.speed[n] = math.sqrt(v.square(v.apart(state.com[n], wanted.com[n], 3)))
        errors.spin[n] = math.sqrt(v.square(v.apart(state.spin[n], wanted.spin[n], 0)))
        own, other = state.rows[n], wanted.rows[n]
        shift, total = v.apart(state.pose[n], wanted.pose[n], 0), 0.0
        errors.path[n] = math.hypot(shift[0], shift[2])
        root, wanted_root = v.quaternion_at(state.pose[n], 3), v.quaternion_at(wanted.pose[n], 3)
        turn, worst = v.multiply(wanted_root, v.conjugate(root)), 0.0
        for j in range(1, len(own)):
            way = v.subtract(v.apart(own[j], other[j], k.JOINT_POSITION), shift)
            total += math.sqrt(v.square(way))
            reach = v.rotate(turn, v.apart(own[j], own[0], k.JOINT_POSITION))
            way = v.subtract(reach, v.apart(other[j], other[0], k.JOINT_POSITION))
            worst = max(worst, v.square(way))
        errors.limb[n] = math.sqrt(worst)
        errors.joints[n] = total / (len(own) - 1)
