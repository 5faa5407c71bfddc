"""A rig's surface: a glTF character's meshes, or sticks along the bones of a bare skeleton."""

from dataclasses import dataclass

import numpy as np
from trimesh import creation

from env.formats.gltf_file import GltfFile, Primitive
from env.math import geometry as g
from env.math import rotation
from env.math.trees import chain
from env.rigs.floor import Outline
from env.rigs.skeleton import Pose, Rig
from env.spec import Array, InputError

MAX_VERTICES = 2_000_000
_TRIANGLES = 4  # a primitive's mode


@dataclass(frozen=True, eq=False)
class Skin:
    """Triangles on a skeleton in its neutral pose, in the character's world."""

    skeleton: Rig
    vertices: Array  # (vertices, 3)
    nodes: Array  # (vertices, 4) that each follows, the weightiest first
    weights: Array  # (vertices, 4)
    triangles: Array  # (triangles, 3)

    def motions(self, pose: Pose, frame: int = 0) -> tuple[Array, Array]:
        """How each node has moved its surface: (nodes, 4) turns, then (nodes, 3) shifts."""
        rest = self.skeleton.rest
        turns = rotation.multiply(pose.rotations[frame], rotation.conjugate(rest.rotations[0]))
        return turns, pose.positions[frame] - rotation.rotate(turns, rest.positions[0])

    def deform(self, pose: Pose, frame: int = 0) -> Array:
        """(vertices, 3) by linear blend skinning."""
        turns, shifts = self.motions(pose, frame)
        moved = rotation.rotate(turns[self.nodes], self.vertices[:, None]) + shifts[self.nodes]
        return np.einsum("vk,vkx->vx", self.weights, moved)

    def outline(self) -> Outline:
        """Of the vertices that mostly follow each node, those that stick out farthest."""
        rest, directions, outline = self.skeleton.rest, creation.icosphere(2).vertices, {}
        for node in np.unique(self.nodes[:, 0]).tolist():
            own = self.vertices[self.nodes[:, 0] == node]
            outer = own[np.unique([(own @ direction).argmax() for direction in directions])]
            inward = rotation.conjugate(rest.rotations[0, node])
            outline[node] = rotation.rotate(inward, outer - rest.positions[0, node])
        return outline


def read_skin(
    file: GltfFile, skeleton: Rig, indices: dict[int, int], matrices: Array, props: bool
) -> tuple[Skin, list[tuple[Primitive, int, int]]]:
    """The meshes that follow the skeleton, and each primitive with its vertex and triangle counts.

    `indices` has the skeleton's node for each of the file's, and `matrices` (file's nodes, 4, 4)
    puts those in the neutral pose. `props` adds the rigid meshes that joints carry.
    """
    parts, primitives, count = [], [], 0
    for index, node in enumerate(file.contents.nodes):
        if node.mesh is None:
            continue
        if node.skin is not None:
            skin = file.item(file.contents.skins, node.skin, "skin")
            if not indices.keys() >= set(skin.joints):
                continue  # another character's
            joints, binds = skin.joints, matrices[skin.joints] @ file.inverse_binds(skin)
        else:
            joints = [above for above in chain(file.parents, index) if above in indices][-1:]
            if not (props and joints and indices[joints[0]] >= skeleton.first_joint):
                continue
            inside = np.linalg.pinv(file.world_matrices[joints]) @ file.world_matrices[index]
            binds = matrices[joints] @ inside
        for primitive in file.item(file.contents.meshes, node.mesh, "mesh").primitives:
            if "POSITION" not in primitive.attributes:
                continue
            points = file.numbers(primitive.attributes["POSITION"], "VEC3")
            if count + len(points) > MAX_VERTICES:
                raise InputError(f"{file.path}: over {MAX_VERTICES} vertices; use a lighter mesh")
            slots, weights = _influences(file, primitive, len(points), node.skin is not None)
            if slots.max() >= len(joints):
                raise file.damaged("a vertex follows a joint that its skin lacks")
            placed = np.zeros(points.shape)
            for slot, weight in zip(slots.T, weights.T, strict=True):
                bind = binds[slot, :3]
                placed += weight[:, None] * (g.dot(bind[..., :3], points[:, None]) + bind[..., 3])
            triangles = _triangles(file, primitive, len(points))
            nodes = np.array([indices[joint] for joint in joints])[slots]
            parts.append((placed, nodes, weights, triangles + count))
            primitives.append((primitive, len(points), len(triangles)))
            count += len(points)
    if not parts:
        raise file.damaged("its skinned mesh has no vertices")
    return Skin(skeleton, *map(np.concatenate, zip(*parts, strict=True))), primitives


