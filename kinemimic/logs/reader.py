"""Finds and reads logs by column name: ours, DeepMimic's and its PyBullet port's."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from env.formats.files import reading
from env.spec import InputError, log
from kinemimic.logs import COLUMN_WIDTH, LOG_VERSION, MAX_LOG_BYTES, VERSION_COLUMN
from kinemimic.logs.run_log import RunLog

MAIN_COLUMNS = ("Iteration", "Wall_Time", "Samples", "Train_Return", "Test_Return")
MAX_HEADER_CHARACTERS = 2**16
_CHUNK_CHARACTERS = 2**22
_NUMBER = re.compile(r"[-+]?(\d[\d.]*(e[-+]?\d+)?|nan|inf)")
_CAPITALS = {name.title(): name for name in ("KL", "Target_KL", "Memory_MB")}


class NoRowsYet(InputError):
    """Nothing to read, as in a run that has only just started."""


def find_logs(path: Path) -> list[Path]:
    """The file itself, the logs in a run folder, or those of all the runs below a folder."""
    with reading(path):
        if path.is_file():
            return [path]
        if not path.is_dir():
            raise InputError(f"{path}: no such file or folder; name a log or a run's folder")
        found = sorted(path.glob("agent*_log.txt")) or sorted(path.rglob("agent*_log.txt"))
    if not found:
        raise NoRowsYet(f"{path}: no agent0_log.txt in or below it; name a log or a run's folder")
    return found


def read_log(path: Path) -> RunLog:
    """Every whole row. A last row that is still being written is left out."""
    try:
        with reading(path), path.open(encoding="utf-8-sig") as file:
            if path.stat().st_size > MAX_LOG_BYTES:
                raise InputError(f"{path}: larger than the limit of {MAX_LOG_BYTES // 2**30} GB")
            names, table = _read_table(path, file)
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; name a training log, saved as UTF-8") from None
    log = RunLog(path, dict(zip(names, table, strict=True)))
    if log.best(VERSION_COLUMN) > LOG_VERSION:
        raise InputError(
            f"{path}: a log of version {log.best(VERSION_COLUMN):g}, but this Kinemimic reads "
            f"up to version {LOG_VERSION}; upgrade Kinemimic"
        )
    return log


def _read_table(path: Path, file: TextIO) -> tuple[list[str], NDArray[np.float64]]:
    """The names, and the values as [columns, rows]."""
    header, lines_read = file.readline(MAX_HEADER_CHARACTERS), 1
    while header.isspace():
        header, lines_read = file.readline(MAX_HEADER_CHARACTERS), lines_read + 1
    if len(header.split()) >= len(MAIN_COLUMNS) and all(map(_NUMBER.fullmatch, header.split())):
        names, lines_read = _assumed_names(path, len(header.split())), 0
        file.seek(0)
    else:
        names = _column_names(f"{path}, line {lines_read}", header)
    # Writers pad the last field too, so only padding proves that a last number is whole.
    needs_padding = header.endswith(" \n") and names[-1] != VERSION_COLUMN
    chunks = []
    is_at_end = not header.endswith("\n")
    while not is_at_end and (lines := file.readlines(_CHUNK_CHARACTERS)):
        last = lines[-1]
        is_at_end = not last.endswith("\n")  # reading on could start in the middle of a row
        if is_at_end and (len(last.split()) < len(names) or (needs_padding and last[-1] != " ")):
            lines.pop()
        if not all(map(str.isspace, lines)):
            chunks.append(_parse(path, names, lines, lines_read + 1).T)
        lines_read += len(lines)
    if not chunks:
        raise NoRowsYet(f"{path}: the log is empty: it has no rows yet; wait for an iteration")
    table = np.empty((len(names), sum(chunk.shape[1] for chunk in chunks)))
    return names, np.concatenate(chunks, axis=1, out=table)  # `out` keeps each column contiguous


@functools.cache  # said once, though a follower reads the file again and again
def _assumed_names(path: Path, count: int) -> list[str]:
    log.warning(
        "%s has no header, so its first columns are taken to be %s", path, " ".join(MAIN_COLUMNS)
    )
    return [*MAIN_COLUMNS, *(f"Column_{n + 1}" for n in range(len(MAIN_COLUMNS), count))]


def _column_names(place: str, header: str) -> list[str]:
    names = [
        _CAPITALS.get(word.title(), word.title()) if word.islower() or word.isupper() else word
        for word in header.split()
    ]
    is_begun = any(name.startswith(header) for name in MAIN_COLUMNS)  # cut in its first word
    if not is_begun and not set(names) & set(MAIN_COLUMNS):
        raise InputError(
            f"{place}: no known columns in {' '.join(header.split())[:60]!r}; a training log "
            f"starts with names such as {' '.join(MAIN_COLUMNS)}, separated by spaces"
        )
    if len(header) == MAX_HEADER_CHARACTERS:
        raise InputError(f"{place}: longer than the limit of {MAX_HEADER_CHARACTERS} characters")
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"{place}: two columns are named {twice!r:.60}; rename one")
    return names


def _parse(path: Path, names: Sequence[str], lines: list[str], first: int) -> NDArray[np.float64]:
    """[rows, columns]. Only lines that NumPy refuses are taken one by one."""
    try:
        table = np.loadtxt(lines, comments=None, ndmin=2)
        if table.shape[1] == len(names):
            return table
    except ValueError:
        pass
    return np.array([
        _parse_line(f"{path}, line {number}", names, line)
        for number, line in enumerate(lines, first)
        if not line.isspace()
    ])  # fmt: skip


def _parse_line(place: str, names: Sequence[str], line: str) -> list[float]:
    fields = line.split()
    width = COLUMN_WIDTH * len(names)
    if len(fields) < len(names) and len(line.rstrip("\n")) == width:
        # DeepMimic leaves a field blank when an iteration has no value for it.
        fields = [line[at : at + COLUMN_WIDTH].strip() for at in range(0, width, COLUMN_WIDTH)]
    if len(fields) != len(names):
        raise InputError(
            f"{place}: {len(fields)} values under {len(names)} columns; repair or remove the line"
        )
    values = []
    for name, field in zip(names, fields, strict=True):
        try:
            values.append(np.nan if field in ("", "None") else float(field))
        except ValueError:
            raise InputError(
                f"{place}: {name} is {field[:40]!r}, not a number; repair or remove the line"
            ) from None
    return values
