"""A character: a tree of joints, each carrying one rigid body. A robot is one with more detail.

A *pose* is the root's position (3) and rotation (4), then each joint's quaternion (spherical) or
angle (revolute), as in DeepMimic's frames. A *velocity* has one number per degree of freedom: the
root's linear (3) and angular (3) velocity in world axes, then each joint's in its child's axes.
"""

import math
from functools import cached_property
from itertools import combinations, product
from typing import Literal

import numpy as np
from pydantic import Field, model_validator

from env.math.trees import chain
from env.spec import Array, Settings

JointKind = Literal["root", "spherical", "revolute", "fixed"]
Shape = Literal["sphere", "capsule", "box", "cylinder"]

# Codes in `Character.links`, for compiled kernels.
ROOT, SPHERICAL, REVOLUTE, FIXED = range(4)
SPHERE, CAPSULE, BOX, CYLINDER, BALLS = range(5)
MAX_BALLS = 8
USUAL_SPEED_LIMIT = 20.0  # rad/s: that of the Unitree G1's slowest hinge
_KINDS = {"root": ROOT, "spherical": SPHERICAL, "revolute": REVOLUTE, "fixed": FIXED}
_SHAPES = {"sphere": SPHERE, "capsule": CAPSULE, "box": BOX, "cylinder": CYLINDER}
_POSE_SIZES = {"root": 7, "spherical": 4, "revolute": 1, "fixed": 0}
_DOF_COUNTS = {"root": 6, "spherical": 3, "revolute": 1, "fixed": 0}

_LINK = np.dtype(
    [
        *((name, "i8") for name in ("parent", "kind", "geometry", "pose_start", "dof_start")),
        *((name, "f8") for name in ("mass", "kp", "kd", "torque_limit")),
        *((name, "f8", 3) for name in ("offset", "body_offset", "half_size", "inertia")),
        # A revolute joint has one of these, and the other is 0.
        *((name, "f8", 3) for name in ("axis", "slide")),
        *((name, "f8", 4) for name in ("rotation", "body_rotation")),
        ("ball_count", "i8"),
        ("balls", "f8", (MAX_BALLS, 4)),  # as `Body.balls`; spare rows repeat the first
    ]
)


Ball = tuple[float, float, float, float]  # a centre, then a radius
Color = tuple[float, float, float, float]  # red, green, blue and opacity, from 0 to 1


class Solid(Settings):
    """A shape, placed in its joint's frame."""

    shape: Shape
    size: tuple[float, float, float]
    """Box: extents. Sphere: diameter. Capsule, cylinder: diameter, then straight part along Y."""
    offset: tuple[float, float, float] = (0.0, 0.0, 0.0)
    rotation: tuple[float, float, float, float] = (1.0, 0.0, 0.0, 0.0)

    @property
    def half_size(self) -> tuple[float, float, float]:
        """Half extents of the bounding box, in the body's own axes."""
        x, y, z = (0.5 * length for length in self.size)
        return {
            "sphere": (x, x, x),
            "capsule": (x, x + y, x),
            "cylinder": (x, y, x),
            "box": (x, y, z),
        }[self.shape]


class Parts(Settings):
    """What a robot's link has in place of one shape."""

    inertia: tuple[float, float, float]
    balls: tuple[Ball, ...] = Field(min_length=1, max_length=MAX_BALLS)
    """With which it meets the ground, in the body's frame."""
    solids: tuple[Solid, ...] = ()
    """With which it meets other links."""
    mesh: str = ""
    """How it looks, in the body's frame, as `env.formats.meshes.pack_mesh` gives it."""
    colors: tuple[tuple[int, Color], ...] = ()
    """So many of its triangles have this colour, and so on in turn. Unset: all the body's."""


class Body(Solid):
    """A solid with mass. Its origin is its centre of mass, and its axes are the principal ones."""

    mass: float = Field(gt=0)
    collision_group: int = -1
    """0 meets nothing, -1 everything, any other the ground and its own group."""
    falls_on_contact: bool = False
    color: Color = (0.0, 0.0, 0.0, 1.0)
    parts: Parts | None = None
    """Where set, the shape only bounds them."""

    @property
    def balls(self) -> tuple[Ball, ...]:
        """Those that may touch the ground: a plain shape's are its bounding box's corners."""
        if self.parts:
            return self.parts.balls
        x, y, z = self.half_size
        return tuple((i * x, j * y, k * z, 0.0) for k, j, i in product((-1, 1), repeat=3))

    @property
    def inertia(self) -> tuple[float, float, float]:
        """Principal moments, kg m^2. A capsule has its bounding box's, as in DeepMimic."""
        if self.parts:
            return self.parts.inertia
        x, y, z = (self.mass * half**2 for half in self.half_size)
        if self.shape == "sphere":
            return 0.4 * x, 0.4 * x, 0.4 * x
        if self.shape == "cylinder":
            return x / 4 + y / 3, x / 2, x / 4 + y / 3
        return (y + z) / 3, (x + z) / 3, (x + y) / 3


