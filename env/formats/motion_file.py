"""DeepMimic's motion and dataset files."""

import itertools
import json
import random
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, cast

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from env.character.model import Character
from env.formats.character_file import AnyCase, Entry, Warn, parse
from env.formats.files import (
    MAX_FRAMES,
    MOTION_KINDS,
    digest,
    format_of,
    naming,
    read_json,
    read_text,
    refuse_other_formats,
    write_file,
)
from env.formats.takes import TAKE_SUFFIXES, take_format
from env.motion.clips import Clip, Source
from env.motion.repairs import repair
from env.spec import InputError, log

MAX_CLIPS = 10_000
_MAX_NUMBER = 1e9  # in a frame; squares of far larger ones overflow
SOURCE_VERSION = 1


class _Source(BaseModel):
    """`Source`, as a file must hold it. DeepMimic passes over the key."""

    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)

    version: int = Field(ge=1, le=SOURCE_VERSION)
    file: str
    sha256: str
    animation: str = ""
    start: float = Field(ge=0)
    speed: float = Field(gt=0)
    rotation: list[float] = Field(min_length=4, max_length=4)
    scale: float = Field(gt=0)
    translation: list[float] = Field(min_length=3, max_length=3)
    travel: list[float] = Field(min_length=3, max_length=3)
    joint_map: dict[str, str]


class _MotionFile(Entry):
    idle_keys = frozenset({
        *("cyclesyncrootpos", "cyclesyncrootrot", "cyclesyncrootheight"),
        *("velfiltercutoff", "rightjoints", "leftjoints"),
    })  # fmt: skip

    loop: Annotated[Literal["none", "wrap"], AnyCase] = "none"
    source: _Source | None = None
    frames: list[Annotated[list[float], Field(fail_fast=True)]] = Field(
        max_length=MAX_FRAMES, fail_fast=True
    )


class _DatasetEntry(Entry):
    idle_keys = frozenset()

    file: str
    weight: float = Field(1.0, ge=0, le=1e100)


class _DatasetFile(Entry):
    motions: list[_DatasetEntry] = Field(min_length=1, max_length=MAX_CLIPS)


def read_clip(path: Path, character: Character, warn: Warn = log.warning) -> Clip:
    return _clip(path, _read(path), character, warn)


def read_clips(
    path: Path,
    character: Character,
    find: Callable[[str, Path], Path],
    warn: Warn = log.warning,
    import_take: Callable[[Path], Clip] | None = None,
    take_suffixes: Collection[str] = TAKE_SUFFIXES,
    cut: Callable[[Clip], Clip] = lambda clip: clip,
) -> list[Clip]:
    """One clip, a dataset's or a folder's. `find(name, dataset_path)` locates a dataset's files.

    With `import_take`, any of them may be a take. `cut` is for the others, since a take is cut
    as it is imported.
    """

    def read(file: Path, warn: Warn = warn) -> Clip:
        if import_take and is_take(file, take_suffixes):
            return _clip(file, json.loads(_text(import_take(file))), character, warn)
        return cut(read_clip(file, character, warn))

    if path.is_dir():
        files = files_in(path, [".txt", *take_suffixes])
        takes = {file for file in files if is_take(file, take_suffixes)}
        return _read_folder(path, files, takes, read, warn)
    if is_take(path, take_suffixes):
        return [read(path)]
    content = _read(path)
    if "motions" not in map(str.lower, content):
        return [cut(_clip(path, content, character, warn))]
    entries = parse(_DatasetFile, path, content, warn).motions
    if not any(entry.weight for entry in entries):
        raise InputError(f"{path}: every Weight is 0; give at least one clip a positive Weight")
    clips, frames = [], 0
    for index, entry in enumerate(entries):
        with naming(f"{path}: Motions[{index}]"):
            clip = read(find(entry.file, path))
        frames += len(clip.poses)
        if frames > MAX_FRAMES:
            raise InputError(
                f"{path}: Motions[{index}] takes it past the limit of {MAX_FRAMES:,} frames"
            )
        clips.append(replace(clip, weight=entry.weight))
    return clips


