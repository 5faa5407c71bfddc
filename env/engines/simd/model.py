"""The tables that describe a character to the kernels: data, so that none is compiled again."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from env.character.model import Body, Character, Solid
from env.math import rotation
from env.spec import Array

Record = Any  # one row of a table below
_BOX_ROUNDING = 0.02  # m; of a box's edges, where it meets another body

_LINK = np.dtype(
    [
        # `last_dof` is the last one that moves the link: an ancestor's, if its own joint is fixed.
        *((name, "i8") for name in ("parent", "kind", "pose_start", "dof_start", "dof_count")),
        *((name, "i8") for name in ("last_dof", "last_child", "root_pose", "root_dof")),
        *((name, "f4") for name in ("mass", "kp", "kd", "torque_limit")),
        *(
            (name, "f4")
            for name in ("armature", "damping", "friction", "stiffness", "spring_angle")
        ),
        *((name, "f4") for name in ("least_torque", "most_torque")),  # of a hinge's servo
        *((name, "f4") for name in ("lowest", "highest")),  # a hinge's angles
        *((name, "f4", 3) for name in ("offset", "axis", "centre", "moments")),
        ("principal_axes", "f4", 9),
        ("rotation", "f4", 4),
    ],
    align=True,
)
# A shape meets the ground at its points, and other shapes as its `core` box grown by `radius`. A
# sphere's core is a point and a capsule's a segment. Vectors are in the link's axes.
_SHAPE = np.dtype(
    [
        *((name, "i8") for name in ("link", "first_point", "end_point", "is_solid", "is_box")),
        *((name, "f4") for name in ("radius", "reach")),  # reach: of its bounding sphere
        ("centre", "f4", 3),
        ("core", "f4", 3),  # half extents, longest first
        ("axes", "f4", 9),  # of those
    ],
    align=True,
)
# A ball. A cylinder's points ride on its rims: `rim` is their way from the cap's centre, toward the
# rim's lowest point and across.
_POINT = np.dtype([("place", "f4", 3), ("radius", "f4"), ("rim", "f4", 2), ("normal", "f4", 3)])
_PAIR = np.dtype([("first", "i8"), ("second", "i8")])  # shapes


class Model(NamedTuple):
    """Any number of trees, each with a free root. Parents come before their children."""

    links: Array
    dof_parents: Array  # (dofs,) the next toward the root, or -1
    shapes: Array
    points: Array
    pairs: Array


def obstacle(character: Character, pairs: Sequence[tuple[int, int]]) -> str | None:
    """The part that cannot be represented, if any, given the `pairs` of bodies that collide."""
    for pair in pairs:
        for one, other in pair, pair[::-1]:
            if character.joints[one].body.shape == "cylinder":
                return (
                    f"{character.names[one]} is a cylinder that can collide with "
                    f"{character.names[other]}, and its cylinders meet only the ground"
                )
    return None


def build(character: Character, pairs: Sequence[tuple[int, int]], has_steps: bool = False) -> Model:
    """`character` may have further roots: loose props."""
    links, dof_parents = np.zeros(len(character.joints), _LINK), list[int]()
    for name in set(_LINK.names or ()) & set(character.links.dtype.names or ()):
        links[name] = character.links[name]
    for link, joint in zip(links, character.joints, strict=True):
        body, parent = joint.body, links[joint.parent]
        is_root = joint.kind == "root"
        link["root_pose"] = link["pose_start"] if is_root else parent["root_pose"]
        link["root_dof"] = link["dof_start"] if is_root else parent["root_dof"]
        link["dof_count"], link["last_dof"] = joint.dof_count, -1 if is_root else parent["last_dof"]
        for _ in range(joint.dof_count):
            dof_parents.append(int(link["last_dof"]))
            link["last_dof"] = len(dof_parents) - 1
        for name in "armature", "damping", "friction", "stiffness", "spring_angle":
            link[name] = getattr(joint, name)
        limit = link["torque_limit"]
        link["least_torque"], link["most_torque"] = joint.torque_range or (-limit, limit)
        link["lowest"], link["highest"] = joint.limits or (-math.inf, math.inf)
        link["centre"], link["moments"] = body.offset, body.inertia
        link["principal_axes"] = _axes(body).ravel()

    for index, joint in enumerate(character.joints):
        if joint.kind != "root":
            links["last_child"][joint.parent] = index

    shapes, points, solids = [], list[tuple[object, ...]](), list[Sequence[int]]()
    for index, joint in enumerate(character.joints):
        body, first = joint.body, len(points)
        points += _points(body, has_steps)
        shapes.append((index, first, len(points), body.collision_group != 0, *_solid(body)))
        solids.append([len(shapes) - 1])
        if body.parts:  # the shape above then meets only the ground
            solids[-1] = range(len(shapes), len(shapes) + len(body.parts.solids))
            shapes += [(index, 0, 0, True, *_solid(each)) for each in body.parts.solids]
    moving = [
        pair
        for a, b in pairs
        if links["last_dof"][a] != links["last_dof"][b]
        for pair in product(solids[a], solids[b])
    ]
    return Model(
        links,
        np.array(dof_parents),
        np.array(shapes, _SHAPE),
        np.array(points, _POINT),
        np.array(moving, _PAIR),
    )


def _axes(body: Solid) -> Array:
    """(3, 3) a row for each of the body's own axes."""
    return rotation.rotate(np.array(body.rotation), np.eye(3))


def _solid(body: Solid) -> tuple[object, ...]:
    half, is_box = np.array(body.half_size), body.shape == "box"
    radius = min(half.min(), _BOX_ROUNDING if is_box else math.inf)
    reach = half.max() if body.shape in ("sphere", "capsule") else np.linalg.norm(half)
    order = np.argsort(-half, kind="stable")
    core, axes = half[order] - radius, _axes(body)[order].ravel()
    return is_box, radius, reach, body.offset, core, axes


def _points(body: Body, has_steps: bool) -> list[tuple[object, ...]]:
    """However the shape lies, its lowest point is one of theirs."""
    half, axes, centre = np.array(body.half_size), _axes(body), np.array(body.offset)
    radius, no_rim = half[0], (0.0, 0.0)
    if body.parts:
        return [(centre + ball[:3] @ axes, ball[3], no_rim, axes[1]) for ball in body.balls]
    if body.shape == "box":
        # More lie along its length, or a step's edge would pass through a sole between its corners.
        is_long = has_steps & (np.arange(3) == half.argmax())
        corners = product(*(np.linspace(-1, 1, 4 if each else 2) for each in is_long))
        return [(centre + (half * signs) @ axes, 0.0, no_rim, axes[1]) for signs in corners]
    if body.shape == "cylinder":
        rims = [radius * np.array([np.cos(a), np.sin(a)]) for a in np.radians([0, 120, 240])]
        caps = centre - half[1] * axes[1], centre + half[1] * axes[1]
        return [(cap, 0.0, rim, axes[1]) for cap in caps for rim in rims]
    ends = sorted({radius - half[1], half[1] - radius})
    return [(centre + end * axes[1], radius, no_rim, axes[1]) for end in ends]
