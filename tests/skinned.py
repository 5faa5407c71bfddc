"""A skinned humanoid of boxes as glTF, made many ways, and a player that uses pygltflib."""

import base64
import io
import itertools
import json
from dataclasses import dataclass, field

import numpy as np
import pygltflib
from PIL import Image
from scipy.spatial.transform import Rotation

RED = (200, 30, 30)
_CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))
_QUADS = (0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)
_FACES = np.array([(a, *rest) for a, b, c, d in _QUADS for rest in ((b, c), (c, d))])


@dataclass
class Build:
    """Metres. It stands in a T pose and faces +Z, so its left is +X."""

    thigh: float = 0.42
    shin: float = 0.4
    ankle: float = 0.08
    foot: float = 0.2
    hips: float = 0.09  # half their width
    arm: float = 0.28
    spine: int = 3
    armature: np.ndarray = field(default_factory=lambda: np.eye(4))  # undone by the joints
    seed: int | None = None  # of arbitrary axes for each joint
    matrices: bool = False
    saved_pose: dict = field(default_factory=dict)  # a Rotation by joint, away from the bind pose

    def joints(self):
        """Name, parent, position, and two opposite corners of its box from there."""
        hip, step = self.ankle + self.shin + self.thigh, 0.45 / self.spine
        trunk = ["Hips", *(f"Spine{n}" for n in range(self.spine))]
        yield "Root", None, (0, 0, 0), None
        for at, name in enumerate(trunk):
            box = (-0.1, 0, -0.07), (0.1, step, 0.07)
            yield name, trunk[at - 1] if at else "Root", (0, hip + at * step, 0), box
        top = hip + 0.45
        yield "Neck", trunk[-1], (0, top + 0.1, 0), None
        yield "Head", "Neck", (0, top + 0.18, 0), ((-0.08, 0, -0.08), (0.08, 0.2, 0.1))
        for side, x in (("Left", 1), ("Right", -1)):
            ball, wrist = 0.7 * self.foot, 0.18 + 2 * self.arm
            arm = (0, -0.04, -0.04), (x * self.arm, 0.04, 0.04)
            thigh = (-0.05, -self.thigh, -0.05), (0.05, 0, 0.05)
            shin = (-0.03, 0.05 - self.shin, -0.03), (0.03, 0, 0.03)
            foot = (-0.04, -self.ankle, -0.05), (0.04, -self.ankle / 2, ball)
            toes = (-0.04, -0.01, 0), (0.04, 0.01, self.foot - ball)
            for name, parent, (out, y, z), box in (
                ("UpLeg", "Hips", (self.hips, hip, 0), thigh),
                ("Leg", "UpLeg", (self.hips, hip - self.thigh, 0), shin),
                ("Foot", "Leg", (self.hips, self.ankle, 0), foot),
                ("Toe", "Foot", (self.hips, 0.01, ball), toes),
                ("Arm", trunk[-1], (0.18, top, 0), arm),
                ("ForeArm", "Arm", (0.18 + self.arm, top, 0), arm),
                ("Hand", "ForeArm", (wrist, top, 0), ((0, -0.015, -0.04), (x * 0.15, 0.015, 0.04))),
                ("HandIndex", "Hand", (wrist + 0.08, top, 0.02), None),
            ):
                yield (
                    side + name,
                    parent if parent in trunk else side + parent,
                    (x * out, y, z),
                    box,
                )


