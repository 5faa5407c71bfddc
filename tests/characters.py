"""Characters and states that tests make for themselves."""

import json

import numpy as np
from scipy.spatial.transform import Rotation

from env.character import kinematics
from env.character.model import Body, Character, Joint
from kinemimic.config import resources


def odd_creature(seed=0):
    """Every joint kind and shape, rotated frames, and an order that is not depth first."""
    rng = np.random.default_rng(seed)
    parts = [
        ("root", -1, "capsule"),
        ("spherical", 0, "box"),
        ("revolute", 0, "cylinder"),
        ("spherical", 1, "capsule"),
        ("fixed", 2, "sphere"),
        ("revolute", 4, "box"),
    ]

    def placement(reach):
        turn = Rotation.random(None, rng).as_quat(scalar_first=True)
        return {"offset": rng.uniform(-reach, reach, 3).tolist(), "rotation": turn.tolist()}

    joints = [
        Joint(
            name=f"part{index}",
            kind=kind,
            parent=parent,
            kp=200.0 * (index > 0),
            kd=20.0 * (index > 0),
            body=Body(
                shape=shape,
                size=rng.uniform(0.08, 0.2, 3).tolist(),
                mass=rng.uniform(1, 5),
                collision_group=index + 1,  # meets only the ground
                **placement(0.1),
            ),
            **(placement(0.4) if index else {}),
        )
        for index, (kind, parent, shape) in enumerate(parts)
    ]
    return Character(joints=tuple(joints))


def scaled_humanoid(scale):
    """The content of its character file."""
    content = json.loads(resources.find("data/characters/humanoid3d.txt").read_text())
    for entry in (*content["Skeleton"]["Joints"], *content["BodyDefs"]):
        for key in entry.keys() & {"AttachX", "AttachY", "AttachZ", "Param0", "Param1", "Param2"}:
            entry[key] *= scale
    return content


def random_states(character, count, seed=0, spread=0.3, height=3.0):
    rng = np.random.default_rng(seed)
    change = rng.normal(0, spread, (count, character.dof_count))
    change[:, 1] += height
    change[:, 3:6] = rng.normal(0, 1.5, (count, 3))
    for joint, link in zip(character.joints, character.links, strict=True):
        if joint.limits:
            change[:, link["dof_start"]] += np.mean(joint.limits)
    pose = kinematics.displace(character, np.tile(character.rest_pose(), (count, 1)), change)
    return pose, rng.normal(0, 1, (count, character.dof_count))
