"""The keys of DeepMimic's arg files that are not settings of ours: checked, idle or refused."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from env.spec import InputError
from kinemimic.config.settings import NO_TIME_LIMIT
from kinemimic.config.words import Given

IDLE_KEYS = (
    # Nothing that they change can be seen in SI units on an endless plane.
    *("world_scale", "terrain_blend", "char_init_pos_xs", "enable_rand_char_placement"),
    # DeepMimic ignores the first, and every reset overwrites the second.
    *("enable_char_soft_contact", "state_files", "cam_track_mode"),
    "enable_test_time_warp",  # that error is always measured
)
_ONE_PER_CHARACTER = (
    *("character_files", "char_types", "char_ctrls", "char_ctrl_files"),
    *("agent_files", "model_files"),
)
_OPTIONAL_FILES = ("agent_files", "model_files", "motion_file", "terrain_file")
_SUPPORTED = {
    "char_types": ("general",),
    "char_ctrls": ("ct_pd",),
    "kin_ctrl": ("motion", "clips"),
}
_TIME_LIMITS = tuple(f"time_{end}lim_{x}" for end in ("", "end_") for x in ("min", "max", "exp"))
# What `--fast true` takes back from an arg file.
SLOW_KEYS = (
    *("agent_files", "num_update_substeps", "num_sim_substeps"),
    *(*_TIME_LIMITS, "timer_type", "anneal_samples"),
)


def screen(given: Mapping[str, Given]) -> dict[str, Given]:
    """Refuse DeepMimic's unsupported features by name, and put its `none` and `inf` our way."""
    kept = {}
    for key, each in given.items():
        word, place = " ".join(each.words).lower(), each.place(key)
        if key in _ONE_PER_CHARACTER and len(each.words) > 1:
            raise InputError(
                f"{place} has {len(each.words)} values, but several characters in one scene are "
                "not supported; give one, in quotes if it has spaces"
            )
        if key in _SUPPORTED and word not in _SUPPORTED[key]:
            raise InputError(f"{place} {word} is not supported; use {' or '.join(_SUPPORTED[key])}")
        if key in _TIME_LIMITS and word == "inf":
            kept[key] = replace(each, words=(str(NO_TIME_LIMIT),))
        elif not (key in _OPTIONAL_FILES and word == "none"):
            kept[key] = each
    return kept


def check_terrain(path: Path) -> None:
    from env.formats.character_file import read_description

    content = {key.lower(): value for key, value in read_description(path).items()}
    kind = str(content.get("type", "(missing)"))
    if kind.lower() != "plane":
        raise InputError(f"{path}: terrain of Type {kind:.40} is not supported; only plane is")
