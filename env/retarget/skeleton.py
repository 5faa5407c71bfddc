"""Which of a take's joints plays each of the humanoid's, from names, geometry and the user."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np

from env.formats.skeleton import Take
from env.math.geometry import dot, length, unit
from env.math.trees import common_ancestor
from env.retarget.actors import branch, branches
from env.retarget.joint_names import ARM, LEG, LIMBS, SIDES, is_named_head, roles_by_name
from env.retarget.limb_search import find_pairs
from env.spec import Array, InputError

LIMB_ROLES = [role for limb in LIMBS for role in limb]
ROLES = ["root", "chest", "neck", *LIMB_ROLES]
Roles = dict[str, int]
_SAMPLED_FRAMES = 240


def match_skeleton(take: Take, joint_map: Mapping[str, str]) -> tuple[Roles, list[str]]:
    """Each role's joint, and notes for the user. "neck" is the joint that the head turns with.

    `right_toe` and `left_toe` are there too, where a foot has a joint to point at.
    """
    frames = np.unique(np.linspace(1, take.frame_count - 1, _SAMPLED_FRAMES).astype(int))
    take = replace(take, translations=take.translations[frames], rotations=take.rotations[frames])
    positions = np.stack(list(take.forward(range(len(take.names)))[0].values()))
    if not (actors := _find_actors(take, positions, joint_map)):
        return _match(take, positions, joint_map)
    top = _choose_actor(take, actors, joint_map)
    own, nodes = branch(take, top)
    if (root := _resolve(own, joint_map).get("root")) is not None and nodes[root] < actors[top]:
        # It named the actor by an armature or a marker on the floor, which is no pelvis.
        joint_map = {role: name for role, name in joint_map.items() if role.lower() != "root"}
    roles, notes = _match(own, positions[nodes], joint_map)
    return {role: nodes[joint] for role, joint in roles.items()}, notes


def _find_actors(take: Take, positions: Array, joint_map: Mapping[str, str]) -> dict[int, int]:
    """Each body's hips by the top of its branch, if the take has several that stand apart."""
    actors, places = {}, []
    for top in branches(take):
        own, nodes = branch(take, top)
        with suppress(InputError):
            roles = _match(own, positions[nodes], {})[0]
            actors[top] = nodes[roles["root"]]
            places.append(positions[[nodes[roles[role]] for role in LIMBS[0][:2]]])
    if len(actors) < 2:
        return {}
    with suppress(InputError):  # a hand's fingers can pass for a body's limbs
        whole = _match(take, positions, joint_map)[0]
        if any(whole[limb[1]] in take.chains[hips] for limb in LIMBS for hips in actors.values()):
            return {}
    (hip, knee), apart = places[0], np.ptp(places, axis=0)
    is_copy = length(apart).max() < 0.2 * length(knee - hip).max()  # as for clothes, or controls
    return {} if is_copy else actors


def _choose_actor(take: Take, actors: dict[int, int], joint_map: Mapping[str, str]) -> int:
    """The one that has every joint of `joint_map`."""
    fitting = []
    for top in actors:
        with suppress(InputError):
            _resolve(branch(take, top)[0], joint_map)
            fitting.append(top)
    if len(fitting) != 1:
        names = [take.names[top] for top in actors]
        choice = " or ".join(f"root={name.replace(' ', '_')}" for name in names)
        raise InputError(
            f"it has {len(actors)} actors, {', '.join(names):.500}"
            + ", and none has all the joints that are given" * (not fitting)
            + f"; choose one with --joint_map {choice:.500}, or export one actor per file"
        )
    return fitting[0]


def _match(take: Take, positions: Array, joint_map: Mapping[str, str]) -> tuple[Roles, list[str]]:
    """`positions` is (nodes, frames, 3)."""
    given, names = _resolve(take, joint_map), take.names[: take.joint_count]
    named = roles_by_name(names, take.parents[: take.joint_count])
    named |= {
        role: names.index(name) for role, name in take.roles.items() if names.count(name) == 1
    }
    roles = {role: joint for role, joint in named.items() if joint not in given.values()} | given
    sides_are_known = any(role in roles for role in LIMB_ROLES)
    if any(role not in roles for role in LIMB_ROLES):
        roles = _complete_by_shape(take, positions, roles)
    _check_limbs(take, positions, roles, given)
    for role, part in ("root", "hip"), ("chest", "shoulder"):
        tops = [roles[f"{side}_{part}"] for side in SIDES]
        roles.setdefault(role, common_ancestor(take.parents, tops))
    _check_biped(take, positions, roles)
    roles.setdefault("neck", _find_head(take, positions, roles))
    roles |= _find_toes(take, positions, roles)
    return _settle_sides(take, positions, roles, given, sides_are_known)


