"""Action layouts: how actions become PD targets. A released layout never changes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from env.character import kinematics as k
from env.character.kinematics import States
from env.character.model import Character
from env.math import vectors as v
from env.math.lanes import Index, where_less
from env.mdp import deepmimic_layouts as deepmimic
from env.mdp.context import provide, remember
from env.mdp.reflexes import add_reflexes
from env.spec import Array, InputError

_SPANS = 0.1, 2.5  # rad: the least and the most scale of a motor's action


class ActionLayout(NamedTuple):
    terms: Sequence[Callable[..., Any]]  # from `actions` to `targets`, whose root is not read
    ranges: Callable[[Character], Array]  # (4, actions) as `EnvSpec`: mean, std, low and high
    description: str  # for a program that has only an exported file's metadata
    uses_reference: bool = False


def lags(character: Character) -> Array:
    """(dofs,) seconds by which the PD follows its target."""
    by_joint = [joint.kd / joint.kp if joint.kp else 0.0 for joint in character.joints]
    return np.array(by_joint)[character.dof_joints]


def spans(character: Character) -> Array:
    """(hinges,) radians of error at which a servo gives all its torque."""
    return np.array([(each.torque_limit or 1) / (each.kp or np.inf) for each in character.hinges])


def offset_reference(
    n: Index, actions: Array, targets: Array, midway: States, links: Array, lags: Array, dofs: Array
) -> None:
    """The target also leads the reference by Kd/Kp times its velocity, which cancels the lag."""
    offsets, velocity = dofs[n], midway.velocity[n]
    for dof in range(len(offsets)):
        offsets[dof] = velocity[dof] * lags[dof] + actions[n][dof - 6] if dof >= 6 else 0.0
    k.move_pose(links, midway.pose[n], offsets, 1.0, targets[n])


def offset_motors(
    n: Index,
    actions: Array,
    targets: Array,
    reference: States,
    lags: Array,
    motors: Array,
    step_seconds: float,
) -> None:
    """Likewise, but linear in what a robot's controller is given."""
    target, velocity = targets[n], reference.velocity[n]
    v.copy(reference.pose[n], target, 0)
    for dof in range(6, len(velocity)):
        target[dof + 1] += (lags[dof] + step_seconds / 2) * velocity[dof]
    for i in range(len(motors)):
        target[7 + motors[i]] += actions[n][i]


def clip_targets(n: Index, targets: Array, sent: Array, age: Array, bounds: Array) -> None:
    """To each joint's range, and to the way from the last target that its motor's speed allows."""
    for hinge in range(bounds.shape[1]):
        (low, high, most), wanted, last = bounds[:, hinge], targets[n][7 + hinge], sent[n][hinge]
        wanted = where_less(0.0, age[n], last + v.clip(wanted - last, -most, most), wanted)
        targets[n][7 + hinge] = sent[n][hinge] = v.clip(wanted, low, high)


def target_bounds(character: Character, step_seconds: float) -> Array:
    """(3, hinges) the lowest and the highest target, and its largest change in a step."""
    speeds = np.array([joint.speed_limit for joint in character.hinges])
    return np.vstack([character.hinge_limits, speeds * step_seconds])


def _offsets(character: Character) -> Array:
    return np.outer((0, 1, -np.pi, np.pi), np.ones(character.dof_count - 6))


def _motor_offsets(character: Character) -> Array:
    if len(character.hinges) != character.dof_count - 6:
        raise InputError("a robot's --action_layout needs MJCF or URDF as --character_files")
    return _offsets(character)[:, character.driven_hinges]


def _scaled_motor_offsets(character: Character) -> Array:
    """In radians, a soft servo would explore too little, and pay too much for its offsets."""
    ranges = _motor_offsets(character)
    ranges[1] = spans(character).clip(*_SPANS)[character.driven_hinges]
    return ranges


def _in_radians(character: Character) -> Array:
    """As DeepMimic's, but with every action's scale 1 radian, as the offsets' is."""
    ranges = deepmimic.action_ranges(character)
    ranges[1] = 1.0
    return ranges


_OFFSETS = (
    "Offsets from `reference`. Sample its pose q and velocity v half a control step ahead. For "
    "each joint, d = action + v * kd / kp. The target is q + d for a revolute joint, and "
    "q * quaternion_of_rotation_vector(d) for a spherical one."
)
_REFLEXES = (
    "First add to the action the balance feedback that `reflexes` defines, which is not in the "
    f"graph. Then: {_OFFSETS}"
)
_MOTORS = (
    "Offsets from `reference`. Sample its pose q and velocity v at the present time. Each "
    "joint's target is q + action + v * (kd / kp + 0.5 / control_rate)."
)
_CLIPPED = (
    f"{_MOTORS} It is then clipped to within speed_limit / control_rate of any last target, and to "
    "the joint's range."
)
_ABSOLUTE = (
    "Absolute targets, each relative to the joint's parent. No reference is added. A revolute "
    "joint has an angle, and a spherical one "
)
_VECTORS = f"{_ABSOLUTE}a rotation vector, cut to a length of 2 pi."
_AS_GIVEN = [partial(deepmimic.set_targets, is_legacy=False)]

ACTIONS = {
    "reference_offset": ActionLayout([offset_reference], _offsets, _OFFSETS, True),
    "reflex_offset": ActionLayout([add_reflexes, offset_reference], _offsets, _REFLEXES, True),
    "robot_offset": ActionLayout([offset_motors], _motor_offsets, _MOTORS, True),
    "robot_clipped": ActionLayout(
        [offset_motors, clip_targets], _scaled_motor_offsets, _CLIPPED, True
    ),
    "absolute": ActionLayout(_AS_GIVEN, _in_radians, _VECTORS),
    "deepmimic": ActionLayout(_AS_GIVEN, deepmimic.action_ranges, _VECTORS),
    "deepmimic_legacy": ActionLayout(
        [partial(deepmimic.set_targets, is_legacy=True)],
        partial(deepmimic.action_ranges, is_legacy=True),
        f"{_ABSOLUTE}an angle and then an axis, to be normalized.",
    ),
}

provide(
    lags=lambda c: lags(c.character),
    motors=lambda c: c.character.driven_hinges,
    bounds=lambda c: target_bounds(c.character, c.step_seconds),
)
remember(sent=lambda c: c.batch(len(c.character.hinges)))  # the last targets of the hinges
