"""A character with a performer's proportions, and masses, torque limits and gains to suit."""

from dataclasses import dataclass

import numpy as np

from env.character.model import Body, Character, Joint
from env.math.geometry import dot, length, unit
from env.retarget.humanoid import Humanoid
from env.retarget.joint_names import LIMBS, SIDES
from env.retarget.landmarks import landmarks_of
from env.retarget.performer import LEG_M, Performer, bone_lengths, middle
from env.spec import Array

# BVH has no unit. Each candidate's metres, and the heights at which it is believed, in order.
_UNITS = {
    "metres": (1.0, 0.5, 2.6),
    "centimetres": (0.01, 0.85, 2.6),
    "millimetres": (0.001, 0.5, 2.6),
    "inches": (0.0254, 1.35, 2.16),
    "CMU's units": (0.0254 / 0.45, 1.35, 2.1),
}
_USUAL_HEIGHT_M = 1.7
# A varied body's factors on the model's figures. The stock humanoid's heights are 1.25 to 1.95 m.
_HEIGHTS = 0.772, 1.204
_TRUNKS, _HIPS, _SHOULDERS = (0.85, 1.12), (0.85, 1.3), (0.88, 1.15)
_BONES = ((0.87, 1.05), (0.93, 1.13)), ((0.88, 1.16), (0.55, 1.12))  # of the legs, and of the arms
_FEET, _CROWNS = ((1.0, 1.2), (1.0, 1.5)), (0.9, 1.3)


@dataclass(frozen=True)
class Build:
    height: float | None = None  # m; None: as the take's unit seems to say
    mass: float | None = None  # kg; None: the model's, times the cube of the heights' ratio


def performers_body(model: Humanoid, performer: Performer, build: Build) -> tuple[Character, str]:
    """The model reshaped, with both sides alike, and a note of where its size came from."""
    shaped = _reshape(model, performer)
    height = body_height(Humanoid(shaped))
    in_units = height / performer.scale
    fits = [name for name, (m, low, high) in _UNITS.items() if low <= in_units * m <= high]
    if build.height:
        wanted, reason = build.height, "as --height says"
    elif fits:
        wanted, reason = in_units * _UNITS[fits[0]][0], f"if the take is in {fits[0]}"
    else:
        wanted, reason = _USUAL_HEIGHT_M, "since the take's unit is unknown"
    body = _weighed(model, _at_height(shaped, wanted), build.mass)
    reason += "; --height sets another" * (not build.height)
    mass = body.links["mass"].sum()
    return body, f"made a body of {mass:.1f} kg and {wanted:.2f} m ({reason})"


def varied_body(model: Humanoid, share: float, rng: np.random.Generator) -> Character:
    """With random proportions, such as performers have, and a height so far along their range."""
    stretch, head = np.ones((len(model.character.joints), 3)), model.index["neck"]
    trunk = rng.uniform(*_TRUNKS)
    for role, widths in (("root", _HIPS), ("chest", _SHOULDERS)):
        stretch[model.index[role]] = trunk, trunk, rng.uniform(*widths)
    for pair, ranges in zip((LIMBS[:2], LIMBS[2:]), _BONES, strict=True):
        bones = [[model.index[role] for role in limb[:2]] for limb in pair]
        stretch[bones, 1] = rng.uniform(*np.transpose(ranges))
    stretch[model.feet, :2] = rng.uniform(*np.transpose(_FEET))
    skull = model.character.joints[head].body
    crown = (skull.offset[1] + skull.half_size[1]) * rng.uniform(*_CROWNS)
    shaped = _stretched_character(model, stretch, 1.0, crown)
    height = body_height(model) * float(np.interp(share, (0, 1), _HEIGHTS))
    return _weighed(model, _at_height(shaped, height), None)


def body_height(model: Humanoid) -> float:
    """Metres from the soles to the top of the head, at rest."""
    state, head = model.standing, model.index.get("neck", model.index["chest"])
    top = 2 * state.body_positions[0, head, 1] - state.clearances[0, head]
    return float(top - state.clearances[0, model.feet].min())


def _reshape(model: Humanoid, performer: Performer) -> Character:
    """In the performer's own scale. What a skeleton does not show keeps the model's shape."""
    points = performer.points
    model_trunk = float(length(model.middle("shoulder") - model.middle("hip")))
    trunk = float(np.median(length(middle(points, "shoulder") - middle(points, "hip"))))
    size = (LEG_M + trunk) / (model.leg_length + model_trunk)
    stretch = np.full((len(model.character.joints), 3), size)
    for role, part in (("root", "hip"), ("chest", "shoulder")):
        right, left = (f"{side}_{part}" for side in SIDES)
        theirs = np.median(length(points[right] - points[left]))
        ours = length(model.rest[model.index[right]] - model.rest[model.index[left]])
        stretch[model.index[role]] = trunk / model_trunk, trunk / model_trunk, theirs / ours
    for pair in (LIMBS[:2], LIMBS[2:]):
        bones = np.mean([bone_lengths(points, limb) for limb in pair], axis=0)
        for limb in pair:
            ends = [model.index[role] for role in limb]
            stretch[ends[:2], 1] = bones / length(np.diff(model.rest[ends], axis=0))
    stretch[model.feet, :2] *= _foot_factors(model, performer, size)
    neck = (model.rest[model.index["neck"]] - model.middle("shoulder"))[1] * trunk / model_trunk
    return _stretched_character(model, stretch, size, _crown(points) - neck)


