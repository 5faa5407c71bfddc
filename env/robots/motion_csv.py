"""The readings of a CSV file, whose rows are frames. A header may say what its columns are."""

import csv
import re
from pathlib import Path
from statistics import mode

import numpy as np

from env.character.model import Character
from env.formats.arrays import checked
from env.formats.files import read_text
from env.formats.motion_file import MAX_FRAMES
from env.robots.readings import (
    MAX_NAME,
    MAX_WIDTH,
    Reading,
    numbered_order,
    plain,
    with_turns,
    with_unnamed_root,
)
from env.spec import Array, InputError

_TITLE_ROWS = 20
_LEAST_CELLS = 5  # numbers in a frame, or joints' names in a header; a title has fewer
_UNITS = {"cm": 0.01, "mm": 0.001, "ms": 0.001} | dict.fromkeys(
    ("deg", "degrees", "°"), np.pi / 180
)
_UNIT = r"(?:\s*[(\[]([^\d()\[\]]*)[)\]]|_(m|cm|mm|rad|deg|s|ms))$"

# The names of columns, as `plain` gives them.
_CLOCK = r"t|(\w+_)?time(s|_?stamp)?|stamp|sec(ond)?s?"
_COUNTER = r"(frame|step)s?(_?(id|idx|index|no|number))?|index|unnamed_\d+"
_ROOT = r"((root|base|pelvis)_?)?"
_POSITION = [rf"{_ROOT}((p|pos|position|t|trans\w*)_?)?{axis}" for axis in "xyz"]
_QUATERNION = [rf"{_ROOT}(q|r|quat\w*|rot\w*|ori\w*)_?{axis}" for axis in "wxyz"]
_TURNS = {  # by what they state
    "wxyz": [f"w|{_QUATERNION[0]}", *_QUATERNION[1:]],
    "roll, pitch and yaw": [
        rf"{_ROOT}({angle}|rotate_?{axis})"
        for angle, axis in zip(("roll", "pitch", "yaw"), "xyz", strict=True)
    ],
    "": [rf"{_ROOT}(r|rot\w*|ori\w*|euler)_?{axis}" for axis in "xyz"],
}
_ROOT_PART = "|".join([*_POSITION, *(each for names in _TURNS.values() for each in names)])


def csv_readings(path: Path, character: Character) -> list[Reading]:
    hinges = character.hinge_names
    own = set(map(plain, hinges))
    titles, values, faults = _read_cells(path)
    blank = [n for n in faults if np.isnan(values[:, n]).all()]  # empty, or all text
    header = _header(path, titles, own, values.shape[1], blank)
    header, sizes = zip(*(_without_unit(name, own) for name in header), strict=True)
    names, values = [plain(name) for name in header], values * sizes
    has_all_joints = own <= set(names)

    def named(pattern: str) -> list[int]:
        return [
            n for n, name in enumerate(names) if name not in own and re.fullmatch(pattern, name)
        ]

    clocks = named(_CLOCK)
    needed = {*clocks[:1], *named(_ROOT_PART), *(n for n, name in enumerate(names) if name in own)}
    notes = {n for n in faults if n in blank or (names[n] and has_all_joints)} - needed
    counters = named(_COUNTER) + [0] * bool(names[1] and not names[0])  # as pandas' index
    kept = [n for n in range(len(names)) if n not in (*notes, *counters, *clocks)]
    for column, fault in faults.items():
        if column in (*kept, *clocks[:1]):
            raise InputError(f"{path}, {fault}")
    checked(np.where(np.isin(np.arange(len(names)), kept), values, 0), str(path))
    times = values[:, clocks[0]] if clocks else None

    for stated, turn in _TURNS.items():
        found = [named(pattern) for pattern in (*_POSITION, *turn)]
        if all(len(columns) == 1 for columns in found):
            root = [columns[0] for columns in found]
            joints = [n for n in kept if n not in root]
            parts = values[:, root[:3]], values[:, root[3:]], values[:, joints]
            motion = Reading(*parts, tuple(header[n] for n in joints), times=times)
            return list(with_turns(motion, stated))
    order = numbered_order(tuple(header[n] for n in kept))
    kept = kept if order is None else [kept[n] for n in order]
    rows, labels = values[:, kept], tuple(header[n] for n in kept if any(header))
    return with_unnamed_root(str(path), Reading.of_rows(rows, labels, times=times), hinges)


