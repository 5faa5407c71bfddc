"""The clips that a `--motion_file` holds, with its takes imported on the way."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import env
from env.character import Character
from env.clip_checks import check_clip
from env.formats.character_file import Warn
from env.formats.files import ROBOT_MOTIONS, digest
from env.formats.motion_file import TAKE_SUFFIXES, files_in, read_clips
from env.motion import Clip
from env.spec import InputError, log
from kinemimic.config import resources

MOST_SKILLS = 12  # any more clips are a library
_ROUTINE_REPAIRS = ("resample", "floor", "feet", "overlap", "flight", "copied")
_IMPORT_KEYS = ("--joint_map", "--up_axis", "--start", "--animation")
_CACHE_BYTES = "2G"


def read_motion(
    path: Path, character: Character, warn: Warn = log.warning, rate: float | None = None
) -> tuple[Clip, ...]:
    """A clip, a dataset, a folder or a policy's. Takes are imported as by a bare `import`, but a
    library's are kept whole."""
    if path.suffix.lower() == ".pt":
        from kinemimic.policy.loader import open_policy

        scene = open_policy(path).scene
        if scene.character.names != character.names:
            raise InputError(f"{path}: its clips are for another character")
        return tuple(replace(clip, fall_bodies=None) for clip in scene.clips)
    if character.robot:
        from env.robots.clips import read_robot_clip

        if path.suffix.lower() in TAKE_SUFFIXES:
            raise InputError(
                f"{path}: a person's take; retarget it to the robot first, as GMR does"
            )
        read = functools.partial(read_robot_clip, character=character, rate=rate, warn=warn)
        return tuple(read_clips(path, character, resources.find, warn, read, ROBOT_MOTIONS))
    imported: Callable[[Path], Clip] = functools.partial(_imported, character=character)
    if path.is_dir() and (takes := files_in(path, TAKE_SUFFIXES)):
        imported = _for_a_folder(character, keeps_whole=len(takes) > MOST_SKILLS)
    return tuple(read_clips(path, character, resources.find, warn, imported))


def _imported(take: Path, character: Character, keeps_whole: bool = False) -> Clip:
    from env.retarget.importer import Options, import_take

    try:
        result = import_take(take, character, Options("none" if keeps_whole else "auto"))
    except InputError as error:
        if not any(key in str(error) for key in _IMPORT_KEYS):
            raise
        raise InputError(
            f"{error}. That is a key of `kinemimic import TAKE --out CLIP.txt`; then use CLIP.txt"
        ) from None
    kind = "loop" if result.clip.loops else "clip"
    log.info("Imported %s as a %s of %.2f s", take, kind, result.clip.seconds)
    for repair in result.repairs:
        if repair.kind not in _ROUTINE_REPAIRS:
            log.info("  %s: %s", repair.kind, repair.message)
    return result.clip


def _for_a_folder(character: Character, keeps_whole: bool) -> Callable[[Path], Clip]:
    """An importer that keeps its results in the user's cache, and refuses what cannot train."""
    import joblib
    import platformdirs

    try:
        memory = joblib.Memory(platformdirs.user_cache_path("kinemimic"), verbose=0)
        memory.reduce_size(_CACHE_BYTES)
    except OSError as error:
        log.warning("There is no cache for imported takes: %s", error)
        memory = joblib.Memory()
    cached = memory.cache(_keyed, ignore=["take", "character"])
    sources = sorted(Path(env.__file__).parent.rglob("*.py"))  # so an upgrade imports anew
    importer = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()
    context = importer + character.model_dump_json()

    def read(take: Path) -> Clip:
        call = _keyed if take.suffix.lower() == ".gltf" else cached  # its motion is in other files
        clip: Clip = call(take, character, keeps_whole, f"{digest(take)}{take.name}{context}")
        for problem in check_clip(character, clip):
            if problem.fatal:
                raise InputError(f"{take}: {problem.message}")
        return clip

    return read


def _keyed(take: Path, character: Character, keeps_whole: bool, key: str) -> Clip:
    """The cache knows the take and the character by `key`."""
    return _imported(take, character, keeps_whole)
