"""A user's rig, drawn in place of the character's shapes: in the browser, and in pictures."""

from collections.abc import Callable

import numpy as np
import viser
from PIL import Image

from env.rigs.base import RigFile
from env.spec import Array
from kinemimic.viewer import appearance
from kinemimic.viewer.painter import Surface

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

    def surface(self, pose: Array) -> Surface:
        vertices = self._skin.deform(self._retargeter.pose(pose[None]))
        return Surface(vertices, self._skin.triangles, self._colors)
