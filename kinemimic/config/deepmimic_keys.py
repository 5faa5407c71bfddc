"""The keys of DeepMimic's arg files that are not settings of ours: checked, idle or refused."""

from __future__ import annotations

import logging
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from env.spec import InputError
from kinemimic.config.settings import NO_TIME_LIMIT, DeepMimicSettings
from kinemimic.config.words import Arguments

log = logging.getLogger("kinemimic")

IDLE_KEYS = (
    # Nothing that they change can be seen in SI units on an endless plane.
    *("world_scale", "terrain_blend", "char_init_pos_xs", "enable_rand_char_placement"),
    # DeepMimic ignores the first, and every reset overwrites the second.
    *("enable_char_soft_contact", "state_files", "cam_track_mode"),
    # The time-warped error is always measured, and only unsupported scenes read the rest.
    "enable_test_time_warp",
    *("getup_motion_ids", "head_id", "recover_episode_prob"),
    *("getup_height_root", "getup_height_head"),
    *("target_min", "target_max", "target_radius", "target_hit_reset_time", "hit_tar_speed"),
    *("tar_reward_scale", "tar_near_dist", "tar_far_prob", "init_hit_prob"),
    *("strike_bodies", "fail_tar_contact_bodies"),
    *("rand_tar_obj_time_min", "rand_tar_obj_time_max"),
    *("min_tar_obj_dist", "max_tar_obj_dist", "ball_radius"),
)
_UNSUPPORTED_SCENES = ("heading_amp_getup", "strike_amp", "dribble_amp")
_ONE_PER_CHARACTER = (
    *("character_files", "char_types", "char_ctrls", "char_ctrl_files"),
    *("agent_files", "model_files"),
)
_SUPPORTED = {
    "char_types": ("general",),
    "char_ctrls": ("ct_pd",),
    "kin_ctrl": ("motion", "clips"),
}
_TIME_LIMITS = tuple(f"time_{end}lim_{x}" for end in ("", "end_") for x in ("min", "max", "exp"))
# What `--fast true` takes back from an arg file.
_SLOW_KEYS = (
    *("agent_files", "num_update_substeps", "num_sim_substeps"),
    *(*_TIME_LIMITS, "timer_type", "anneal_samples"),
)


def screen(arguments: Arguments) -> None:
    """Refuse DeepMimic's unsupported features by name, and put its `none` and `inf` our way."""
    given = arguments.given
    if (scene := _word(arguments, "scene")) in _UNSUPPORTED_SCENES:
        from env.character_env import TASKS

        if scene not in TASKS:
            raise InputError(
                f"{given['scene'].place('scene')} {scene} is not supported; the scenes are "
                f"{', '.join(TASKS)} and kin_char"
            )
    for key in _ONE_PER_CHARACTER:
        if key in given and len(given[key].words) > 1:
            raise InputError(
                f"{given[key].place(key)} has {len(given[key].words)} values, but several "
                "characters in one scene are not supported; give one, in quotes if it has spaces"
            )
    for key, supported in _SUPPORTED.items():
        if (word := _word(arguments, key)) and word not in supported:
            raise InputError(
                f"{given[key].place(key)} {word} is not supported; use {' or '.join(supported)}"
            )
    for key in ("agent_files", "model_files", "motion_file", "terrain_file"):
        if _word(arguments, key) == "none":
            del given[key]
    for key in _TIME_LIMITS:
        if _word(arguments, key) == "inf":
            given[key] = replace(given[key], words=(str(NO_TIME_LIMIT),))
    if "terrain_file" in given:
        _check_terrain(arguments.find("terrain_file"))
    if arguments.build(DeepMimicSettings).fast:
        arguments.given = arguments.without_from_file(_SLOW_KEYS).given


def announce_idle(arguments: Arguments, read: Collection[str]) -> None:
    """One notice of the idle keys, and of the arg file's keys that are not among those `read`."""
    idle = [
        key
        for key in arguments.given
        if key in IDLE_KEYS or not (key in read or arguments.on_command_line(key))
    ]
    if idle:
        log.info("These have no effect here: --%s", ", --".join(sorted(idle)))


def _check_terrain(path: Path) -> None:
    from env.formats.character_file import read_description

    content = {key.lower(): value for key, value in read_description(path).items()}
    kind = str(content.get("type", "(missing)"))
    if kind.lower() != "plane":
        raise InputError(f"{path}: terrain of Type {kind:.40} is not supported; only plane is")


def _word(arguments: Arguments, key: str) -> str:
    return " ".join(arguments.given[key].words).lower() if key in arguments else ""