def _ask(roles: list[str]) -> str:
    return f"--joint_map {' '.join(f'{role}=JOINT' for role in roles)}"


def _resolve(take: Take, joint_map: Mapping[str, str]) -> Roles:
    def plain(name: str) -> str:
        return name.lower().replace(" ", "_")

    given = {}
    for role, name in joint_map.items():
        if role.lower() not in ROLES:
            raise InputError(f"--joint_map: {role} is not a role; they are {', '.join(ROLES)}")
        found = [index for index, each in enumerate(take.names) if each == name] or [
            index
            for index, each in enumerate(take.names)
            if plain(name) in (plain(each), plain(each.rpartition(":")[2]))
        ]
        if len(found) != 1:
            raise InputError(
                f"--joint_map {role}={name}: {len(found) or 'no'} joints have that name; "
                f"the take's are {', '.join(take.names[: take.joint_count]):.1500}"
            )
        given[role.lower()] = found[0]
    return given


def _complete_by_shape(take: Take, positions: Array, known: Roles) -> Roles:
    """Fill in the limbs from the tree's shape, which must agree with every role already known."""
    missing = [role for role in LIMB_ROLES if role not in known]
    pairs = find_pairs(take, positions)
    if len(pairs) != 2 and len(missing) == len(LIMB_ROLES):
        raise InputError(
            f"the skeleton is not a biped: it has {len(pairs)} matching pairs of long limbs, not "
            f"two legs and two arms; if it is one, name its joints with {_ask(missing)}"
        )
    roles = dict(known)
    for pair, names in zip(pairs, (LIMBS[0] + LIMBS[1], LIMBS[2] + LIMBS[3]), strict=False):
        for joints in (
            pair.first.joints + pair.second.joints,
            pair.second.joints + pair.first.joints,
        ):
            reading = dict(zip(names, joints, strict=True))
            if any(known.get(role, joint) != joint for role, joint in reading.items()):
                continue
            unknown = [role for role in names if role in missing]
            if pair.alternatives and unknown:
                doubtful = ", ".join(
                    take.names[joint] for joint in sorted(joints + pair.alternatives)
                )
                raise InputError(
                    f"cannot tell which of {doubtful} are the limbs' joints; "
                    f"name them with {_ask(unknown)}"
                )
            roles |= reading
            break
    missing = [role for role in LIMB_ROLES if role not in roles]
    if missing:
        raise InputError(
            f"found no joint for {', '.join(missing)}; the take needs two whole legs and arms. "
            f"If it has them, name them with {_ask(missing)}"
        )
    return roles


def _check_limbs(take: Take, positions: Array, roles: Roles, given: Roles) -> None:
    for limb in LIMBS:
        joints = [roles[role] for role in limb]
        bones = np.median(length(np.diff(positions[joints], axis=0)), axis=1)
        others = [roles[role] for role in LIMB_ROLES if role not in limb]
        most = 10 if all(role in given for role in limb) else 2 if limb in LIMBS[:2] else 3
        chained = (
            joints[:2] if limb in LIMBS[:2] and _is_ik_foot(take, positions, joints) else joints
        )
        if any(above not in take.chains[below][:-1] for above, below in pairwise(chained)):
            cause = "they do not hang from one another in that order"
        elif any(joints[0] in take.chains[other] for other in others):
            cause = "another limb hangs from them"
        elif not bones.max() < most * bones.min():
            cause = f"the bones between them are {bones[0]:.3g} and {bones[1]:.3g} long"
        else:
            continue
        raise InputError(
            f"{', '.join(take.names[joint] for joint in joints)} cannot be {', '.join(limb)}: "
            f"{cause}; name the right joints with {_ask(list(limb))}"
        )


def _is_ik_foot(take: Take, positions: Array, leg: list[int]) -> bool:
    """Whether the foot hangs from the root or the like, and only keeps to the end of the shin."""
    hip, knee, ankle = leg
    is_apart = hip not in take.chains[ankle] and ankle not in take.chains[knee]
    has_own_foot = any(knee in take.chains[joint][:-2] for joint in range(take.joint_count))
    shortest, longest = np.quantile(length(positions[ankle] - positions[knee]), (0.1, 0.9))
    return bool(is_apart and not has_own_foot and longest < 1.2 * shortest)


def _between(positions: Array, roles: Roles, start: str, end: str) -> Array:
    """From one part to another, as the mean of both sides."""
    ends = [positions[[roles[f"{side}_{part}"] for side in SIDES]] for part in (start, end)]
    return (ends[1] - ends[0]).mean(axis=0)


