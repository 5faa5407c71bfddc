"""The readings of other trainers' NPZ files and pickles, which are arrays by key."""

import io
import zipfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from env.character.model import Character
from env.formats.files import MAX_FILE_BYTES, read_bytes
from env.formats.motion_file import MAX_FRAMES
from env.robots.pickles import read_pickle, unwrapped
from env.robots.readings import (
    MAX_NAME,
    MAX_RATE,
    MAX_WIDTH,
    Reading,
    checked,
    plain,
    with_turns,
    with_unnamed_root,
)
from env.spec import Array, InputError

# What each array is called, by the tools that write it.
_ANGLES = "dof_pos", "joint_pos", "dof_positions", "dof", "qpos", "frames"
_POSITIONS, _TURNS = ("root_pos", "root_trans_offset"), ("root_rot", "root_quat")
_BODIES, _BODY_TURNS = ("body_pos_w", "body_positions"), ("body_quat_w", "body_rotations")
_NAMES, _BODY_NAMES = ("dof_names", "joint_names"), ("body_names",)
_RATE = "fps", "frame_rate", "framerate", "motion_fps", "mocap_framerate", "frequency", "rate"
_STEP, _TIMES = ("dt", "frame_time", "timestep"), ("time", "times", "timestamps")
_LOOPS = ("loop_mode",)
_OTHER_BYTES = 2**20  # of an array under another key, which is read only in search of names
_KEYS = (
    (_ANGLES + _POSITIONS + _TURNS + _BODIES + _BODY_TURNS + _NAMES + _BODY_NAMES + _LOOPS)
    + _RATE
    + _STEP
    + _TIMES
)


def array_readings(path: Path, character: Character) -> list[Reading]:
    fields, hinges = _Fields(path), character.hinge_names
    rate = fields.number(_RATE)
    if rate is None and (step := fields.number(_STEP)):
        rate = round(1 / step, 4)
    if rate is not None and not 1 <= rate <= MAX_RATE:
        raise InputError(f"{path}: fps is {rate:g}, but must be from 1 to {MAX_RATE}")
    rows = fields.numbers(_ANGLES, 2)
    names = fields.names(_NAMES) or fields.other_names(len(hinges), rows.shape[1] + 1)
    times = fields.clock(_TIMES) if rate is None else None
    bodies = fields.numbers(_BODIES, 3, 3) if fields.key(_BODIES) else None
    loops = bool(fields.number(_LOOPS))
    motion = Reading.of_rows(rows, names, bodies=bodies, rate=rate, times=times, loops=loops)

    # A list of a MuJoCo model's joints begins with the free one, which has no column.
    if len(names) > len(hinges) and plain(names[0]) not in map(plain, hinges):
        motion = motion if len(names) == rows.shape[1] else replace(motion, names=names[1:])
    if fields.key(_ANGLES) == "frames" and rows.shape[1] > 6:  # MimicKit's
        motion = replace(motion, positions=rows[:, :3], turns=rows[:, 3:6], angles=rows[:, 6:])
        motion = replace(motion, has_rotation_vectors=True)
        return list(with_turns(motion, stated="a rotation vector"))
    if fields.key(_POSITIONS):  # GMR's and ASAP's
        positions, turns = fields.numbers(_POSITIONS, 2, 3), fields.numbers(_TURNS, 2, 4)
        return list(with_turns(replace(motion, positions=positions, turns=turns), usual="xyzw"))
    if bodies is None and rows.shape[1] == len(motion.names or hinges):
        raise InputError(f"{path}: the root's motion is missing: it has no root_pos or body_pos_w")
    if bodies is None or rows.shape[1] == 7 + len(motion.names or hinges):  # as MuJoCo's qpos
        return with_unnamed_root(str(path), motion, hinges, usual="wxyz")
    turns, listed = fields.numbers(_BODY_TURNS, 3, 4), fields.names(_BODY_NAMES)
    root = int(not bodies[:, 0].any())  # MuJoCo's body 0 is the world
    root = listed.index(character.names[0]) if character.names[0] in listed else root
    if root >= min(bodies.shape[1], turns.shape[1]):
        raise InputError(f"{path}: the arrays of its bodies lack the root, {character.names[0]}")
    motion = replace(motion, positions=bodies[:, root], turns=turns[:, root])
    return list(with_turns(motion, usual="wxyz"))


