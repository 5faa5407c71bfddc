"""Other trainers' motion files, read as they stand: CSV, NPZ, and GMR's and MimicKit's pickles."""

import csv
import io
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from env.formats.files import MAX_FILE_BYTES, read_bytes, read_text
from env.formats.motion_file import MAX_FRAMES
from env.robots.pickles import read_pickle
from env.spec import Array, InputError

_MAX_NUMBER, _MAX_RATE, _MAX_WIDTH = 1e6, 2000, 2000
_TITLE_ROWS, _MOST_IN_A_TITLE = 20, 4  # rows above the frames; decimal numbers in one
_CLOCKS = ("time", "t", "frame", "index", "timestamp", "")  # names of columns to pass over
_ROOT = r"((root|base|pelvis)[\W_]?)?"
_ROOT_COLUMNS = (
    *(rf"{_ROOT}((p|pos|position|t|trans\w*)[\W_]?)?{axis}" for axis in "xyz"),
    *(rf"{_ROOT}(q|quat\w*|rot\w*|ori\w*)[\W_]?{axis}" for axis in "wxyz"),
)
XYZW, WXYZ = (3, 0, 1, 2), (0, 1, 2, 3)  # where a file has w, x, y and z


@dataclass(frozen=True)
class Table:
    """A motion with Z up, not yet matched to a robot."""

    positions: Array  # (frames, 3) the root's
    quaternions: Array  # (frames, 4)
    angles: Array  # (frames, joints)
    order: tuple[int, ...] | None  # of a quaternion's parts, if the file says
    rate: float | None = None
    names: tuple[str, ...] = ()  # of the joints
    bodies: Array | None = None  # (frames, bodies, 3) positions
    loops: bool = False
    has_rotation_vectors: bool = False  # for each body of three hinges


def read_table(path: Path) -> Table:
    suffix = path.suffix.lower()
    if suffix == ".csv":
        return _read_csv(path)
    content = read_bytes(path)
    fields = _Fields(
        path, _read_npz(path, content) if suffix == ".npz" else read_pickle(path, content)
    )
    rate = float(fields.numbers("fps", None).ravel()[0]) if "fps" in fields.given else None
    if rate is not None and not 1 <= rate <= _MAX_RATE:
        raise InputError(f"{path}: fps is {rate:g}, but must be from 1 to {_MAX_RATE}")
    names = fields.names()
    if "frames" in fields.given:  # MimicKit's
        frames = fields.numbers("frames", 2, least_width=7)
        turns = Rotation.from_rotvec(frames[:, 3:6]).as_quat(scalar_first=True)
        loops = "loop_mode" in fields.given and bool(fields.numbers("loop_mode", None).any())
        return Table(frames[:, :3], turns, frames[:, 6:], WXYZ, rate, names, None, loops, True)
    if "root_pos" in fields.given:  # GMR's
        parts = fields.root("root_pos", 2, 3), fields.root("root_rot", 2, 4)
        return Table(*parts, fields.numbers("dof_pos", 2), XYZW, rate, names)
    if "joint_pos" in fields.given:  # BeyondMimic's and mjlab's
        bodies, turns = fields.root("body_pos_w", 3, 3), fields.root("body_quat_w", 3, 4)
        return Table(
            bodies[:, 0], turns[:, 0], fields.numbers("joint_pos", 2), WXYZ, rate, names, bodies
        )
    raise InputError(
        f"{path}: it has none of the keys joint_pos (BeyondMimic, mjlab), root_pos (GMR) and "
        f"frames (MimicKit), but {', '.join(fields.given)!r:.200}"
    )


class _Fields:
    def __init__(self, path: Path, given: Mapping[str, Any]) -> None:
        self._path, self.given = path, {key.lower(): value for key, value in given.items()}
        self._frames: int | None = None

    def numbers(self, key: str, axes: int | None, least_width: int = 1) -> Array:
        """With `axes`, the first is the frames; without, it is one number."""
        value, place = self.given.get(key), f"{self._path}: {key}"
        if isinstance(value, list | tuple) and not _is_small(value):
            raise InputError(f"{place} is past the limit of {MAX_FRAMES:,} frames of numbers")
        try:
            values = np.array(value, float)
        except (TypeError, ValueError, OverflowError):
            values = np.zeros(0)
        is_right = values.size == 1 if axes is None else values.ndim == axes and values.size
        if value is None or not is_right or (axes and values.shape[-1] < least_width):
            raise InputError(
                f"{place} is missing, or is not an array of numbers of the right shape"
            )
        if axes is None:
            return values
        self._frames = self._frames or len(values)
        if len(values) != self._frames:
            raise InputError(f"{place} has {len(values)} frames, and the others {self._frames}")
        return _checked(values, place)

    def root(self, key: str, axes: int, width: int) -> Array:
        if (values := self.numbers(key, axes)).shape[-1] != width:
            raise InputError(f"{self._path}: {key} has rows of {values.shape[-1]}, not {width}")
        return values

    def names(self) -> tuple[str, ...]:
        found: Any = self.given.get("joint_names", self.given.get("dof_names"))
        is_listed = isinstance(found, list | tuple) or getattr(found, "ndim", 0) == 1
        return tuple(str(name) for name in found if isinstance(name, str)) if is_listed else ()