def is_take(path: Path, suffixes: Collection[str] = ()) -> bool:
    return bool(path.suffix.lower() in suffixes or take_format(path))


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Also each .pt file that is a take, since only its content tells it from a policy."""
    files = [each for each in folder.glob("[!.]*") if each.suffix.lower() in (*suffixes, ".pt")]
    return sorted(each for each in files if is_take(each, suffixes))


def _read_folder(
    folder: Path,
    files: list[Path],
    takes: set[Path],
    read: Callable[[Path, Warn], Clip],
    warn: Warn,
) -> list[Clip]:
    """Its clips and its takes. A clip stands in for the take that it was imported from."""
    if len(files) > MAX_CLIPS:
        raise InputError(f"{folder}: {len(files):,} files are past the limit of {MAX_CLIPS:,}")
    # Takes often come with a licence or notes.
    if notes := [file for file in files if takes and file not in takes and not format_of(file)]:
        log.info(
            "These are not clips, and are passed over: %.300s",
            ", ".join(file.name for file in notes),
        )
        files = sorted(set(files) - set(notes))
    if not files:
        raise InputError(f"{folder}: the folder holds no .txt clips, and no takes")
    clips: dict[Path, Clip] = {}
    faults: dict[Path, InputError] = {}
    notices: dict[Path, list[str]] = {file: [] for file in files}
    imported: dict[str, Path] = {}  # clips, by their take's digest
    frames = 0
    # Each rank goes in its own order, and so finds in the cache what the others have imported.
    shuffled = random.SystemRandom().sample(sorted(takes), len(takes))
    for file in [file for file in files if file not in takes] + shuffled:
        try:
            if imported and file in takes and (own := imported.get(digest(file))):
                log.info("%s stands in for %s, which it was imported from", own, file.name)
                continue
            clip = clips[file] = read(file, notices[file].append)
        except InputError as error:
            faults[file], notices[file] = error, [f"Skipped {error}"]
            continue
        if clip.source and file not in takes:
            imported[clip.source["sha256"]] = file
        if (frames := frames + len(clip.poses)) > MAX_FRAMES:
            raise InputError(f"{folder}: its clips are past the limit of {MAX_FRAMES:,} frames")
    if not clips:
        first = faults[min(takes or files)]
        raise InputError(
            f"{folder}: none of its {len(files)} files can be used. The first: {first}"
        )
    for notice in itertools.chain(*notices.values()):
        warn(notice)
    if faults:
        warn(f"{folder}: skipped {len(faults)} of {len(files)} files, which cannot be used")
    return [clips[file] for file in files if file in clips]


def write_clip(path: Path, clip: Clip) -> None:
    write_file(path, _text(clip).encode())


def _text(clip: Clip) -> str:
    frames = np.column_stack([clip.durations.round(12), clip.poses.round(6)]).tolist()
    rows = ",\n".join(json.dumps(frame) for frame in frames)
    loop = "wrap" if clip.loops else "none"
    source = f'"Source": {json.dumps(clip.source)},\n' if clip.source else ""
    return f'{{\n"Loop": "{loop}",\n{source}"Frames": [\n{rows}\n]\n}}\n'


def _read(path: Path) -> dict[str, Any]:
    refuse_other_formats(path)
    if is_take(path):
        raise InputError(
            f"{path}: a take, not a clip; make one with `kinemimic import TAKE --out CLIP.txt`"
        )
    # Each frame opens one bracket, and counting those takes a hundredth of the time of parsing.
    if (text := read_text(path, advice=MOTION_KINDS)).count("[") > MAX_FRAMES + 100:
        raise InputError(f"{path}: Frames is past the limit of {MAX_FRAMES:,}; cut the clip")
    return read_json(path, text)


def _clip(path: Path, content: dict[str, Any], character: Character, warn: Warn) -> Clip:
    file = parse(_MotionFile, path, content, warn)
    if len(file.frames) < 2:
        raise InputError(
            f"{path}: Frames has {len(file.frames)}, but a clip needs at least two frames; to hold "
            "a pose, repeat its frame, with the seconds to hold it as the first number"
        )
    width = 1 + character.pose_size
    wrong = [index for index, frame in enumerate(file.frames) if len(frame) != width]
    if wrong:
        remedy = "the frame is damaged"
        if len(wrong) == len(file.frames):
            remedy = "the clip is for another character; name that one with --character_files"
        raise InputError(
            f"{path}: Frames[{wrong[0]}] has {len(file.frames[wrong[0]])} numbers, "
            f"but this character's frames have {width}: {remedy}"
        )
    frames = np.array(file.frames)
    if (huge := np.abs(frames) > _MAX_NUMBER).any():
        raise InputError(
            f"{path}: Frames[{np.argwhere(huge)[0, 0]}] has a number past {_MAX_NUMBER:g}"
        )
    durations, poses = frames[:, 0].copy(), frames[:, 1:].copy()
    if (durations[:-1] <= 0).any():
        index = np.argmax(durations <= 0)
        raise InputError(f"{path}: Frames[{index}]: the duration (first number) must be above 0")
    norms = np.linalg.norm(poses[:, character.quaternion_columns], axis=2, keepdims=True)
    if (norms < 1e-6).any():
        index = np.argwhere(norms < 1e-6)[0, 0]
        raise InputError(f"{path}: Frames[{index}] has a zero quaternion; no rotation is 1 0 0 0")
    poses[:, character.quaternion_columns] /= norms
    source = cast(Source, file.source.model_dump()) if file.source else None
    clip = Clip(path.stem, durations, poses, file.loop == "wrap", source=source)
    clip, notices = repair(character, clip)
    for notice in notices:
        warn(f"{path}: {notice}")
    return clip