def _stretched_character(model: Humanoid, stretch: Array, girth: float, crown: float) -> Character:
    """`stretch` has each joint's factors along X, Y and Z: on its shape, and on its children's
    offsets. The top of the head is `crown` above the neck."""
    joints, head = list(model.character.joints), model.index["neck"]
    bodies = [_stretched(joint.body, stretch[index], girth) for index, joint in enumerate(joints)]
    bodies[head] = _raised_head(bodies[head], crown)
    for index, (joint, body) in enumerate(zip(joints, bodies, strict=True)):
        offset = _triple(joint.offset * stretch[joint.parent])
        joints[index] = joint.model_copy(update={"offset": offset, "body": body})
    _part_legs(model, joints)
    return Character(joints=tuple(joints))


def _crown(points: dict[str, Array]) -> float:
    """Metres from between the shoulders up to the head's last joint."""
    shoulders = middle(points, "shoulder")
    return float(np.median(length(points["crown"] - shoulders)))


def _foot_factors(model: Humanoid, performer: Performer, size: float) -> Array:
    """(2,) the length and depth of the performer's foot, over those of the model's at its size."""
    marks, reaches = landmarks_of(performer, model.trunk_lean), []
    for side in SIDES:
        up, ankle = marks[f"{side}_ankle.up"], marks[f"{side}_ankle"]
        ahead = unit(np.cross(up, marks[f"{side}_ankle.right"]))
        tip = performer.points[f"{side}_tip"] - ankle
        reaches.append(np.median([dot(tip, ahead), -dot(tip, up)], axis=1))
    foot = model.character.links[model.feet[0]]
    ours = size * (foot["half_size"] + foot["body_offset"] * (1, -1, 0))[:2]
    # A skeleton may stop at the ankle, and a rigid foot as long as the toes would trip.
    return np.clip(np.mean(reaches, axis=0) / ours, 1.0, (1.2, 1.7))


def _stretched(body: Body, stretch: Array, girth: float) -> Body:
    across, along, _ = body.size
    if body.shape == "box":
        size = np.multiply(body.size, stretch)
    elif body.shape == "sphere":
        size = np.multiply(body.size, min(girth, stretch[1]))
    else:
        caps = across * (body.shape == "capsule")
        girth = min(girth, stretch[1] * (along + caps) / across)  # no thicker than long
        size = np.array([across * girth, max((along + caps) * stretch[1] - caps * girth, 0), 0])
    offset = np.multiply(body.offset, stretch)
    return body.model_copy(update={"size": _triple(size), "offset": _triple(offset)})


def _raised_head(head: Body, crown: float) -> Body:
    """With its top `crown` above its joint, within reason: many skeletons stop at the chin."""
    top = head.offset[1] + head.half_size[1]
    rise = np.clip(crown - top, 0, 0.3 * top)
    return head.model_copy(update={"offset": _triple(np.add(head.offset, (0, rise, 0)))})


def _part_legs(model: Humanoid, joints: list[Joint]) -> None:
    """Slim the legs to fit between narrow hips, where they would else collide at rest."""
    room = 0.85 * abs(joints[model.index["right_hip"]].offset[2])
    for role in (role for leg in LIMBS[:2] for role in leg):
        joint = joints[model.index[role]]
        slimming = max(min(room / joint.body.half_size[2], 1.0), 0.5)
        if slimming < 1 and joint.body.shape != "sphere":
            body = _stretched(joint.body, np.array([1, 1, slimming]), slimming)
            joints[model.index[role]] = joint.model_copy(update={"body": body})


def _at_height(character: Character, metres: float) -> Character:
    factor = metres / body_height(Humanoid(character))
    return Character(joints=tuple(_scaled(joint, factor) for joint in character.joints))


def _scaled(joint: Joint, factor: float) -> Joint:
    size, place, offset = np.multiply([joint.body.size, joint.body.offset, joint.offset], factor)
    body = joint.body.model_copy(update={"size": _triple(size), "offset": _triple(place)})
    return joint.model_copy(update={"offset": _triple(offset), "body": body})


def _weighed(model: Humanoid, shaped: Character, mass: float | None) -> Character:
    """Mass goes as the cube of height, and is shared out as the model's, by each body's length.

    Torques and stiffness go as mass times length. Damping goes as stiffness times time, and under
    gravity time goes as the root of length.
    """
    before, own = model.character.links, Humanoid(shaped)
    size = body_height(own) / body_height(model)
    masses = (
        before["mass"] * shaped.links["half_size"].max(axis=1) / before["half_size"].max(axis=1)
    )
    masses *= (mass or before["mass"].sum() * size**3) / masses.sum()
    joints = []
    for index, joint in enumerate(shaped.joints):
        # Legs bear the whole body, and so may arms.
        reach = size
        for limb in LIMBS:
            if joint.name in limb:
                ends = [own.index[limb[0]], own.index[limb[2]]]
                reach = float(
                    np.divide(*(length(np.subtract(*r.rest[ends])) for r in (own, model)))
                )
        strength = reach * masses.sum() / before["mass"].sum()
        limit = joint.torque_limit
        # With no marks, the clip decides what a fall is, as it does for the stock humanoid.
        body = {"mass": _rounded(masses[index]), "falls_on_contact": False}
        figures = {
            "body": joint.body.model_copy(update=body),
            "torque_limit": limit and _rounded(limit * strength),
            "kp": _rounded(joint.kp * strength),
            "kd": _rounded(joint.kd * strength * size**0.5),
        }
        joints.append(joint.model_copy(update=figures))
    return Character(joints=tuple(joints))


def _rounded(value: float) -> float:
    return float(f"{value:.6g}")


def _triple(values: Array) -> tuple[float, ...]:
    return tuple(round(float(value), 6) + 0.0 for value in values)
