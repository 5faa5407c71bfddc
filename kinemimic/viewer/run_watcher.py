"""Noticing the policies that a training run saves."""

from __future__ import annotations

import logging
from pathlib import Path

from env.scene import Scene
from env.spec import InputError
from kinemimic.config import Arguments
from kinemimic.policies import POLICY_NAME, Policy, load_policy
from kinemimic.scenes import same_clips

log = logging.getLogger("kinemimic")


class RunWatcher:
    """Watches the run folder that `--model_files` names."""

    def __init__(self, arguments: Arguments, folder: Path) -> None:
        self.path = folder / POLICY_NAME
        self._arguments = arguments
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
            return load_policy(self._arguments)
        except InputError as error:
            if before is None:
                raise
            log.warning("%s. The earlier policy plays on", error)
            return None


def same_scene(a: Scene, b: Scene) -> bool:
    parts = "character", "physics", "episode", "task"
    return same_clips(a.clips, b.clips) and all(getattr(a, p) == getattr(b, p) for p in parts)


def open_source(arguments: Arguments) -> tuple[Policy | None, RunWatcher | None]:
    """The policy that `--model_files` names, if there is one yet, and a watcher if it is a run."""
    path = arguments.find("model_files")
    if not path.is_dir():
        return load_policy(arguments), None
    watcher = RunWatcher(arguments, path)
    return watcher.poll(), watcher