class Joint(Settings):
    """A joint, placed in its parent's frame."""

    name: str
    kind: JointKind
    parent: int
    body: Body
    offset: tuple[float, float, float] = (0.0, 0.0, 0.0)
    rotation: tuple[float, float, float, float] = (1.0, 0.0, 0.0, 0.0)
    limits: tuple[float, float] | None = None
    """Radians; revolute joints only."""
    torque_limit: float | None = None
    """N m, on the torque's norm."""
    kp: float = 0.0
    kd: float = 0.0
    is_end_effector: bool = False
    reward_weight: float = 1.0
    # Only a robot's joints differ from these.
    axis: tuple[float, float, float] = (0.0, 0.0, 1.0)
    """A revolute joint's, in its own frame."""
    slides: bool = False
    """It moves along that axis instead. Its radians are then metres, and its N m newtons."""
    torque_range: tuple[float, float] | None = None
    """Of a motor that is weaker one way. `torque_limit` is then that of its stronger way."""
    speed_limit: float = USUAL_SPEED_LIMIT  # rad/s
    stiffness: float = 0.0  # N m/rad, of a spring beside the motor
    spring_angle: float = 0.0  # at which that is at rest
    armature: float = 0.0  # kg m^2
    damping: float = 0.0  # N m s, beside the motor's
    friction: float = 0.0  # N m

    @property
    def pose_size(self) -> int:
        return _POSE_SIZES[self.kind]

    @property
    def dof_count(self) -> int:
        return _DOF_COUNTS[self.kind]


class Robot(Settings):
    """What a character that was read from MJCF or URDF has beside its joints.

    Its joints are all revolute or fixed, in the model's order, and named for the bodies that they
    carry. Every frame is the model's own, turned to have Y up.
    """

    mjcf: str
    """The user's model, whole in one text: with a floor and servos, and without its looks."""
    hinge_names: tuple[str, ...]
    default_angles: tuple[float, ...]
    bodies: tuple[int, ...]
    """The joint that carries each of the model's bodies. One with several hinges is a chain."""
    origins: tuple[tuple[float, float, float], ...]
    """By joint: the origin of the model's body, which need not lie on its hinge."""
    torso: int
    feet: tuple[int, ...]
    pairs: tuple[tuple[int, int], ...]
    """The joints whose solids can meet."""
    friction: float
    """Between the feet and the floor."""
    gravity: tuple[float, float, float] = (0.0, -9.8, 0.0)
    passive: tuple[int, ...] = ()
    """The hinges, counted as in `hinge_names`, that have no motor and so get no action."""
    beyond_simd: str = ""
    """A part that only MuJoCo can simulate."""
    assumptions: tuple[str, ...] = ()


