"""A run's output folder: its lock, log, settings, policies and checkpoints. Lives on rank 0."""

from __future__ import annotations

import copy
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import filelock
import yaml

from env.formats.files import write_file
from env.spec import InputError
from kinemimic.logs.writer import LogWriter
from kinemimic.plan import Plan
from kinemimic.policies import POLICY_NAME
from kinemimic.progress import Progress
from learning import storage
from learning.checkpoint import Checkpoints
from learning.evaluation import Score
from learning.models.policy_file import PolicyFile, read_policy, write_policy
from learning.settings import RunSettings

log = logging.getLogger("kinemimic")

CONFIG_VERSION = 1
_RESULTS = (POLICY_NAME, "agent0_log.txt", "agent0_model.ckpt.index")  # the last is DeepMimic's


class RunFolder:
    """Takes the lock, and refuses a folder whose run would be lost."""

    def __init__(self, run: RunSettings) -> None:
        self.path, self._run = Path(run.output_path).expanduser(), run
        self._checkpoints = Checkpoints(self.path / "checkpoints")
        self._lock = filelock.FileLock(self.path / ".lock")

    def find_checkpoint(self) -> dict[str, Any] | None:
        """The state to carry on from, if the run is to be resumed and there is one."""
        if self.path.is_dir():  # else bad input is to leave nothing behind
            self._take_lock()
        holds_a_run = self._checkpoints.paths() or any((self.path / n).exists() for n in _RESULTS)
        if not holds_a_run:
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

    def open(self, plan: Plan, checkpoint: dict[str, Any] | None) -> Recorder:
        """Get ready to write. Only now does `--overwrite` remove the old run."""
        if not self._lock.is_locked:
            self._take_lock()
        if self._run.overwrite:
            stale = [self.path / name for name in (*_RESULTS[:2], "agent0_log.png")]
            for path in (*stale, *self._checkpoints.paths()):
                path.unlink(missing_ok=True)
        config = {"config_version": CONFIG_VERSION, **plan.config}
        text = yaml.safe_dump(config, sort_keys=False, default_flow_style=None, allow_unicode=True)
        write_file(self.path / "config.yaml", text.encode())
        return Recorder(self.path, self._checkpoints, plan, checkpoint)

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
    """The trainer's `Output`."""

    def __init__(
        self, folder: Path, checkpoints: Checkpoints, plan: Plan, checkpoint: dict[str, Any] | None
    ) -> None:
        self.policy_path = folder / POLICY_NAME
        self._checkpoints, self._plan = checkpoints, plan
        self._model, self._scene = copy.deepcopy(plan.model), plan.scene.to_dict()
        self._progress = Progress()
        last_row = checkpoint["counters"]["iteration"] - 1 if checkpoint else None
        self._log = LogWriter(folder, last_row, plan.options.tensorboard)
        self.best: dict[str, Any] = {}  # the saved policy's record
        if checkpoint and self.policy_path.exists():
            try:  # it may be newer, and so better, than the checkpoint knows
                self.best = read_policy(self.policy_path).training
            except InputError as error:
                log.warning("%s. The next test replaces it", error)

    def write_row(self, row: dict[str, float], progress: float) -> None:
        self._log.write(row)
        self._progress.show(row, progress)

    def offer_policy(
        self,
        weights: Mapping[str, Any],
        score: Score,
        samples: int,
        seconds: float,
        probed: float | None,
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
        if gain > 0:
            self._write(self.policy_path, weights, record)
            self.best = record

    def save_numbered(self, weights: Mapping[str, Any], iteration: int, samples: int) -> None:
        folder = Path(self._plan.run.int_output_path or "").expanduser() / "agent0_models"
        self._write(folder / f"agent0_int_model_{iteration:010d}.pt", weights, {"samples": samples})

    def save_checkpoint(self, state: Mapping[str, Any]) -> None:
        stored = {"config": self._plan.config, "scene": storage.swap_arrays(self._scene)}
        self._checkpoints.save(state["counters"]["iteration"], {**state, **stored})

    def close(self) -> None:
        self._log.close()

    def _write(self, path: Path, weights: Mapping[str, Any], record: dict[str, Any]) -> None:
        self._model.load_state_dict(weights)
        write_policy(path, PolicyFile(self._model, self._scene, record))
