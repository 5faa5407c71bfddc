"""A run's output folder: its lock, log, settings, policies and checkpoints. Lives on rank 0."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import yaml

from env.formats.files import user_path, write_file
from env.spec import InputError, log
from kinemimic.logs import LOG_NAME, PLOT_NAME
from kinemimic.logs.falls import FallsWriter
from kinemimic.logs.writer import LogWriter
from kinemimic.policy.loader import POLICY_NAME
from kinemimic.training.progress import Progress
from kinemimic.training.setup import Setup
from learning.models import storage
from learning.models.checkpoint import Checkpoints
from learning.models.policy_file import PolicyFile, read_policy, write_policy
from learning.score import Passage, Score
from learning.settings import RunSettings

CONFIG_VERSION = 1
_RESULTS = (POLICY_NAME, LOG_NAME, "agent0_model.ckpt.index")  # the last is DeepMimic's
_STURDY_WORTH = 0.04  # of return, that a hardened policy may lose and still be the one saved


class RunFolder:
    """Takes the lock, and refuses a folder whose run would be lost."""

    def __init__(self, run: RunSettings) -> None:
        self.path, self._run = user_path(run.output_path), run
        self._checkpoints = Checkpoints(self.path / "checkpoints")
        self._lock = filelock.FileLock(self.path / ".lock")

    def find_checkpoint(self, locks: bool = True) -> dict[str, Any] | None:
        """The state to carry on from, if the run is to be resumed and there is one."""
        if locks and self.path.is_dir():  # else bad input is to leave nothing behind
            self._take_lock()
        results = [self.path / name for name in _RESULTS]
        # An empty log is all that a run leaves if its first checkpoint cannot be written.
        if not (self._checkpoints.paths() or any(p.exists() and p.stat().st_size for p in results)):
            if self._run.resume:
                log.info("%s holds no run to resume, so a new one starts", self.path)
            return None
        if self._run.overwrite:
            return None
        state = self._checkpoints.load() if self._run.resume else None
        if state is None:
            resume = "it has no checkpoint" if self._run.resume else "--resume true carries it on"
            raise InputError(
                f"{self.path} already holds a run: {resume}, --overwrite true replaces it, "
                "or give another --output_path"
            )
        return state

    def open(self, setup: Setup, checkpoint: dict[str, Any] | None) -> Recorder:
        if not self._lock.is_locked:
            self._take_lock()
        return Recorder(self.path, self._checkpoints, setup, checkpoint)

    def close(self) -> None:
        self._lock.release()

    def _take_lock(self) -> None:
        try:
            self._lock.acquire(timeout=0)
        except filelock.Timeout:
            raise InputError(
                f"{self.path} is in use by another job; stop it, or give another --output_path"
            ) from None
        except OSError as error:
            raise InputError(f"--output_path {self.path}: {error.strerror}") from None


class Recorder:
    """The trainer's `Output`.

    Under `--overwrite` it writes nothing until the first checkpoint, so that a run which cannot
    start leaves the old one whole.
    """

    def __init__(
        self,
        folder: Path,
        checkpoints: Checkpoints,
        setup: Setup,
        checkpoint: dict[str, Any] | None,
    ) -> None:
        self.policy_path = folder / POLICY_NAME
        self._checkpoints, self._setup = checkpoints, setup
        self._scene = setup.scene.to_dict()
        self._progress = Progress(setup.run.max_minutes, setup.run.max_samples)
        self._log: LogWriter | None = None
        self._held: list[Callable[[LogWriter], None]] = []  # writes that wait for the log
        self._falls = FallsWriter(folder, setup.scene.clips)
        if not setup.run.overwrite:
            self._begin(checkpoint and checkpoint["counters"])
        self.best: dict[str, Any] = {}  # the saved policy's record
        if checkpoint and self.policy_path.exists():
            try:  # it may be newer, and so better, than the checkpoint knows
                self.best = read_policy(self.policy_path).training
            except InputError as error:
                log.warning("%s. The next test replaces it", error)

    def write_row(self, row: dict[str, float], progress: float) -> None:
        self._once_begun(lambda writer: writer.write(row))
        self._progress.show(row, progress)

    def offer_policy(
        self,
        weights: Mapping[str, Any],
        score: Score,
        samples: int,
        seconds: float,
        probed: float | None,
        is_hardened: bool,
    ) -> None:
        record = {
            "samples": samples,
            "minutes": seconds / 60,
            "normalized_return": score.normalized_return,
            "survival_rate": score.survival_rate,
        }
        gain = score.normalized_return - self.best.get("normalized_return", -1.0)
        if probed is not None:  # a test's few starts can miss what a probe's many show
            record["probe_return"] = probed
            gain += probed - self.best.get("probe_return", probed)
        if is_hardened:
            record["is_hardened"] = True
        worth = _STURDY_WORTH * (1 + (probed is not None))
        is_better = gain + worth * (is_hardened - self.best.get("is_hardened", False)) > 0
        # A library's tests differ more by their clips than by their policies.
        if is_better or getattr(self._setup.scene.task, "library", False):
            self._write(self.policy_path, weights, record)
            self.best = record

    def note_passages(self, passages: Sequence[Passage], samples: int) -> None:
        self._once_begun(lambda _: self._falls.write(passages, samples))

    def save_numbered(self, weights: Mapping[str, Any], iteration: int, samples: int) -> None:
        folder = user_path(self._setup.run.int_output_path or "") / "agent0_models"
        self._write(folder / f"agent0_int_model_{iteration:010d}.pt", weights, {"samples": samples})

    def save_checkpoint(self, state: Mapping[str, Any]) -> None:
        stored = {"config": self._setup.config, "scene": storage.swap_arrays(self._scene)}
        self._checkpoints.save(state["counters"]["iteration"], {**state, **stored})
        if self._log is None:
            for name in (POLICY_NAME, PLOT_NAME):
                self.policy_path.with_name(name).unlink(missing_ok=True)
            self._begin(None)

    def close(self) -> None:
        if self._log:
            self._log.close()

    def _begin(self, resumed: Mapping[str, Any] | None) -> None:
        """`resumed` is a checkpoint's counters."""
        folder, config = self.policy_path.parent, {"config_version": CONFIG_VERSION}
        text = yaml.safe_dump(
            config | self._setup.config,
            sort_keys=False,
            default_flow_style=None,
            allow_unicode=True,
        )
        write_file(folder / "config.yaml", text.encode())
        last_row = resumed["iteration"] - 1 if resumed else None
        self._log = LogWriter(folder, last_row, self._setup.options.tensorboard)
        self._falls.begin(resumed["samples"] if resumed else -1)
        while self._held:
            self._held.pop(0)(self._log)

    def _once_begun(self, write: Callable[[LogWriter], None]) -> None:
        if self._log:
            write(self._log)
        else:
            self._held.append(write)

    def _write(self, path: Path, weights: Mapping[str, Any], record: dict[str, Any]) -> None:
        model = copy.deepcopy(self._setup.model)
        model.load_state_dict(weights)
        self._once_begun(lambda _: write_policy(path, PolicyFile(model, self._scene, record)))
