"""A character as URDF, for PyBullet. Links are named by index, so users' names stay out."""

import warnings
from collections.abc import Iterable
from xml.etree import ElementTree

import numpy as np
from scipy.spatial.transform import Rotation

from env.character.model import Body, Character
from env.math import rotation
from env.spec import Array


def inertial_rotation(body: Body) -> Array:
    """The rotation, in its joint's frame, of a body's URDF shape and inertial frame."""
    own = np.array(body.rotation)
    lies_along_z = body.shape in ("capsule", "cylinder")  # in URDF
    return rotation.multiply(own, rotation.Z_TO_Y) if lies_along_z else own


def to_urdf(character: Character) -> bytes:
    robot = ElementTree.Element("robot", name="character")
    for index, joint in enumerate(character.joints):
        _add_link(robot, index, joint.body)
    for index, joint in enumerate(character.joints[1:], start=1):
        kind = "continuous" if joint.kind == "revolute" and not joint.limits else joint.kind
        element = _add(robot, "joint", name=f"joint{index}", type=kind)
        _add(element, "parent", link=f"link{joint.parent}")
        _add(element, "child", link=f"link{index}")
        _add_origin(element, joint.offset, np.array(joint.rotation))
        _add(element, "axis", xyz="0 0 1")
        if joint.limits:
            lower, upper = joint.limits
            _add(element, "limit", lower=lower, upper=upper, effort=0, velocity=0)
    ElementTree.indent(robot)  # PyBullet breaks a line after 8,191 bytes, even within a number
    return ElementTree.tostring(robot)


def _add_link(robot: ElementTree.Element, index: int, body: Body) -> None:
    link = _add(robot, "link", name=f"link{index}")
    inertial, collision = _add(link, "inertial"), _add(link, "collision")
    for element in (inertial, collision):
        _add_origin(element, body.offset, inertial_rotation(body))
    _add(inertial, "mass", value=body.mass)
    x, y, z = body.inertia
    geometry = _add(collision, "geometry")
    if body.shape == "box":
        _add(geometry, "box", size=_words(body.size))
    elif body.shape == "sphere":
        _add(geometry, "sphere", radius=body.size[0] / 2)
    else:
        _add(geometry, body.shape, radius=body.size[0] / 2, length=body.size[1])
        y, z = z, y
    _add(inertial, "inertia", ixx=x, iyy=y, izz=z, ixy=0, ixz=0, iyz=0)


def _add_origin(parent: ElementTree.Element, offset: Iterable[float], quaternion: Array) -> None:
    with warnings.catch_warnings(action="ignore"):  # at gimbal lock, any of the answers is right
        angles = Rotation.from_quat(quaternion, scalar_first=True).as_euler("xyz")
    _add(parent, "origin", xyz=_words(offset), rpy=_words(angles))


def _add(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {k: str(value) for k, value in attributes.items()})


def _words(numbers: Iterable[float]) -> str:
    return " ".join(str(float(number)) for number in numbers)
