"""The humanoid's measurements, and writing world-frame targets into its poses."""

import itertools

import numpy as np

from env.character import kinematics
from env.character.kinematics import Kinematics
from env.character.model import Body, Character
from env.math import rotation
from env.math.geometry import UP, length, unit
from env.math.trees import chain
from env.retarget.joint_names import LIMBS, SIDES
from env.spec import Array, InputError

_MAX_BEND = 2.7  # radians; past it, the limb's own shapes meet


class Humanoid:
    """DeepMimic's humanoid: it faces X, and its limbs hang along -Y and bend about Z.

    It may have any proportions, and further joints, which are left at rest. Its *contacts* are
    the points by which its shapes can meet the floor.
    """

    def __init__(self, character: Character) -> None:
        if character.robot:
            raise InputError("import does not retarget to a robot; do that with a tool such as GMR")
        if misfit := _misfit(character):
            raise InputError(
                "import makes clips only for characters with the humanoid's joints, but "
                f"{misfit}; for this one, give a DeepMimic clip of it as --motion_file"
            )
        self.character = character
        self.index = {name: at for at, name in enumerate(character.names)} | {"root": 0}
        roles = ["root", "chest", "neck", *itertools.chain(*LIMBS)]
        self.parts = {self.index[role]: role.rpartition("_")[2] for role in roles}
        self.knees, self.feet, self.hands = (
            [self.index[f"{side}_{part}"] for side in SIDES] for part in ("knee", "ankle", "wrist")
        )
        self.hinges = {limb[1]: self._range(limb[1]) for limb in LIMBS}
        offsets = character.links["offset"]
        self.leg_length = float(length(offsets[self.knees + self.feet]).sum() / 2)
        self.rest = self.forward(character.rest_pose()[None]).joint_positions[0]  # (joints, 3)
        back, up, _ = (self.middle("shoulder") - self.middle("hip")) * (-1, 1, 1)
        self.trunk_lean = float(np.arctan2(back, up))  # of the line from hips to shoulders
        self.carries = np.zeros((len(offsets),) * 2, bool)  # whether one joint moves another
        for index in range(len(offsets)):
            self.carries[chain(character.links["parent"], index), index] = True
        foot = character.links[self.feet[0]]
        box = rotation.rotate(foot["body_rotation"], foot["balls"][:, :3])
        self._foot_corners = foot["body_offset"] + box
        self._place_contacts()

    def _range(self, name: str) -> tuple[float, float]:
        low, high = self.character.joints[self.index[name]].limits or (-np.pi, np.pi)
        return max(low, -_MAX_BEND), min(high, _MAX_BEND)

    def _place_contacts(self) -> None:
        contacts = []
        for index, joint in enumerate(self.character.joints):
            limb = next((limb for limb in LIMBS if joint.name in limb[:2]), ())
            ends = [index, *(self.index[name] for name in limb)]
            for centre, radius in _spheres(joint.body):
                nearest = length(self.rest[ends] - self.rest[index] - centre).argmin()
                contacts.append((index, ends[nearest], centre, radius))
        # An anchor is the joint that the contact lies beside: on a limb, the bone's nearer end.
        self.contact_joints, self.contact_anchors, self._centres, self._radii = (
            np.array(each) for each in zip(*contacts, strict=True)
        )

    def middle(self, part: str) -> Array:
        """(3,) between the left and right `part` at rest, from the root."""
        return self.rest[[self.index[f"{side}_{part}"] for side in SIDES]].mean(axis=0)

    def forward(self, poses: Array) -> Kinematics:
        return kinematics.forward(self.character, poses)

    def contact_points(self, state: Kinematics) -> Array:
        """(frames, contacts, 3) the lowest point of each."""
        centres = rotation.rotate(state.joint_rotations[:, self.contact_joints], self._centres)
        return centres + state.joint_positions[:, self.contact_joints] - self._radii[:, None] * UP

    def sole_corners(self, state: Kinematics) -> Array:
        """(frames, 2, 8, 3) both feet's, in the world."""
        turned = rotation.rotate(state.joint_rotations[:, self.feet, None], self._foot_corners)
        return turned + state.joint_positions[:, self.feet, None]

    def columns(self, name: str) -> slice:
        """Where a pose holds a joint's quaternion or angle."""
        if name == "root":
            return slice(3, 7)
        start = self.character.links["pose_start"][self.index[name]]
        return slice(start, start + self.character.joints[self.index[name]].pose_size)

    def set_rotation(self, poses: Array, name: str, world: Array, parent: Array) -> None:
        poses[:, self.columns(name)] = rotation.relative(parent, world)

    def set_angle(self, poses: Array, name: str, angles: Array) -> None:
        poses[:, self.columns(name).start] = angles.clip(*self.hinges[name])


def _spheres(body: Body) -> list[tuple[Array, float]]:
    """Centres, in the joint's frame, and radii of spheres whose hull is the shape, or near it."""
    radius, half_length, _ = body.half_size
    if body.shape == "box":
        centres, radius = np.array(body.balls)[:, :3], 0.0
    else:
        reach = max(half_length - radius, 0)
        centres = np.unique([-reach, reach])[:, None] * UP
    turned = rotation.rotate(np.array(body.rotation), centres)
    return [(centre + body.offset, radius) for centre in turned]


def _misfit(character: Character) -> str | None:
    """The first way in which the character is not built as the humanoid is."""
    root = character.names[0]
    wanted: list[tuple[str, str, tuple[str, ...]]] = [
        ("chest", root, ("spherical",)),
        ("neck", "chest", ("spherical",)),
    ]
    for top, hinge, end in LIMBS:
        is_leg = top.endswith("hip")
        wanted += [
            (top, root if is_leg else "chest", ("spherical",)),
            (hinge, top, ("revolute",)),
            (end, hinge, ("spherical",) if is_leg else ("fixed", "spherical", "revolute")),
        ]
    for name, parent, kinds in wanted:
        if character.names.count(name) != 1:
            return f"it has {character.names.count(name) or 'no'} joints named {name}"
        joint = character.joints[character.names.index(name)]
        if joint.kind not in kinds or character.names[joint.parent] != parent:
            return f"its {name} is not a {kinds[0]} joint on its {parent}"
        hangs = parent in (root, "chest") or unit(np.array(joint.offset))[1] < -0.995
        if abs(joint.rotation[0]) < 1 - 1e-6 or not hangs:
            return f"its {name} is turned at rest, where the humanoid's limbs hang straight down"
    return None
