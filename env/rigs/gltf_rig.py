"""A skinned glTF character as a rig: all of it is kept, and one animation is added."""

import itertools
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from env.formats.bvh import MAX_DEPTH, MAX_JOINTS
from env.formats.files import naming
from env.formats.gltf import Track, check_extensions, write_with_animation
from env.formats.gltf_file import GltfFile, Primitive, compose, decompose
from env.formats.gltf_take import read_gltf_take
from env.formats.skeleton import Take
from env.math import geometry as g
from env.math import rotation
from env.math.trees import chain
from env.motion.clips import Clip
from env.retarget.humanoid import Humanoid
from env.retarget.skeleton import Roles
from env.rigs.base import RigFile, source_of
from env.rigs.captured import Captured
from env.rigs.colors import Colors, read_colors
from env.rigs.fitting import Fit, Hints, find_roles, fit_standing, fit_take, squared, standing_turn
from env.rigs.floor import Outline
from env.rigs.skeleton import Rig
from env.rigs.skin import Skin, read_skin
from env.spec import InputError

_UNEVEN = 1.02  # the most that a joint's scales may differ by, as a ratio


class GltfRig(RigFile):
    """The skeleton's node 0 stands for the scene, and the rest for `_nodes` of the file.

    Scale is taken out of the skeleton: its offsets are in the scene's metres.
    """

    def __init__(self, path: Path, model: Humanoid, clip: Clip | None, hints: Hints) -> None:
        self._file = file = GltfFile(path)
        check_extensions(file)
        uris = [buffer.uri for buffer in file.contents.buffers]
        for uri in uris + [image.uri for image in file.contents.images]:
            if uri and not uri.lower().startswith("data:"):
                file.linked_file(uri)
        source = source_of(path, clip)
        joints = _find_joints(file, of_all_skins=bool(source) or "root" in hints.joint_map)
        self._nodes, first_joint = _with_ancestors(file, joints)
        self._indices = {node: at + 1 for at, node in enumerate(self._nodes)}
        matrices = np.vstack([np.eye(4)[None], file.world_matrices[self._nodes]])
        positions, turns, self._scales = decompose(matrices)
        parents = [-1, *(self._indices.get(file.parents[node], 0) for node in self._nodes)]
        above = np.maximum(parents, 0)
        bones = positions - positions[above]
        self._default = Rig(
            ["scene", *(file.names[node] for node in self._nodes)],
            parents,
            rotation.unrotate(turns[above], bones),
            rotation.relative(turns[above], turns),
            first_joint,
        )
        captured = None
        if clip and source:
            take = self._on_skeleton(read_gltf_take(path, source["animation"]))
            fit = fit_take(model, take, hints, source, self._find_outline, first_joint)
            self._check_scales(fit.retargeter.roles)
            captured = Captured(take, clip)
        else:
            fit = self._fit(model, hints)
        super().__init__(path, fit, fit.retargeter.calibration.links[0].node, captured)

    def write(self, path: Path, motion: Clip) -> dict[str, str]:
        file, default = self._file, self._default
        turns, offsets = self.animate(motion)
        tracks: list[Track] = []
        held = self.retargeter.skeleton.offsets  # as a take holds its bones, which may differ
        for index in np.flatnonzero(g.length(held - default.offsets) > 1e-6).tolist():
            offsets.setdefault(index, np.tile(held[index], (len(turns), 1)))
        for index, offset in offsets.items():
            scale = self._scales[default.parents[index]]
            tracks.append((self._nodes[index - 1], "translation", offset / scale))
        # The body's joints are keyed even if still, so that no other animation shows through.
        keyed = {node for end in self.retargeter.roles.values() for node in default.chains[end]}
        for node, index in self._indices.items():
            changes = np.abs(turns[:, index] @ default.neutral[index]).min() < 1 - 1e-10
            if changes or (index in keyed and index >= self._mover):
                # A mirroring scale is in the skeleton's rotations, but not in the file's.
                mirror = rotation.relative(default.neutral[index], file.transforms[1][node])
                track = rotation.without_flips(rotation.multiply(turns[:, index], mirror))
                tracks.append((node, "rotation", track))
        taken = {animation.name for animation in file.contents.animations}
        names = itertools.chain([motion.name], (f"{motion.name}_{n}" for n in itertools.count(2)))
        name = next(each for each in names if each not in taken)
        write_with_animation(path, file, name, motion.times, tracks)
        return {"animation": name}

    def appearance(self) -> tuple[Skin, Colors | None]:
        skin, primitives = self._read_skin(self.retargeter.skeleton, props=True)
        return skin, read_colors(self._file, primitives)

    def _read_skin(
        self, skeleton: Rig, props: bool = False
    ) -> tuple[Skin, list[tuple[Primitive, int, int]]]:
        rest, matrices = skeleton.rest, self._file.world_matrices.copy()
        posed = compose(rest.positions[0], rest.rotations[0], skeleton.scale * self._scales)
        matrices[self._nodes] = posed[1:]
        return read_skin(self._file, skeleton, self._indices, matrices, props)

    def _find_outline(self, skeleton: Rig) -> Outline:
        return self._read_skin(skeleton)[0].outline()

    def _on_skeleton(self, take: Take) -> Take:
        """The same motion on this skeleton's nodes. Those that the take lacks hold still."""
        default, frames = self._default, (take.frame_count, 1, 1)
        translations, turns = np.tile(default.offsets, frames), np.tile(default.neutral, frames)
        ours = {-1: 0}
        free = defaultdict(list)  # nodes by parent and name; siblings may share a name
        for node, key in enumerate(zip(default.parents, default.names, strict=True)):
            free[key].append(node)
        for joint, (parent, name) in enumerate(zip(take.parents, take.names, strict=True)):
            if nodes := free[ours.get(parent, -2), name]:
                ours[joint] = node = nodes.pop(0)
                translations[:, node] = take.translations[:, joint]
                turns[:, node] = take.rotations[:, joint]
        offsets = _as_take(default).offsets
        return Take(default.names, default.parents, offsets, translations, turns, take.frame_time)

    def _in_bind_pose(self, skeleton: Rig) -> Rig:
        """A file may be saved in any pose, but a mesh is bound standing.

        The bind pose is in the mesh's axes. It is passed over if it does not fit the bones.
        """
        file = self._file
        skins = [skin for skin in file.contents.skins if self._indices.keys() >= set(skin.joints)]
        skin = max(skins, key=lambda skin: len(skin.joints))
        positions, turns, _ = decompose(np.linalg.pinv(file.inverse_binds(skin)))
        joints = [self._indices[joint] for joint in skin.joints]
        pose = skeleton.forward(
            skeleton.neutral[None], dict(zip(joints, turns[:, None], strict=True))
        )
        inner = [at for at, joint in enumerate(joints) if skeleton.parents[joint] in joints]
        outer = [joints.index(skeleton.parents[joints[at]]) for at in inner]
        ours, theirs = (
            each[inner] - each[outer] for each in (pose.positions[0, joints], positions)
        )
        agree = g.dot(g.unit(ours), g.unit(theirs)) > 0.995
        if agree.sum() <= 0.8 * (g.length(ours) > 1e-6).sum():
            return skeleton
        return replace(skeleton, neutral=pose.local_rotations[0])

    def _check_scales(self, roles: Roles) -> None:
        default = self._default
        for node in sorted({node for end in roles.values() for node in default.chains[end][:-1]}):
            sizes = np.abs(self._scales[node])
            if not sizes.max() < _UNEVEN * sizes.min():
                raise InputError(
                    f"{self._file.path}: {default.names[node]} is scaled unevenly, so its limbs "
                    "would shear as they turn; apply the scale and export the character again"
                )

    def _fit(self, model: Humanoid, hints: Hints) -> Fit:
        """Stand the bind pose up in the scene, whose Y is up, facing as the saved pose does."""
        default, bound = self._default, self._in_bind_pose(self._default)
        with naming(self._file.path):
            roles = find_roles(replace(_as_take(bound), roles=self._file.roles), hints.joint_map)
        self._check_scales(roles)
        default = default.with_feet_on_shins(roles)
        bound = replace(default, neutral=bound.neutral)
        hips = default.rest.positions[0, [roles["right_hip"], roles["left_hip"]]]
        right = g.unit(hips[0] - hips[1]) * g.HORIZONTAL
        scene = rotation.facing(g.UP, squared(right) if g.length(right) > 0.5 else -g.FORWARD)
        upright = rotation.multiply(scene, standing_turn(bound, roles))
        # Fingers and the like stay as they were saved.
        body = sorted({node for end in roles.values() for node in default.chains[end]})
        turns = rotation.multiply(upright, bound.rest.rotations)
        driven = {node: turns[:, node] for node in body if node >= default.first_joint}
        neutral = default.forward(default.neutral[None], driven).local_rotations[0]
        standing = replace(default, neutral=neutral)
        fit = fit_standing(model, standing, roles, self._find_outline)
        if np.abs(g.dot(neutral, default.neutral)).min() < 0.99:  # the saved pose shows no floor
            return replace(fit, origin=fit.origin * g.HORIZONTAL)
        return fit


