"""The humanoid's measurements, and writing world-frame targets into its poses."""

import itertools

import numpy as np
from scipy.spatial.transform import Rotation

from env import kinematics, rotation
from env.character import Character
from env.kinematics import Kinematics
from env.retarget.geometry import RIGHT, length, orientation, rotations
from env.retarget.joint_names import SIDES
from env.spec import Array

_MAX_BEND = 2.7  # radians; past it, the limb's own shapes meet


class Rig:
    """DeepMimic's humanoid: it faces X, and its limbs hang along -Y and bend about Z."""

    def __init__(self, character: Character) -> None:
        self.character = character
        self.index = {name: at for at, name in enumerate(character.names)}
        self.feet = [self.index[f"{side}_ankle"] for side in SIDES]
        links = character.links
        self.thigh, self.shin = (
            float(length(links["offset"][self.index[name]]))
            for name in ("right_knee", "right_ankle")
        )
        self.leg_length = self.thigh + self.shin
        rest = self.forward(character.rest_pose()[None]).joint_positions[0]
        back, up, _ = rest[self.index["right_shoulder"]] * (-1, 1, 1)
        self.trunk_lean = float(np.arctan2(back, up))  # of the line from hips to shoulders
        foot = links[self.feet[0]]
        signs = np.array(list(itertools.product((-1, 1), repeat=3)))
        self.foot_corners = foot["body_offset"] + signs * foot["half_size"]  # (8, 3) from the ankle

    def forward(self, poses: Array) -> Kinematics:
        return kinematics.forward(self.character, poses)

    def columns(self, name: str) -> slice:
        """Where a pose holds a joint's quaternion or angle."""
        if name == "root":
            return slice(3, 7)
        start = self.character.links["pose_start"][self.index[name]]
        return slice(start, start + self.character.joints[self.index[name]].pose_size)

    def corners(self, foot_rotations: Array) -> Array:
        """(..., 8, 3) a foot's corners from its ankle, given (..., 4)."""
        return rotation.rotate(foot_rotations[..., None, :], self.foot_corners)

    def set_rotation(self, poses: Array, name: str, world: Rotation, parent: Rotation) -> None:
        poses[:, self.columns(name)] = (parent.inv() * world).as_quat(scalar_first=True)

    def set_angle(self, poses: Array, name: str, angles: Array) -> None:
        low, high = self.character.joints[self.index[name]].limits or (-np.pi, np.pi)
        poses[:, self.columns(name).start] = angles.clip(max(low, -_MAX_BEND), min(high, _MAX_BEND))

    def leg_ik(self, poses: Array, side: str, ankle: Array, axis: Array, foot: Rotation) -> None:
        """Put an ankle at `ankle`, or as near as the leg goes, with the knee about `axis`."""
        root = rotations(poses[:, 3:7])
        hip = poses[:, :3] + root.apply(self.character.links["offset"][self.index[f"{side}_hip"]])
        cosine = (length(hip - ankle) ** 2 - self.thigh**2 - self.shin**2) / (
            2 * self.thigh * self.shin
        )
        knee = np.arccos(cosine.clip(np.cos(_MAX_BEND), 1))
        lift = np.arctan2(self.shin * np.sin(knee), self.thigh + self.shin * np.cos(knee))
        thigh = orientation(hip - ankle, axis) * Rotation.from_rotvec(lift[:, None] * RIGHT)
        self.set_rotation(poses, f"{side}_hip", thigh, root)
        self.set_angle(poses, f"{side}_knee", -knee)
        self.set_rotation(
            poses, f"{side}_ankle", foot, thigh * Rotation.from_rotvec(-knee[:, None] * RIGHT)
        )
