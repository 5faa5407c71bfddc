"""Writes a run's log in DeepMimic's layout, and its TensorBoard events."""

import importlib.util
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path

from env.formats.files import read_text, write_file
from env.spec import InputError, RunError
from kinemimic.logs import COLUMN_WIDTH, LOG_NAME, LOG_VERSION, MAX_LOG_BYTES, VERSION_COLUMN


def require_tensorboard() -> None:
    if importlib.util.find_spec("tensorboardX") is None:
        raise InputError(
            "TensorBoard events need tensorboardX; "
            'in a clone of Kinemimic, run: pip install ".[tensorboard]"'
        )


class LogWriter:
    """`<folder>/agent0_log.txt`: begun afresh, or continued after an iteration."""

    def __init__(
        self, folder: Path, resume_after_iteration: int | None = None, tensorboard: bool = False
    ) -> None:
        if tensorboard:
            require_tensorboard()
        self.path = folder / LOG_NAME
        self._columns: list[str] = []  # without the version, which ends every line
        rows = [] if resume_after_iteration is None else self._read(resume_after_iteration)
        with stopping_the_run(self.path):
            self._rewrite(rows)
            self._events = _Events(folder / "tensorboard") if tensorboard else None

    def write(self, row: Mapping[str, float | int]) -> None:
        """Append a row. A new key adds a column, and whatever a row lacks is nan."""
        fields = {"_".join(key.split()): _spell(value) for key, value in row.items()}
        new = [key for key in fields if key not in self._columns and key != VERSION_COLUMN]
        with stopping_the_run(self.path):
            is_cleared = not (self.path.exists() and self.path.stat().st_size)
            if new or (is_cleared and self.path.parent.is_dir()):  # with the folder went its lock
                rows = self._read(math.inf)
                self._columns += new
                self._rewrite(rows)
            with self.path.open("ab") as file:
                file.write(self._line(fields).encode())
            if self._events:
                self._events.write(row)

    def close(self) -> None:
        events, self._events = self._events, None
        if events:
            with stopping_the_run(self.path):
                events.close()

    def _read(self, last_iteration: float) -> list[dict[str, str]]:
        """Take the columns of the log on disk, and return its whole rows up to an iteration."""
        if not self.path.is_file() or self.path.stat().st_size == 0:
            return []
        *whole, _torn = read_text(self.path, MAX_LOG_BYTES).split("\n")
        header, *lines = [line.split() for line in whole if line.strip()] or [[]]
        self._columns = [name for name in header if name != VERSION_COLUMN]
        try:
            if header and header[0].isdigit():
                raise ValueError("the header is missing")
            rows = [dict(zip(header, line, strict=True)) for line in lines]
            return [row for row in rows if float(row.get("Iteration", 0)) <= last_iteration]
        except ValueError:
            raise InputError(
                f"{self.path}: damaged, so it cannot be continued; repair it or move it away"
            ) from None

    def _rewrite(self, rows: list[dict[str, str]]) -> None:
        header = _pad([*self._columns, VERSION_COLUMN]) if self._columns else ""
        write_file(self.path, "".join([header, *map(self._line, rows)]).encode())

    def _line(self, fields: Mapping[str, str]) -> str:
        return _pad([*(fields.get(name, "nan") for name in self._columns), str(LOG_VERSION)])


@contextmanager
def stopping_the_run(path: Path) -> Iterator[None]:
    """A run's file that cannot be written is a failed run, and no bad input."""
    remedy = "free some space or restore the folder, then go on with --resume true"
    try:
        yield
    except OSError as error:
        place = error.filename or path
        raise RunError(f"{place}: cannot be written: {error.strerror}; {remedy}") from None
    except InputError as error:
        raise RunError(f"{error}; {remedy}") from None


class _Events:
    """Scalars against samples. Unlike SummaryWriter it has no thread to hang on a full disk."""

    def __init__(self, folder: Path) -> None:
        from tensorboardX.event_file_writer import EventsWriter

        folder.mkdir(exist_ok=True)
        self._file = EventsWriter(str(folder.resolve() / "events"), f".{time.time_ns()}")
        self._is_first_row = True

    def write(self, row: Mapping[str, float | int]) -> None:
        from tensorboardX.proto.event_pb2 import Event, SessionLog

        event = Event(wall_time=time.time(), step=int(row.get("Samples", 0)))
        if self._is_first_row:  # tells TensorBoard to forget older events from this step on
            start = SessionLog(status=SessionLog.START)
            self._file.write_event(
                Event(wall_time=event.wall_time, step=event.step, session_log=start)
            )
            self._is_first_row = False
        for name, value in row.items():
            if math.isfinite(value):
                event.summary.value.add(tag=name, simple_value=float(value))
        self._file.write_event(event)
        self._file.flush()

    def close(self) -> None:
        self._file.close()


def _spell(value: float | int) -> str:
    """Counts stay exact, also when they come as floats."""
    if isinstance(value, Integral) or (abs(value) < 1e18 and value == int(value)):
        return str(int(value))
    return f"{value:.9g}"


def _pad(fields: Iterable[str]) -> str:
    return "".join(f"{field} ".ljust(COLUMN_WIDTH) for field in fields) + "\n"
