"""A character or a robot as a person: its roles, its measurements, and the ways that it points."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from scipy.spatial import ConvexHull

from env.character import kinematics
from env.character.kinematics import Kinematics
from env.character.model import Body, Character
from env.math import rotation
from env.math.geometry import FORWARD, RIGHT, UP, across, length, unit
from env.math.trees import chain
from env.retarget.joint_names import LIMBS, SIDES
from env.retarget.limbs import Limb, find_parts
from env.retarget.performer import LEG_M
from env.retarget.skeleton import LIMB_ROLES
from env.spec import Array

_MAX_BEND = 2.7  # radians; past it, the limb's own shapes meet
_PAD = 0.05  # leg lengths: the radius of a knee or a hand
_LEVEL = np.cos(np.radians(30))  # a sole is at least this level as its body stands


class Humanoid:
    """Any biped that faces X. `joint_map` gives roles its bodies or hinges, by name.

    Its *contacts* are the points by which its shapes can meet the floor. Its *aims* are directions
    that are fixed in its links, named as in `Landmarks`, or `<role>.bone` for the bone below it.
    """

    def __init__(self, character: Character, joint_map: Mapping[str, str] | None = None) -> None:
        self.character, links = character, character.links
        self.hinges = np.flatnonzero([joint.kind == "revolute" for joint in character.joints])
        self.hinge_columns = links["pose_start"][self.hinges]
        self.default_pose = character.default_pose()
        self.standing = self.forward(self.default_pose[None])
        self.rest = self.standing.joint_positions[0]  # (joints, 3)
        self.axes = np.zeros(self.rest.shape)  # of hinges, as it stands
        turns = self.standing.joint_rotations[0, self.hinges]
        self.axes[self.hinges] = rotation.rotate(turns, links["axis"][self.hinges])
        self.carries = np.zeros((len(links),) * 2, bool)  # whether one joint moves another
        for index in range(len(links)):
            self.carries[chain(links["parent"], index), index] = True
        self.index, self.limbs = find_parts(character, self.standing, self.axes, joint_map or {})
        self.knees, self.feet = ([self.index[leg[at]] for leg in LIMBS[:2]] for at in (1, 2))
        legs = np.diff([leg.points for leg in self.limbs[:2]], axis=1)
        self.leg_length = float(length(legs).sum() / 2)
        self.size = self.leg_length / LEG_M

        self.limits = np.tile([[-np.inf], [np.inf]], len(links))  # (2, joints) radians
        self.limits[:, self.hinges] = character.hinge_limits
        self.bends: dict[int, tuple[float, float]] = {}  # a hinge's straight angle, and its sign
        self.parts = {0: "root"}  # the part of a person that each joint plays
        self.aims: dict[str, tuple[int, Array]] = {}  # each in its joint's frame
        self._points: dict[str, tuple[int, Array]] = {}
        self._measure_trunk()
        for limb in self.limbs:
            self._measure_limb(limb)
        self._place_contacts()

    def _aim(self, name: str, direction: Array) -> None:
        """`direction` is in the world, as it stands."""
        joint = self.index[name.partition(".")[0]]
        turn = self.standing.joint_rotations[0, joint]
        self.aims[name] = joint, rotation.unrotate(turn, unit(direction))

    def _inside(self, joint: int, point: Array) -> Array:
        return rotation.unrotate(self.standing.joint_rotations[0, joint], point - self.rest[joint])

    def _measure_trunk(self) -> None:
        for role in ("root", "chest", "neck"):
            if role in self.index:
                self._aim(f"{role}.up", UP)
                self._aim(f"{role}.right", RIGHT)
                for joint in chain(self.character.links["parent"], self.index[role]):
                    self.parts.setdefault(joint, "neck" if role == "neck" else "chest")

    def _measure_limb(self, limb: Limb) -> None:
        (top, hinge, end), is_leg = limb.roles, limb.is_leg
        for role, point in zip(limb.roles, limb.points, strict=True):
            self._points[role] = self.index[role], self._inside(self.index[role], point)
        upper, lower = unit(np.diff(limb.points, axis=0))
        self._aim(f"{top}.bone", upper)
        self._aim(f"{hinge}.bone", lower)
        for joint in limb.joints:
            role = top if limb.hinge is None or joint < limb.hinge else end
            self.parts[joint] = (hinge if joint == limb.hinge else role).rpartition("_")[2]
        if is_leg:
            self._aim(f"{end}.up", up := self._sole_normal(self.index[end]))
            self._aim(f"{end}.right", across(RIGHT, up))
        if limb.hinge:
            axis, sign = self._measure_hinge(limb.hinge, upper, lower, is_leg)
            self._aim(f"{hinge}.axis", axis * (np.sign(axis @ RIGHT) if is_leg else sign))

    def _measure_hinge(
        self, at: int, upper: Array, lower: Array, is_leg: bool
    ) -> tuple[Array, int]:
        """Its axis, and the way that it bends: where it has room, is bent, or as ours does."""
        joint, axis = self.character.joints[at], self.axes[at]
        bend = np.arctan2(np.cross(upper, lower) @ axis, upper @ lower)
        straight = self.default_pose[self.columns(at).start] - bend
        room = sum(joint.limits) - 2 * straight if joint.limits else 0.0
        as_ours = np.cross(axis, lower) @ FORWARD * (-1 if is_leg else 1)
        sign = 1 if room + bend + as_ours / 4 > 0 else -1
        low, high = joint.limits or sorted((straight, straight + sign * np.pi))
        self.limits[:, at] = max(low, straight - _MAX_BEND), min(high, straight + _MAX_BEND)
        self.bends[at] = straight, sign
        return axis, sign

    def _sole_normal(self, foot: int) -> Array:
        """That of the largest face of its underside, which need not be level as it stands."""
        points = kinematics.ball_bottoms(self.character, self.standing, np.array([foot]))[0, 0]
        points = np.vstack([points, points.mean(axis=0) + UP])
        hull = ConvexHull(points, qhull_options="QJ")
        edges = np.diff(points[hull.simplices], axis=1)
        areas = length(np.cross(edges[:, 0], edges[:, 1])) * (-hull.equations[:, 1] > _LEVEL)
        return -hull.equations[areas.argmax(), :3].round(6) if areas.max() > 1e-5 else UP

    def _place_contacts(self) -> None:
        contacts = []
        for index, joint in enumerate(self.character.joints):
            bones = (limb.roles for limb in self.limbs if index in limb.joints[:-1])
            ends = [index, *(self.index[role] for role in next(bones, ()))]
            for centre, radius in _spheres(joint.body):
                nearest = length(self.rest[ends] - self.rest[index] - centre).argmin()
                contacts.append((index, ends[nearest], centre, radius))
        roles = [limb.roles[1 if limb.is_leg else 2] for limb in self.limbs]
        for at, point in map(self._points.__getitem__, roles):
            if not self.character.joints[at].body.collision_group:  # it has no shape of its own
                contacts.append((at, at, point, _PAD * self.leg_length))
        # An anchor is the joint that the contact lies beside: on a limb, the bone's nearer end.
        self.contact_joints, self.contact_anchors, self._centres, self._radii = (
            np.array(each) for each in zip(*contacts, strict=True)
        )
        # The contact by which each knee and each hand rests on the floor.
        self.supports: dict[str, int] = {}
        places = self.contact_points(self.standing)[0] + self._radii[:, None] * UP
        for limb, role in zip(self.limbs, roles, strict=True):
            reaches = length(places - limb.points[1])
            order = (reaches if role.endswith("knee") else -reaches) - self._radii
            is_own = self.contact_joints == self.index[role]
            self.supports[role] = int(np.where(is_own, order, np.inf).argmin())

    @property
    def trunk_lean(self) -> float:
        """Of the line from hips to shoulders."""
        back, up, _ = (self.middle("shoulder") - self.middle("hip")) * (-1, 1, 1)
        return float(np.nan_to_num(np.arctan2(back, up)))

    @cached_property
    def sole(self) -> Array:
        """(8, 3) the corners of its right foot, from the ankle, in the axes of a person's foot."""
        marks = self.landmarks(self.standing)
        turn = rotation.facing(marks["right_ankle.up"], marks["right_ankle.right"])
        return rotation.unrotate(
            turn, self.sole_corners(self.standing)[0, 0] - marks["right_ankle"]
        )

    def middle(self, part: str) -> Array:
        """(3,) between the left and right `part` as it stands, from the root."""
        rows = [LIMB_ROLES.index(f"{side}_{part}") for side in SIDES]
        return self.limb_points(self.standing)[0, rows].mean(axis=0)

    def forward(self, poses: Array) -> Kinematics:
        return kinematics.forward(self.character, poses)

    def limb_points(self, state: Kinematics) -> Array:
        """(frames, limb roles, 3) in the world. NaN for a limb that it lacks."""
        missing = 0, np.full(3, np.nan)
        joints, points = zip(*(self._points.get(role, missing) for role in LIMB_ROLES), strict=True)
        turned = rotation.rotate(state.joint_rotations[:, joints], np.array(points))
        return turned + state.joint_positions[:, joints]

    def landmarks(self, state: Kinematics) -> dict[str, Array]:
        """(frames, 3) each limb role's place and each aim, in the world. A head that it lacks goes
        with its chest, and an arm that it lacks hangs down from the root."""
        turns = state.joint_rotations
        marks = {name: rotation.rotate(turns[:, at], own) for name, (at, own) in self.aims.items()}
        up, right = marks["chest.up"], marks["chest.right"]
        marks = {"neck.up": up, "neck.right": right} | marks
        for at, point in enumerate(self.limb_points(state).swapaxes(0, 1)):
            hanging = state.pose[:, :3] - at % 3 * 0.01 * up
            marks[LIMB_ROLES[at]] = point if LIMB_ROLES[at] in self.index else hanging
        return {f"{limb[1]}.axis": right for limb in LIMBS} | marks

    def contact_points(self, state: Kinematics) -> Array:
        """(frames, contacts, 3) the lowest point of each."""
        centres = rotation.rotate(state.joint_rotations[:, self.contact_joints], self._centres)
        return centres + state.joint_positions[:, self.contact_joints] - self._radii[:, None] * UP

    def sole_corners(self, state: Kinematics) -> Array:
        """(frames, 2, 8, 3) both feet's, in the world."""
        return kinematics.ball_bottoms(self.character, state, np.array(self.feet))

    def columns(self, joint: int) -> slice:
        """Where a pose holds a joint's quaternion or angle."""
        start = self.character.links["pose_start"][joint]
        return slice(start + 3 * (joint == 0), start + self.character.joints[joint].pose_size)

    def hold_in_range(self, poses: Array) -> None:
        """In place: each hinge's angle is held to its limits."""
        angles = poses[:, self.hinge_columns]
        poses[:, self.hinge_columns] = angles.clip(*self.limits[:, self.hinges])

    def set_bend(self, poses: Array, joint: int, bends: Array) -> Array:
        """Of a knee or an elbow, from straight. Returns them as its limits leave them."""
        straight, sign = self.bends[joint]
        angles = (straight + sign * bends).clip(*self.limits[:, joint])
        poses[:, self.columns(joint).start] = angles
        return sign * (angles - straight)


def _spheres(body: Body) -> list[tuple[Array, float]]:
    """Centres, in the joint's frame, and radii of spheres whose hull is the shape, or near it."""
    (radius, half_length, _), balls = body.half_size, np.array(body.balls)
    if body.shape != "box":
        reach = max(half_length - radius, 0)
        balls = np.array([(0, along, 0, radius) for along in np.unique([-reach, reach])])
    centres = rotation.rotate(np.array(body.rotation), balls[:, :3]) + body.offset
    return list(zip(centres, balls[:, 3], strict=True))


def misfit(character: Character) -> str | None:
    """The first way in which the character is not built as DeepMimic's humanoid is, whose limbs
    hang along -Y and bend about Z. It may have any proportions, and further joints."""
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