def _header(
    path: Path, titles: list[list[str]], own: set[str], width: int, blank: list[int]
) -> tuple[str, ...]:
    """A name, or "", for each column. Joints' names that match no columns are refused."""
    widths = range(max(set(range(width)) - set(blank), default=0) + 1, width + 1)

    def joints_in(row: list[str]) -> int:
        return sum(plain(_without_unit(name, own)[0]) in own for name in row)

    def is_header(row: list[str]) -> bool:
        identifiers = sum(bool(re.search(r"_|\d|[a-z][A-Z]", name)) for name in row)
        is_list = identifiers >= max(_LEAST_CELLS, len(own) / 2)  # of another robot's joints
        return len(row) in widths or joints_in(row) >= _LEAST_CELLS or is_list

    # Of two such rows, one may give the units.
    rows = filter(is_header, titles)
    header = max(rows, key=lambda row: (joints_in(row), len(set(row))), default=[])
    if header and len(header) not in widths:
        # It may leave the root out, or give one name to several of its columns.
        joints = header[-len(own) :]
        first = plain(_without_unit(header[0], own)[0])
        clock = header[:1] * bool(re.fullmatch(f"{_CLOCK}|{_COUNTER}", first))
        root = widths[0] - len(clock) - len(joints)
        are_joints = joints_in(joints) == len(own) or numbered_order(tuple(joints)) is not None
        if not are_joints or root not in (6, 7) or len(header) > widths[0] - 2:
            raise InputError(
                f"{path}: its header has {len(header)} names, and a row {widths[0]} numbers; name "
                "each column, as in x,y,z,qx,qy,qz,qw and then this robot's joints"
            )
        header = [*clock, *[""] * root, *joints]
    return (*header, *[""] * (width - len(header)))


def _without_unit(name: str, own: set[str]) -> tuple[str, float]:
    """Also the metres, radians or seconds in that unit."""
    if plain(name) in own or not (unit := re.search(_UNIT, name, re.I)):
        return name, 1.0
    return name[: unit.start()], _UNITS.get((unit[1] or unit[2] or "").lower(), 1.0)


def _read_cells(path: Path) -> tuple[list[list[str]], Array, dict[int, str]]:
    """The rows above the frames, the frames, and by column the first want of a number."""
    text = read_text(path)
    if text.count("\n") > 2 * MAX_FRAMES + _TITLE_ROWS:
        raise InputError(f"{path}: past the limit of {MAX_FRAMES:,} frames; cut the clip")
    lines = [(n, line) for n, line in enumerate(text.splitlines(), 1) if line.strip(" \t,;")]
    separator = _separator(lines[len(lines) // 2][1] if lines else "")
    titles, rows, faults = list[list[str]](), dict[int, Array](), dict[int, str]()
    for number, line in lines:
        cells = _split(line, separator)
        row, wrong = _numbers(cells)
        is_frame = len(row) - len(wrong) >= _LEAST_CELLS and not _is_count(row)
        is_comment = re.match(r"\s*#(?![A-Z/0]+[!?A]\W)", line)  # but not #N/A or #REF!
        if (rows or is_frame) and not is_comment:
            rows[number] = row
            for n in wrong:
                fault = f"line {number}, cell {n + 1}: {cells[n]!r:.40} is not a number"
                faults.setdefault(n, fault)
        elif not (rows or is_frame):
            line = re.sub(r" (?=[(\[])", "", line.lstrip("# ")).rstrip(" \t,;")  # "x (m)" is a name
            titles.append([cell.strip()[:MAX_NAME] for cell in _split(line, _separator(line))])
            if len(titles) > _TITLE_ROWS:
                break
    if not rows:
        raise InputError(
            f"{path}: none of its first {len(titles)} rows is a frame: numbers, with commas, "
            "semicolons, tabs or spaces between"
        )
    widths = [len(row) for row in rows.values()]
    if len(rows) * max(widths) > 10 * sum(widths):  # one long row would widen them all
        raise InputError(f"{path}: a row has {max(widths)} cells, and others far fewer")
    usual, values = mode(widths), np.full((len(rows), max(widths)), np.nan)
    for frame, (number, row) in enumerate(rows.items()):
        values[frame, : len(row)] = row
        for n in range(*sorted((len(row), usual))):
            faults.setdefault(n, f"line {number}: {len(row)} cells, where most rows have {usual}")
    return titles, values, faults


def _separator(line: str) -> str:
    """A comma comes last, since it may be a decimal mark."""
    return next((each for each in ";\t|," if line.count(each) >= _LEAST_CELLS), " ")


def _split(line: str, separator: str) -> list[str]:
    line = (" ".join(line.split()) if separator == " " else line)[: csv.field_size_limit()]
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))[:MAX_WIDTH]


def _numbers(cells: list[str]) -> tuple[Array, list[int]]:
    """With NaN for each cell that is no number, and which those are."""
    numbers, wrong = [], []
    for column, cell in enumerate(cells):
        try:
            numbers.append(float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")))
        except ValueError:
            numbers.append(np.nan)
            wrong.append(column)
    return np.array(numbers), wrong


def _is_count(row: Array) -> bool:
    """0, 1, 2 and so on, in any order: pandas names columns so."""
    numbers = np.sort(row[np.isfinite(row)])
    return len(numbers) >= _LEAST_CELLS and bool((np.diff(numbers) == 1).all())
