"""How well a clip keeps to its take and to the floor."""

from dataclasses import dataclass

import numpy as np

from env.math.geometry import HORIZONTAL, angle_between, length
from env.motion.clips import Clip
from env.retarget.humanoid import Humanoid
from env.retarget.joint_names import LIMBS
from env.spec import Array

_TOUCHING_M = 0.01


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


def slips(before: Array, after: Array) -> Array:
    """(...) metres by which the middle of a foot's touching corners moves; NaN if none touches.

    Both are (..., corners, 3). So rolling and pivoting do not count.
    """
    touching = np.maximum(before[..., 1], after[..., 1]) < _TOUCHING_M
    ways = length(((after - before) * HORIZONTAL * touching[..., None]).sum(axis=-2))
    return ways / np.where(touching.any(axis=-1), touching.sum(axis=-1), np.nan)
