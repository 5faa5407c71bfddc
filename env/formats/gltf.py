"""Writing binary glTF: the character's skinned shapes in motion, or a file plus an animation."""

import json
import re
import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from env.character import kinematics
from env.character.model import Body, Character
from env.formats.files import write_file
from env.formats.gltf_file import GltfFile
from env.formats.joint_tracks import local_rotations, plain_names
from env.formats.meshes import body_mesh, ground_mesh
from env.math import rotation
from env.math.geometry import unit
from env.motion.clips import Clip
from env.spec import Array, InputError

_COMPONENTS = {"<f4": 5126, "<u2": 5123, "<u4": 5125}  # OpenGL's names for them
_VERTICES, _INDICES = 34962, 34963  # its ARRAY_BUFFER and ELEMENT_ARRAY_BUFFER
_TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}
_GROUND_REACH = 3  # tiles
_IMAGES = {
    rb"\x89PNG": "png",
    rb"\xff\xd8": "jpeg",
    rb"RIFF": "webp",
    rb".KTX": "ktx2",
    rb"....ftyp": "avif",
}
# Extensions that leave nodes, skins and the plain reading of a mesh as they are.
_HARMLESS = re.compile(
    r"KHR_materials_\w+|(KHR|EXT)_(texture|lights)_\w+|EXT_mesh_gpu_instancing"
    r"|KHR_(mesh_quantization|animation_pointer|node_visibility|xmp_json_ld)"
)
Track = tuple[int, str, Array]  # a node, its property, and (frames, 3) or wxyz


class Prop(NamedTuple):
    """A loose body, such as a thrown box."""

    name: str
    body: Body
    times: Array  # (frames,) its own
    poses: Array  # (frames, 7); NaN until it appears, which it must


class Document:
    """A glTF file being built, with its one buffer."""

    def __init__(self, top: dict[str, Any]) -> None:
        self.top = top
        self._blob = bytearray()

    def add(self, kind: str, **fields: Any) -> int:
        """Append to a top-level list, and return the index. A field of None is left out."""
        items = self.top.setdefault(kind, [])
        items.append({key: each for key, each in fields.items() if each is not None})
        return len(items) - 1

    def append(self, data: bytes | memoryview) -> dict[str, int]:
        """Put bytes in the buffer, and return their place as a buffer view gives it."""
        place = {"buffer": 0, "byteOffset": len(self._blob), "byteLength": len(data)}
        self._blob += data
        self._blob += bytes(-len(data) % 4)
        return place

    def store(self, values: Array, target: int | None = None) -> int:
        """Store (n,) or (n, width) numbers, and return their accessor's index."""
        kind = "<f4" if values.dtype.kind == "f" else "<u2" if values.max() < 0xFFFF else "<u4"
        rows = values.reshape(len(values), -1).astype(kind)
        place = self.append(rows.tobytes())
        return self.add(
            "accessors",
            bufferView=self.add("bufferViews", **place, target=target),
            componentType=_COMPONENTS[kind],
            count=len(rows),
            type=_TYPES[rows.shape[1]],
            min=rows.min(axis=0).tolist(),
            max=rows.max(axis=0).tolist(),
        )

    def animate(self, name: str, times: Array, tracks: list[Track]) -> None:
        keys, samplers, channels = self.store(times), [], []
        for sampler, (node, path, values) in enumerate(tracks):
            output = self.store(rotation.to_xyzw(values) if path == "rotation" else values)
            samplers.append({"input": keys, "output": output})
            channels.append({"sampler": sampler, "target": {"node": node, "path": path}})
        self.add("animations", name=name, samplers=samplers, channels=channels)

    def to_bytes(self) -> bytes:
        """A 12-byte header, then a chunk of JSON and one of the buffer, each padded to 4 bytes."""
        text = json.dumps(self.top | {"buffers": [{"byteLength": len(self._blob)}]}).encode()
        chunks = (b"JSON", text + b" " * (-len(text) % 4)), (b"BIN", self._blob)
        body = b"".join(struct.pack("<I4s", len(data), kind) + data for kind, data in chunks)
        return struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body


