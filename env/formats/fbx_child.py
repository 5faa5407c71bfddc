"""A program that asks ufbx about the FBX file on its standard input. The binding can crash.

With no arguments it writes the scene as JSON. With a stack, the first and last time, a count of
frames, and nodes, it writes (nodes, frames, 10) float64: translation, xyzw rotation and scale.
"""

import json
import os
import sys
from array import array
from typing import Any

import ufbx


def _stack(stack: ufbx.AnimStack) -> dict[str, Any]:
    """`keys` has the times of the curve with the most, and the first and last time of all."""
    props = [prop for layer in stack.layers for prop in layer.anim_props]
    moving = [prop.anim_value for prop in props if prop.prop_name.startswith("Lcl ")]
    curves = [curve.keyframes for value in moving for curve in value.curves if curve]
    ends = [keys[at].time for keys in curves if len(keys) > 1 for at in (0, len(keys) - 1)]
    keys = ends and [[key.time for key in max(curves, key=len)], [min(ends), max(ends)]]
    return {"name": stack.name, "range": [stack.time_begin, stack.time_end], "keys": keys}


def _main(request: list[str]) -> None:
    scene = ufbx.load_memory(
        sys.stdin.buffer.read(),
        ignore_geometry=True,
        ignore_embedded=True,
        load_external_files=False,
        inherit_mode_handling=ufbx.InheritModeHandling.COMPENSATE_NO_FALLBACK,
    )
    _kept = list(scene.elements)  # the binding hands out again an element that it has freed
    nodes = list(scene.nodes)  # parents first; the first is the scene itself
    if request:
        stack, start, end, count, *joints = map(json.loads, request)
        anim = scene.anim_stacks[stack].anim
        for joint in joints:
            for frame in range(count):
                time = start + (end - start) * frame / (count - 1)
                own = ufbx.evaluate_transform(anim, nodes[joint + 1], time)
                sys.stdout.buffer.write(array("d", own.translation + own.rotation + own.scale))
    else:
        found = {
            "names": [node.name for node in nodes[1:]],
            "parents": [node.parent.typed_id - 1 if node.parent else -1 for node in nodes[1:]],
            "rest": [node.node_to_world.c3 for node in nodes[1:]],
            "bones": [at for at, node in enumerate(nodes[1:]) if node.bone],
            "stacks": [_stack(stack) for stack in scene.anim_stacks],
            "rate": scene.settings.frames_per_second,
            "up": ("x", "-x", "y", "-y", "z", "-z", "")[scene.settings.axes.up],
        }
        json.dump(found, sys.stdout)
    sys.stdout.flush()
    os._exit(0)  # before anything is freed


if __name__ == "__main__":
    _main(sys.argv[1:])
