"""Triangle meshes of a character's shapes, for drawing and export."""

import base64

import numpy as np

from env import terrain
from env.character.model import Body, Solid
from env.math import rotation
from env.spec import Array

_SEGMENTS = 24


def ground_mesh(row: Array, near: Array, reach: int) -> tuple[Array, Array, Array, Array]:
    """The tiles within `reach` tiles of any of the (n, 3) points, for one of `env.terrain`'s rows.

    As `body_mesh`, but in the world; then (t,) whether a triangle's tile is a dark one.
    """
    middles = np.unique(np.rint(terrain.places(np.tile(row, (len(near), 1)), near)), axis=0)
    square = np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach
    tiles = np.unique((middles[:, None] + square).reshape(-1, 2), axis=0)
    depth = row[terrain.STEP] + 0.05  # past the lowest neighbour
    vertices, triangles, normals = body_mesh(Solid(shape="box", size=(1.0, depth, 1.0)))
    ups = terrain.tile_heights(row[None], tiles[None])[0] - depth / 2
    vertices = np.column_stack([tiles[:, 0], ups, tiles[:, 1]])[:, None] + vertices
    triangles = len(normals) * np.arange(len(tiles))[:, None, None] + triangles
    return (
        rotation.rotate(terrain.turns(row), vertices.reshape(-1, 3)),
        triangles.reshape(-1, 3),
        np.tile(rotation.rotate(terrain.turns(row), normals), (len(tiles), 1)),
        np.repeat(tiles.sum(axis=1) % 2 == 1, triangles.shape[1]),
    )


def body_mesh(body: Solid) -> tuple[Array, Array, Array]:
    """(v, 3) vertices, (t, 3) outward-wound triangles and (v, 3) unit normals, in the body's frame.

    That frame is the one `Kinematics.body_positions` and `body_rotations` place in the world.
    """
    from trimesh import creation  # which is slow to import

    if isinstance(body, Body) and body.parts:
        return _unpack_mesh(body.parts.mesh)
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


def triangle_colors(body: Body) -> Array:
    """(t, 4) the colour of each of `body_mesh`'s triangles."""
    if body.parts and body.parts.colors:
        counts, colors = zip(*body.parts.colors, strict=True)
        return np.repeat(colors, counts, axis=0)
    return np.tile(body.color, (len(body_mesh(body)[1]), 1))


def pack_mesh(vertices: Array, triangles: Array) -> str:
    """As text, for `Parts.mesh`. There are under 65,536 vertices."""
    parts = vertices.astype("<f4"), triangles.astype("<u2")
    return " ".join(base64.b64encode(each.tobytes()).decode() for each in parts)


def _unpack_mesh(text: str) -> tuple[Array, Array, Array]:
    from trimesh import Trimesh

    if not text:  # a speck, since no format takes an empty mesh
        return body_mesh(Solid(shape="box", size=(1e-4, 1e-4, 1e-4)))
    vertices, triangles = (
        np.frombuffer(base64.b64decode(part), kind).reshape(-1, 3)
        for part, kind in zip(text.split(), ("<f4", "<u2"), strict=True)
    )
    normals = np.array(Trimesh(vertices, triangles, process=False).vertex_normals)
    normals[np.linalg.norm(normals, axis=1) < 0.5] = 0.0, 1.0, 0.0  # where opposite faces cancel
    return vertices.astype(float), triangles.astype(int), normals


def _z_to_y(vectors: Array) -> Array:
    """trimesh builds along Z, and bodies lie along Y."""
    return np.roll(np.asarray(vectors), -1, axis=1)
