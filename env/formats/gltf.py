"""Writing a clip as binary glTF: the character's shapes, skinned to its animated skeleton."""

from pathlib import Path

import numpy as np
import pygltflib as gl

from env import kinematics, rotation
from env.character import Character
from env.formats.files import write_file
from env.formats.joint_tracks import local_rotations, plain_names
from env.motion import Clip
from env.shapes import body_mesh
from env.spec import Array

_XYZW = [1, 2, 3, 0]
_COMPONENTS = {"f": gl.FLOAT, "u": gl.UNSIGNED_SHORT}
_TYPES = {1: gl.SCALAR, 3: gl.VEC3, 4: gl.VEC4, 16: gl.MAT4}


class _Document:
    """A glTF file being built, with its one buffer."""

    def __init__(self) -> None:
        self.gltf = gl.GLTF2(asset=gl.Asset(generator="Kinemimic"))
        self._blob = bytearray()

    def add(self, values: Array, target: int | None = None) -> int:
        """Store (n,) or (n, width) numbers, and return their accessor's index."""
        rows = values.reshape(len(values), -1).astype("<f4" if values.dtype.kind == "f" else "<u2")
        view = gl.BufferView(
            buffer=0, byteOffset=len(self._blob), byteLength=rows.nbytes, target=target
        )
        self._blob += rows.tobytes() + bytes(-rows.nbytes % 4)
        self.gltf.bufferViews.append(view)
        accessor = gl.Accessor(
            bufferView=len(self.gltf.bufferViews) - 1,
            componentType=_COMPONENTS[rows.dtype.kind],
            count=len(rows),
            type=_TYPES[rows.shape[1]],
            min=rows.min(axis=0).tolist(),
            max=rows.max(axis=0).tolist(),
        )
        self.gltf.accessors.append(accessor)
        return len(self.gltf.accessors) - 1

    def to_bytes(self) -> bytes:
        self.gltf.buffers = [gl.Buffer(byteLength=len(self._blob))]
        self.gltf.set_binary_blob(bytes(self._blob))
        return b"".join(self.gltf.save_to_bytes())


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
        node = gl.Node(
            name=name,
            translation=(links["offset"][index] if index else rest.pose[0, :3]).tolist(),
            rotation=links["rotation"][index, _XYZW].tolist(),
            children=np.flatnonzero(links["parent"] == index).tolist(),
        )
        document.gltf.nodes.append(node)
    # World to joint, with each column of the matrix stored as a row.
    inverse = rotation.conjugate(rest.joint_rotations[0])
    matrices = np.tile(np.eye(4), (len(links), 1, 1))
    matrices[:, :3, :3] = rotation.rotate(inverse[:, None], np.eye(3))
    matrices[:, 3, :3] = -rotation.rotate(inverse, rest.joint_positions[0])
    skin = gl.Skin(
        name="skeleton", joints=list(range(len(links))), inverseBindMatrices=document.add(matrices)
    )
    document.gltf.skins = [skin]


def _add_shapes(document: _Document, character: Character, rest: kinematics.Kinematics) -> None:
    gltf = document.gltf
    colors = list(dict.fromkeys(joint.body.color for joint in character.joints))
    for color in colors:
        look = gl.PbrMetallicRoughness(
            baseColorFactor=np.clip(color, 0, 1).tolist(), metallicFactor=0.0, roughnessFactor=0.6
        )
        gltf.materials.append(gl.Material(pbrMetallicRoughness=look))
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
        attributes = {key: document.add(each, gl.ARRAY_BUFFER) for key, each in columns.items()}
        primitive = gl.Primitive(
            attributes=gl.Attributes(**attributes),
            indices=document.add(triangles.ravel(), gl.ELEMENT_ARRAY_BUFFER),
            material=colors.index(joint.body.color),
        )
        primitives.append(primitive)
    gltf.meshes = [gl.Mesh(name="shapes", primitives=primitives)]
    gltf.nodes.append(gl.Node(name="shapes", mesh=0, skin=0))
    gltf.scenes, gltf.scene = [gl.Scene(nodes=[0, len(gltf.nodes) - 1])], 0


def _add_animation(document: _Document, character: Character, clip: Clip) -> None:
    turns = local_rotations(character, clip.poses)[..., _XYZW]
    tracks = [(0, gl.TRANSLATION, clip.poses[:, :3])]
    tracks += [(index, gl.ROTATION, turns[:, index]) for index in range(len(character.joints))]
    times = document.add(clip.times)
    animation = gl.Animation(name=clip.name)
    for sampler, (node, path, values) in enumerate(tracks):
        animation.samplers.append(gl.AnimationSampler(input=times, output=document.add(values)))
        target = gl.AnimationChannelTarget(node=node, path=path)
        animation.channels.append(gl.AnimationChannel(sampler=sampler, target=target))
    document.gltf.animations = [animation]
