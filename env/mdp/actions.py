"""Action layouts. A released layout never changes, since policies store only its name."""

from abc import ABC, abstractmethod

import numpy as np

from env.character import kinematics
from env.character.model import Character
from env.compiling import kernel
from env.mdp import deepmimic_layouts, robot_layouts
from env.mdp.reflexes import Reflexes
from env.motion import clips
from env.motion.clips import Frames
from env.motion.reference import Cursors, Reference
from env.spec import Array, InputError


class ActionLayout(ABC):
    """How (envs, actions) become PD targets. The four arrays are those of `EnvSpec`."""

    description: str  # for a program that has only an exported file's metadata
    uses_reference = False
    mean: Array
    std: Array
    low: Array
    high: Array
    reflexes: Reflexes | None = None  # whose actions are added to the policy's

    def __init__(self, character: Character) -> None:
        self.character = character

    @abstractmethod
    def targets(self, reference: Reference, actions: Array) -> Array:
        """(envs, pose); the root's part is not read."""


class ReferenceOffset(ActionLayout):
    """A rotation vector, or an angle, per joint on top of the reference half a step ahead.

    The target also leads the reference by Kd/Kp times its velocity, which cancels the PD's lag.
    """

    uses_reference = True
    description = (
        "Offsets from `reference`. Sample its pose q and velocity v half a control step ahead. For "
        "each joint, d = action + v * kd / kp. The target is q + d for a revolute joint, and "
        "q * quaternion_of_rotation_vector(d) for a spherical one."
    )

    def __init__(self, character: Character) -> None:
        super().__init__(character)
        size = character.dof_count - 6
        self.mean, self.std = np.zeros(size), np.ones(size)
        self.low, self.high = np.full(size, -np.pi), np.full(size, np.pi)
        lags = [joint.kd / joint.kp if joint.kp else 0.0 for joint in character.joints]
        self._lags = np.array(lags)[character.dof_joints]  # s

    def targets(self, reference: Reference, actions: Array) -> Array:
        actions = kinematics.checked(np.asarray(actions), len(reference.times), len(self.mean))
        targets, offsets = np.empty_like(reference.state.pose), np.empty(len(self._lags))
        midway = 0.5 * reference.step_seconds
        _offset_targets(*reference.arrays, midway, self._lags, actions, offsets, targets)
        return targets


@kernel
def _offset_targets(
    frames: Frames,
    cursors: Cursors,
    ahead: float,
    lags: Array,
    actions: Array,
    offsets: Array,  # (dofs,) scratch
    targets: Array,
) -> None:
    for env in range(len(actions)):
        clip = frames.clips[cursors.clip_ids[env]]
        clips.sample_at(frames, clip, cursors.times[env] + ahead, targets[env], offsets)
        offsets[:6] = 0.0
        for dof in range(6, len(offsets)):
            offsets[dof] = offsets[dof] * lags[dof] + actions[env, dof - 6]
        kinematics.move_pose(frames.links, targets[env], offsets, 1.0, targets[env])


class ReflexOffset(ReferenceOffset):
    """On top of a biped's balance reflexes too."""

    description = (
        "First add to the action the balance feedback that `reflexes` defines, which is not in the "
        f"graph. Then: {ReferenceOffset.description}"
    )

    def __init__(self, character: Character) -> None:
        super().__init__(character)
        self.reflexes = Reflexes(character)


class RobotOffset(ActionLayout):
    """An angle per motor on top of the reference, which leads by its velocity as above. That is
    linear in what a robot's controller is given."""

    uses_reference = True
    description = (
        "Offsets from `reference`. Sample its pose q and velocity v at the present time. Each "
        "joint's target is q + action + v * (kd / kp + 0.5 / control_rate)."
    )

    def __init__(self, character: Character) -> None:
        super().__init__(character)
        if character.robot is None:
            raise InputError("--action_layout robot_offset is for a robot, from MJCF or URDF")
        figures = np.outer((0, 1, -np.pi, np.pi), np.ones(len(character.driven_hinges)))
        self.mean, self.std, self.low, self.high = figures
        self._lags = robot_layouts.lags(character)

    def targets(self, reference: Reference, actions: Array) -> Array:
        targets, leads = reference.state.pose.copy(), self._lags + reference.step_seconds / 2
        targets[:, 7:] += leads * reference.state.velocity[:, 6:]
        targets[:, 7 + self.character.driven_hinges] += actions
        return targets


class DeepMimicTargets(ActionLayout):
    """The targets themselves, whatever the reference does: a rotation vector or an angle each."""

    is_legacy = False
    description = (
        "Absolute targets, each relative to the joint's parent. No reference is added. A revolute "
        "joint has an angle, and a spherical one a rotation vector, cut to a length of 2 pi."
    )

    def __init__(self, character: Character) -> None:
        super().__init__(character)
        ranges = deepmimic_layouts.action_ranges(character, self.is_legacy)
        self.mean, self.std, self.low, self.high = ranges

    def targets(self, reference: Reference, actions: Array) -> Array:
        return deepmimic_layouts.action_targets(self.character, self.is_legacy, actions)


class AbsoluteTargets(DeepMimicTargets):
    """As DeepMimic's, but with every action's scale 1 radian, as the offsets' is."""

    def __init__(self, character: Character) -> None:
        super().__init__(character)
        self.std = np.ones_like(self.std)


class LegacyDeepMimicTargets(DeepMimicTargets):
    """A spherical joint takes an angle and an axis instead."""

    is_legacy = True
    description = (
        "Absolute targets, each relative to the joint's parent. No reference is added. A revolute "
        "joint has an angle, and a spherical one an angle and then an axis, to be normalized."
    )


ACTIONS: dict[str, type[ActionLayout]] = {
    "reference_offset": ReferenceOffset,
    "reflex_offset": ReflexOffset,
    "robot_offset": RobotOffset,
    "absolute": AbsoluteTargets,
    "deepmimic": DeepMimicTargets,
    "deepmimic_legacy": LegacyDeepMimicTargets,
}
