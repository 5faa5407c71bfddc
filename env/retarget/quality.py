"""How well a clip keeps to its take and to the floor."""

from dataclasses import dataclass

import numpy as np

from env.math.geometry import FORWARD, HORIZONTAL, RIGHT, UP, angle_between, length
from env.motion.clips import Clip
from env.retarget.humanoid import Humanoid
from env.retarget.joint_names import ARM, LIMBS
from env.spec import Array

_TOUCHING_M = 0.01
_NAMED_AXES = {"roll": FORWARD, "yaw": UP, "pitch": RIGHT}
_AXES = dict.fromkeys(["chest", "neck", "hip", "shoulder"], tuple(_NAMED_AXES))
_AXES |= {"elbow": ("pitch",), "knee": ("pitch",), "ankle": ("roll", "pitch")}


@dataclass(frozen=True)
class Quality:
    limb_error_degrees: float  # mean over frames and the limbs' bones
    bone_errors_degrees: dict[str, float]  # by the joint at the bone's top
    foot_slide_cm_per_s: float  # mean, of the middle of the corners within 1 cm of the floor
    floor_penetration_cm: float  # the deepest of any shape


def measure(model: Humanoid, clip: Clip, source: Array) -> Quality:
    """`source` is (frames, limb roles, 3): the take's joints at the clip's frames."""
    state = model.forward(clip.poses)
    joints = model.limb_points(state)
    ours, theirs = (
        np.diff(each.reshape(-1, len(LIMBS), 3, 3), axis=2) for each in (joints, source)
    )
    errors = np.degrees(angle_between(ours, theirs)).mean(axis=0).ravel()
    names = [role for limb in LIMBS for role in limb[:2]]
    bones = {name: float(error) for name, error in zip(names, errors, strict=True) if error >= 0}

    corners = model.sole_corners(state)
    slides = slips(corners[:-1], corners[1:]) / clip.durations[:-1, None]
    slides = slides[np.isfinite(slides)]
    return Quality(
        limb_error_degrees=float(np.nanmean(errors)),
        bone_errors_degrees=bones,
        foot_slide_cm_per_s=100 * float(slides.mean()) if slides.size else 0.0,
        floor_penetration_cm=100 * max(0.0, -float(state.clearances.min())),
    )


def left_out(model: Humanoid) -> list[str]:
    """What a person does, and it has no hinge for. Axes are named as it stands."""
    character, lacking = model.character, [] if model.limbs[2:] else ["arms"]
    others = {at for limb in model.limbs[1::2] for at in limb.joints}  # both sides are alike
    for part, names in _AXES.items():
        joints = [at for at, own in model.parts.items() if own == part and at not in others]
        count = sum(character.joints[at].dof_count for at in joints)
        nearness = {name: length(model.axes[joints] @ _NAMED_AXES[name]) for name in names}
        label = "waist" if part == "chest" else part
        if count:
            lacking += [
                f"{label} {name}" for name in sorted(names, key=nearness.__getitem__)[:-count]
            ]
        elif model.limbs[2:] or part not in ARM:
            lacking.append(label)
    return lacking


def slips(before: Array, after: Array) -> Array:
    """(...) metres by which the middle of a foot's touching corners moves; NaN if none touches.

    Both are (..., corners, 3). So rolling and pivoting do not count.
    """
    touching = np.maximum(before[..., 1], after[..., 1]) < _TOUCHING_M
    ways = length(((after - before) * HORIZONTAL * touching[..., None]).sum(axis=-2))
    return ways / np.where(touching.any(axis=-1), touching.sum(axis=-1), np.nan)
