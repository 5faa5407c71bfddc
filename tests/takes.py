"""Synthetic BVH takes: a humanoid clip played on a MotionBuilder-style rig, written many ways."""

import warnings
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from env.character import kinematics
from env.motion.clips import Motions

# Name, parent, offset in metres (facing X, arms down), and the humanoid joint it turns with.
_TRUNK = [
    ("Hips", None, (0, 0, 0), "root"),
    ("Spine", "Hips", (-0.01, 0.1, 0), "root"),
    ("Spine1", "Spine", (0.01, 0.15, 0), "chest"),
    ("Neck", "Spine1", (0, 0.25, 0), "neck"),
    ("Head", "Neck", (0.02, 0.1, 0), "neck"),
]
_SIDE = [
    ("{}Shoulder", "Spine1", (0, 0.2, 0.02), "chest"),
    ("{}Arm", "{}Shoulder", (-0.02, 0.03, 0.17), "{}_shoulder"),
    ("{}ForeArm", "{}Arm", (0, -0.3, 0), "{}_elbow"),
    ("{}Hand", "{}ForeArm", (0, -0.25, 0), "{}_wrist"),
    ("{}UpLeg", "Hips", (0, 0, 0.09), "{}_hip"),
    ("{}Leg", "{}UpLeg", (0, -0.43, 0), "{}_knee"),
    ("{}Foot", "{}Leg", (0, -0.401416, 0), "{}_ankle"),
    ("{}ToeBase", "{}Foot", (0.12, -0.04, 0), "{}_ankle"),
]
RIG = _TRUNK + [
    (name.format(side), parent.format(side), (x, y, sign * z), driver.format(side.lower()))
    for side, sign in (("Right", 1), ("Left", -1))
    for name, parent, (x, y, z), driver in _SIDE
]
ORDERS = ["XYZ", "XZY", "YXZ", "YZX", "ZXY", "ZYX"]


@dataclass
class Style:
    """Ways to write one motion."""

    rate: float = 60
    scale: float = 100
    world: Rotation = field(default_factory=Rotation.identity)
    orders: dict = field(default_factory=dict)  # by joint; ZXY for the rest
    rest: dict = field(default_factory=dict)  # by joint: how its bone is turned in the rest pose
    rename: object = str
    six_channels: bool = False
    root_offset: tuple = (0, 0, 0)
    space: str = " "
    newline: str = "\n"
    rig: list = field(default_factory=lambda: RIG)


def play(humanoid, clip, seconds, rate=60):
    times = np.arange(round(seconds * rate) + 1) / rate
    return Motions(humanoid, [clip]).sample(np.zeros(len(times), dtype=int), times)[0]


def without(name, rig=RIG):
    """The rig with one joint gone, and its children joined to its parent."""
    _, above, gap, _ = next(joint for joint in rig if joint[0] == name)
    return [
        (each, above, np.add(gap, offset), driver) if parent == name else joint
        for joint in rig
        for each, parent, offset, driver in [joint]
        if each != name
    ]


def write_take(path, humanoid, poses, style=None):
    """Writes the take, and returns where each joint truly is, in the file's units and axes."""
    style = style or Style()
    quaternions = kinematics.forward(humanoid, poses).joint_rotations
    lines, columns, positions = ["HIERARCHY"], [], {}

    def add(joint, parent_world, parent_rest):
        name, parent, offset, driver = joint
        rest = style.rest.get(name, Rotation.identity())
        turn = Rotation.from_quat(quaternions[:, humanoid.names.index(driver)], scalar_first=True)
        world = style.world * turn * rest.inv()
        offset = parent_rest.apply(np.multiply(offset, style.scale, dtype=float))
        if parent is None:
            shift = positions[name] = style.world.apply(poses[:, :3] * style.scale)
            offset = style.root_offset
        else:
            shift = np.tile(offset, (len(poses), 1))
            positions[name] = positions[parent] + parent_world.apply(offset)
        order = style.orders.get(name, "ZXY")
        channels = [f"{axis}rotation" for axis in order]
        if parent is None or style.six_channels:
            channels = ["Xposition", "Yposition", "Zposition", *channels]
            columns.append(shift)
        with warnings.catch_warnings(action="ignore"):
            columns.append((parent_world.inv() * world).as_euler(order, degrees=True))
        lines.extend([f"{'JOINT' if parent else 'ROOT'} {style.rename(name)}", "{"])
        lines.append(style.space.join(["OFFSET", *(f"{value:.9g}" for value in offset)]))
        lines.append(style.space.join(["CHANNELS", str(len(channels)), *channels]))
        children = [each for each in style.rig if each[1] == name]
        for child in children:
            add(child, world, rest)
        if not children:
            tip = rest.apply(np.array([0.03, -0.01, 0]) * style.scale)
            lines.extend(["End Site", "{", "OFFSET {:.9g} {:.9g} {:.9g}".format(*tip), "}"])
        lines.append("}")

    add(style.rig[0], Rotation.identity(), Rotation.identity())
    lines += ["MOTION", f"Frames: {len(poses)}", f"Frame Time: {1 / style.rate:.9f}"]
    lines += [style.space.join(f"{value:.8g}" for value in row) for row in np.hstack(columns)]
    path.write_bytes((style.newline.join(lines) + style.newline).encode())
    return positions


def gaps(humanoid, a, b):
    """(frames, joints) metres between two sets of poses."""
    joints = [kinematics.forward(humanoid, poses).joint_positions for poses in (a, b)]
    return np.linalg.norm(joints[0] - joints[1], axis=2)


def repair(imported, kind):
    return next((each.message for each in imported.repairs if each.kind == kind), None)


def standing(humanoid, frames=60):
    poses = np.tile(humanoid.rest_pose(), (frames, 1))
    poses[:, 1] = 0.8814
    return poses
