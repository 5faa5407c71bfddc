"""Writing a clip as binary glTF: the character's shapes, skinned to its animated skeleton."""

import json
import struct
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from env import kinematics, rotation
from env.character import Character
from env.formats.files import write_file
from env.formats.joint_tracks import local_rotations, plain_names
from env.motion import Clip
from env.shapes import body_mesh
from env.spec import Array

_XYZW = [1, 2, 3, 0]
_COMPONENTS = {"f": 5126, "u": 5123}  # OpenGL's FLOAT and UNSIGNED_SHORT
_VERTICES, _INDICES = 34962, 34963  # its ARRAY_BUFFER and ELEMENT_ARRAY_BUFFER
_TYPES = {1: "SCALAR", 3: "VEC3", 4: "VEC4", 16: "MAT4"}


class _Document:
    """A glTF file being built, with its one buffer."""

    def __init__(self) -> None:
        self._lists: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._blob = bytearray()

    def add(self, kind: str, **fields: Any) -> int:
        """Append to a top-level list, and return the index. A field of None is left out."""
        self._lists[kind].append({key: each for key, each in fields.items() if each is not None})
        return len(self._lists[kind]) - 1

    def store(self, values: Array, target: int | None = None) -> int:
        """Store (n,) or (n, width) numbers, and return their accessor's index."""
        rows = values.reshape(len(values), -1).astype("<f4" if values.dtype.kind == "f" else "<u2")
        place = {"buffer": 0, "byteOffset": len(self._blob), "byteLength": rows.nbytes}
        self._blob += rows.tobytes() + bytes(-rows.nbytes % 4)
        return self.add(
            "accessors",
            bufferView=self.add("bufferViews", **place, target=target),
            componentType=_COMPONENTS[rows.dtype.kind],
            count=len(rows),
            type=_TYPES[rows.shape[1]],
            min=rows.min(axis=0).tolist(),
            max=rows.max(axis=0).tolist(),
        )

    def to_bytes(self) -> bytes:
        """A 12-byte header, then a chunk of JSON and one of the buffer, each padded to 4 bytes."""
        top = {"asset": {"generator": "Kinemimic", "version": "2.0"}, "scene": 0, **self._lists}
        text = json.dumps(top | {"buffers": [{"byteLength": len(self._blob)}]}).encode()
        chunks = (b"JSON", text + b" " * (-len(text) % 4)), (b"BIN", self._blob)
        body = b"".join(struct.pack("<I4s", len(data), kind) + data for kind, data in chunks)
        return struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body


def write_glb(path: Path, character: Character, clip: Clip) -> None:
    """Node `j` is joint `j`. Metres, Y up, one key per frame of the clip."""
    standing = character.rest_pose()[None]
    standing[0, 1] = -kinematics.forward(character, standing).clearances.min()
    rest = kinematics.forward(character, standing)
    document = _Document()
    _add_skeleton(document, character, rest)
    _add_shapes(document, character, rest)
    _add_animation(document, character, clip)
    write_file(path, document.to_bytes())


def _add_skeleton(document: _Document, character: Character, rest: kinematics.Kinematics) -> None:
    links = character.links
    for index, name in enumerate(plain_names(character)):
        document.add(
            "nodes",
            name=name,
            translation=(links["offset"][index] if index else rest.pose[0, :3]).tolist(),
            rotation=links["rotation"][index, _XYZW].tolist(),
            children=np.flatnonzero(links["parent"] == index).tolist() or None,
        )
    # World to joint, with each column of the matrix stored as a row.
    inverse = rotation.conjugate(rest.joint_rotations[0])
    matrices = np.tile(np.eye(4), (len(links), 1, 1))
    matrices[:, :3, :3] = rotation.rotate(inverse[:, None], np.eye(3))
    matrices[:, 3, :3] = -rotation.rotate(inverse, rest.joint_positions[0])
    joints, binds = list(range(len(links))), document.store(matrices)
    document.add("skins", name="skeleton", joints=joints, inverseBindMatrices=binds)


def _add_shapes(document: _Document, character: Character, rest: kinematics.Kinematics) -> None:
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


def _add_animation(document: _Document, character: Character, clip: Clip) -> None:
    turns = local_rotations(character, clip.poses)[..., _XYZW]
    tracks = [(0, "translation", clip.poses[:, :3])]
    tracks += [(index, "rotation", turns[:, index]) for index in range(len(character.joints))]
    times, samplers, channels = document.store(clip.times), [], []
    for sampler, (node, path, values) in enumerate(tracks):
        samplers.append({"input": times, "output": document.store(values)})
        channels.append({"sampler": sampler, "target": {"node": node, "path": path}})
    document.add("animations", name=clip.name, samplers=samplers, channels=channels)
