"""Triangle meshes of a character's shapes, for drawing and export."""

import numpy as np
from trimesh import creation

from env.character import Body
from env.spec import Array

_SEGMENTS = 24


def body_mesh(body: Body) -> tuple[Array, Array, Array]:
    """(v, 3) vertices, (t, 3) outward-wound triangles and (v, 3) unit normals, in the body's frame.

    That frame is the one `Kinematics.body_positions` and `body_rotations` place in the world.
    """
    radius, length = body.size[0] / 2, body.size[1]
    if body.shape == "sphere":
        mesh = creation.icosphere(subdivisions=2)
        normals = np.array(mesh.vertices)
        return radius * normals, np.array(mesh.faces), normals
    if body.shape == "capsule":
        mesh = creation.capsule(height=2.0, radius=1.0, count=[_SEGMENTS // 2, _SEGMENTS])
        unit = _z_to_y(mesh.vertices)
        centres = np.clip(unit, -1, 1) * (0, 1, 0)
        normals = unit - centres
        return centres * length / 2 + radius * normals, np.array(mesh.faces), normals

    if body.shape == "box":
        mesh = creation.box(extents=np.roll(body.size, 1))
    else:
        mesh = creation.cylinder(radius=radius, height=length, sections=_SEGMENTS)
    # Each triangle has its own corners, so that edges stay sharp.
    vertices = _z_to_y(mesh.triangles.reshape(-1, 3))
    normals = _z_to_y(np.repeat(mesh.face_normals, 3, axis=0))
    if body.shape == "cylinder":
        side = np.abs(normals[:, 1]) < 0.5
        normals[side] = vertices[side] * (1, 0, 1) / radius
    return vertices, np.arange(len(vertices)).reshape(-1, 3), normals


def _z_to_y(vectors: Array) -> Array:
    """trimesh builds along Z, and bodies lie along Y."""
    return np.roll(np.asarray(vectors), -1, axis=1)
