"""What a resumed run takes from its checkpoint, and what it may not change."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from env import engines
from env.formats.files import ROBOT_MOTIONS, digest
from env.formats.motion_file import TAKE_SUFFIXES, files_in
from env.motion import repairs
from env.motion.clips import same_clips
from env.scene import Scene
from env.settings import FALL_KEYS
from env.spec import InputError, Settings
from kinemimic.config import keys, scenes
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
    scene = restore_scene(Path("the checkpoint"), storage.swap_arrays(checkpoint["scene"]))
    values, sources = dict(config.values), checkpoint["sources"]
    if "motion_file" in config:
        values = {key: own[key] for key in _READING_KEYS if key in own} | values
    reads_as_before = all(
        values[key] == own.get(key, values[key]) for key in _READING_KEYS if key in values
    )
    again = replace(config, values=values)
    if reads_as_before and (
        _are_its_files(again, own, sources) if sources else _read_alike(again, scene)
    ):
        # Another machine or release may read them a little differently, so the run's own stand.
        values = {key: x for key, x in values.items() if key not in (*_FILE_KEYS, *_READING_KEYS)}
    if _names_the_same_shipped_agent(config, own):  # it may have changed with an upgrade
        del values["agent_files"]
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
            f"the run cannot be resumed: {'; '.join(changes)}. Leave that key out, or start a new "
            "run from its policy with --model_files and another --output_path"
        )


def _are_its_files(config: Config, own: Mapping[str, Any], sources: Mapping[str, str]) -> bool:
    """Whether the files named, wherever they lie now, and those that they name, are unchanged."""
    named = {key: config.find(key) for key in _FILE_KEYS if config.values.get(key)}
    if any(Path(config.values[key]).name != Path(own[key] or "").name for key in named):
        return False
    folders = [path.resolve() for path in named.values() if path.is_dir()]
    files = [path for path in named.values() if not path.is_dir()]
    for folder in folders:
        files += files_in(folder, (".txt", *TAKE_SUFFIXES, *ROBOT_MOTIONS))
    return all(digest(path) in sources for path in files) and all(
        digest(Path(path)) == sha if os.path.isfile(path) else Path(path).parent not in folders
        for sha, path in sources.items()
    )


def _read_alike(config: Config, scene: Scene) -> bool:
    """For a run that knows no digests: whether the files give its bodies, and its clips once those
    have had the repairs that reading makes today."""
    given = replace(scene, given_character=scenes.load_character(config, scene), clips=())
    if not np.array_equal(given.character.links, scene.character.links):
        return False
    if "motion_file" not in config:
        return True
    path, source = config.find("motion_file"), scene.clips[0].source
    if len(scene.clips) == 1 and source and path.is_file() and digest(path) == source["sha256"]:
        return config.build(CutSettings) == CutSettings()
    repaired = tuple(repairs.repair(scene.character, clip)[0] for clip in scene.clips)
    return same_clips(repaired, scenes.load_clips(config, scene.character))


def _names_the_same_shipped_agent(config: Config, own: Mapping[str, Any]) -> bool:
    if not (name := config.values.get("agent_files")) or name != own["agent_files"]:
        return False
    return config.find("agent_files").resolve().is_relative_to(SHIPPED / "data/agents")
