"""The clips that a `--motion_file` holds, with its takes imported on the way."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import Literal

from env.character.model import Character
from env.formats.character_file import Warn
from env.formats.files import ROBOT_MOTIONS, digest
from env.formats.motion_file import TAKE_SUFFIXES, files_in, is_take, read_clips
from env.motion.checks import check_clip
from env.motion.clips import Clip
from env.retarget.repairs import BEYOND_REPAIR, Repair
from env.spec import InputError, log
from kinemimic.config import resources
from kinemimic.config.settings import CutSettings, FileSettings
from kinemimic.config.take_cache import TakeCache
from kinemimic.config.values import Config

MOST_SKILLS = 12  # any more clips are a library
_ROUTINE_REPAIRS = ("resample", "floor", "feet", "overlap", "flight", "copied")
_IMPORT_KEYS = ("--joint_map", "--up_axis", "--animation", "--speed")


def read_motion(
    path: Path,
    character: Character,
    warn: Warn = log.warning,
    config: Config | None = None,
    loop: Literal["auto", "none"] = "auto",
) -> tuple[Clip, ...]:
    """A clip, a dataset, a folder or a policy's, each cut as the keys say. Takes are imported as
    by `import`. Without `--loop` they get `loop`, but a library's are kept whole."""
    config = config or Config()
    cut = functools.partial(cut_clip, config, character)
    if path.suffix.lower() == ".pt":
        from kinemimic.policy.loader import open_policy

        scene = open_policy(path).scene
        if scene.character.names != character.names:
            raise InputError(f"{path}: its clips are for another character")
        return tuple(cut(replace(clip, fall_bodies=None)) for clip in scene.clips)
    if character.robot:
        from env.robots.clips import read_robot_clip

        rate = config.build(FileSettings).motion_fps

        def read(file: Path) -> Clip:
            if is_take(file):
                raise InputError(
                    f"{file}: a person's take; retarget it to the robot first, as GMR does"
                )
            return cut(read_robot_clip(file, character, rate=rate, warn=warn))

        return tuple(read_clips(path, character, resources.find, warn, read, ROBOT_MOTIONS, cut))
    takes = files_in(path, TAKE_SUFFIXES) if path.is_dir() else []
    settings = config.build(CutSettings, {"loop": "none" if len(takes) > MOST_SKILLS else loop})
    cache = TakeCache() if takes else None

    def read_take(take: Path) -> Clip:
        make = functools.partial(_imported, take, character, settings)
        if cache and take.suffix.lower() != ".gltf":  # whose motion is in other files
            key = [digest(take), take.name, character.model_dump_json(), settings.model_dump_json()]
            make = functools.partial(cache.get, str(key), make)
        clip, repairs = make()
        for problem in check_clip(character, clip) if takes else ():  # a folder's is skipped
            if problem.fatal:
                raise InputError(f"{take}: {problem.message}")
        for repair in repairs:
            if repair.kind in BEYOND_REPAIR:
                warn(f"{take}: {repair.message}")
        return clip

    return tuple(read_clips(path, character, resources.find, warn, read_take, cut=cut))


def cut_clip(config: Config, character: Character, clip: Clip) -> Clip:
    """As `--start`, `--end` and `--loop` say. With none of them, it is the very same clip."""
    if (settings := config.build(CutSettings)) == CutSettings():
        return clip
    from env.retarget.cutting import cut

    try:
        return cut(character, clip, settings.start, settings.end, settings.loop)
    except InputError as error:
        raise InputError(f"{clip.name}: {error}") from None


def _imported(take: Path, character: Character, settings: CutSettings) -> tuple[Clip, list[Repair]]:
    from env.retarget.importer import Options, import_take

    try:
        result = import_take(take, character, Options(**settings.model_dump()))
    except InputError as error:
        if not (key := next((key for key in _IMPORT_KEYS if key in str(error)), None)):
            raise
        raise InputError(
            f"{error}. Give {key} to `kinemimic import TAKE --out CLIP.txt`; then use CLIP.txt"
        ) from None
    kind = "loop" if result.clip.loops else "clip"
    log.info("Imported %s as a %s of %.2f s", take, kind, result.clip.seconds)
    for repair in result.repairs:
        if repair.kind not in _ROUTINE_REPAIRS + BEYOND_REPAIR:
            log.info("  %s: %s", repair.kind, repair.message)
    return result.clip, result.repairs
