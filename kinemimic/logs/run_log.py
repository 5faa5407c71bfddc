"""A log in memory, and the series that summaries, findings and plots take from it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Column = NDArray[np.float64]  # [rows]
TEST_COLUMNS = ("Test_Return", "Normalized_Return", "Survival_Rate")
# Rows repeat the latest test and probe. Each is dated by another column.
_DATED_BY = dict.fromkeys(TEST_COLUMNS, "Test_Samples")
_DATED_BY |= dict.fromkeys(("Probe_Return", "Probe_Survival"), "Probe_Samples")


@dataclass(frozen=True)
class RunLog:
    path: Path
    columns: dict[str, Column]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> Column:
        """A column that the log lacks reads as nan."""
        return self.columns.get(name, np.broadcast_to(np.nan, len(self)))

    @property
    def is_deepmimic(self) -> bool:
        return not {"Log_Version", "Normalized_Return"} & self.columns.keys()

    def has(self, name: str) -> bool:
        return name in self.columns and bool(np.isfinite(self[name]).any())

    def known(self, name: str) -> Column:
        return self[name][np.isfinite(self[name])]

    def last(self, name: str) -> float:
        known = self.known(name)
        return float(known[-1]) if known.size else math.nan

    def best(self, name: str) -> float:
        known = self.known(name)
        return float(known.max()) if known.size else math.nan

    def starting(self, prefix: str) -> list[str]:
        return [name for name in self.columns if name.startswith(prefix) and self.has(name)]

    def since(self, row: int) -> RunLog:
        return RunLog(self.path, {name: values[row:] for name, values in self.columns.items()})

    def engine_changes(self) -> NDArray[np.intp]:
        """The rows that are the first on another engine."""
        return np.flatnonzero(np.abs(np.diff(self["Pretrain_Engine"])) == 1) + 1

    def phases(self) -> list[tuple[int, str]]:
        """The first row of each phase but the first, with its name, in order."""
        found = {int(row): "sim to sim" for row in self.engine_changes()[:1]}
        for column in ("Drill", "Hardening", *self.starting("Phase_")):
            name = column.removeprefix("Phase_").replace("_", " ").lower()
            found |= {int(row): name for row in np.flatnonzero(self[column] == 1)[:1] if row}
        return sorted(found.items())

    def series(self, name: str, axis: str = "Samples") -> tuple[Column, Column]:
        """The finite (axis, value) pairs. Each test or probe stands once."""
        x, y = self[axis], self[name]
        keep = np.isfinite(x) & np.isfinite(y)
        if name in _DATED_BY and self.has(_DATED_BY[name]):
            dates = self[_DATED_BY[name]]
            keep &= np.diff(dates, prepend=np.nan) != 0
            if axis == "Samples":
                keep &= np.isfinite(dates)
                x = dates
        return x[keep], y[keep]

    def time_share(self, name: str) -> float:
        """A Time_ column over the whole log: long iterations count for more."""
        shares, hours = self[name], np.diff(self["Wall_Time"], prepend=np.nan)
        timed = np.isfinite(shares) & np.isfinite(hours) & (hours > 0)
        if timed.any():
            return float(np.average(shares[timed], weights=hours[timed]))
        return float(self.known(name).mean()) if self.has(name) else math.nan


def block_means(values: Column, blocks: int) -> Column:
    """At most `blocks` means of consecutive values, of nearly equal counts."""
    if len(values) <= blocks:
        return values
    edges = np.linspace(0, len(values), blocks + 1).astype(int)
    return np.add.reduceat(values, edges[:-1]) / np.diff(edges)
