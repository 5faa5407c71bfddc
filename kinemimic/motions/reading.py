"""The clips that a `--motion_file` holds, with its takes imported on the way."""

import functools
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

from env.character.model import Character
from env.formats.character_file import Warn
from env.formats.files import ROBOT_MOTIONS, digest, naming
from env.formats.motion_file import TAKE_SUFFIXES, files_in, is_take, read_clips
from env.motion.checks import check_clip
from env.motion.clips import Clip
from env.retarget.repairs import BEYOND_REPAIR, Repair
from env.spec import InputError, log
from kinemimic.motions.take_cache import TakeCache

MOST_SKILLS = 12  # any more clips are a library
_ROUTINE_REPAIRS = ("resample", "floor", "feet", "overlap", "flight", "copied")
_IMPORT_KEYS = ("--joint_map", "--up_axis", "--animation", "--speed")


@dataclass(frozen=True)
class Cut:
    """What `--start`, `--end` and `--loop` say."""

    start: float = 0.0
    end: float | None = None
    loop: Literal["auto", "wrap", "none"] | None = None  # None if it is not given

    def apply(self, character: Character, clip: Clip) -> Clip:
        """If nothing is asked for, it is the very same clip."""
        if not self.start and self.end is None and self.loop in (None, "auto"):
            return clip
        from env.retarget.cutting import cut

        with naming(clip.name):
            return cut(character, clip, self.start, self.end, self.loop or "auto")


def read_motion(
    path: Path,
    character: Character,
    stand_in: Character,
    find: Callable[[str, Path], Path],
    warn: Warn,
    asked: Cut,
    rate: float | None,
    loop: Literal["auto", "none"],
) -> tuple[Clip, ...]:
    """A clip, a dataset, a folder or a policy's. Takes are imported as by `import`.

    `find` locates a dataset's files, and `rate` serves a file that states none. `loop` is
    for takes, if none is `asked` for; but a library's are kept whole.
    """
    cut = functools.partial(asked.apply, character)
    if path.suffix.lower() == ".pt" and not is_take(path):
        from kinemimic.policy.loader import open_policy

        scene = open_policy(path).scene
        if scene.character.names != character.names:
            raise InputError(f"{path}: its clips are for another character")
        return tuple(cut(replace(clip, fall_bodies=None)) for clip in scene.clips)
    suffixes = [*TAKE_SUFFIXES, *ROBOT_MOTIONS] if character.robot else TAKE_SUFFIXES
    takes = list(filter(is_take, files_in(path, TAKE_SUFFIXES))) if path.is_dir() else []
    settings = replace(asked, loop=asked.loop or ("none" if len(takes) > MOST_SKILLS else loop))
    cache = TakeCache() if takes else None

    def read(file: Path) -> Clip:
        if character.robot and not is_take(file):
            from env.robots.clips import read_robot_clip

            return cut(read_robot_clip(file, character, rate=rate, warn=warn))
        make = functools.partial(_imported, file, character, stand_in, settings, rate)
        if cache and file.suffix.lower() != ".gltf":  # whose motion is in other files
            key = [digest(file), file.name, character.model_dump_json(), settings, rate]
            make = functools.partial(cache.get, str(key), make)
        clip, repairs = make()
        for problem in check_clip(character, clip) if takes else ():  # a folder's is skipped
            if problem.fatal:
                raise InputError(f"{file}: {problem.message}")
        for repair in repairs:
            if repair.kind in BEYOND_REPAIR:
                warn(f"{file}: {repair.message}")
        return clip

    return tuple(read_clips(path, character, find, warn, read, suffixes, cut))


def known_rate(path: Path, character: Character, clips: tuple[Clip, ...]) -> float | None:
    """For a robot's file, which may state none: the rate of the one of `clips` with its name."""
    clip = next((clip for clip in clips if clip.name == path.stem), None)
    if not clip or not character.robot or is_take(path):
        return None
    return round((len(clip.poses) - 1) / clip.seconds, 6)


def _imported(
    take: Path, character: Character, stand_in: Character, settings: Cut, rate: float | None
) -> tuple[Clip, list[Repair]]:
    from env.retarget.importer import Options, import_take

    try:
        result = import_take(take, character, Options(**asdict(settings), rate=rate), stand_in)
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
