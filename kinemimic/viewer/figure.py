"""A user's rig, drawn in place of the character's shapes: in the browser, and in pictures."""

from collections.abc import Callable

import numpy as np
import viser
from PIL import Image, ImageDraw

from env.retarget.geometry import unit
from env.rigs.base import RigFile
from env.spec import Array
from kinemimic.viewer import appearance

_PALETTE = 8  # colours in the browser, where a skinned mesh has only one


class Figure:
    """It is scaled so that its legs are as long as the character's."""

    def __init__(self, rig: RigFile) -> None:
        self.rig, self._retargeter = rig, rig.retargeter
        self._skin, colors = rig.appearance()
        self.height = float(np.ptp(self._skin.vertices[:, 1]))
        plain = np.tile(np.array(appearance.BODY, np.uint8), (len(self._skin.triangles), 1))
        self._colors = plain if colors is None else colors

    def add_to(self, scene: viser.SceneApi, name: str) -> Callable[[Array, Array], None]:
        """Returns what shows a (pose,), with a (3,) point of the world at the scene's origin."""
        skin, skeleton = self._skin, self._skin.skeleton
        # Each bone costs two messages a frame, so those that never turn lend their vertices.
        moving = self._retargeter.driven_nodes
        carriers = np.array(
            [max(moving.intersection(chain), default=0) for chain in skeleton.chains]
        )
        strip = Image.fromarray(self._colors[None]).quantize(_PALETTE, Image.Quantize.FASTOCTREE)
        shades, palette = np.array(strip)[0], np.reshape(strip.getpalette() or [], (-1, 3))
        bones: list[tuple[int, viser.MeshSkinnedBoneHandle]] = []
        for shade in np.unique(shades):
            used, triangles = np.unique(skin.triangles[shades == shade], return_inverse=True)
            nodes, slots = np.unique(carriers[skin.nodes[used]], return_inverse=True)
            weights = np.zeros((len(used), len(nodes)), np.float32)
            rows = np.arange(len(used))[:, None]
            np.add.at(weights, (rows, slots.reshape(-1, 4)), skin.weights[used])
            mesh = scene.add_mesh_skinned(
                f"{name}/{shade}",
                skin.vertices[used],
                triangles.reshape(-1, 3),
                bone_wxyzs=np.tile([1.0, 0, 0, 0], (len(nodes), 1)),
                bone_positions=np.zeros((len(nodes), 3)),
                skin_weights=weights,
                color=palette[shade].astype(np.uint8),
                side="double",
                receive_shadow=False,
            )
            bones += zip(nodes.tolist(), mesh.bones, strict=True)

        def show(pose: Array, origin: Array) -> None:
            turns, shifts = skin.motions(self._retargeter.pose(pose[None]))
            for node, bone in bones:
                bone.wxyz, bone.position = turns[node], shifts[node] - origin

        return show

    def paint(
        self, picture: Image.Image, pose: Array, eye: Array, axes: Array, focal: float
    ) -> None:
        """Draw it and its shadow, far triangles first. `axes`: the eye's right, down and ahead."""
        skin, sun = self._skin, appearance.TO_SUN
        vertices = skin.deform(self._retargeter.pose(pose[None]))

        def project(points: Array) -> Array:
            seen = (points - eye) @ axes.T
            pixels = focal * seen[:, :2] / np.maximum(seen[:, 2:], 0.1) + np.divide(picture.size, 2)
            return pixels[skin.triangles].reshape(-1, 6)

        shadow = Image.new("L", picture.size)
        pen = ImageDraw.Draw(shadow)
        for corners in project(vertices - vertices[:, 1:2] * sun / sun[1]).tolist():
            pen.polygon(corners, 70)
        picture.paste((0, 0, 0), mask=shadow)

        a, b, c = vertices[skin.triangles].swapaxes(0, 1)
        normals = unit(np.cross(b - a, c - a))
        normals *= -np.sign(normals @ axes[2])[:, None]  # either side may face the eye
        light = 0.6 + 0.1 * normals[:, 1] + 0.32 * np.maximum(normals @ sun, 0)
        colors = (self._colors * light[:, None]).clip(0, 255).astype(int)
        order, pen = np.argsort(-(a + b + c) @ axes[2]), ImageDraw.Draw(picture)
        for corners, color in zip(
            project(vertices)[order].tolist(), colors[order].tolist(), strict=True
        ):
            pen.polygon(corners, tuple(color))
