"""Reading an FBX animation as a take. The binding of ufbx can crash, so it runs in a child."""

import os
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import ufbx

from env.formats.files import read_bytes
from env.formats.node_take import choose, frame_times, one_skeleton, unscaled_take
from env.formats.skeleton import Take
from env.math import rotation
from env.spec import Array, InputError

_CHILD = [sys.executable, "-m", __name__]
_SECONDS = 900  # the longest take needs a few minutes
_AXES = "x", "-x", "y", "-y", "z", "-z", ""  # by `ufbx.CoordinateAxis`
_kept: list[object] = []


def read_fbx_take(path: Path, name: str | None = None) -> Take:
    """The stack called `name`, or the only one that moves, where it has keys within its range."""
    asked, root = pickle.dumps((path, name, read_bytes(path))), Path(__file__).parents[2]
    try:
        done = subprocess.run(_CHILD, input=asked, capture_output=True, timeout=_SECONDS, cwd=root)
    except subprocess.TimeoutExpired:
        raise InputError(f"{path}: ufbx did not finish in {_SECONDS} s; export it again") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "ufbx crashed"
        raise InputError(f"{path}: cannot be read as FBX ({cause!r:.200}); export it again")
    if isinstance(answer := pickle.loads(done.stdout), InputError):
        raise answer
    return answer


def _read(path: Path, name: str | None, content: bytes) -> Take:
    scene = ufbx.load_memory(
        content,
        ignore_geometry=True,
        ignore_embedded=True,
        load_external_files=False,
        inherit_mode_handling=ufbx.InheritModeHandling.COMPENSATE_NO_FALLBACK,
    )
    # The binding drops a reference each time that it hands an element out again. These are spare.
    _kept.extend([scene, *scene.elements] * 16)
    stacks = [(stack, keys) for stack in scene.anim_stacks if (keys := _key_times(stack))]
    labels = [stack.name or str(at) for at, (stack, _) in enumerate(stacks)]
    stack, keys = stacks[chosen := choose(path, labels, name)]
    every = list(scene.nodes)[1:]  # parents first, after the scene itself
    names, order = [node.name for node in every], list(range(len(every)))
    above = [node.parent.typed_id - 1 if node.parent else -1 for node in every]
    bones = {at for at in order if every[at].bone}
    nodes = one_skeleton(path, names, above, order, bones or set(order))

    # A range may begin between two frames, or be left empty.
    rate = np.clip(scene.settings.frames_per_second, 1, 1000)
    start, end = np.round(rate * np.array([stack.time_begin, stack.time_end])) / rate
    limits = (start, end) if start < end else (-np.inf, np.inf)
    keys = [np.unique(np.clip(each, *limits).round(6)) for each in keys]
    times = frame_times(path, labels[chosen], keys, len(nodes))

    def tracks(node: int) -> list[Array]:
        posed = (ufbx.evaluate_transform(stack.anim, every[node], time) for time in times.tolist())
        rows = np.array([own.translation + own.rotation + own.scale for own in posed])
        return [rows[:, :3], rotation.from_xyzw(rows[:, 3:7]), rows[:, 7:]]

    rest = np.array([node.node_to_world.c3 for node in every])
    take = unscaled_take(path, nodes, names, above, rest, times, tracks)
    return replace(take, animation=labels[chosen], up_axis=_AXES[scene.settings.axes.up])


def _key_times(stack: ufbx.AnimStack) -> list[Any]:
    """Those of the curve with the most keys, and the first and last of all. Or none at all."""
    props = [prop for layer in stack.layers for prop in layer.anim_props]
    moving = [prop.anim_value for prop in props if prop.prop_name.startswith("Lcl ")]
    curves = [curve.keyframes for value in moving for curve in value.curves if curve]
    ends = [keys[at].time for keys in curves if len(keys) > 1 for at in (0, len(keys) - 1)]
    return ends and [[key.time for key in max(curves, key=len)], [min(ends), max(ends)]]


if __name__ == "__main__":
    try:
        pickle.dump(_read(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
    except InputError as error:
        pickle.dump(error, sys.stdout.buffer)
    sys.stdout.flush()
    os._exit(0)  # before the binding frees anything
