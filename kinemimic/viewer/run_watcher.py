"""Noticing the policies that a training run saves."""

from __future__ import annotations

import logging
import os
import time
from pathlib import Path

from env.formats.files import user_path
from env.scene import Scene
from env.spec import InputError
from kinemimic.config.policies import POLICY_NAME, Policy, load_policy, policies_in
from kinemimic.config.scenes import same_clips
from kinemimic.config.words import Arguments
from kinemimic.policy import deepmimic_policy as checkpoints

log = logging.getLogger("kinemimic")


class RunWatcher:
    """Watches a run's folder, or the chosen one of a folder's policies and runs."""

    def __init__(self, arguments: Arguments, folder: Path) -> None:
        self.choices = policies_in(folder)
        self._arguments = arguments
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
            policy = load_policy(self._arguments.with_path("model_files", self.path))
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


def open_source(arguments: Arguments) -> tuple[Policy | None, RunWatcher | None]:
    """The policy that `--model_files` names, if there is one yet, and a watcher if it is a run."""
    try:
        path = arguments.find("model_files")
    except InputError:
        words = arguments.given["model_files"].words
        if len(words) != 1 or Path(words[0]).suffix.lower() in (".pt", ".onnx", ".ckpt"):
            raise
        path = user_path(words[0])  # a run that has not begun
    else:
        if not path.is_dir() or checkpoints.find_prefix(path / POLICY_NAME):
            return load_policy(arguments), None
    watcher = RunWatcher(arguments, path)
    return watcher.poll(), watcher
