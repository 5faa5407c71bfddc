"""Assembling a scene from the user's keys and files."""

from __future__ import annotations

import functools
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from env import clip_checks, clip_repairs, engines
from env.character import Character
from env.character_env import TASKS
from env.formats.character_file import Controller, parse, read_character
from env.formats.motion_file import read_clips
from env.motion import Clip
from env.scene import Scene
from env.settings import EpisodeSettings, PhysicsSettings, TaskSettings
from env.spec import InputError
from kinemimic.config import falls, resources
from kinemimic.config.settings import FileSettings
from kinemimic.config.words import Arguments

log = logging.getLogger("kinemimic")

SUBSTEP_KEYS = ("num_update_substeps", "num_sim_substeps")


def build_scene(
    arguments: Arguments, stored: Scene | None = None, defaults: Mapping[str, Any] | None = None
) -> Scene:
    """Keys given win over `defaults` (an agent file's), which win over a `stored` scene."""
    character = load_character(arguments, stored)
    clips = _load_clips(arguments, character, stored)
    base: dict[str, Any] = {}
    if falls.replaces_clip(arguments):
        arguments = arguments.without_from_file(falls.KEYS)
    if stored is None and "char_ctrl_files" in arguments:
        base["control_rate"] = load_controller(arguments).query_rate
    if stored and stored.task.action_layout == "deepmimic_legacy":
        arguments = arguments.without_from_file(SUBSTEP_KEYS)  # the port never read them
    for group in (stored.physics, stored.episode, stored.task) if stored else ():
        base |= group.model_dump()
    base |= defaults or {}
    if task := TASKS.get(arguments.build(TaskSettings, base).scene):
        base = task.defaults | base
    scene = Scene(
        character,
        clips,
        arguments.build(PhysicsSettings, base),
        arguments.build(EpisodeSettings, base),
        arguments.build(TaskSettings, base),
    )
    return falls.settle(scene, arguments, stored)


def on_an_installed_engine(scene: Scene, arguments: Arguments) -> Scene:
    """Where PyBullet is absent and nobody has asked for it, the engine most like it stands in."""
    if (
        scene.physics.engine != "pybullet"
        or "engine" in arguments
        or engines.is_installed("pybullet")
    ):
        return scene
    scene = scene.on_engine("simd")
    if engines.obstacle(scene.character, scene.physics) and engines.is_installed("mujoco"):
        scene = scene.on_engine("mujoco")
    _announce_stand_in(scene.physics.engine)
    return scene


@functools.cache  # said once
def _announce_stand_in(name: str) -> None:
    log.warning(
        "PyBullet is not installed, so the engine and the judge is %s. To get PyBullet, %s",
        name,
        engines.how_to_install("pybullet"),
    )


def load_character(arguments: Arguments, stored: Scene | None = None) -> Character:
    files = FileSettings()
    if "character_files" in arguments and "char_ctrl_files" not in arguments:
        character = read_character(arguments.find("character_files"))
        # Enough to show a clip. Gains that fit are borrowed, so that a reshaped body trains too.
        donor = stored.character if stored else load_character(Arguments({}))
        if donor.names != character.names:
            return character
        joints = zip(character.joints, donor.joints, strict=True)
        gains = (own.model_copy(update={"kp": other.kp, "kd": other.kd}) for own, other in joints)
        return Character(joints=tuple(gains))
    if stored and "char_ctrl_files" not in arguments:
        return stored.character
    return read_character(
        arguments.find("character_files", files.character_files),
        arguments.find("char_ctrl_files", files.char_ctrl_files),
    )


def load_controller(arguments: Arguments) -> Controller:
    return parse(Controller, arguments.find("char_ctrl_files", FileSettings().char_ctrl_files))


def check_trainable(scene: Scene) -> None:
    """Refuse a scene that cannot be learned, and warn of what will make it hard."""
    character = scene.character
    if not any(joint.kp for joint in character.joints):
        raise InputError(
            "the character has no PD gains; name its controller with --char_ctrl_files"
        )
    for clip, fall_bodies in zip(scene.clips, scene.fall_bodies_by_clip, strict=True):
        for problem in clip_checks.check_clip(character, clip):
            if problem.fatal:
                raise InputError(f"{clip.name}: {problem.message}")
            log.warning("%s: %s", clip.name, problem.message)
        banned = [b for b in clip_checks.certain_contacts(character, clip) if fall_bodies[b]]
        if banned:
            log.warning(
                "%s itself puts %s on the ground, which would end its episodes; take %s out of "
                "--fall_contact_bodies",
                clip.name,
                ", ".join(character.names[body] for body in banned),
                " ".join(map(str, banned)),
            )


def same_clips(a: tuple[Clip, ...], b: tuple[Clip, ...]) -> bool:
    return len(a) == len(b) and all(
        (x.loops, x.weight, x.poses.shape) == (y.loops, y.weight, y.poses.shape)
        and np.allclose(x.poses, y.poses, rtol=0, atol=1e-9)
        and np.array_equal(x.durations, y.durations)
        for x, y in zip(a, b, strict=True)
    )


def _load_clips(
    arguments: Arguments, character: Character, stored: Scene | None
) -> tuple[Clip, ...]:
    if "motion_file" in arguments:
        clips = tuple(read_clips(arguments.find("motion_file"), character, resources.find))
        if stored and stored.character.pose_size == character.pose_size:
            # They may have been stored before a repair was made on reading.
            repaired = tuple(clip_repairs.repair(character, clip)[0] for clip in stored.clips)
            return stored.clips if same_clips(repaired, clips) else clips
        return clips
    if stored:
        return stored.clips
    raise InputError(
        "there is no clip: give --motion_file, or a preset such as "
        "--arg_file args/train_humanoid3d_walk_args.txt"
    )