def write_glb(
    path: Path,
    character: Character,
    clip: Clip,
    prop: Prop | None = None,
    ground: Array | None = None,
) -> None:
    """Node `j` is joint `j`. Metres, Y up, one key per frame of the clip.

    `ground` is an uneven one's row, which is drawn along the character's way.
    """
    standing = character.rest_pose()[None]
    standing[0, 1] = -kinematics.forward(character, standing).clearances.min()
    rest = kinematics.forward(character, standing)
    document = Document({"asset": {"generator": "Kinemimic", "version": "2.0"}, "scene": 0})
    _add_skeleton(document, character, rest)
    _add_shapes(document, character, rest)
    turns = local_rotations(character, clip.poses).swapaxes(0, 1)
    tracks = [(index, "rotation", track) for index, track in enumerate(turns)]
    for index, link in enumerate(character.links):
        if character.joints[index].slides:
            way = rotation.rotate(link["rotation"], link["slide"])
            travel = np.outer(clip.poses[:, link["pose_start"]], way)
            tracks.append((index, "translation", link["offset"] + travel))
    if prop:
        tracks += _add_prop(document, prop, clip.times)
    if ground is not None:
        _add_mesh(document, "ground", *ground_mesh(ground, clip.poses[:, :3], _GROUND_REACH)[:3])
    document.animate(clip.name, clip.times, [(0, "translation", clip.poses[:, :3]), *tracks])
    write_file(path, document.to_bytes())


def check_extensions(file: GltfFile) -> None:
    """Refuse a file that would not come through `write_with_animation` whole.

    An optional extension is copied, and stays valid since nothing is renumbered. Only meshopt's
    points into buffers, which are joined.
    """
    required = [name for name in file.contents.extensions_required if not _HARMLESS.fullmatch(name)]
    meshopt = [name for name in file.contents.extensions_used if "meshopt" in name]
    if names := ", ".join(map(repr, dict.fromkeys(required + meshopt))):
        raise InputError(
            f"{file.path}: needs the glTF extension {names:.300}, which Kinemimic cannot keep; "
            "export the character again without it, and without compression"
        )


def write_with_animation(
    path: Path, file: GltfFile, name: str, times: Array, tracks: list[Track]
) -> None:
    """All of `file`, with the files that it names packed in, and one more animation."""
    document = Document(dict(file.json))
    for kind in ("accessors", "animations", "bufferViews", "images", "nodes"):
        if kind in file.json:
            document.top[kind] = [dict(item) for item in file.json[kind]]
    starts = [document.append(file.buffer(at)) for at in range(len(file.contents.buffers))]
    for index, view in enumerate(file.contents.buffer_views):
        if start := file.item(starts, view.buffer, "buffer")["byteOffset"]:
            document.top["bufferViews"][index] |= {
                "buffer": 0,
                "byteOffset": start + view.byte_offset,
            }
    for index, image in enumerate(file.contents.images):
        if image.uri:
            _pack_image(document, document.top["images"][index], file)
    for node in {node for node, *_ in tracks if file.contents.nodes[node].matrix}:
        shift, turn, scale = (each[node] for each in file.transforms)  # a matrix cannot be animated
        del document.top["nodes"][node]["matrix"]
        parts = {"translation": shift, "rotation": rotation.to_xyzw(turn), "scale": scale}
        document.top["nodes"][node] |= {key: part.tolist() for key, part in parts.items()}
    document.animate(name, times, tracks)
    write_file(path, document.to_bytes())


def _pack_image(document: Document, image: dict[str, Any], file: GltfFile) -> None:
    uri = image.pop("uri")
    data = file.resource(uri)
    kinds = [kind for start, kind in _IMAGES.items() if re.match(start, data, re.DOTALL)]
    if not kinds:
        raise InputError(
            f"{file.path}: its image {uri!r:.120} is not a PNG, JPEG, WebP, KTX2 or AVIF file; "
            "export the character again as one .glb"
        )
    image["bufferView"] = document.add("bufferViews", **document.append(data))
    image["mimeType"] = f"image/{kinds[0]}"


