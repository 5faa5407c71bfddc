"""A run's checkpoints: the newest, and the one before in case that is damaged."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from env.spec import InputError, log
from learning.models import storage

VERSION = 3


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._last_good: Path | None = None

    def paths(self) -> list[Path]:
        """Newest first."""
        return sorted(self._folder.glob("checkpoint_" + "[0-9]" * 10 + ".pt"), reverse=True)

    def save(self, iteration: int, state: Mapping[str, Any]) -> None:
        """Older ones go only once the new one is safely on disk."""
        path = self._folder / f"checkpoint_{iteration:010d}.pt"
        storage.save(path, storage.pack("checkpoint", VERSION, state))
        if path != self._last_good:
            for old in set(self.paths()) - {path, self._last_good}:
                old.unlink()
            self._last_good = path

    def load(self) -> dict[str, Any] | None:
        """The newest sound checkpoint, as its version stored it; None if there never was one."""
        faults = []
        for path in self.paths():
            try:
                state = storage.load(path, "checkpoint", VERSION)
            except storage.NewerFormatError:
                raise
            except InputError as error:
                faults.append(str(error))
                continue
            if faults:
                log.warning("%s. Falling back to the previous checkpoint, %s", faults[0], path.name)
            self._last_good = path
            return state
        if faults:
            raise InputError(
                f"no checkpoint can be read: {faults[0]}. To go on from the best policy, give it "
                "as --model_files with a new --output_path"
            )
        return None
