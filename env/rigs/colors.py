"""The base colours of a glTF character's meshes, for drawing it."""

import io
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import Image

from env.formats.gltf_file import GltfFile, Primitive
from env.spec import Array

GAMMA = 2.2  # textures and screens hold light to the power of its inverse
_TEXELS = 1024  # each way at most, to which a texture is reduced
_WHITE = np.full((1, 1, 3), 255, np.uint8)


@dataclass(frozen=True, eq=False)
class Colors:
    """A point's colour is its tint times its texel."""

    tints: Array  # (vertices, 3) shares of light
    places: Array  # (vertices, 2) in the texture, across and down; it repeats past 1
    texture_ids: Array  # (triangles,)
    textures: tuple[Array, ...] = (_WHITE,)  # (rows, columns, 3) uint8, or 4 with a cut-out

    @classmethod
    def plain(cls, color: tuple[int, int, int], vertices: int, triangles: int) -> "Colors":
        tints = np.tile(np.divide(color, 255) ** GAMMA, (vertices, 1))
        return cls(tints, np.zeros((vertices, 2)), np.zeros(triangles, int))

    def at(self, triangles: Array, ids: Array, shares: Array) -> Array:
        """(n, 3) from 0 to 255, at (n, 3) `shares` of the corners of the (n,) `ids` of these."""
        tints, places = (
            np.einsum("nc,ncx->nx", shares, each[triangles[ids]])
            for each in (self.tints, self.places)
        )
        colors = tints ** (1 / GAMMA)
        for index, texture in enumerate(self.textures):
            own, size = self.texture_ids[ids] == index, texture.shape[1::-1]
            across, down = (np.floor(places[own] * size).astype(int) % size).T
            colors[own] *= texture[down, across, :3]
        return colors


def read_colors(file: GltfFile, primitives: list[tuple[Primitive, int, int]]) -> Colors:
    """Each primitive has its numbers of vertices and triangles. What cannot be read is white."""
    textures: dict[int | None, Array] = {None: _WHITE}  # by the file's index
    parts = []
    for primitive, vertices, triangles in primitives:
        tints, places, index = np.ones((vertices, 3)), np.zeros((vertices, 2)), None
        found = primitive.attributes
        with suppress(Exception):  # of all that a material or an image's decoder can raise
            if "COLOR_0" in found:
                tints *= file.numbers(found["COLOR_0"], "VEC3", "VEC4")[:, :3]
            material = file.json["materials"][primitive.material]
            base = material["pbrMetallicRoughness"]
            tints *= np.array(base.get("baseColorFactor", [1, 1, 1]), float)[:3]
            texture = base["baseColorTexture"]
            places[:] = file.numbers(found[f"TEXCOORD_{texture.get('texCoord', 0)}"], "VEC2")
            if texture["index"] not in textures:
                mode = "RGB" if material.get("alphaMode", "OPAQUE") == "OPAQUE" else "RGBA"
                textures[texture["index"]] = _read_texture(file, texture["index"], mode)
            index = texture["index"]
        texture_ids = np.full(triangles, list(textures).index(index))
        parts.append((np.nan_to_num(tints).clip(0, 1), places, texture_ids))
    tints, places, texture_ids = map(np.concatenate, zip(*parts, strict=True))
    return Colors(tints, places, texture_ids, tuple(textures.values()))


def _read_texture(file: GltfFile, index: int, mode: str) -> Array:
    texture = file.json["textures"][index]
    source = texture.get("extensions", {}).get("EXT_texture_webp", texture)["source"]
    image = file.contents.images[source]
    data = (
        file.resource(image.uri or "")
        if image.buffer_view is None
        else file.view(image.buffer_view)
    )
    with Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "WEBP")) as picture:
        small = picture.convert(mode)
    small.thumbnail((_TEXELS, _TEXELS))
    return np.array(small)
