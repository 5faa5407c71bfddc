"""Which of a robot's bodies are its feet, its hands and its torso, from how it stands."""

from typing import Any, NamedTuple

import numpy as np

from env.robots.gains import GainsFile
from env.spec import Array, InputError

_FOOT_HEIGHT = 0.15  # above the lowest point, in the root's heights
_HAND_OFFSET = 0.08  # to one side of the root, likewise


class Anatomy(NamedTuple):
    """The compiled model's body ids."""

    feet: list[int]
    hands: list[int]
    torso: int


def find(model: Any, data: Any, bottoms: Array, file: GainsFile) -> Anatomy:
    """`bottoms` is (bodies,): how low each one's colliding geoms reach in `data`; else infinite."""
    parents, floor = model.body_parentid, bottoms.min()
    matters = np.isfinite(bottoms) | (model.body_jntnum > 0)  # not a mere marker
    inner = {each for body in np.flatnonzero(matters) for each in _chain(parents, parents[body])}
    ends = [int(body) for body in np.flatnonzero(matters) if body not in inner]
    height = data.xpos[1, 2] - floor
    feet = _named(model, file.feet) or [
        b for b in ends if bottoms[b] - floor < _FOOT_HEIGHT * height
    ]
    sides = np.abs(data.xipos[:, 1] - data.xpos[1, 1]) > _HAND_OFFSET * height
    hands = [body for body in ends if sides[body] and body not in feet]
    hands = hands if file.hands is None else _named(model, file.hands)
    shared = set.intersection(*(set(_chain(parents, body)) for body in hands)) if hands[1:] else {1}
    return Anatomy(feet, hands, _named(model, [file.torso])[0] if file.torso else max(shared))


def _chain(parents: Array, body: int) -> list[int]:
    """From a body up to the root."""
    return [int(body), *_chain(parents, parents[body])] if body else []


def _named(model: Any, names: Any) -> list[int]:
    ids = {model.body(index).name.lower(): index for index in range(1, model.nbody)}
    for name in names:
        if name.lower() not in ids:
            raise InputError(
                f"--char_ctrl_files: the robot has no body {name!r:.60}; it has "
                f"{', '.join(ids):.1000}"
            )
    return [ids[name.lower()] for name in names]
