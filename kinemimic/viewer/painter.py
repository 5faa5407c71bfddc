"""Triangle meshes in a picture, far ones first: a user's rig, or a robot."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from env.character import kinematics
from env.character.model import Character
from env.formats.meshes import body_mesh
from env.math import rotation
from env.math.geometry import unit
from env.spec import Array
from kinemimic.viewer import appearance

_SINKING = 0.05  # m along a ray, by which a sole may be under the floor and still be drawn


class Surface(NamedTuple):
    vertices: Array  # (v, 3) in the world
    triangles: Array  # (t, 3)
    # (n, 3) from 0 to 255, given (n,) triangles and (n, 3) the shares of their corners
    colors_at: Callable[[Array, Array], Array]


class Meshes:
    """Those of a character's bodies."""

    def __init__(self, character: Character) -> None:
        self._character = character
        vertices, triangles, _ = zip(*(body_mesh(j.body) for j in character.joints), strict=True)
        counts = list(map(len, vertices))
        self._vertices, self._owners = np.vstack(vertices), np.repeat(range(len(counts)), counts)
        self._triangles = np.vstack([each + sum(counts[:j]) for j, each in enumerate(triangles)])
        self._colors = np.vstack(appearance.mesh_colors(character))

    def surface(self, pose: Array, color: tuple[int, int, int] | None = None) -> Surface:
        state, owners = kinematics.forward(self._character, pose[None]), self._owners
        vertices = rotation.rotate(state.body_rotations[0, owners], self._vertices)
        colors = self._colors if color is None else np.broadcast_to(color, self._colors.shape)
        vertices += state.body_positions[0, owners]
        return Surface(vertices, self._triangles, lambda ids, _: colors[ids])


def paint(
    picture: Image.Image, surface: Surface, eye: Array, axes: Array, focal: float, depths: Array
) -> None:
    """Draw it and its shadow. `axes` are the eye's right, down and ahead, and `depths` are
    (rows, columns) the distances to what the picture already shows."""
    (vertices, triangles, colors_at), sun = surface, appearance.TO_SUN

    def project(points: Array) -> Array:
        seen = (points - eye) @ axes.T
        pixels = focal * seen[:, :2] / np.maximum(seen[:, 2:], 0.1) + np.divide(picture.size, 2)
        return pixels[triangles].reshape(-1, 6)

    shadow = Image.new("L", picture.size)
    pen = ImageDraw.Draw(shadow)
    for corners in project(vertices - vertices[:, 1:2] * sun / sun[1]).tolist():
        pen.polygon(corners, 70)
    picture.paste((0, 0, 0), mask=shadow)

    a, b, c = vertices[triangles].swapaxes(0, 1)
    normals = unit(np.cross(b - a, c - a))
    normals *= -np.sign(normals @ axes[2])[:, None]  # either side may face the eye
    light = 0.6 + 0.1 * normals[:, 1] + 0.32 * np.maximum(normals @ sun, 0)
    nearest, projected = Image.new("I", picture.size, -1), project(vertices)
    order, pen = np.argsort(-(a + b + c) @ axes[2]), ImageDraw.Draw(nearest)
    for corners, index in zip(projected[order].tolist(), order.tolist(), strict=True):
        pen.polygon(corners, index)

    pixels, owners = np.array(picture), np.array(nearest)
    rows, columns = np.nonzero(owners >= 0)
    ids = owners[rows, columns]
    shares = _shares(projected[ids].reshape(-1, 3, 2), np.column_stack([columns, rows]) + 0.5)
    points = np.einsum("nc,ncx->nx", shares, vertices[triangles[ids]])
    shows = np.linalg.norm(points - eye, axis=1) < depths[rows, columns] + _SINKING
    colors = (colors_at(ids, shares) * light[ids, None]).clip(0, 255)
    pixels[rows[shows], columns[shows]] = colors[shows]
    picture.paste(Image.fromarray(pixels))


def _shares(corners: Array, points: Array) -> Array:
    """(n, 3) barycentric coordinates of (n, 2) points, held inside their (n, 3, 2) triangles."""
    u, v = (np.roll(corners, -step, axis=1) - points[:, None] for step in (1, 2))
    areas = u[..., 0] * v[..., 1] - u[..., 1] * v[..., 0]  # opposite each corner
    areas = np.maximum(areas * np.sign(areas.sum(axis=1, keepdims=True)), 1e-12)
    return areas / areas.sum(axis=1, keepdims=True)