def _add_mesh(
    document: Document, name: str, vertices: Array, triangles: Array, normals: Array
) -> int:
    """Returns its node."""
    attributes = {"POSITION": vertices, "NORMAL": normals}
    primitive = {
        "attributes": {key: document.store(each, _VERTICES) for key, each in attributes.items()},
        "indices": document.store(triangles.ravel(), _INDICES),
    }
    mesh = document.add("meshes", name=name, primitives=[primitive])
    node = document.add("nodes", name=name, mesh=mesh)
    document.top["scenes"][0]["nodes"].append(node)
    return node


def _add_prop(document: Document, prop: Prop, times: Array) -> list[Track]:
    """glTF's core cannot hide a node, so the prop has no size until it appears."""
    node = _add_mesh(document, prop.name, *body_mesh(prop.body))
    is_there = np.isfinite(prop.poses[:, 0])
    known, poses = prop.times[is_there], prop.poses[is_there]
    places = np.column_stack([np.interp(times, known, track) for track in poses[:, :3].T])
    turns = poses[np.minimum(known.searchsorted(times - 1e-9), len(known) - 1), 3:]
    scales = np.outer(times >= known[0] - 1e-9, np.ones(3))
    return [(node, "translation", places), (node, "rotation", unit(turns)), (node, "scale", scales)]


def _add_skeleton(document: Document, character: Character, rest: kinematics.Kinematics) -> None:
    links = character.links
    for index, name in enumerate(plain_names(character.names)):
        document.add(
            "nodes",
            name=name,
            translation=(links["offset"][index] if index else rest.pose[0, :3]).tolist(),
            rotation=rotation.to_xyzw(links["rotation"][index]).tolist(),
            children=np.flatnonzero(links["parent"] == index).tolist() or None,
        )
    # World to joint, with each column of the matrix stored as a row.
    inverse = rotation.conjugate(rest.joint_rotations[0])
    matrices = np.tile(np.eye(4), (len(links), 1, 1))
    matrices[:, :3, :3] = rotation.rotate(inverse[:, None], np.eye(3))
    matrices[:, 3, :3] = -rotation.rotate(inverse, rest.joint_positions[0])
    joints, binds = list(range(len(links))), document.store(matrices)
    document.add("skins", name="skeleton", joints=joints, inverseBindMatrices=binds)


def _add_shapes(document: Document, character: Character, rest: kinematics.Kinematics) -> None:
    colors = list(dict.fromkeys(joint.body.color for joint in character.joints))
    for color in np.clip(colors, 0, 1).tolist():
        material = {"baseColorFactor": color, "metallicFactor": 0.0, "roughnessFactor": 0.6}
        document.add("materials", pbrMetallicRoughness=material)
    primitives = []
    for index, joint in enumerate(character.joints):
        vertices, triangles, normals = body_mesh(joint.body)
        turn = rest.body_rotations[0, index]
        first = np.tile([1, 0, 0, 0], (len(vertices), 1))  # each vertex follows one joint wholly
        columns = {
            "POSITION": rotation.rotate(turn, vertices) + rest.body_positions[0, index],
            "NORMAL": rotation.rotate(turn, normals),
            "JOINTS_0": first * index,
            "WEIGHTS_0": first * 1.0,
        }
        attributes = {key: document.store(each, _VERTICES) for key, each in columns.items()}
        indices, shade = document.store(triangles.ravel(), _INDICES), colors.index(joint.body.color)
        primitives.append({"attributes": attributes, "indices": indices, "material": shade})
    mesh = document.add("meshes", name="shapes", primitives=primitives)
    document.add("scenes", nodes=[0, document.add("nodes", name="shapes", mesh=mesh, skin=0)])