class Character(Settings):
    """Joints in an order that puts parents first; joint 0 is the free root."""

    joints: tuple[Joint, ...]
    robot: Robot | None = None

    @model_validator(mode="after")
    def _robot_fits_the_joints(self) -> "Character":
        """Compiled kernels trust these indices."""
        if robot := self.robot:
            indices = {robot.torso, *robot.feet, *robot.bodies}.union(*robot.pairs)
            hinges = sum(joint.kind == "revolute" for joint in self.joints)
            sizes = {len(robot.hinge_names), len(robot.default_angles), self.dof_count - 6, hinges}
            is_inside = indices <= set(range(len(self.joints)))
            if len(sizes) > 1 or len(robot.origins) != len(self.joints) or not is_inside:
                raise ValueError("the robot does not fit its joints")
        return self

    @property
    def has_servos(self) -> bool:
        """Whether its motors are plain PD with implicit damping, in place of stable PD."""
        return self.robot is not None

    @property
    def own_physics(self) -> dict[str, object]:
        """The physics keys that its own model sets, if it has one. That model is then its judge."""
        robot = self.robot
        return (
            {"engine": "mujoco", "friction": robot.friction, "gravity": robot.gravity}
            if robot
            else {}
        )

    @property
    def has_meshes(self) -> bool:
        """Whether its bodies are drawn as meshes with their own colours, and not as shapes."""
        return any(joint.body.parts for joint in self.joints)

    @property
    def up_axis(self) -> Literal["y", "z"]:
        """That of its own files, and so of messages about them. In here, Y is always up."""
        return "z" if self.robot else "y"

    @property
    def assumptions(self) -> tuple[str, ...]:
        """What its files left open, and how each was settled."""
        return self.robot.assumptions if self.robot else ()

    @property
    def guesses(self) -> list[str]:
        """Those of the `assumptions` that make up a figure of a motor."""
        return [note for note in self.assumptions if "derived" in note]

    @property
    def bodies(self) -> tuple[int, ...]:
        """The joint that carries each body of its own file. A body may have a chain of hinges."""
        return self.robot.bodies if self.robot else tuple(range(len(self.joints)))

    @cached_property
    def origins(self) -> Array:
        """(joints, 3) where its own file has each body's origin, in the joint's frame."""
        return np.array(self.robot.origins) if self.robot else np.zeros((len(self.joints), 3))

    @cached_property
    def hinges(self) -> list[Joint]:
        return [joint for joint in self.joints if joint.kind == "revolute"]

    @property
    def hinge_names(self) -> tuple[str, ...]:
        """As its own file has them, where a hinge and its body may have different names."""
        return self.robot.hinge_names if self.robot else tuple(each.name for each in self.hinges)

    @property
    def default_angles(self) -> tuple[float, ...]:
        """By hinge: the pose that it stands in when it is switched on."""
        return self.robot.default_angles if self.robot else (0.0,) * len(self.hinges)

    @cached_property
    def driven_hinges(self) -> Array:
        """Those of `hinges` that a policy has an action for."""
        return np.setdiff1d(np.arange(len(self.hinges)), self.robot.passive if self.robot else ())

    @cached_property
    def hinge_limits(self) -> Array:
        """(2, hinges) the lowest and the highest angles."""
        return np.array([joint.limits or (-np.inf, np.inf) for joint in self.hinges]).T

    @cached_property
    def names(self) -> list[str]:
        return [joint.name for joint in self.joints]

    @cached_property
    def pose_size(self) -> int:
        return sum(joint.pose_size for joint in self.joints)

    @cached_property
    def dof_count(self) -> int:
        return sum(joint.dof_count for joint in self.joints)

    @cached_property
    def dof_joints(self) -> Array:
        """(dofs,) the joint that each degree of freedom belongs to."""
        return np.repeat(np.arange(len(self.joints)), [joint.dof_count for joint in self.joints])

    @cached_property
    def end_effectors(self) -> Array:
        return np.flatnonzero([joint.is_end_effector for joint in self.joints])

    @cached_property
    def links(self) -> Array:
        """(joints,) records of every figure that kernels need, with each joint's start indices."""
        rows = []
        pose_start = dof_start = 0
        for joint in self.joints:
            body = joint.body
            limit = math.inf if joint.torque_limit is None else joint.torque_limit
            geometry, balls = BALLS if body.parts else _SHAPES[body.shape], body.balls
            axis, slide = ((0, 0, 0), joint.axis) if joint.slides else (joint.axis, (0, 0, 0))
            rows.append((
                joint.parent, _KINDS[joint.kind], geometry, pose_start, dof_start,
                body.mass, joint.kp, joint.kd, limit,
                joint.offset, body.offset, body.half_size, body.inertia, axis, slide,
                joint.rotation, body.rotation,
                len(balls), [*balls, *[balls[0]] * (MAX_BALLS - len(balls))],
            ))  # fmt: skip
            pose_start += joint.pose_size
            dof_start += joint.dof_count
        return np.array(rows, dtype=_LINK)

    @cached_property
    def quaternion_columns(self) -> Array:
        """(quaternions, 4) where a pose holds its quaternions, the root's first."""
        starts = self.links["pose_start"][self.links["kind"] == SPHERICAL]
        return np.append(3, starts)[:, None] + np.arange(4)

    def rest_pose(self) -> Array:
        """(pose,) every joint at zero, the root at the origin."""
        pose = np.zeros(self.pose_size)
        pose[self.quaternion_columns[:, 0]] = 1.0
        return pose

    def default_pose(self) -> Array:
        """(pose,) likewise, but with each hinge at its default angle."""
        pose = self.rest_pose()
        pose[self.links["pose_start"][self.links["kind"] == REVOLUTE]] = self.default_angles
        return pose

    def can_collide(self, a: int, b: int) -> bool:
        """DeepMimic's rule for two bodies: groups match, and neither is the other's parent."""
        groups = self.joints[a].body.collision_group, self.joints[b].body.collision_group
        related = self.joints[a].parent == b or self.joints[b].parent == a
        return not related and 0 not in groups and (-1 in groups or groups[0] == groups[1])

    def colliding_pairs(self, spare_ancestors: bool = False) -> list[tuple[int, int]]:
        """The bodies that can meet, the lower index first: those that its model lists, or else by
        DeepMimic's rule. That may also `spare_ancestors`: all that a body hangs from."""
        if self.robot:
            return list(self.robot.pairs)
        ancestors = [chain(self.links["parent"], joint) for joint in range(len(self.joints))]
        return [
            (a, b)
            for a, b in combinations(range(len(ancestors)), 2)
            if self.can_collide(a, b) and not (spare_ancestors and a in ancestors[b])
        ]

    def __eq__(self, other: object) -> bool:
        # Pydantic's own comparison would also look at the cached arrays.
        is_alike = isinstance(other, Character) and self.joints == other.joints
        return is_alike and self.robot == getattr(other, "robot", None)

    def __hash__(self) -> int:
        return hash(self.joints)
