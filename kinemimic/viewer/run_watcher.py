"""Noticing the policies that a training run saves."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from env.motion import same_clips
from env.scene import Scene
from env.spec import InputError, log
from kinemimic.policy.loader import POLICY_NAME, policies_in
from kinemimic.policy.policy import Policy


class RunWatcher:
    """Watches a run's folder, or the chosen one of a folder's policies and runs."""

    def __init__(self, load: Callable[[Path], Policy], folder: Path) -> None:
        self.choices = policies_in(folder)
        self._load = load
        self.choose(self.choices[0] if self.choices else folder)

    def choose(self, source: Path) -> None:
        self.source = source
        self.path = source if os.path.isfile(source) else source / POLICY_NAME
        self.notice = ""  # of the last change, for the page
        self._seen: tuple[int, int] | None = None

    def poll(self) -> Policy | None:
        """The policy, if it is new since the last call. A bad one is an error only at first."""
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return None
        before, self._seen = self._seen, (status.st_ino, status.st_mtime_ns)
        if before == self._seen:
            return None
        try:
            policy = self._load(self.path)
        except InputError as error:
            if before is None and not self.choices:
                raise
            self.notice = f"{error}. Any earlier policy plays on"
            log.warning("%s", self.notice)
            return None
        if before is not None:
            self.notice = f"A newer policy arrived at {time.strftime('%H:%M:%S')}"
            log.info("Picked up a new policy")
        return policy


def same_scene(a: Scene, b: Scene) -> bool:
    parts = "character", "physics", "episode", "task"
    return same_clips(a.clips, b.clips) and all(getattr(a, p) == getattr(b, p) for p in parts)