def _check_biped(take: Take, positions: Array, roles: Roles) -> None:
    """A person may crawl, but only a quadruped is also built on all fours."""
    rest = np.array([take.offsets[take.chains[node]].sum(axis=0) for node in range(len(positions))])

    def is_on_all_fours(points: Array) -> bool:
        trunk, legs, arms = (
            unit(_between(points, roles, *ends))
            for ends in (("hip", "shoulder"), ("hip", "ankle"), ("shoulder", "wrist"))
        )
        return bool(np.median(dot(trunk, legs)) > -0.6 and np.median(dot(legs, arms)) > 0.6)

    rest_trunk, rest_legs = (unit(_between(rest, roles, "hip", to)) for to in ("shoulder", "ankle"))
    if dot(rest_trunk, rest_legs) < 0.6 and is_on_all_fours(rest) and is_on_all_fours(positions):
        raise InputError(
            "the skeleton is not a biped: it stands on four legs, and only takes of people can be "
            "fitted to the humanoid"
        )
    trunk, thigh = (
        np.median(length(_between(positions, roles, "hip", to))) for to in ("shoulder", "knee")
    )
    widths = [
        np.median(length(positions[roles[f"right_{part}"]] - positions[roles[f"left_{part}"]]))
        for part in ("hip", "shoulder")
    ]
    if min(trunk / 10, *widths) < 0.02 * thigh:
        tops = [limb[0] for limb in LIMBS]
        raise InputError(
            f"{', '.join(take.names[roles[role]] for role in tops)} do not span a trunk; "
            f"name the right joints with {_ask(tops)}"
        )


def _find_head(take: Take, positions: Array, roles: Roles) -> int:
    """The joint above the shoulders that reaches farthest up, or else the chest.

    Hair and hats reach farther, so a joint on the way that is named as the head comes first.
    """
    arms = {
        joint
        for side in SIDES
        for joint in take.chains[roles[f"{side}_shoulder"]]
        if joint not in take.chains[roles["chest"]]
    }
    trunk = unit(_between(positions, roles, "hip", "shoulder"))
    heights = np.median(dot(positions - positions[roles["chest"]], trunk), axis=1)
    above = [
        joint
        for joint in range(take.joint_count)
        if roles["chest"] in take.chains[joint] and arms.isdisjoint(take.chains[joint])
    ]
    top = max(above, key=lambda joint: heights[joint], default=roles["chest"])
    on_the_way = [joint for joint in take.chains[top] if joint in above]
    return next((joint for joint in on_the_way if is_named_head(take.names[joint])), top)


def _find_toes(take: Take, positions: Array, roles: Roles) -> Roles:
    toes = {}
    for side in SIDES:
        ankle = roles[f"{side}_ankle"]
        shin = np.median(length(positions[ankle] - positions[roles[f"{side}_knee"]]))
        reach = np.median(length(positions - positions[ankle]), axis=1) / shin
        children = [node for node, parent in enumerate(take.parents) if parent == ankle]
        toe = max(children, key=lambda node: reach[node], default=ankle)
        if 0.1 < reach[toe] < 0.8:
            toes[f"{side}_toe"] = toe
    return toes


def _settle_sides(
    take: Take, positions: Array, roles: Roles, given: Roles, sides_are_known: bool
) -> tuple[Roles, list[str]]:
    """Knees and toes point forward, which tells the body's right from its left."""

    def at(role: str) -> Array:
        return positions[roles[role]]

    right = unit(at("right_hip") - at("left_hip"))
    evidence = 0.0
    for side in SIDES:
        thigh, shin = (unit(at(f"{side}_{b}") - at(f"{side}_{a}")) for a, b in pairwise(LEG))
        evidence += dot(np.cross(shin, thigh), right).mean()
        if f"{side}_toe" in roles:
            foot = unit(at(f"{side}_toe") - at(f"{side}_ankle"))
            evidence += dot(np.cross(shin, foot), right).mean()
    if abs(evidence) < 0.1 and not sides_are_known:
        raise InputError(
            f"cannot tell whether {take.names[roles['right_hip']]} is the right leg or the left; "
            f"say so with {_ask(['right_hip'])}"
        )
    swap_legs = evidence < -0.1
    arms_agree = dot(at("right_shoulder") - at("left_shoulder"), right).mean() > 0
    swapped = [*((*LEG, "toe") if swap_legs else ()), *(ARM if swap_legs == arms_agree else ())]
    settled, notes = {}, []
    for role, joint in roles.items():
        side, _, part = role.partition("_")
        other = f"{SIDES[side == 'right']}_{part}"
        if part in swapped and role in given:
            raise InputError(
                f"--joint_map {role}={take.names[joint]}: that joint is on the body's other side, "
                f"going by how the knees bend; give it as {other}"
            )
        settled[other if part in swapped else role] = joint
    if swapped and sides_are_known:
        role = f"left_{swapped[0]}"
        notes.append(
            f"{take.names[settled[role]]} is on the body's left, going by how the knees bend, so "
            "sides follow the geometry and not the names; the take may be mirrored"
        )
    return settled, notes
