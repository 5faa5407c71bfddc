"""Observation layouts: names for fixed lists of terms. A released layout never changes."""

from collections.abc import Sequence
from itertools import product

from env.mdp import deepmimic_layouts, height_scan, observations, robot_layouts  # noqa: F401
from env.mdp.terms import OBSERVATIONS
from env.spec import choose

_ERRORS = (
    *("root_errors", "reference_velocities", "end_effectors", "joint_errors", "joint_velocities"),
    *("clearances", "reference_clearances"),
)
_SENSED = "joint_errors", "joint_velocities", "sensed_errors"
# A robot's layouts end with these, which are of the reference alone.
FEATURES = {
    robot_layouts.WITH_ESTIMATOR: ("reference_features",),
    robot_layouts.WITHOUT_ESTIMATOR: ("reference_features",),
    robot_layouts.GENERAL: ("reference_preview", "reference_angles"),
}
GENERAL_LAYOUTS = "general", robot_layouts.GENERAL  # nothing in them tells which clip is playing

LAYOUTS: dict[str, tuple[str, ...]] = {
    # How the character differs from the reference, and what the reference is about to do.
    "tracking": ("phase", *_ERRORS),
    # A long take has too many moments to be known by its phase.
    "preview": ("phase", *_ERRORS, "footsteps", "foot_motion"),
    # Nothing in it tells which clip is playing, or how far it has got.
    "general": (*_ERRORS, "footsteps", "foot_motion", "reference_angles"),
    # The character alone, with no clock or reference.
    "body": ("body_motion", "joint_angles", "joint_velocities", "clearances"),
    **{
        name: (*_SENSED, *["estimated_errors"] * (name != robot_layouts.WITHOUT_ESTIMATOR), *ends)
        for name, ends in FEATURES.items()
    },
    **{
        deepmimic_layouts.name("deepmimic", is_legacy, has_phase, *in_world): (
            *("linear_phase",) * has_phase,
            deepmimic_layouts.name("bodies", is_legacy, False, *in_world),
        )
        for is_legacy, has_phase, *in_world in product((False, True), repeat=4)
    },
}


def terms_of(names: Sequence[str], key: str) -> list[str]:
    """Each name is a layout's or a term's."""
    table = LAYOUTS | {name: (name,) for name in OBSERVATIONS}
    return [term for name in names for term in choose(table, name, key)]
