"""Triangle meshes in a picture, far ones first: a user's rig, or a robot."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from env import kinematics, rotation
from env.character import Character
from env.retarget.geometry import unit
from env.shapes import body_mesh
from env.spec import Array
from kinemimic.viewer import appearance


class Surface(NamedTuple):
    vertices: Array  # (v, 3) in the world
    triangles: Array  # (t, 3)
    colors: Array  # (t, 3) from 0 to 255


class RobotMeshes:
    def __init__(self, character: Character) -> None:
        self._character = character
        vertices, triangles, _ = zip(*(body_mesh(j.body) for j in character.joints), strict=True)
        counts = list(map(len, vertices))
        self._vertices, self._owners = np.vstack(vertices), np.repeat(range(len(counts)), counts)
        self._triangles = np.vstack([each + sum(counts[:j]) for j, each in enumerate(triangles)])
        self._colors = np.array(appearance.body_colors(character))[
            self._owners[self._triangles[:, 0]]
        ]

    def surface(self, pose: Array, color: tuple[int, int, int] | None = None) -> Surface:
        state, owners = kinematics.forward(self._character, pose[None]), self._owners
        vertices = rotation.rotate(state.body_rotations[0, owners], self._vertices)
        colors = self._colors if color is None else np.broadcast_to(color, self._colors.shape)
        return Surface(vertices + state.body_positions[0, owners], self._triangles, colors)


def paint(picture: Image.Image, surface: Surface, eye: Array, axes: Array, focal: float) -> None:
    """Draw it and its shadow. `axes` are the eye's right, down and ahead."""
    (vertices, triangles, colors), sun = surface, appearance.TO_SUN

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
    colors = (colors * light[:, None]).clip(0, 255).astype(int)
    order, pen = np.argsort(-(a + b + c) @ axes[2]), ImageDraw.Draw(picture)
    for corners, color in zip(
        project(vertices)[order].tolist(), colors[order].tolist(), strict=True
    ):
        pen.polygon(corners, tuple(color))
