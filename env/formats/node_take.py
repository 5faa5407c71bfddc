"""A take from a scene of animated nodes, such as glTF and FBX files hold."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from env.formats.bvh import MAX_DEPTH, MAX_JOINT_FRAMES, MAX_JOINTS, MAX_SECONDS
from env.formats.gltf_file import compose, decompose
from env.formats.skeleton import Take
from env.math import rotation
from env.math.trees import chain
from env.spec import Array, InputError

_RATES = (20, 240)  # frames a second of a baked animation; any other is sampled at `_RATE`
_RATE = 60
_LISTED = 40


def choose(path: Path, labels: list[str], name: str | None) -> int:
    """The index of the animation called `name`, or of the only one."""
    if not labels:
        raise InputError(
            f"{path}: has no animation of a skeleton; export it with Animation ticked. To put "
            "a motion on this character instead, use `export --rig`"
        )
    found = [at for at, label in enumerate(labels) if name in (None, label)] or [
        at for at, label in enumerate(labels) if name and _plain(label) == _plain(name)
    ]
    if not found or (name is None and len(found) > 1):
        cause = f"has {len(labels)} animations" if found else f"has no animation named {name}"
        listed = ", ".join(repr(label[:80]) for label in labels[:_LISTED])
        raise InputError(
            f"{path}: {cause}; choose one with `import --animation NAME`, from {listed}"
            + ", ..." * (len(labels) > _LISTED)
        )
    return found[0]


def _plain(name: str) -> str:
    return name.lower().replace(" ", "_")


def one_skeleton(
    path: Path, names: list[str], parents: list[int], order: list[int], wanted: set[int]
) -> dict[int, int]:
    """The take's index by node: the `wanted` and their ancestors. `order` has parents first."""
    depths = {-1: 0}
    for node in order:
        depths[node] = depths[parents[node]] + 1
    for node in reversed(order):
        if node in wanted:
            wanted.add(parents[node])
    nodes = [node for node in order if node in wanted]
    if len(nodes) > MAX_JOINTS or max((depths[node] for node in nodes), default=0) > MAX_DEPTH:
        raise InputError(
            f"{path}: the skeleton has over {MAX_JOINTS} joints, or nests them more than "
            f"{MAX_DEPTH} deep; export only the body's"
        )
    # A prop or a control rig may stand beside the body, but another body leaves it open which.
    trees: dict[int, list[int]] = {}
    for node in nodes:
        trees.setdefault(chain(parents, node)[0], []).append(node)
    largest, *others = sorted(trees.values(), key=len, reverse=True) or [[]]
    if others and len(others[0]) > max(0.5 * len(largest), 12):
        raise InputError(
            f"{path}: a second skeleton, {names[others[0][0]]}; export one actor per file"
        )
    return {node: index for index, node in enumerate(largest)}


def frame_times(path: Path, label: str, keys: list[Array], joint_count: int) -> Array:
    """Evenly spaced from the first key to the last, and on the keys of a baked animation."""
    start = min((each[0] for each in keys), default=0.0)
    seconds = max((each[-1] for each in keys), default=0.0) - start
    if not 0.01 <= seconds <= MAX_SECONDS:
        raise InputError(
            f"{path}: the animation {label!r:.80} lasts {seconds:.3g} s, but a take must be a "
            f"motion of up to {MAX_SECONDS} s; export such a range of it"
        )
    steps = np.diff(max(keys, key=len))
    step = steps.mean() if steps.size else seconds
    is_baked = 1 / _RATES[1] <= step <= 1.001 / _RATES[0] and np.abs(steps - step).max() < step / 10
    count = max(round(seconds / step if is_baked else seconds * _RATE), 1) + 1
    if count * joint_count > MAX_JOINT_FRAMES:
        raise InputError(
            f"{path}: the animation has {count} frames, but a take of {joint_count} joints "
            f"may have {MAX_JOINT_FRAMES // joint_count}; export a range of that length"
        )
    return np.linspace(start, start + seconds, count)


def unscaled_take(
    path: Path,
    nodes: dict[int, int],
    names: list[str],
    parents: list[int],
    rest: Array,
    times: Array,
    tracks: Callable[[int], list[Array]],
) -> Take:
    """Of `one_skeleton`'s nodes, in the scene's units, with every node's scale applied.

    `names`, `parents` and the world positions `rest` are by node of the scene. `tracks(node)` gives
    its translations, rotations and scales in its parent, at `times`.
    """
    names, rest = [names[node] for node in nodes], rest[list(nodes)]
    parents = [nodes.get(parents[node], -1) for node in nodes]
    translations, turns = (np.empty((len(times), len(names), size)) for size in (3, 4))
    worlds: dict[int, tuple[Array, Array]] = {-1: (np.eye(4), rotation.IDENTITY)}
    last_child = {parent: index for index, parent in enumerate(parents)}
    for index, (own, parent) in enumerate(zip(map(tracks, nodes), parents, strict=True)):
        above, above_turn = worlds.pop(parent) if last_child[parent] == index else worlds[parent]
        with np.errstate(all="ignore"):
            world = above @ compose(*own)
        if not (np.abs(world) < 1e12).all():
            raise InputError(f"{path}: damaged: its nodes are scaled to an absurd size, or NaN")
        place, turn, _ = decompose(world)
        translations[:, index] = rotation.unrotate(above_turn, place - above[..., :3, 3])
        turns[:, index] = rotation.relative(above_turn, turn)
        if index in last_child:
            worlds[index] = world, turn
    offsets = rest - np.vstack([rest, np.zeros(3)])[parents]
    return Take(names, parents, offsets, translations, turns, float(times[1] - times[0]))
