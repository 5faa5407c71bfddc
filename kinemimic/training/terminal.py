"""Standard error: notices, warnings and errors, and a last line that is redrawn on a terminal."""

import logging
import os
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from learning.distributed import transport

ALWAYS = logging.WARNING + 1  # the level of a notice that is needed even under --quiet
_CLEAR = "\r\x1b[K"
_LABELS = {logging.WARNING: ("warning:", 33), logging.ERROR: ("error:", 31)}  # yellow, red


def width() -> int:
    """In columns; 0 if it is no terminal. A rank's goes through mpiexec, so that one's counts."""
    with suppress(OSError, ValueError, psutil.Error):
        if os.environ.get("TERM") == "dumb":
            return 0
        if transport.launcher_size() == 1:
            return os.get_terminal_size(sys.stderr.fileno()).columns
        for parent in psutil.Process().parents():
            if parent.name().startswith(("mpiexec", "mpirun", "prterun")):
                if (path := Path(f"/proc/{parent.pid}/fd/2")).is_char_device():  # on Linux
                    with path.open("wb") as stream:
                        return os.get_terminal_size(stream.fileno()).columns
                break
    return 0


class Handler(logging.Handler):
    """A record with the attribute `is_live` is replaced by the next one."""

    def __init__(self) -> None:
        super().__init__()
        self.width = width()

    def emit(self, record: logging.LogRecord) -> None:
        text, (label, colour) = record.getMessage(), _LABELS.get(record.levelno, ("", 0))
        if label:
            is_coloured = self.width and not os.environ.get("NO_COLOR")
            text = f"\x1b[1;{colour}m{label}\x1b[0m {text}" if is_coloured else f"{label} {text}"
        text = text[: self.width - 1] if getattr(record, "is_live", False) else f"{text}\n"
        with suppress(OSError):  # a run outlives its terminal
            print(_CLEAR * bool(self.width) + text, end="", file=sys.stderr, flush=True)
