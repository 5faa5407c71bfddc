"""A scene's character, clips and falls, from the user's keys and files."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import Literal

from env import engines
from env.character.model import Character
from env.formats.character_file import Controller, Warn, parse, read_character
from env.formats.files import ROBOT_MODELS
from env.mdp.deepmimic_layouts import name as layout_name
from env.motion.clips import Clip, same_clips
from env.scene import Scene
from env.settings import FALL_KEYS
from env.spec import InputError, log
from kinemimic.config import resources
from kinemimic.config.settings import CutSettings, FileSettings
from kinemimic.config.values import Config
from kinemimic.evaluation.score_rules import with_falls_of_clips
from kinemimic.motions.reading import Cut, read_motion

_NAMED_CLIPS = 5


def on_an_installed_engine(scene: Scene, config: Config) -> Scene:
    """Where PyBullet is absent and nobody has asked for it, the engine most like it stands in."""
    if scene.physics.engine != "pybullet" or "engine" in config or engines.is_installed("pybullet"):
        return scene
    scene = scene.on_engine("simd")
    if engines.obstacle(scene.character, scene.physics):
        scene = scene.on_engine("mujoco")
    _announce_stand_in(scene.physics.engine)
    return scene


@functools.cache  # said once
def _announce_stand_in(name: str) -> None:
    log.warning(
        "PyBullet is not installed, so policies are evaluated on %s. To get PyBullet, %s",
        name,
        engines.HOW_TO_GET_PYBULLET,
    )


def load_character(config: Config, stored: Scene | None = None) -> Character:
    files = FileSettings()
    has_controller = "char_ctrl_files" in config
    servos = stored.character if stored and stored.character.has_servos else None
    path = config.find("character_files") if "character_files" in config else None
    if path and path.suffix.lower() in ROBOT_MODELS:
        return load_robot(path, config, stored=servos)
    if servos and has_controller and not path:  # their gains are laid over the model's
        raise InputError("--char_ctrl_files needs the robot's model too, as --character_files")
    # A typed character's own gains come before those that an arg file names for another.
    is_retyped = "char_ctrl_files" in config.from_file and "character_files" not in config.from_file
    if path and (is_retyped or not has_controller):
        character = read_character(path)
        if any(joint.kp for joint in character.joints):
            return character
    if path and not has_controller:
        # Enough to show a clip. Gains that fit are borrowed, so that a reshaped body trains too.
        donor = stored.given_character if stored else load_character(Config())
        if donor.names != character.names:
            return character
        joints = zip(character.joints, donor.joints, strict=True)
        gains = (own.model_copy(update={"kp": other.kp, "kd": other.kd}) for own, other in joints)
        return Character(joints=tuple(gains))
    if stored and not has_controller:
        return stored.given_character
    return read_character(
        config.find("character_files", files.character_files),
        config.find("char_ctrl_files", files.char_ctrl_files),
    )


def load_robot(
    path: Path, config: Config, warn: Warn = log.warning, stored: Character | None = None
) -> Character:
    """It keeps the gains of a `stored` robot, which its policy was trained with. A resumed run
    reads its files alone, to see whether they have changed."""
    from env.robots.reader import read_robot

    gains = config.find("char_ctrl_files") if "char_ctrl_files" in config else None
    if stored and config.values.get("resume"):
        return read_robot(path, gains, warn)
    return read_robot(path, gains, warn, stored, sorted(resources.SHIPPED.glob("data/robots/*")))


@functools.cache
def stand_in() -> Character:
    """The humanoid on which a take is read, before it goes onto a body of another build."""
    return read_character(resources.SHIPPED / FileSettings().character_files)


def load_clips(
    config: Config,
    character: Character,
    loop: Literal["auto", "none"] = "auto",
    path: Path | None = None,
    warn: Warn = log.warning,
) -> tuple[Clip, ...]:
    """Those at `path`, or else `--motion_file`. `loop` is for takes, without `--loop`."""
    path, rate = path or config.find("motion_file"), config.build(FileSettings).motion_fps
    return read_motion(path, character, stand_in(), resources.find, warn, _cut(config), rate, loop)


def _cut(config: Config) -> Cut:
    return Cut(**config.build(CutSettings).model_dump(exclude_unset=True))


def deepmimic_layouts(config: Config) -> dict[str, str]:
    """Those that the controller file asks for."""
    file = load_controller(config)
    flags = file.enable_phase_input, file.record_world_root_pos, file.record_world_root_rot
    seen = layout_name("deepmimic", False, *flags)
    return {"observation_layout": seen, "action_layout": "deepmimic"}


def choose_clips(
    config: Config, character: Character, stored: Scene | None, loop: Literal["auto", "none"]
) -> tuple[Clip, ...]:
    """Those of `--motion_file`, or else the stored ones. Unchanged, these are the very same."""
    if "motion_file" in config:
        clips = load_clips(config, character, loop)
    elif stored:
        clips = tuple(_cut(config).apply(stored.character, clip) for clip in stored.clips)
    else:
        raise InputError(
            "there is no clip: give --motion_file, or an arg file such as "
            "--arg_file args/train_humanoid3d_walk_args.txt"
        )
    return stored.clips if stored and same_clips(stored.clips, clips) else clips


def load_controller(config: Config) -> Controller:
    return parse(Controller, config.find("char_ctrl_files", FileSettings().char_ctrl_files))


def settle_falls(scene: Scene, config: Config, stored: Scene | None) -> Scene:
    """As the keys say, or else as each clip shows. `scene` holds them as given, or as `stored`."""
    episode, has_stored_clips = scene.episode, stored and scene.clips is stored.clips
    names_bodies = "fall_contact_bodies" in config and episode.fall_contact_bodies
    sets_switch = "enable_char_contact_fall" in config
    if names_bodies or (sets_switch and not episode.enable_char_contact_fall):
        if not (sets_switch or has_stored_clips):  # it may be off for the stored clip's sake
            episode = episode.model_copy(update={"enable_char_contact_fall": True})
        clips = tuple(replace(clip, fall_bodies=None) for clip in scene.clips)
        return replace(scene, clips=clips, episode=episode)
    is_kept = stored and all(
        getattr(episode, key) == getattr(stored.episode, key) for key in FALL_KEYS
    )
    if has_stored_clips and is_kept:
        return scene
    derived, marks = with_falls_of_clips(scene), scene.fall_bodies
    has_marks = "character_files" in config and not stored and marks.any()
    if has_marks and derived.fall_bodies[marks].all() and not config.replaces_clip:
        return scene  # no clip needs the ground for a body that the character marks
    _announce_falls(derived)
    return derived


def _announce_falls(scene: Scene) -> None:
    differ = any(clip.fall_bodies is not None for clip in scene.clips)
    shown = scene.clips[: _NAMED_CLIPS if differ else 1]
    for clip, falls in zip(shown, scene.fall_bodies_by_clip, strict=False):
        log.info(
            "From the clip%s, these may touch the ground: %s "
            "(--fall_contact_bodies overrides this)",
            f" {clip.name}" * differ,
            ", ".join(n for n, fall in zip(scene.character.names, falls, strict=True) if not fall),
        )