class _Fields:
    """A file's values. Each is asked for by all the keys that it may have."""

    def __init__(self, path: Path) -> None:
        content = read_bytes(path)
        is_npz = path.suffix.lower() == ".npz"
        given = _read_npz(path, content) if is_npz else read_pickle(path, content)
        if not isinstance(given, dict):
            raise InputError(f"{path}: not a pickle of a dictionary")
        if given and all(isinstance(each, dict) for each in given.values()):  # clips by name
            if len(given) > 1:
                raise InputError(f"{path} holds {len(given)} clips; save each in a file of its own")
            (given,) = given.values()
        inner = [each for each in given.values() if isinstance(each, dict)]  # such as `meta`
        pairs = (pair for part in (*inner, given) for pair in part.items())
        self._given = {key.lower(): value for key, value in pairs if isinstance(key, str)}
        self._path, self._frames = path, 0
        if not self.key(_ANGLES):
            raise InputError(
                f"{path}: it has none of the keys {', '.join(_ANGLES)} for the joints' angles, "
                f"but {', '.join(self._given)!r:.200}"
            )

    def key(self, keys: Collection[str]) -> str:
        """The first that the file has a value for, if any."""
        return next((key for key in keys if self._given.get(key) is not None), "")

    def number(self, keys: Collection[str]) -> float | None:
        if not (key := self.key(keys)):
            return None
        if (values := self._array(key)).size != 1:
            raise InputError(f"{self._path}: {key} must be one number")
        return float(values.item())

    def numbers(self, keys: Collection[str], axes: int, width: int = 0) -> Array:
        """(frames, ..., width)"""
        if not (key := self.key(keys)):
            raise InputError(f"{self._path}: {' or '.join(keys)} is missing")
        values, place = self._array(key), f"{self._path}: {key}"
        if values.ndim != axes or not values.size or width not in (0, values.shape[-1]):
            shape = ", ".join(["frames", *["bodies"] * (axes - 2), str(width or "joints")])
            raise InputError(f"{place} has the shape {values.shape}, but must have ({shape})")
        self._frames = self._frames or len(values)
        if len(values) != self._frames:
            raise InputError(f"{place} has {len(values)} frames, and the others {self._frames}")
        return checked(values, place)

    def names(self, keys: Collection[str]) -> tuple[str, ...]:
        found = unwrapped(self._given.get(key := self.key(keys), []))
        names = found.tolist() if isinstance(found, np.ndarray) else found
        if not isinstance(names, list) or not all(isinstance(n, str | bytes) for n in names):
            raise InputError(f"{self._path}: {key} is not a list of names; save it as one")
        names = [name[:MAX_NAME] for name in names[:MAX_WIDTH]]
        return tuple(n.decode(errors="replace") if isinstance(n, bytes) else n for n in names)

    def other_names(self, least: int, most: int) -> tuple[str, ...]:
        """A list of so many different names is the joints', whatever its key, if not of bodies."""
        for key in self._given:
            with suppress(InputError):
                names = () if "bod" in key or "link" in key else self.names([key])
                if least <= len(set(names)) == len(names) <= most:
                    return names
        return ()

    def clock(self, keys: Collection[str]) -> Array | None:
        """(frames,) if the file has a time for each."""
        times = self._array(key).ravel() if (key := self.key(keys)) else None
        return times if times is not None and len(times) == self._frames else None

    def _array(self, key: str) -> Array:
        value, place = unwrapped(self._given[key]), f"{self._path}: {key}"
        if not _is_small(value):
            raise InputError(f"{place} is past the limit of {MAX_FRAMES:,} frames of numbers")
        try:
            return np.array(value, float)
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{place} is not an array of numbers, in rows of one length") from None


def _is_small(rows: Any) -> bool:
    """A pickle can repeat one list by reference, so its size says nothing of the array's."""
    size, inner = 1, rows
    while isinstance(inner, list | tuple) and inner and size <= MAX_FILE_BYTES // 8:
        size, inner = size * max(len(inner), 2), inner[0]
    return size * getattr(inner, "size", 1) <= MAX_FILE_BYTES // 8


def _read_npz(path: Path, content: bytes) -> Mapping[str, Any]:
    """Another key's array is None if it is large, or cannot be read."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_FILE_BYTES:
                raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES // 2**20} MB")
            found: dict[str, Any] = {}
            for entry in archive.infolist():
                found[key := entry.filename.removesuffix(".npy")] = None
                if key.lower() in _KEYS:
                    found[key] = _read_npy(f"{path}: {key}", archive.read(entry))
                elif entry.file_size < _OTHER_BYTES:
                    with suppress(Exception):
                        found[key] = _read_npy(key, archive.read(entry))
            return found
    except InputError:
        raise
    except Exception:  # in zipfile, zlib or NumPy
        raise InputError(f"{path}: truncated, damaged, or not an NPZ file") from None


def _read_npy(place: str, content: bytes) -> Any:
    """An array of objects is a pickle, which NumPy itself would run."""
    stream = io.BytesIO(content)
    is_first = npy.read_magic(stream) == (1, 0)
    *_, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(stream)
    if dtype.hasobject:
        return unwrapped(read_pickle(place, stream.read()))
    return npy.read_array(io.BytesIO(content), allow_pickle=False)