def document(build=None):
    """The JSON, with its buffer and its red texture as data URIs."""
    build, blob, views, accessors = build or Build(), bytearray(), [], []

    def store(values, kind):
        values = np.asarray(values).astype("<f4" if np.asarray(values).dtype.kind == "f" else "<u2")
        views.append({"buffer": 0, "byteOffset": len(blob), "byteLength": values.nbytes})
        blob.extend(values.tobytes() + bytes(-values.nbytes % 4))
        code = 5126 if values.dtype.kind == "f" else 5123
        entry = {"bufferView": len(accessors), "componentType": code, "count": len(values)}
        accessors.append(entry | {"type": kind})
        return len(accessors) - 1

    joints, rng = list(build.joints()), np.random.default_rng(build.seed)
    names = [name for name, *_ in joints]
    nodes, worlds, vertices, owners = [], {None: build.armature}, [], []
    for index, (name, parent, position, box) in enumerate(joints):
        world = worlds[name] = np.eye(4)
        axes = np.eye(3) if build.seed is None else Rotation.random(rng=rng).as_matrix()
        world[:3, :3], world[:3, 3] = build.armature[:3, :3] @ axes, position
        local = np.linalg.inv(worlds[parent]) @ world
        local[:3, :3] @= build.saved_pose.get(name, Rotation.identity()).as_matrix()
        turn = Rotation.from_matrix(local[:3, :3]).as_quat().tolist()
        parts = {"translation": local[:3, 3].tolist(), "rotation": turn}
        nodes.append(
            {"name": name, **({"matrix": local.T.ravel().tolist()} if build.matrices else parts)}
        )
        if parent:
            nodes[names.index(parent)].setdefault("children", []).append(index)
        if box:
            vertices.append(np.add(position, np.where(_CORNERS, box[1], box[0]), dtype=float))
            owners += [index] * 8
    first = np.tile([1, 0, 0, 0], (len(owners), 1))
    attributes = {
        "POSITION": store(np.vstack(vertices), "VEC3"),
        "JOINTS_0": store(first * np.array(owners)[:, None], "VEC4"),
        "WEIGHTS_0": store(first * 1.0, "VEC4"),
        "TEXCOORD_0": store(np.full((len(owners), 2), 0.5), "VEC2"),
    }
    corners = store((_FACES + 8 * np.arange(len(vertices))[:, None, None]).ravel(), "SCALAR")
    binds = store([np.linalg.inv(worlds[name]).T for name in names], "MAT4")
    nod = {"input": store([0.0, 1.0], "SCALAR"), "output": store(np.eye(4)[[3, 0]], "VEC4")}
    channel = {"sampler": 0, "target": {"node": names.index("Head"), "path": "rotation"}}
    nodes.append({"name": "Armature", "children": [0], "matrix": build.armature.T.ravel().tolist()})
    nodes.append({"name": "Body", "mesh": 0, "skin": 0})
    texture = io.BytesIO()
    Image.new("RGB", (2, 2), RED).save(texture, "PNG")
    return {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [len(names), len(names) + 1]}],
        "nodes": nodes,
        "skins": [{"joints": list(range(len(names))), "inverseBindMatrices": binds}],
        "meshes": [{"primitives": [{"attributes": attributes, "indices": corners, "material": 0}]}],
        "materials": [{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}],
        "textures": [{"source": 0}],
        "images": [{"uri": data_uri(texture.getvalue(), "image/png")}],
        "animations": [{"name": "nod", "samplers": [nod], "channels": [channel]}],
        "accessors": accessors,
        "bufferViews": views,
        "buffers": [{"byteLength": len(blob), "uri": data_uri(blob)}],
    }


def data_uri(data, kind="application/octet-stream"):
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def write_character(path, content=None):
    path.write_text(json.dumps(content or document()))
    return path


class Played:
    """A .glb's last animation, at its keys: `worlds` by node's name, and the skin's `vertices`."""

    def __init__(self, path):
        self.file = file = pygltflib.GLTF2.load_binary(path)
        animation, skin = file.animations[-1], file.skins[0]
        self.times = self.read(animation.samplers[0].input)[:, 0]
        tracks = {
            (each.target.node, each.target.path): self.read(animation.samplers[each.sampler].output)
            for each in animation.channels
        }
        worlds = {}

        def place(index, above):
            node, local = file.nodes[index], np.tile(np.eye(4), (len(self.times), 1, 1))
            turn = tracks.get((index, "rotation"), node.rotation or [0, 0, 0, 1])
            local[:, :3, :3] = Rotation.from_quat(turn).as_matrix() * (node.scale or 1)
            local[:, :3, 3] = tracks.get((index, "translation"), node.translation or 0)
            if node.matrix:
                local[:] = np.reshape(node.matrix, (4, 4)).T
            worlds[index] = above @ local
            for child in node.children:
                place(child, worlds[index])

        for root in file.scenes[0].nodes:
            place(root, np.eye(4))
        self.worlds = {file.nodes[index].name: world for index, world in worlds.items()}
        found = file.meshes[0].primitives[0].attributes
        points = np.pad(self.read(found.POSITION), ((0, 0), (0, 1)), constant_values=1)
        slots, weights = self.read(found.JOINTS_0), self.read(found.WEIGHTS_0)
        binds = self.read(skin.inverseBindMatrices).reshape(-1, 4, 4).transpose(0, 2, 1)
        moves = np.stack([worlds[joint] for joint in skin.joints], axis=1) @ binds
        self.vertices = np.zeros((len(self.times), len(points), 3))
        for slot in range(len(skin.joints)):
            own = (share := (weights * (slots == slot)).sum(axis=1)) > 0
            self.vertices[:, own] += (share[:, None] * points)[own] @ moves[:, slot, :3].mT
        heaviest = slots[np.arange(len(slots)), weights.argmax(axis=1)]
        self.owners = np.array([file.nodes[joint].name for joint in skin.joints])[heaviest]

    def at(self, name):
        return self.worlds[name][:, :3, 3]

    def read(self, index):
        accessor = self.file.accessors[index]
        view = self.file.bufferViews[accessor.bufferView]
        kind = np.dtype({5121: "u1", 5123: "<u2", 5126: "<f4"}[accessor.componentType])
        width = {"SCALAR": 1, "VEC3": 3, "VEC4": 4, "MAT4": 16}[accessor.type]
        start, strides = (
            view.byteOffset + accessor.byteOffset,
            (view.byteStride or width * kind.itemsize, kind.itemsize),
        )
        return np.ndarray(
            (accessor.count, width), kind, self.file.binary_blob(), start, strides
        ).copy()
