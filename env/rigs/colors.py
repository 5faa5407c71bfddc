"""The colour of each triangle of a glTF mesh, for viewers that draw no textures."""

import io
from contextlib import suppress

import numpy as np
from PIL import Image

from env.formats.gltf_file import GltfFile, Primitive
from env.spec import Array

_TEXELS = 512  # each way, to which a texture is reduced
_GAMMA = 2.2  # textures and screens hold light to the power of its inverse


def triangle_colors(file: GltfFile, primitives: list[tuple[Primitive, Array]]) -> Array:
    """(triangles, 3) uint8 base colours. What cannot be read is left white."""
    textures: dict[int, Array] = {}
    colors = []
    for primitive, triangles in primitives:
        light, found = np.ones((len(triangles), 3)), primitive.attributes
        with suppress(Exception):  # of all that a material or an image's decoder can raise
            if "COLOR_0" in found:
                light *= file.numbers(found["COLOR_0"], "VEC3", "VEC4")[triangles, :3].mean(axis=1)
            material = file.json["materials"][primitive.material]["pbrMetallicRoughness"]
            light *= np.array(material.get("baseColorFactor", [1, 1, 1]), float)[:3]
            texture = material["baseColorTexture"]
            if (index := texture["index"]) not in textures:
                textures[index] = _read_texture(file, index)
            places = file.numbers(found[f"TEXCOORD_{texture.get('texCoord', 0)}"], "VEC2")
            across, down = (places[triangles].mean(axis=1) * _TEXELS).astype(int).T % _TEXELS
            light *= textures[index][down, across]
        colors.append(light)
    return np.rint(255 * np.nan_to_num(np.vstack(colors)).clip(0, 1) ** (1 / _GAMMA)).astype("u1")


def _read_texture(file: GltfFile, index: int) -> Array:
    texture = file.json["textures"][index]
    source = texture.get("extensions", {}).get("EXT_texture_webp", texture)["source"]
    image = file.contents.images[source]
    data = (
        file.resource(image.uri or "")
        if image.buffer_view is None
        else file.view(image.buffer_view)
    )
    with Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "WEBP")) as picture:
        small = picture.convert("RGB").resize((_TEXELS, _TEXELS), Image.Resampling.NEAREST)
    return (np.array(small) / 255) ** _GAMMA
