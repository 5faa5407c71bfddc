"""What a resumed run takes from its checkpoint, and what it may not change."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from env import engines
from env.formats.files import ROBOT_MOTIONS, digest
from env.formats.motion_file import TAKE_SUFFIXES, files_in
from env.motion import same_clips
from env.scene import Scene
from env.settings import FALL_KEYS
from env.spec import InputError, Settings
from kinemimic.config import keys
from kinemimic.config.layers import Stored
from kinemimic.config.resources import SHIPPED
from kinemimic.config.settings import CutSettings
from kinemimic.config.values import Config
from kinemimic.policy.stored_scene import restore_scene
from learning.models import storage

_ONE_LAUNCH_ONLY = ("resume", "overwrite", "dry_run", "output_path")
_FILE_KEYS = ("character_files", "char_ctrl_files", "motion_file")
_READING_KEYS = ("motion_fps", *CutSettings.model_fields)


def carry_on(config: Config, checkpoint: Mapping[str, Any]) -> tuple[Config, Stored]:
    """The keys that still count, and the run's own, which need not be given again."""
    own = {key: x for key, x in checkpoint["config"].items() if key not in _ONE_LAUNCH_ONLY}
    engines.require(own["engine"])  # a run stays on its engine
    if "motion_file" in config and "motion_file" not in config.from_file:
        config = config.deferring(FALL_KEYS)  # and with the falls that its typed clip was given
    values = dict(config.values)
    if _names_the_same_files(config, own, checkpoint["sources"]):
        # Another machine or release may read them a little differently, so they are not read.
        values = {key: x for key, x in values.items() if key not in (*_FILE_KEYS, *_READING_KEYS)}
    elif "motion_file" in config:
        values = {key: own[key] for key in _READING_KEYS if key in own} | values
    if _names_the_same_shipped_agent(config, own):  # it may have changed with an upgrade
        del values["agent_files"]
    scene = restore_scene(Path("the checkpoint"), storage.swap_arrays(checkpoint["scene"]))
    return replace(config, values=values), Stored(scene, own)


def refuse_changes(
    stored: Stored, scene: Scene, record: Mapping[str, Any], groups: Iterable[Settings]
) -> None:
    """`record` has the values of `groups`, and of the scene's own."""
    before = {**stored.keys, "preset": stored.preset}
    changes = [
        f"--{key} was {before[key]} and is now {record[key]}"
        for group in (*groups, scene.physics, scene.episode, scene.task)
        for key in keys.fixed(type(group))
        if key in before and before[key] != record[key]
    ]
    if (
        replace(stored.scene, given_character=scene.given_character).character
        != stored.scene.character
    ):
        changes.insert(0, "--character_files or --char_ctrl_files gives another character")
    if not same_clips(scene.clips, stored.scene.clips):
        changes.insert(0, "--motion_file gives another motion")
    if changes:
        raise InputError(
            f"the run cannot be resumed: {'; '.join(changes)}. Undo that, or start a new run "
            "from its policy with --model_files and another --output_path"
        )


def _names_the_same_files(
    config: Config, own: Mapping[str, Any], sources: Mapping[str, str]
) -> bool:
    """By their names, and by their `sources` where the run knows those."""
    for key in filter(config.__contains__, (*_FILE_KEYS, *_READING_KEYS)):
        now, then = config.values[key], own.get(key)
        is_moved = sources and key in _FILE_KEYS and Path(now or "").name == Path(then or "").name
        if now != then and not is_moved:
            return False
    if not sources:
        return True
    paths = [config.find(key) for key in _FILE_KEYS if config.values.get(key)]
    kinds = ".txt", *TAKE_SUFFIXES, *ROBOT_MOTIONS
    named = [
        each for path in paths for each in (files_in(path, kinds) if path.is_dir() else [path])
    ]
    beyond = {sha: Path(path) for sha, path in sources.items() if os.path.isfile(path)}
    is_own = all(digest(path) in sources for path in named)
    return is_own and all(digest(path) == sha for sha, path in beyond.items())


def _names_the_same_shipped_agent(config: Config, own: Mapping[str, Any]) -> bool:
    if not (name := config.values.get("agent_files")) or name != own["agent_files"]:
        return False
    return config.find("agent_files").resolve().is_relative_to(SHIPPED / "data/agents")