def _is_small(rows: Any) -> bool:
    """A pickle can repeat one list by reference, so its size says nothing of the array's."""
    size, inner = 1, rows
    while isinstance(inner, list | tuple) and inner and size <= MAX_FILE_BYTES // 8:
        size, inner = size * max(len(inner), 2), inner[0]
    return size * getattr(inner, "size", 1) <= MAX_FILE_BYTES // 8


def _checked(values: Array, place: str) -> Array:
    if not 2 <= len(values) <= MAX_FRAMES:
        raise InputError(f"{place} has {len(values)} frames; a clip has from 2 to {MAX_FRAMES:,}")
    if (wrong := ~(np.abs(values) < _MAX_NUMBER)).any():
        frame, *_, column = first = np.argwhere(wrong)[0]
        raise InputError(
            f"{place} has {str(values[*first]).replace('nan', 'NaN')} in frame {frame}, "
            f"column {column} (both from 0), and {wrong.sum() - 1} more such; mend or cut them"
        )
    return values


def _read_npz(path: Path, content: bytes) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            is_small = sum(entry.file_size for entry in archive.infolist()) <= MAX_FILE_BYTES
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            wanted = r"fps|joint_pos|body_(pos|quat)_w|root_(pos|rot)|dof_pos|(joint|dof)_names"
            keys = [key for key in arrays if is_small]
            found = {k: arrays[k] if re.fullmatch(wanted, k, re.I) else np.zeros(0) for k in keys}
    except Exception:  # in zipfile, zlib or NumPy
        raise InputError(f"{path}: truncated, damaged, or not an NPZ of plain arrays") from None
    if not is_small:
        raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES // 2**20} MB")
    return found


def _read_csv(path: Path) -> Table:
    header, values = _read_cells(path)
    kept = [n for n in range(values.shape[1]) if not header or header[n] not in _CLOCKS]
    root = [
        n for part in _ROOT_COLUMNS for n, name in enumerate(header) if re.fullmatch(part, name)
    ]
    is_named = len(root) == len(_ROOT_COLUMNS)
    if is_named:
        kept = root + [n for n in kept if n not in root]
    if len(kept) < 8:
        raise InputError(
            f"{path}: a row has {len(kept)} numbers, but must have the root's position (3) and "
            "quaternion (4), and then the joints' angles"
        )
    positions, turns, angles = np.split(values[:, kept], [3, 7], axis=1)
    names = tuple(header[n] for n in kept[7:] if header)
    return Table(positions, turns, angles, WXYZ if is_named else None, names=names)


def _read_cells(path: Path) -> tuple[list[str], Array]:
    """The columns' names, if there are any, and the numbers."""
    text = read_text(path)
    if text.count("\n") > 2 * MAX_FRAMES + _TITLE_ROWS:
        raise InputError(f"{path}: past the limit of {MAX_FRAMES:,} frames; cut the clip")
    lines = [(n, line) for n, line in enumerate(text.splitlines(), 1) if line.strip(" \t,;")]
    sample = lines[len(lines) // 2][1] if lines else ""
    separator = next((each for each in ";\t|," if each in sample), " ")
    titles, rows = list[list[str]](), list[Array]()
    for number, line in lines:
        line = line.strip(" ").rstrip(separator)
        line = line if separator == "," else line.replace(",", ".")  # such a locale's decimal mark
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            rows.append(np.array(cells[:_MAX_WIDTH], float))
        except (ValueError, csv.Error) as error:
            is_frame = len(re.findall(r"\d\.\d", line)) > _MOST_IN_A_TITLE
            if rows or is_frame or number > _TITLE_ROWS or isinstance(error, csv.Error):
                raise InputError(f"{path}, line {number}: {error!s:.100}") from None
            titles.append([cell.strip("# ").lower() for cell in cells])
        if rows and len(rows[-1]) != len(rows[0]):
            raise InputError(
                f"{path}, line {number}: {len(rows[-1])} numbers; the first row has {len(rows[0])}"
            )
    values = _checked(np.array(rows), str(path))
    headers = [each for each in titles if len(each) == values.shape[1]]
    return max(headers, key=lambda each: len(set(each)), default=[]), values  # not a row of units
