"""Reading a glTF animation as a take."""

from pathlib import Path

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from env.formats.bvh import MAX_DEPTH, MAX_JOINT_FRAMES, MAX_JOINTS, MAX_SECONDS, Take
from env.formats.gltf_file import Animation, GltfFile, Sampler, compose, decompose
from env.math import rotation
from env.math.trees import chain
from env.spec import Array, InputError

_PATHS = ("translation", "rotation", "scale")
_RATES = (20, 240)  # frames a second of a baked animation; any other is sampled at `_RATE`
_RATE = 60
_LISTED = 40


def read_gltf_take(path: Path, name: str | None = None) -> Take:
    """The animation called `name`, or the only one. Time counts from its first key.

    Positions are in the scene's units, with every node's scale applied.
    """
    file = GltfFile(path)
    label, animation = _choose(file, name)
    samplers = {
        (node, channel.target.path): file.item(animation.samplers, channel.sampler, "sampler")
        for channel in animation.channels
        if (node := channel.target.node) is not None and channel.target.path in _PATHS
    }
    nodes = _skeleton(file, {node for node, _ in samplers})
    samplers = {target: each for target, each in samplers.items() if target[0] in nodes}
    keys = {each.input: _key_times(file, each.input) for each in samplers.values()}
    times = _frame_times(file, label, list(keys.values()), len(nodes))

    parents = [nodes.get(file.parents[node], -1) for node in nodes]
    translations, turns = (np.empty((len(times), len(nodes), size)) for size in (3, 4))
    worlds: dict[int, tuple[Array, Array]] = {-1: (np.eye(4), rotation.IDENTITY)}
    last_child = {parent: index for index, parent in enumerate(parents)}
    for index, (node, parent) in enumerate(zip(nodes, parents, strict=True)):
        own = [np.tile(each[node], (len(times), 1)) for each in file.transforms]
        for at, kind in enumerate(_PATHS):
            if sampler := samplers.get((node, kind)):
                own[at] = _sample(file, sampler, kind, keys[sampler.input], times)
        above, above_turn = worlds.pop(parent) if last_child[parent] == index else worlds[parent]
        with np.errstate(all="ignore"):
            world = above @ compose(*own)
        if not (np.abs(world) < 1e12).all():
            raise file.damaged("its nodes are scaled to an absurd size")
        place, turn, _ = decompose(world)
        translations[:, index] = rotation.unrotate(above_turn, place - above[..., :3, 3])
        turns[:, index] = rotation.relative(above_turn, turn)
        if index in last_child:
            worlds[index] = world, turn
    rest = file.world_matrices[list(nodes), :3, 3]
    offsets = rest - np.vstack([rest, np.zeros(3)])[parents]
    names, frame_time = [file.names[node] for node in nodes], float(times[1] - times[0])
    return Take(names, parents, offsets, translations, turns, frame_time, [], label, file.roles)


def _choose(file: GltfFile, name: str | None) -> tuple[str, Animation]:
    moving = [
        (each.name or str(index), each)
        for index, each in enumerate(file.contents.animations)
        if any(channel.target.path in _PATHS for channel in each.channels)
    ]
    if not moving:
        raise InputError(
            f"{file.path}: has no animation of a skeleton; export it with Animation ticked. To put "
            "a motion on this character instead, use `export --rig`"
        )
    found = [each for each in moving if name in (None, each[0])] or [
        each for each in moving if name and _plain(each[0]) == _plain(name)
    ]
    if not found or (name is None and len(found) > 1):
        cause = f"has {len(moving)} animations" if found else f"has no animation named {name}"
        listed = ", ".join(repr(label[:80]) for label, _ in moving[:_LISTED])
        raise InputError(
            f"{file.path}: {cause}; choose one with `import --animation NAME`, from {listed}"
            + ", ..." * (len(moving) > _LISTED)
        )
    return found[0]


def _plain(name: str) -> str:
    return name.lower().replace(" ", "_")


def _skeleton(file: GltfFile, animated: set[int]) -> dict[int, int]:
    """The take's index by node: an animated skin's joints, or all that moves, and ancestors."""
    for node in animated:
        file.item(file.names, node, "node")
    skins = [skin.joints for skin in file.contents.skins if not animated.isdisjoint(skin.joints)]
    wanted = {joint for joints in skins for joint in joints} or set(animated)
    depths = {-1: 0}
    for node in file.order:
        depths[node] = depths[file.parents[node]] + 1
        # A VRM animation has no skin, and may move only a part of its body.
        if not skins and (file.parents[node] in wanted or file.names[node] in file.roles.values()):
            wanted.add(node)
    for node in reversed(file.order):
        if node in wanted:
            wanted.add(file.parents[node])
    nodes = [node for node in file.order if node in wanted]
    if len(nodes) > MAX_JOINTS or max((depths[node] for node in nodes), default=0) > MAX_DEPTH:
        raise InputError(
            f"{file.path}: the skeleton has over {MAX_JOINTS} joints, or nests them more than "
            f"{MAX_DEPTH} deep; export only the body's"
        )
    # A prop or a control rig may stand beside the body, but another body leaves it open which.
    trees: dict[int, list[int]] = {}
    for node in nodes:
        trees.setdefault(chain(file.parents, node)[0], []).append(node)
    largest, *others = sorted(trees.values(), key=len, reverse=True) or [[]]
    if others and len(others[0]) > max(0.5 * len(largest), 12):
        raise InputError(
            f"{file.path}: a second skeleton, {file.names[others[0][0]]}; export one actor per file"
        )
    return {node: index for index, node in enumerate(largest)}


def _key_times(file: GltfFile, accessor: int) -> Array:
    times = file.numbers(accessor, "SCALAR")[:, 0].astype(float)
    if (np.diff(times) < 0).any():
        raise file.damaged(f"the key times in accessor {accessor} run backwards")
    return times


def _frame_times(file: GltfFile, label: str, keys: list[Array], joint_count: int) -> Array:
    """Evenly spaced from the first key to the last, and on the keys of a baked animation."""
    start = min((each[0] for each in keys), default=0.0)
    seconds = max((each[-1] for each in keys), default=0.0) - start
    if not 0.01 <= seconds <= MAX_SECONDS:
        raise InputError(
            f"{file.path}: the animation {label!r:.80} lasts {seconds:.3g} s, but a take must be a "
            f"motion of up to {MAX_SECONDS} s; export such a range of it"
        )
    steps = np.diff(max(keys, key=len))
    step = steps.mean() if steps.size else seconds
    is_baked = 1 / _RATES[1] <= step <= 1.001 / _RATES[0] and np.abs(steps - step).max() < step / 10
    count = max(round(seconds / step if is_baked else seconds * _RATE), 1) + 1
    if count * joint_count > MAX_JOINT_FRAMES:
        raise InputError(
            f"{file.path}: the animation has {count} frames, but a take of {joint_count} joints "
            f"may have {MAX_JOINT_FRAMES // joint_count}; export a range of that length"
        )
    return np.linspace(start, start + seconds, count)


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
