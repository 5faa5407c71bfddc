"""A run's output folder: its lock, log, settings, policies and checkpoints. Lives on rank 0."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import yaml

from env.formats.files import user_path, write_file
from env.spec import InputError, log
from kinemimic import migrations
from kinemimic.logs import FALLS_NAME, LOG_NAME, PLOT_NAME, RESULT_NAME
from kinemimic.logs.falls import FallsWriter
from kinemimic.logs.writer import LogWriter, stopping_the_run
from kinemimic.policy.loader import POLICY_NAME
from kinemimic.training.progress import Progress
from kinemimic.training.saved_policies import KIND_NAMES, SavedPolicies
from kinemimic.training.setup import Setup
from learning.models import storage
from learning.models.checkpoint import Checkpoints
from learning.models.policy_file import PolicyFile, policy_bytes
from learning.networks.weights import Weights
from learning.score import EpisodeSpan
from learning.settings import RunSettings

CONFIG_VERSION = 1
_RESULTS = (POLICY_NAME, LOG_NAME, "agent0_model.ckpt.index")  # the last is DeepMimic's
_OF_AN_ENDED_RUN = (PLOT_NAME, RESULT_NAME)
_BESIDE_THE_LOG = ("config.yaml", FALLS_NAME, *_OF_AN_ENDED_RUN, *KIND_NAMES.values())


def _numbered_folder(run: RunSettings) -> Path:
    return user_path(run.int_output_path or "") / "agent0_models"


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
            self._refuse_other_files()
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
        return migrations.checkpoint(state)

    def open(self, setup: Setup, checkpoint: dict[str, Any] | None) -> Recorder:
        if not self._lock.is_locked:
            self._take_lock()
        return Recorder(self.path, self._checkpoints, setup, checkpoint)

    def close(self) -> None:
        self._lock.release()

    def _refuse_other_files(self) -> None:
        found = [] if (self.path / LOG_NAME).exists() else [self.path / n for n in _BESIDE_THE_LOG]
        if self._run.int_output_path:
            found += sorted(_numbered_folder(self._run).glob("agent0_int_model_*.pt"))
        for path in () if self._run.overwrite else filter(Path.exists, found):
            raise InputError(
                f"{path} would be overwritten, and is not this run's; give another folder, or "
                "--overwrite true"
            )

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
        self.folder, self._checkpoints, self._setup = folder, checkpoints, setup
        self._scene = setup.scene.to_dict()
        self._progress = Progress(setup.phases, setup.scene.physics.engine, setup.run.max_minutes)
        self._log: LogWriter | None = None
        self._held: list[Callable[[LogWriter], None]] = []  # writes that wait for the log
        self._falls = FallsWriter(folder, setup.scene.clips)
        if not setup.run.overwrite:
            self._begin(checkpoint and checkpoint["counters"])
        # A library's tests differ more by their clips than by their policies.
        self.policies = SavedPolicies(folder, self._write, setup.scene.is_library)
        if checkpoint:
            self.policies.restore()

    def write_row(self, row: dict[str, float], progress: float) -> None:
        self._once_begun(lambda writer: writer.write(row))
        self._progress.show(row, progress)

    def offer_policy(self, weights: Mapping[str, Any], record: dict[str, Any]) -> None:
        self.policies.offer(record, lambda: self._pack(weights, record))

    def note_spans(self, spans: Sequence[EpisodeSpan], samples: int) -> None:
        self._once_begun(lambda _: self._falls.write(spans, samples))

    def save_numbered(self, weights: Mapping[str, Any], iteration: int, samples: int) -> None:
        folder = _numbered_folder(self._setup.run)
        content = self._pack(weights, {"samples": samples})
        self._write(folder / f"agent0_int_model_{iteration:010d}.pt", content)

    def save_checkpoint(self, state: Mapping[str, Any]) -> None:
        setup, scene = self._setup, storage.swap_arrays(self._scene)
        stored = {"config": setup.config, "scene": scene, "sources": setup.sources}
        self._checkpoints.save(state["counters"]["iteration"], {**state, **stored})
        if self._log is None:
            for name in (POLICY_NAME, *KIND_NAMES.values()):
                (self.folder / name).unlink(missing_ok=True)
            self._begin(None)

    def close(self) -> None:
        self._progress.close()
        if self._log:
            self._log.close()

    def _begin(self, resumed: Mapping[str, Any] | None) -> None:
        """`resumed` is a checkpoint's counters."""
        folder, config = self.folder, {"config_version": CONFIG_VERSION}
        text = yaml.safe_dump(
            config | self._setup.config,
            sort_keys=False,
            default_flow_style=None,
            allow_unicode=True,
        )
        last_row = resumed["iteration"] - 1 if resumed else None
        self._log = LogWriter(folder, last_row, self._setup.options.tensorboard)
        with stopping_the_run(folder):
            write_file(folder / "config.yaml", text.encode())
        for name in _OF_AN_ENDED_RUN:
            (folder / name).unlink(missing_ok=True)
        self._falls.begin(resumed["samples"] if resumed else -1)
        while self._held:
            self._held.pop(0)(self._log)

    def _once_begun(self, write: Callable[[LogWriter], None]) -> None:
        if self._log:
            write(self._log)
        else:
            self._held.append(write)

    def _write(self, path: Path, content: bytes) -> None:
        self._once_begun(lambda _: storage.save(path, content))

    def _pack(self, weights: Mapping[str, Any], record: dict[str, Any]) -> bytes:
        arrays = {name: each.cpu().numpy() for name, each in weights.items()}
        own = Weights(self._setup.model.architecture, arrays)
        # A policy is passed on, and should not tell of its maker's folders.
        config = {
            key: Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value
            for key, value in self._setup.config.items()
        }
        return policy_bytes(PolicyFile(own, self._scene, record, config, [*self._setup.sources]))
