"""DeepMimic's motion and dataset files."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from env.character import Character
from env.formats.character_file import Entry, parse
from env.formats.files import read_json, write_file
from env.motion import Clip
from env.spec import InputError

MAX_FRAMES = 500_000
MAX_CLIPS = 10_000


class _MotionFile(Entry):
    loop: Annotated[Literal["none", "wrap"], BeforeValidator(lambda x: str(x).lower())] = "none"
    frames: list[Annotated[list[float], Field(fail_fast=True)]] = Field(
        min_length=2, max_length=MAX_FRAMES, fail_fast=True
    )


class _DatasetEntry(Entry):
    file: str
    weight: float = Field(1.0, ge=0)


class _DatasetFile(Entry):
    motions: list[_DatasetEntry] = Field(min_length=1, max_length=MAX_CLIPS)


def read_clip(path: Path, character: Character) -> Clip:
    return _clip(path, read_json(path), character)


def read_clips(path: Path, character: Character, find: Callable[[str, Path], Path]) -> list[Clip]:
    """One clip, or a dataset's. `find(name, dataset_path)` locates the files a dataset names."""
    content = read_json(path)
    if "Motions" not in content:
        return [_clip(path, content, character)]
    entries = parse(_DatasetFile, path, content).motions
    if not any(entry.weight for entry in entries):
        raise InputError(f"{path}: every Weight is 0; give at least one clip a positive Weight")
    clips = []
    for index, entry in enumerate(entries):
        try:
            clip = read_clip(find(entry.file, path), character)
        except InputError as error:
            raise InputError(f"{path}: Motions[{index}]: {error}") from None
        clips.append(replace(clip, weight=entry.weight))
    return clips


def write_clip(path: Path, clip: Clip) -> None:
    frames = np.column_stack([clip.durations.round(12), clip.poses.round(6)]).tolist()
    rows = ",\n".join(json.dumps(frame) for frame in frames)
    loop = "wrap" if clip.loops else "none"
    write_file(path, f'{{\n"Loop": "{loop}",\n"Frames": [\n{rows}\n]\n}}\n'.encode())


def _clip(path: Path, content: dict[str, Any], character: Character) -> Clip:
    file = parse(_MotionFile, path, content)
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
    durations, poses = frames[:, 0].copy(), frames[:, 1:].copy()
    if (durations[:-1] <= 0).any():
        index = np.argmax(durations <= 0)
        raise InputError(f"{path}: Frames[{index}]: the duration (first number) must be above 0")
    norms = np.linalg.norm(poses[:, character.quaternion_columns], axis=2, keepdims=True)
    if (norms < 1e-6).any():
        index = np.argwhere(norms < 1e-6)[0, 0]
        raise InputError(f"{path}: Frames[{index}] has a zero quaternion; no rotation is 1 0 0 0")
    poses[:, character.quaternion_columns] /= norms
    return Clip(path.stem, durations, poses, loops=file.loop == "wrap")
