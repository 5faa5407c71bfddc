"""Forward kinematics and arithmetic on poses, for a whole batch at once."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from env.character.model import BALLS, BOX, CAPSULE, REVOLUTE, ROOT, SPHERE, SPHERICAL, Character
from env.compiling import inline, kernel, stage
from env.math import lanes, rotation
from env.math import vectors as v
from env.math.lanes import Index
from env.spec import Array

# Columns of one link's row of world-frame results.
JOINT_POSITION, JOINT_ROTATION, JOINT_VELOCITY = 0, 3, 7
BODY_POSITION, BODY_ROTATION, BODY_VELOCITY = 10, 13, 17
ANGULAR_VELOCITY, CLEARANCE, ROW_SIZE = 20, 23, 24


class States(NamedTuple):
    """`Kinematics` as kernels take it."""

    pose: Array
    velocity: Array
    rows: Array
    com: Array
    spin: Array

    @classmethod
    def on_lanes(cls, character: Character, count: int) -> States:
        shapes = (character.pose_size,), (character.dof_count,), (len(character.joints), ROW_SIZE)
        return cls(*(lanes.batch(count, *shape) for shape in (*shapes, (6,), (3,))))


class _Columns:
    """An attribute of `Kinematics` that is an (n, joints, width) view of its rows."""

    def __init__(self, start: int, width: int) -> None:
        self._columns = slice(start, start + width)

    def __get__(self, state: Kinematics, owner: type) -> Array:
        return state.rows[:, :, self._columns]


@dataclass(frozen=True)
class Kinematics:
    """A batch of character states, with every link's place and velocity in world axes."""

    pose: Array  # (n, pose)
    velocity: Array  # (n, dofs)
    rows: Array  # (n, joints, ROW_SIZE)
    com: Array  # (n, 6) the centre of mass's position, then its velocity
    spin: Array  # (n, 3) angular momentum about the centre of mass, over the mass: m^2/s

    per_character = States._fields
    joint_positions = _Columns(JOINT_POSITION, 3)
    joint_rotations = _Columns(JOINT_ROTATION, 4)
    body_positions = _Columns(BODY_POSITION, 3)
    body_rotations = _Columns(BODY_ROTATION, 4)
    body_velocities = _Columns(BODY_VELOCITY, 3)
    angular_velocities = _Columns(ANGULAR_VELOCITY, 3)

    @classmethod
    def empty(cls, character: Character, count: int) -> Kinematics:
        """For a kernel to fill."""
        widths = character.pose_size, character.dof_count, 6, 3
        pose, velocity, com, spin = (np.empty((count, width)) for width in widths)
        return cls(pose, velocity, np.empty((count, len(character.joints), ROW_SIZE)), com, spin)

    @property
    def arrays(self) -> States:
        return States(self.pose, self.velocity, self.rows, self.com, self.spin)

    @property
    def clearances(self) -> Array:
        """(n, joints) the height of each shape's lowest point; negative under the floor."""
        return self.rows[:, :, CLEARANCE]

    def move(self, ways: Array) -> Kinematics:
        """Shift each character by (n, 3), in place. Clearances stay."""
        root, centre = self.pose[:, None, :3], self.com[:, None, :3]
        for places in root, centre, self.joint_positions, self.body_positions:
            places += ways[:, None]
        return self

    def __getitem__(self, ids: Array | slice) -> Kinematics:
        return Kinematics(
            self.pose[ids], self.velocity[ids], self.rows[ids], self.com[ids], self.spin[ids]
        )

    def __setitem__(self, ids: Array, other: Kinematics) -> None:
        self.pose[ids], self.velocity[ids] = other.pose, other.velocity
        self.rows[ids], self.com[ids], self.spin[ids] = other.rows, other.com, other.spin


def forward(character: Character, pose: Array, velocity: Array | None = None) -> Kinematics:
    """Place every link, given (n, pose) and (n, dofs); at rest if there is no velocity."""
    count = len(pose)
    pose = checked(pose, count, character.pose_size)
    if velocity is None:
        velocity = np.zeros((count, character.dof_count))
    velocity = checked(velocity, count, character.dof_count)
    rows, com = np.empty((count, len(character.joints), ROW_SIZE)), np.empty((count, 6))
    state = Kinematics(pose, velocity, rows, com, np.empty((count, 3)))
    _forward(character.links, state.arrays)
    return state


def standing_height(character: Character) -> float:
    """Metres: the length of its legs, at rest."""
    rest = forward(character, character.rest_pose()[None])
    floor = rest.clearances.min()
    return hip_height(-floor, rest.com[0, 1] - floor)


