"""Reading an FBX animation as a take, through ufbx in a child process."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from env.formats.bvh import Take
from env.formats.files import read_bytes
from env.formats.node_take import choose, frame_times, one_skeleton, unscaled_take
from env.math import rotation
from env.spec import InputError

_CHILD = Path(__file__).with_name("fbx_child.py")
_SECONDS, _SECONDS_A_SAMPLE = 60, 5e-5  # that the child may take; a sample is a joint in a frame


def read_fbx_take(path: Path, name: str | None = None) -> Take:
    """The stack called `name`, or the only one that moves, where it has keys within its range."""
    content = read_bytes(path)
    scene = json.loads(_ask(path, content, [], _SECONDS))
    moving = [at for at, stack in enumerate(scene["stacks"]) if stack["keys"]]
    labels = [scene["stacks"][at]["name"] or str(at) for at in moving]
    chosen = choose(path, labels, name)
    label, stack = labels[chosen], scene["stacks"][moving[chosen]]
    order = list(range(len(scene["names"])))
    nodes = one_skeleton(
        path, scene["names"], scene["parents"], order, {*(scene["bones"] or order)}
    )

    # A range may begin between two frames, or be left empty.
    rate = scene["rate"] if 1 <= scene["rate"] <= 1000 else 30
    start, end = np.round(np.multiply(stack["range"], rate)) / rate
    limits = (start, end) if start < end else (-np.inf, np.inf)
    keys = [np.unique(np.clip(each, *limits).round(6)) for each in stack["keys"]]
    times = frame_times(path, label, keys, len(nodes))
    request = [moving[chosen], times[0], times[-1], len(times), *nodes]
    written = _ask(path, content, request, _SECONDS + _SECONDS_A_SAMPLE * len(times) * len(nodes))
    samples = np.frombuffer(written).reshape(len(nodes), len(times), 10)
    tracks = ([own[:, :3], rotation.from_xyzw(own[:, 3:7]), own[:, 7:]] for own in samples)
    names = [scene["names"][node] for node in nodes]
    parents = [nodes.get(scene["parents"][node], -1) for node in nodes]
    take = unscaled_take(path, names, parents, np.array(scene["rest"])[list(nodes)], times, tracks)
    return replace(take, animation=label, up_axis=scene["up"])


def _ask(path: Path, content: bytes, request: list[float], seconds: float) -> bytes:
    command = [sys.executable, "-P", str(_CHILD), *map(str, request)]
    try:
        done = subprocess.run(command, input=content, capture_output=True, timeout=seconds)
        if not done.returncode:
            return done.stdout
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "ufbx crashed"
    except subprocess.TimeoutExpired:
        cause = f"ufbx did not finish in {seconds:.0f} s"
    raise InputError(f"{path}: cannot be read as FBX ({cause!r:.200}); export the take again")
