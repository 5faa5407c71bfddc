"""Noticing the policies that a training run saves, and how far it has come."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from env.motion.clips import same_clips
from env.scene import Scene
from env.spec import InputError, log
from kinemimic.logs import LOG_NAME
from kinemimic.logs.reader import read_log
from kinemimic.logs.run_log import RunLog
from kinemimic.policy.loader import POLICY_NAME, policies_in
from kinemimic.policy.policy import Policy

_REST_PER_WORK = 50  # a long log is read seldom, since playback waits meanwhile
Started = TypeVar("Started")


class RunWatcher:
    """Watches a run's folder, or the chosen one of a folder's policies and runs."""

    def __init__(self, load: Callable[[Path], Policy], folder: Path) -> None:
        self._load, self.folder = load, folder
        self.choices: list[Path] = []
        self.choose(folder)

    def choose(self, source: Path) -> None:
        self.source = source
        self.path = source if os.path.isfile(source) else source / POLICY_NAME
        self.notice = self.training = ""  # for the page: the last change, and the run's progress
        self._seen: tuple[int, ...] | None = None  # empty while the file is gone
        self._seen_log: tuple[int, ...] = ()
        self._log_due = 0.0

    def poll(self, start: Callable[[Policy], Started]) -> Started | None:
        """What `start` makes of the policy, if that is new since the last call.

        One that cannot be loaded or started is an error only if it is a lone run's first.
        """
        self.choices = policies_in(self.folder)
        if self.choices and self.source == self.folder:
            self.choose(self.choices[0])
        self._read_log()
        before, now = self._seen, _stamp(self.path)
        if before and not now:
            self._seen, self.notice = (), f"{self.path} has been deleted. What is playing plays on"
        if not now or now == before:
            return None
        self._seen = now
        try:
            started = start(self._load(self.path))
        except InputError as error:
            if before is None and not self.choices:
                raise
            cause = str(error) if self.source.name in str(error) else f"{self.source.name}: {error}"
            self.notice = f"{cause}. Any earlier policy plays on"
            log.warning("%s", self.notice)
            return None
        if before is not None:
            self.notice = f"A newer policy arrived at {time.strftime('%H:%M:%S')}"
            log.info("Picked up a new policy")
        return started

    def _read_log(self) -> None:
        path, began = self.source / LOG_NAME, time.monotonic()
        if began < self._log_due or (stamp := _stamp(path)) == self._seen_log:
            return
        self._seen_log, self.training = stamp, ""
        with suppress(InputError):  # as when it has no rows yet
            self.training = _progress(read_log(path))
        self._log_due = began + _REST_PER_WORK * (time.monotonic() - began)


def _progress(run: RunLog) -> str:
    """With the later of the last test and probe, since a run with a budget seldom tests."""
    text = f"Training has reached {run.last('Samples'):,.0f} samples"
    if run.last("Probe_Samples") > run.last("Test_Samples"):
        return f"{text}; its last quick evaluation scored {run.last('Probe_Return'):.3f}"
    if run.has("Normalized_Return"):
        return f"{text}; its last test scored {run.last('Normalized_Return'):.3f}"
    return text


def _stamp(path: Path) -> tuple[int, ...]:
    """It changes when the file does, and is empty if there is none."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_mtime_ns, status.st_size


def same_scene(a: Scene, b: Scene) -> bool:
    parts = "character", "physics", "episode", "task"
    return same_clips(a.clips, b.clips) and all(getattr(a, p) == getattr(b, p) for p in parts)