def hip_height(root: float, centre: float) -> float:
    """From the heights of the root and of the centre of mass. The root is at the hips, unless its
    frame lies near the floor, where a CAD export may leave it."""
    return float(root if root > centre / 2 else centre)


def ball_bottoms(character: Character, state: Kinematics, joints: Array) -> Array:
    """(n, joints, MAX_BALLS, 3) the lowest point of each of those bodies' balls."""
    balls = character.links["balls"][joints]
    turned = rotation.rotate(state.body_rotations[:, joints, None], balls[..., :3])
    return turned + state.body_positions[:, joints, None] - balls[..., 3:] * (0, 1, 0)


def difference(character: Character, start: Array, end: Array) -> Array:
    """(n, dofs) the velocity that takes (n, pose) `start` to `end` in unit time."""
    shape = len(start), character.pose_size
    change = np.empty((len(start), character.dof_count))
    _difference(character.links, checked(start, *shape), checked(end, *shape), change)
    return change


def displace(character: Character, pose: Array, change: Array) -> Array:
    """(n, pose) moved by (n, dofs): the inverse of `difference`."""
    pose = checked(pose, len(pose), character.pose_size)
    moved = np.empty_like(pose)
    _displace(character.links, pose, checked(change, len(pose), character.dof_count), moved)
    return moved


def checked(values: Array, rows: int, columns: int) -> Array:
    """Kernels do not check bounds, and would be compiled again for each memory layout."""
    if values.shape != (rows, columns):
        raise ValueError(f"expected an array of shape {(rows, columns)}, got {values.shape}")
    return np.ascontiguousarray(values, dtype=np.float64)


@inline
def depth(link: Array, rotation: v.Quaternion) -> float:
    """How far a shape reaches below its centre."""
    geometry, half = link["geometry"], v.vector_at(link["half_size"], 0)
    if geometry == SPHERE:
        return half[0]
    up = v.rotate(v.conjugate(rotation), (0.0, 1.0, 0.0))
    if geometry == BALLS:
        deepest, balls = -math.inf, link["balls"]
        for i in range(link["ball_count"]):
            deepest = max(deepest, balls[i, 3] - v.dot(up, v.vector_at(balls[i], 0)))
        return deepest
    if geometry == CAPSULE:
        return half[0] + abs(up[1]) * (half[1] - half[0])
    if geometry == BOX:
        return abs(up[0]) * half[0] + abs(up[1]) * half[1] + abs(up[2]) * half[2]
    return abs(up[1]) * half[1] + v.length((up[0], 0.0, up[2])) * half[0]


@stage
def place_links(links: Array, pose: Array, velocity: Array, rows: Array) -> None:
    """Fill one character's (joints, ROW_SIZE) rows."""
    for j in range(len(links)):
        link, row = links[j], rows[j]
        if link.kind == ROOT:
            position, rotation = v.vector_at(pose, 0), v.quaternion_at(pose, 3)
            linear, angular = v.vector_at(velocity, 0), v.vector_at(velocity, 3)
        else:
            parent = rows[link.parent]
            rotation = v.quaternion_at(parent, JOINT_ROTATION)
            angular = v.vector_at(parent, ANGULAR_VELOCITY)
            arm = v.rotate(rotation, v.vector_at(link.offset, 0))
            position = v.add(v.vector_at(parent, JOINT_POSITION), arm)
            linear = v.add(v.vector_at(parent, JOINT_VELOCITY), v.cross(angular, arm))
            if link.rotation[0] != 1:
                rotation = v.multiply(rotation, v.quaternion_at(link.rotation, 0))
            if link.kind == SPHERICAL:
                rotation = v.multiply(rotation, v.quaternion_at(pose, link.pose_start))
                angular = v.add(angular, v.rotate(rotation, v.vector_at(velocity, link.dof_start)))
            elif v.vector_at(link.slide, 0) != (0.0, 0.0, 0.0):
                way = v.rotate(rotation, v.vector_at(link.slide, 0))
                arm = v.scale(way, pose[link.pose_start])
                speed = v.add(v.cross(angular, arm), v.scale(way, velocity[link.dof_start]))
                position, linear = v.add(position, arm), v.add(linear, speed)
            elif link.kind == REVOLUTE:
                axis = v.vector_at(link.axis, 0)
                rotation = v.multiply(rotation, v.from_rotvec(v.scale(axis, pose[link.pose_start])))
                spin = v.scale(axis, velocity[link.dof_start])
                angular = v.add(angular, v.rotate(rotation, spin))
        arm = v.rotate(rotation, v.vector_at(link.body_offset, 0))
        centre = v.add(position, arm)
        body_rotation = rotation
        if link.body_rotation[0] != 1:
            body_rotation = v.multiply(rotation, v.quaternion_at(link.body_rotation, 0))
        v.put(row, JOINT_POSITION, position)
        v.put(row, JOINT_ROTATION, rotation)
        v.put(row, JOINT_VELOCITY, linear)
        v.put(row, BODY_POSITION, centre)
        v.put(row, BODY_ROTATION, body_rotation)
        v.put(row, BODY_VELOCITY, v.add(linear, v.cross(angular, arm)))
        v.put(row, ANGULAR_VELOCITY, angular)
        row[CLEARANCE] = centre[1] - depth(link, body_rotation)


