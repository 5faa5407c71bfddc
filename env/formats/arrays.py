"""Arrays by key, from an NPZ, NPY, pickle or torch file, whichever its content is."""

import io
import zipfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from env.formats.files import MAX_FILE_BYTES, MAX_FRAMES, naming, read_bytes
from env.formats.pickles import read_pickle, read_torch, unwrapped
from env.spec import Array, InputError

MAX_RATE = 2000  # frames a second
BARE = "its array"  # the key of an array that is a whole file
_MAX_NUMBER = 1e6
_RATE = ("fps", "frame_rate", "framerate", "motion_fps", "frequency", "rate")
_RATE_IN_AMASS, _STEP = ("mocap_framerate", "mocap_frame_rate"), ("dt", "frame_time", "timestep")
_OTHER_BYTES = 2**20  # an NPZ file's larger array is read only if its key is asked for


def read_arrays(path: Path, keys: Collection[str]) -> dict[str, dict[Any, Any]]:
    """Each clip's values, by its name. That is empty in a file that is just one clip."""
    content = read_bytes(path)
    try:
        if content.startswith(b"PK"):
            given = _read_zip(path, content, keys)
        else:
            is_npy = content.startswith(npy.MAGIC_PREFIX)
            given = unwrapped((_read_npy if is_npy else read_pickle)(str(path), content))
    except InputError:
        raise
    except Exception:  # in zipfile, zlib or NumPy
        raise InputError(f"{path}: truncated or damaged; copy or save it again") from None
    given = {BARE: given} if isinstance(given, np.ndarray) else given
    if not isinstance(given, dict):
        raise InputError(f"{path}: not a pickle of a dictionary")
    if given and all(isinstance(each, dict) for each in given.values()):
        return {str(name) if isinstance(name, str | int) else "?": given[name] for name in given}
    return {"": given}


class Fields:
    """A clip's values. Each is asked for, in lower case, by all the keys that it may have."""

    def __init__(self, path: Path, given: dict[Any, Any]) -> None:
        inner = [each for each in given.values() if isinstance(each, dict)]  # such as `meta`
        pairs = (pair for part in (*inner, given) for pair in part.items())
        self.given = {key.lower(): value for key, value in pairs if isinstance(key, str)}
        self.path, self._frames = path, 0

    def key(self, keys: Collection[str]) -> str:
        """The first that the file has a value for, if any."""
        return next((key for key in keys if self.given.get(key) is not None), "")

    def number(self, keys: Collection[str]) -> float | None:
        if not (key := self.key(keys)):
            return None
        if (values := self.array(key)).size != 1:
            raise InputError(f"{self.path}: {key} must be one number")
        return float(values.item())

    def rate(self) -> float | None:
        rate = self.number(_RATE + _RATE_IN_AMASS)
        if rate is None and (step := self.number(_STEP)):
            rate = round(1 / step, 4)
        if rate is not None and not 1 <= rate <= MAX_RATE:
            raise InputError(f"{self.path}: fps is {rate:g}, but must be from 1 to {MAX_RATE}")
        return rate

    def numbers(self, keys: Collection[str], axes: int, width: int = 0) -> Array:
        """(frames, ..., width)"""
        if not (key := self.key(keys)):
            raise InputError(f"{self.path}: {' or '.join(keys)} is missing")
        values, place = self.array(key), f"{self.path}: {key}"
        if values.ndim != axes or not values.size or width not in (0, values.shape[-1]):
            shape = ", ".join(["frames", *["bodies"] * (axes - 2), str(width or "joints")])
            raise InputError(f"{place} has the shape {values.shape}, but must have ({shape})")
        self._frames = self._frames or len(values)
        if len(values) != self._frames:
            raise InputError(f"{place} has {len(values)} frames, and the others {self._frames}")
        return checked(values, place)

    def array(self, key: str) -> Array:
        value, place = unwrapped(self.given[key]), f"{self.path}: {key}"
        if not _is_small(value):
            raise InputError(f"{place} is past the limit of {MAX_FRAMES:,} frames of numbers")
        try:
            return np.array(value, float)
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{place} is not an array of numbers, in rows of one length") from None


def checked(values: Array, place: str) -> Array:
    """(frames, ...) numbers that a clip can hold."""
    if not 2 <= len(values) <= MAX_FRAMES:
        raise InputError(f"{place} has {len(values)} frames; a clip has from 2 to {MAX_FRAMES:,}")
    if (wrong := ~(np.abs(values) < _MAX_NUMBER)).any():
        frame, *_, column = first = np.argwhere(wrong)[0]
        raise InputError(
            f"{place} has {str(values[*first]).replace('nan', 'NaN')} in frame {frame}, "
            f"column {column} (both from 0), and {wrong.sum() - 1} more such; mend or cut them"
        )
    return values


def _is_small(rows: Any) -> bool:
    """A pickle can repeat one list by reference, so its size says nothing of the array's."""
    size, inner = 1, rows
    while isinstance(inner, list | tuple) and inner and size <= MAX_FILE_BYTES // 8:
        size, inner = size * max(len(inner), 2), inner[0]
    return size * getattr(inner, "size", 1) <= MAX_FILE_BYTES // 8


def _read_zip(path: Path, content: bytes, keys: Collection[str]) -> Any:
    """Of an NPZ file, another key's array is None if it is large, or cannot be read."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_FILE_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES // 2**20} MB")
        if any(name.endswith("/data.pkl") for name in archive.namelist()):
            with naming(path):
                return read_torch(archive)
        found: dict[str, Any] = {}
        for entry in archive.infolist():
            found[key := entry.filename.removesuffix(".npy")] = None
            if key.lower() in (*keys, *_RATE, *_RATE_IN_AMASS, *_STEP):
                found[key] = _read_npy(f"{path}: {key}", archive.read(entry))
            elif entry.file_size < _OTHER_BYTES:
                with suppress(Exception):
                    found[key] = _read_npy(key, archive.read(entry))
        return found


def _read_npy(place: str, content: bytes) -> Any:
    """An array of objects is a pickle, which NumPy itself would run."""
    stream = io.BytesIO(content)
    is_first = npy.read_magic(stream) == (1, 0)
    *_, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(stream)
    if dtype.hasobject:
        return unwrapped(read_pickle(place, stream.read()))
    return npy.read_array(io.BytesIO(content), allow_pickle=False)
