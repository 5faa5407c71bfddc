"""Which of a character's joints play a person's, found from how it is built."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from env.character.kinematics import Kinematics
from env.character.model import Character
from env.character.roles import roles
from env.math import geometry as g
from env.math.trees import chain, common_ancestor
from env.retarget.joint_names import LIMBS
from env.retarget.skeleton import ROLES
from env.spec import Array, InputError

_LEAST_BONE = 0.15  # of a limb's length: a hinge that is nearer to either end is no knee or elbow


class Limb(NamedTuple):
    roles: tuple[str, ...]  # of its top, hinge and end
    joints: list[int]  # from the trunk outwards
    hinge: int | None  # its knee or elbow
    points: Array  # (3, 3) of its roles, as it stands

    @property
    def is_leg(self) -> bool:
        return self.roles in LIMBS[:2]


def joints_by_name(character: Character) -> dict[str, int]:
    """By its body's name or its hinge's."""
    hinges = (at for at, joint in enumerate(character.joints) if joint.kind == "revolute")
    named = dict(zip(character.hinge_names, hinges, strict=True))
    return named | {name: at for at, name in enumerate(character.names)}


def find_parts(
    character: Character, standing: Kinematics, axes: Array, joint_map: Mapping[str, str]
) -> tuple[dict[str, int], list[Limb]]:
    """The joint that carries each role, and the limbs. A figure's joints may bear roles' names.
    `axes` (joints, 3) are the hinges' as it stands, and 0 for any other joint."""
    parents, centres = character.links["parent"], standing.body_positions[0]
    known = joints_by_name(character)
    named = {role: known[role] for role in ROLES if role in known and not character.robot}
    named |= {role: known[name] for role, name in joint_map.items()}
    ends = _ends(character, centres, named)
    feet, hands = list(ends.values())[:2], list(ends.values())[2:]
    found = {"root": common_ancestor(parents, feet), "chest": roles(character).torso}
    if hands[1:]:
        found["chest"] = common_ancestor(parents, hands)
    elif not found["chest"]:
        is_high = centres[:, 1] >= centres[0, 1]
        found["chest"] = int((character.links["mass"] * is_high).argmax())
    found |= {role: named[role] for role in ("root", "chest", "neck") if role in named}

    limbs = []
    for limb, end in ends.items():
        trunk = chain(parents, found["root" if limb in LIMBS[:2] else "chest"])
        joints = [each for each in chain(parents, end) if each not in trunk]
        if any(character.joints[each].dof_count for each in joints):
            limbs.append(own := _limb(character, standing, axes, limb, joints, named.get(limb[1])))
            upper = parents[own.hinge] if own.hinge else end
            found |= dict(zip(limb, (int(upper), own.hinge or end, end), strict=True))
        elif limb in LIMBS[:2]:
            raise InputError(f"no joint moves {character.names[end]}; see --joint_map {limb[2]}")
    taken = {each for limb in limbs for each in limb.joints}
    necks = [
        index
        for index, joint in enumerate(character.joints)
        for path in [chain(parents, index)]
        if joint.dof_count and found["chest"] in path[:-1] and not taken.intersection(path)
        if centres[index, 1] > centres[found["chest"], 1]
    ]
    if necks:
        found.setdefault("neck", necks[-1])
    return found, limbs


def _ends(
    character: Character, centres: Array, named: Mapping[str, int]
) -> dict[tuple[str, ...], int]:
    """By limb, its foot or its hand: that end effector which lies farthest to its side."""
    feet, ends = roles(character).feet.tolist(), {}
    hands = [end for end in character.end_effectors.tolist() if end not in feet]
    for limb, free, side in zip(LIMBS, (feet, feet, hands, hands), (1, -1, 1, -1), strict=True):
        reaches = {end: side * centres[end, 2] for end in free if side * centres[end, 2] > 0}
        if reaches or limb[2] in named:
            ends[limb] = named.get(limb[2]) or max(reaches, key=reaches.__getitem__, default=0)
    are_named = all(leg[2] in named for leg in LIMBS[:2])
    right, left = (centres[ends[leg], 2] if leg in ends else np.nan for leg in LIMBS[:2])
    if not (right > left and (len(feet) == 2 or are_named)):
        listed = ", ".join(character.names[foot] for foot in feet) or "nothing"
        raise InputError(
            "a person's motion fits only a biped that faces X, with a foot on each side. This "
            f"stands on {listed:.300}. If it is one, name its feet: as `feet` in a gains file "
            "(--char_ctrl_files), or with --joint_map right_ankle=BODY left_ankle=BODY"
        )
    return ends


def _limb(
    character: Character,
    standing: Kinematics,
    axes: Array,
    limb: tuple[str, ...],
    joints: list[int],
    hinge: int | None,
) -> Limb:
    """Its hinge is the first whose axis passes far from both of its ends."""
    places = standing.joint_positions[0]
    moving = [each for each in joints if character.joints[each].dof_count]
    tip = 2 * standing.body_positions[0, joints[-1]] - places[joints[-1]]
    levers = np.cross(axes[moving], np.array([places[moving[0]], tip])[:, None] - places[moving])
    levers = g.length(levers).min(axis=0)
    if hinge is None and levers.max() > _LEAST_BONE * g.length(tip - places[moving[0]]):
        hinge = moving[(levers > 0.6 * levers.max()).argmax()]
    if hinge is None:
        top = _crossing(places[moving], axes[moving], places[moving].mean(axis=0))
        return Limb(limb, joints, None, np.linspace(top, tip, 3))
    if hinge not in moving[1:] or not axes[hinge].any():
        raise InputError(
            f"--joint_map {limb[1]}: {character.names[hinge]} is no hinge in that limb"
        )
    upper, lower = moving[: moving.index(hinge)], moving[moving.index(hinge) + 1 :]
    top = _crossing(places[upper], axes[upper], places[upper].mean(axis=0))
    # A forearm may end in no joint at all, and a foot may have one for its toes.
    reaches = g.length(places - places[hinge])
    far = [each for each in joints if each > hinge and reaches[each] > 0.2 * g.length(tip - top)]
    lower = [each for each in lower if far and reaches[each] < 1.4 * reaches[far[0]]]
    end = _crossing(places[lower], axes[lower], places[far[0]] if far else tip)
    points = np.array([top, places[hinge], end])  # which are laid in the plane that it bends in
    return Limb(limb, joints, hinge, points + np.outer((end - points) @ axes[hinge], axes[hinge]))


def _crossing(places: Array, axes: Array, near: Array) -> Array:
    """The point that is nearest to lines, of which one with no axis is a point; then to `near`."""
    across = np.eye(3) - axes[:, :, None] * axes[:, None]
    pulls = (across @ (places - near)[..., None]).sum(axis=0)[:, 0]
    return near + np.linalg.solve(across.sum(axis=0) + 1e-3 * np.eye(3), pulls)