def _find_joints(file: GltfFile, of_all_skins: bool) -> set[int]:
    """Those of the largest skin, and of any other skin that shares a joint with it. All skins
    are needed where the names of joints are to choose among several characters."""
    contents = file.contents
    used = {node.skin for node in contents.nodes if node.skin is not None and node.mesh is not None}
    skins = [set(file.item(contents.skins, index, "skin").joints) for index in sorted(used)]
    if not skins:
        raise InputError(
            f"{file.path}: has no skin, so no mesh would follow the motion; bind the mesh to an "
            "armature, and export it with skinning"
        )
    largest = max(skins, key=len)
    return largest.union(*(skin for skin in skins if of_all_skins or skin & largest))


def _with_ancestors(file: GltfFile, joints: set[int]) -> tuple[list[int], int]:
    """The joints and all above them, parents first; and the first joint's place, from 1."""
    chains = [chain(file.parents, joint) for joint in list(joints)[: MAX_JOINTS + 1]]
    kept = set().union(*chains)
    if len(kept) > MAX_JOINTS or max(map(len, chains)) > MAX_DEPTH:
        raise InputError(
            f"{file.path}: has over {MAX_JOINTS} joints, or joints nested over {MAX_DEPTH} deep; "
            "export only the bones that deform the mesh"
        )
    nodes = [node for node in file.order if node in kept]
    return nodes, 1 + min(nodes.index(joint) for joint in joints)


def _as_take(skeleton: Rig) -> Take:
    """The neutral pose held for two frames, which is enough to tell its joints apart."""
    positions = skeleton.rest.positions[0]
    bones = positions - positions[np.maximum(skeleton.parents, 0)]
    still = np.stack([bones, bones]), np.tile(rotation.IDENTITY, (2, len(bones), 1))
    return Take(skeleton.names, skeleton.parents, bones, *still, 1.0)
