"""The clips that a `--motion_file` holds, with its takes imported on the way."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal

import env
from env.character import Character
from env.clip_checks import check_clip
from env.formats.character_file import Warn
from env.formats.files import ROBOT_MOTIONS, digest
from env.formats.motion_file import TAKE_SUFFIXES, files_in, read_clips
from env.motion import Clip
from env.spec import InputError, log
from kinemimic.config import resources
from kinemimic.config.settings import CutSettings, FileSettings
from kinemimic.config.values import Config

MOST_SKILLS = 12  # any more clips are a library
_ROUTINE_REPAIRS = ("resample", "floor", "feet", "overlap", "flight", "copied")
_IMPORT_KEYS = ("--joint_map", "--up_axis", "--animation", "--speed")
_CACHE_BYTES = "2G"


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

        if path.suffix.lower() in TAKE_SUFFIXES:
            raise InputError(
                f"{path}: a person's take; retarget it to the robot first, as GMR does"
            )
        rate = config.build(FileSettings).motion_fps

        def read(file: Path) -> Clip:
            return cut(read_robot_clip(file, character, rate=rate, warn=warn))

        return tuple(read_clips(path, character, resources.find, warn, read, ROBOT_MOTIONS, cut))
    takes = files_in(path, TAKE_SUFFIXES) if path.is_dir() else []
    settings = config.build(CutSettings, {"loop": "none" if len(takes) > MOST_SKILLS else loop})
    imported = functools.partial(_imported, character=character, settings=settings)
    importer = _for_a_folder(character, settings) if takes else imported
    return tuple(read_clips(path, character, resources.find, warn, importer, cut=cut))


def cut_clip(config: Config, character: Character, clip: Clip) -> Clip:
    """As `--start`, `--end` and `--loop` say. With none of them, it is the very same clip."""
    if (settings := config.build(CutSettings)).model_dump() == CutSettings().model_dump():
        return clip
    from env.retarget.cutting import cut

    try:
        return cut(character, clip, settings.start, settings.end, settings.loop)
    except InputError as error:
        raise InputError(f"{clip.name}: {error}") from None


def _imported(take: Path, character: Character, settings: CutSettings) -> Clip:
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
        if repair.kind not in _ROUTINE_REPAIRS:
            log.info("  %s: %s", repair.kind, repair.message)
    return result.clip


def _for_a_folder(character: Character, settings: CutSettings) -> Callable[[Path], Clip]:
    """An importer that keeps its results in the user's cache, and refuses what cannot train."""
    import joblib
    import platformdirs

    try:
        memory = joblib.Memory(platformdirs.user_cache_path("kinemimic"), verbose=0)
        memory.reduce_size(_CACHE_BYTES)
    except OSError as error:
        log.warning("There is no cache for imported takes: %s", error)
        memory = joblib.Memory()
    cached = memory.cache(_keyed, ignore=["take", "character", "settings"])
    sources = sorted(Path(env.__file__).parent.rglob("*.py"))  # so an upgrade imports anew
    importer = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()
    context = importer + character.model_dump_json() + settings.model_dump_json()

    def read(take: Path) -> Clip:
        call = _keyed if take.suffix.lower() == ".gltf" else cached  # its motion is in other files
        clip: Clip = call(take, character, settings, f"{digest(take)}{take.name}{context}")
        for problem in check_clip(character, clip):
            if problem.fatal:
                raise InputError(f"{take}: {problem.message}")
        return clip

    return read


def _keyed(take: Path, character: Character, settings: CutSettings, key: str) -> Clip:
    """The cache knows the other arguments by `key`."""
    return _imported(take, character, settings)