@inline
def centre_of_mass(links: Array, rows: Array) -> tuple[v.Vector, v.Vector, float]:
    """Its position and velocity, and the mass."""
    moment = momentum = (0.0, 0.0, 0.0)
    mass = 0.0
    for j in range(len(links)):
        mass += links[j].mass
        moment = v.add(moment, v.scale(v.vector_at(rows[j], BODY_POSITION), links[j].mass))
        momentum = v.add(momentum, v.scale(v.vector_at(rows[j], BODY_VELOCITY), links[j].mass))
    return v.scale(moment, 1 / mass), v.scale(momentum, 1 / mass), mass


@stage
def complete(n: Index, links: Array, states: States) -> None:
    """Fill in all that follows from the pose and velocity."""
    rows = states.rows[n]
    place_links(links, states.pose[n], states.velocity[n], rows)
    centre, speed, mass = centre_of_mass(links, rows)
    v.put(states.com[n], 0, centre + speed)
    momentum = (0.0, 0.0, 0.0)
    for j in range(len(links)):
        link, row = links[j], rows[j]
        arm = v.subtract(v.vector_at(row, BODY_POSITION), centre)
        orbit = v.scale(v.cross(arm, v.vector_at(row, BODY_VELOCITY)), link.mass)
        own = v.apply_inertia(
            v.vector_at(link.inertia, 0),
            v.quaternion_at(row, BODY_ROTATION),
            v.vector_at(row, ANGULAR_VELOCITY),
        )
        momentum = v.add(momentum, v.add(orbit, own))
    v.put(states.spin[n], 0, v.scale(momentum, 1 / mass))


@inline
def root_turn(start: Array, end: Array) -> v.Vector:
    """The rotation vector, in world axes, from one pose's root to another's."""
    return v.to_rotvec(v.multiply(v.quaternion_at(end, 3), v.conjugate(v.quaternion_at(start, 3))))


@stage
def subtract_poses(links: Array, start: Array, end: Array, change: Array) -> None:
    """`difference` for one character."""
    v.put(change, 0, v.apart(end, start, 0) + root_turn(start, end))
    for link in links:
        at = link.pose_start
        if link.kind == SPHERICAL:
            turn = v.multiply(v.conjugate(v.quaternion_at(start, at)), v.quaternion_at(end, at))
            v.put(change, link.dof_start, v.to_rotvec(turn))
        elif link.kind == REVOLUTE:
            change[link.dof_start] = end[at] - start[at]


@stage
def move_pose(links: Array, pose: Array, change: Array, share: float, moved: Array) -> None:
    """`displace` for one character, by a `share` of the change. `moved` may be `pose`."""
    v.put(moved, 0, v.add(v.vector_at(pose, 0), v.scale(v.vector_at(change, 0), share)))
    turn = v.from_rotvec(v.scale(v.vector_at(change, 3), share))
    v.put(moved, 3, v.multiply(turn, v.quaternion_at(pose, 3)))
    for link in links:
        at = link.pose_start
        if link.kind == SPHERICAL:
            turn = v.from_rotvec(v.scale(v.vector_at(change, link.dof_start), share))
            v.put(moved, at, v.multiply(v.quaternion_at(pose, at), turn))
        elif link.kind == REVOLUTE:
            moved[at] = pose[at] + share * change[link.dof_start]


@kernel
def _forward(links: Array, states: States) -> None:
    for n in range(len(states.pose)):
        complete(n, links, states)


@kernel
def _difference(links: Array, starts: Array, ends: Array, changes: Array) -> None:
    for n in range(len(starts)):
        subtract_poses(links, starts[n], ends[n], changes[n])


@kernel
def _displace(links: Array, poses: Array, changes: Array, results: Array) -> None:
    for n in range(len(poses)):
        move_pose(links, poses[n], changes[n], 1.0, results[n])
