"""Watches logs while they are being written."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from kinemimic.logs import PLOT_NAME
from kinemimic.logs.findings import find_problems
from kinemimic.logs.reader import NoRowsYet, find_logs, read_log
from kinemimic.logs.run_log import RunLog
from kinemimic.logs.summary import progress

_POLL_SECONDS = 1.0
_REST_PER_WORK = 9  # following takes at most a tenth of a core from the training that it watches
_notices = logging.getLogger("kinemimic")


class Follower:
    """Reports progress and new findings. A changed log is read anew, as a resume rewrites it."""

    def __init__(self, paths: Sequence[Path], own_plot: Path | None = None) -> None:
        self._paths = paths
        self._own_plot = own_plot.resolve() if own_plot else None
        self._stamps: dict[Path, tuple[int, int]] = {}
        self._findings: dict[Path, set[str]] = {}
        self.logs: dict[Path, RunLog] = {}
        self.have_all_ended = False

    def follow(self, on_change: Callable[[list[RunLog]], None]) -> None:
        """Until every run has ended, or Ctrl-C."""
        _notices.info("Following; Ctrl-C stops and prints the summary")
        with suppress(KeyboardInterrupt):
            while True:
                start = time.process_time()
                has_changed = self.poll()
                if self.have_all_ended:
                    return
                if has_changed:
                    on_change(list(self.logs.values()))
                time.sleep(max(_POLL_SECONDS, _REST_PER_WORK * (time.process_time() - start)))

    def poll(self) -> bool:
        """Read the logs that have changed, and say whether any had."""
        files: list[Path] = []
        self.have_all_ended = True
        for path in self._paths:
            try:
                files += find_logs(path)
            except NoRowsYet:
                self.have_all_ended = False
        has_changed = False
        for file in files:
            self.have_all_ended &= self._has_ended(file)  # before reading, so no row is missed
            with suppress(NoRowsYet, FileNotFoundError):
                status = file.stat()
                stamp = (status.st_mtime_ns, status.st_size)
                if self._stamps.get(file) != stamp:
                    self._report(read_log(file), name_it=len(files) > 1)
                    self._stamps[file] = stamp
                    has_changed = True
        return has_changed

    def _has_ended(self, file: Path) -> bool:
        """A run draws its plot last of all."""
        plot = file.with_name(PLOT_NAME)
        try:
            is_newer = plot.stat().st_mtime_ns >= file.stat().st_mtime_ns
        except OSError:
            return False
        return is_newer and plot.resolve() != self._own_plot

    def _report(self, log: RunLog, name_it: bool) -> None:
        self.logs[log.path] = log
        prefix = f"{log.path}: " if name_it else ""
        _notices.info("%s%s", prefix, progress(log))
        told = self._findings.setdefault(log.path, set())
        for finding in find_problems(log):
            kind = finding.partition(":")[0]
            if kind not in told:
                told.add(kind)
                _notices.warning("%s%s", prefix, finding)
