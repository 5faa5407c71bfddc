"""Reading a glTF animation as a take."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from env.formats.gltf_file import GltfFile, Sampler
from env.formats.node_take import choose, frame_times, one_skeleton, unscaled_take
from env.formats.skeleton import Take
from env.math import rotation
from env.spec import Array

_PATHS = ("translation", "rotation", "scale")


def read_gltf_take(path: Path, name: str | None = None) -> Take:
    """The animation called `name`, or the only one. Time counts from its first key."""
    file = GltfFile(path)
    moving = [
        (each.name or str(index), each)
        for index, each in enumerate(file.contents.animations)
        if any(channel.target.path in _PATHS for channel in each.channels)
    ]
    label, animation = moving[choose(path, [label for label, _ in moving], name)]
    samplers = {
        (node, channel.target.path): file.item(animation.samplers, channel.sampler, "sampler")
        for channel in animation.channels
        if (node := channel.target.node) is not None and channel.target.path in _PATHS
    }
    nodes = _skeleton(file, {node for node, _ in samplers})
    samplers = {target: each for target, each in samplers.items() if target[0] in nodes}
    keys = {each.input: _key_times(file, each.input) for each in samplers.values()}
    times = frame_times(path, label, list(keys.values()), len(nodes))

    def tracks(node: int) -> list[Array]:
        own = [np.tile(each[node], (len(times), 1)) for each in file.transforms]
        for at, kind in enumerate(_PATHS):
            if sampler := samplers.get((node, kind)):
                own[at] = _sample(file, sampler, kind, keys[sampler.input], times)
        return own

    rest = file.world_matrices[:, :3, 3]
    take = unscaled_take(path, nodes, file.names, file.parents, rest, times, tracks)
    return replace(take, animation=label, roles=file.roles, up_axis="y")


def _skeleton(file: GltfFile, animated: set[int]) -> dict[int, int]:
    """The take's index by node: an animated skin's joints, or all that moves, and ancestors."""
    for node in animated:
        file.item(file.names, node, "node")
    skins = [skin.joints for skin in file.contents.skins if not animated.isdisjoint(skin.joints)]
    wanted = {joint for joints in skins for joint in joints} or set(animated)
    for node in file.order:
        # A VRM animation has no skin, and may move only a part of its body.
        if not skins and (file.parents[node] in wanted or file.names[node] in file.roles.values()):
            wanted.add(node)
    return one_skeleton(file.path, file.names, file.parents, file.order, wanted)


def _key_times(file: GltfFile, accessor: int) -> Array:
    times = file.numbers(accessor, "SCALAR")[:, 0].astype(float)
    if (np.diff(times) < 0).any():
        raise file.damaged(f"the key times in accessor {accessor} run backwards")
    return times


def _sample(file: GltfFile, sampler: Sampler, kind: str, keys: Array, times: Array) -> Array:
    """(frames, 3), or (frames, 4) wxyz."""
    is_turn, is_cubic = kind == "rotation", sampler.interpolation == "CUBICSPLINE"
    values = file.numbers(sampler.output, "VEC4" if is_turn else "VEC3").astype(float)
    if len(values) != len(keys) * (3 if is_cubic else 1):
        raise file.damaged(
            f"accessor {sampler.output} has {len(values)} values for {len(keys)} keys"
        )
    values = values.reshape(len(keys), -1, 3 + is_turn)
    values = rotation.from_xyzw(values) if is_turn else values
    is_last = np.append(np.diff(keys) > 0, True)  # of keys at one time
    keys, values, times = keys[is_last], values[is_last], times.clip(keys[0], keys[-1])
    points = values[:, int(is_cubic)]
    if is_turn and (np.linalg.norm(points, axis=1) < 1e-6).any():
        raise file.damaged(f"accessor {sampler.output} has a rotation that is zero")
    # Key times are single precision, so a frame on a key may fall just before it.
    before = keys.searchsorted(times + 1e-4, "right") - 1
    if len(keys) == 1 or sampler.interpolation == "STEP":
        return points[before]
    if is_cubic:
        # Each key has a slope on either side, so both are ends of a piece of their own.
        ends = np.stack([points[:-1], points[1:]]), np.stack([values[:-1, 2], values[1:, 0]])
        pieces = CubicHermiteSpline([0, 1], ends[0], ends[1] * np.diff(keys)[:, None]).c[:, 0]
        piece = np.minimum(before, len(keys) - 2)
        share = (times - keys[piece]) / np.diff(keys)[piece]
        found = np.einsum("fp,pfi->fi", np.vander(share, 4), pieces[:, piece])
        is_void = is_turn & (np.linalg.norm(found, axis=1, keepdims=True) < 1e-6)
        return np.where(is_void, points[piece], found)
    if is_turn:
        return rotation.interpolate(times, keys, points)
    return np.column_stack([np.interp(times, keys, column) for column in points.T])
