"""Which of a robot's bodies are its feet, its hands and its torso, from how it stands."""

from typing import Any, NamedTuple

import numpy as np

from env.character.kinematics import hip_height
from env.character.model import Character
from env.character.roles import roles
from env.math.trees import chain, common_ancestor
from env.robots.gains_file import GainsFile
from env.spec import Array, InputError

_FOOT_HEIGHT = 0.15  # above the lowest point, in the hips' heights
_HAND_OFFSET = 0.08  # to one side of the root, likewise
_HAND_SPAN = 0.3  # within which ends are the fingers of one hand, likewise


class Anatomy(NamedTuple):
    """The compiled model's body ids."""

    feet: list[int]
    hands: list[int]
    torso: int
    height: float  # m, of the hips


def find(model: Any, data: Any, bottoms: Array, file: GainsFile) -> Anatomy:
    """`bottoms` is (bodies,): how low each one's colliding geoms reach in `data`; else infinite."""
    parents, floor = model.body_parentid, bottoms.min()
    matters = np.isfinite(bottoms) | (model.body_jntnum > 0)  # not a mere marker
    inner = {each for body in np.flatnonzero(matters) for each in chain(parents, body)[:-1]}
    ends = [int(body) for body in np.flatnonzero(matters) if body not in inner]
    height = hip_height(data.xpos[1, 2] - floor, data.subtree_com[1, 2] - floor)
    feet = _named(model, file.feet) or [
        b for b in ends if bottoms[b] - floor < _FOOT_HEIGHT * height
    ]
    sides = np.abs(data.xipos[:, 1] - data.xpos[1, 1]) > _HAND_OFFSET * height
    tips = np.array([body for body in ends if sides[body] and body not in feet], int)

    def hand_of(tip: int) -> int:
        is_near = np.linalg.norm(data.xipos[tips] - data.xipos[tip], axis=1) < _HAND_SPAN * height
        is_near &= np.sign(data.xipos[tips, 1]) == np.sign(data.xipos[tip, 1])
        palm = common_ancestor(parents, tips[is_near])
        return palm if sides[palm] else tip

    hands = sorted(set(map(hand_of, tips.tolist())))
    hands = hands if file.hands is None else _named(model, file.hands)
    torso = common_ancestor(parents, hands) if hands[1:] else 1
    return Anatomy(feet, hands, _named(model, [file.torso])[0] if file.torso else torso, height)


def named_as(stored: Character, model: Any, file: GainsFile) -> GainsFile:
    """`file`, with the stored robot's parts where it names none and the model has such bodies."""
    own, names = roles(stored), np.array(stored.names)
    bodies = [model.body(index).name for index in range(model.nbody)]
    hands = [end for end in stored.end_effectors if end not in own.feet]
    parts: dict[str, Any] = {"feet": own.feet, "hands": hands, "torso": own.torso}
    kept = {
        key: names[at].tolist() for key, at in parts.items() if np.isin(names[at], bodies).all()
    }
    return GainsFile(**kept | file.model_dump(exclude_defaults=True))


def _named(model: Any, names: Any) -> list[int]:
    ids = {model.body(index).name.lower(): index for index in range(1, model.nbody)}
    for name in names:
        if name.lower() not in ids:
            raise InputError(
                f"--char_ctrl_files: the robot has no body {name!r:.60}; it has "
                f"{', '.join(ids):.1000}"
            )
    return [ids[name.lower()] for name in names]