def _influences(
    file: GltfFile, primitive: Primitive, count: int, is_skinned: bool
) -> tuple[Array, Array]:
    """(vertices, 4) places in the skin's joints and their weights, the weightiest first."""
    if not is_skinned:
        return np.zeros((count, 4), int), np.tile([1.0, 0, 0, 0], (count, 1))
    found = primitive.attributes
    sets = [at for at in range(4) if {f"JOINTS_{at}", f"WEIGHTS_{at}"} <= found.keys()]
    pairs = [
        [file.numbers(found[f"{kind}_{at}"], "VEC4") for at in sets]
        for kind in ("JOINTS", "WEIGHTS")
    ]
    if not sets or any(len(each) != count for kind in pairs for each in kind):
        raise file.damaged("a skinned mesh lacks joints or weights for its vertices")
    slots, weights = np.hstack(pairs[0]).astype(int), np.maximum(np.hstack(pairs[1]), 0.0)
    order = np.argsort(-weights, axis=1)[:, :4]
    slots, weights = (np.take_along_axis(each, order, axis=1) for each in (slots, weights))
    weights[:, 0] += 1e-9  # a vertex with no weights follows its first joint
    return np.where(weights > 0, np.abs(slots), 0), weights / weights.sum(axis=1, keepdims=True)


def _triangles(file: GltfFile, primitive: Primitive, count: int) -> Array:
    if primitive.mode != _TRIANGLES:
        return np.empty((0, 3), int)
    corners = np.arange(count)
    if primitive.indices is not None:
        corners = file.numbers(primitive.indices, "SCALAR")[:, 0].astype(int)
    if not 0 <= corners.min() <= corners.max() < count:
        raise file.damaged("a triangle has a vertex that its mesh lacks")
    return corners[: len(corners) // 3 * 3].reshape(-1, 3)


def stick_skin(skeleton: Rig, top: int) -> Skin:
    """An octahedron along each bone below `top`, as 3D programs draw an armature."""
    positions = skeleton.rest.positions[0]
    ends = np.array(skeleton.below(top)[1:])
    starts = np.array(skeleton.parents)[ends]
    bones = positions[ends] - positions[starts]
    lengths = g.length(bones)[:, None]
    corners = np.array([(0, 0, 0), (1, 0, 0), (0, 0, 1), (-1, 0, 0), (0, 0, -1), (0, 0, 0)], float)
    turns = rotation.swing(g.UP, g.unit(bones))[:, None]
    girth = np.minimum(0.16 * lengths, 0.04)[..., None] * rotation.rotate(turns, corners)
    along = np.array([0, 0.2, 0.2, 0.2, 0.2, 1])[:, None] * bones[:, None]
    vertices = (positions[starts, None] + along + girth).reshape(-1, 3)
    ring = [(at, at % 4 + 1) for at in range(1, 5)]
    faces = np.array([(0, a, b) for a, b in ring] + [(5, b, a) for a, b in ring])
    triangles = (faces + 6 * np.arange(len(ends))[:, None, None]).reshape(-1, 3)
    nodes = np.repeat(starts, 6 * 4).reshape(-1, 4)
    return Skin(skeleton, vertices, nodes, np.tile([1.0, 0, 0, 0], (len(nodes), 1)), triangles)
