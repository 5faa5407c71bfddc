"""A user's rig, drawn in place of the character's shapes: in the browser, and in pictures."""

import io
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import viser
from PIL import Image

from env.formats.gltf import Document
from env.rigs.base import RigFile
from env.rigs.colors import Colors
from env.spec import Array
from kinemimic.viewer import appearance
from kinemimic.viewer.painter import Surface


class Figure:
    """It is scaled so that its legs are as long as the character's."""

    def __init__(self, rig: RigFile) -> None:
        self._retargeter = rig.retargeter
        skin, colors = rig.appearance()
        self._skin, self.height = skin, float(np.ptp(skin.vertices[:, 1]))
        self._colors = colors or Colors.plain(
            appearance.BODY, len(skin.vertices), len(skin.triangles)
        )
        # Each bone costs two messages a frame, so nodes that never turn lend their vertices.
        moving = self._retargeter.driven_nodes
        carriers = [max(moving.intersection(chain), default=0) for chain in skin.skeleton.chains]
        self._nodes, self._bones = np.unique(np.array(carriers)[skin.nodes], return_inverse=True)

    def add_to(self, scene: viser.SceneApi) -> Callable[[Array, Array], None]:
        """Returns what shows a (pose,), with a (3,) point of the world at the scene's origin."""
        # `panel` has the script that binds the skin to these.
        bones = [scene.add_frame(f"/figure/{n}", show_axes=False) for n in range(len(self._nodes))]
        scene.add_glb("/figure/skin", self._glb, receive_shadow=False)

        def show(pose: Array, origin: Array) -> None:
            turns, shifts = self._skin.motions(self._retargeter.pose(pose[None]))
            for node, bone in zip(self._nodes, bones, strict=True):
                bone.wxyz, bone.position = turns[node], shifts[node] - origin

        return show

    def surface(self, pose: Array) -> Surface:
        skin = self._skin
        vertices = skin.deform(self._retargeter.pose(pose[None]))
        return Surface(vertices, skin.triangles, partial(self._colors.at, skin.triangles))

    @cached_property
    def _glb(self) -> bytes:
        """The skin at rest, with every bone at the origin, and a primitive for each texture."""
        skin, colors = self._skin, self._colors
        document = Document({"asset": {"version": "2.0"}})
        columns = {
            "POSITION": skin.vertices,
            "NORMAL": np.zeros_like(skin.vertices),  # asks for smooth shading; viser fills them in
            "COLOR_0": colors.tints,
            "TEXCOORD_0": colors.places,
            "JOINTS_0": self._bones.reshape(-1, 4),
            "WEIGHTS_0": skin.weights,
        }
        attributes = {key: document.store(each) for key, each in columns.items()}
        primitives = [
            {
                "attributes": attributes,
                "indices": document.store(skin.triangles[colors.texture_ids == index].ravel()),
                "material": _add_material(document, colors.textures[index]),
            }
            for index in np.unique(colors.texture_ids)
        ]
        joints = [document.add("nodes") for _ in self._nodes]
        mesh = document.add("meshes", primitives=primitives)
        body = document.add("nodes", mesh=mesh, skin=document.add("skins", joints=joints))
        document.add("scenes", nodes=[*joints, body])
        return document.to_bytes()


def _add_material(document: Document, texture: Array) -> int:
    png = io.BytesIO()
    Image.fromarray(texture).save(png, "PNG")
    view = document.add("bufferViews", **document.append(png.getvalue()))
    image = document.add("images", bufferView=view, mimeType="image/png")
    base = {"baseColorTexture": {"index": document.add("textures", source=image)}}
    return document.add(
        "materials",
        pbrMetallicRoughness=base | {"metallicFactor": 0.0},
        alphaMode="MASK",
        doubleSided=True,
    )
