"""The circular playback memory."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from env.spec import Array
from learning.episodes import Episodes
from learning.networks.device import upload
from learning.rows import Flag, RowLayout


@dataclass(frozen=True)
class Segments:
    """Runs of consecutive steps, end to end. Each closes with a row flagged `END`."""

    rows: Array  # (rows, layout.width) float32
    flags: Array  # (rows,) uint8
    version: int  # of the oldest weights that acted in them


class Unrolls(NamedTuple):
    observations: Tensor  # (steps + 1, n, observations)
    actions: Tensor  # (steps, n, actions)
    rewards: Tensor  # (steps, n)
    failed: Tensor  # (steps, n) 0 or 1
    is_real: Tensor  # (steps, n) 0 once the run has left its segment


class PlaybackMemory:
    """One preallocated ring of steps. The oldest are overwritten; non-finite ones are refused."""

    def __init__(
        self, layout: RowLayout, capacity: int, device: torch.device | None = None
    ) -> None:
        """With a `device` other than the CPU, the rows live there, and are read as tensors."""
        self.layout, self.capacity = layout, capacity
        self.refused = 0  # steps
        self._store = torch.from_numpy(np.zeros((capacity, layout.width), np.float32))
        if device and device.type != "cpu":
            self._store = torch.zeros_like(self._store, device=device)
        self._flags = np.zeros(capacity, np.uint8)
        self._written = 0  # rows, ever; row `i` lives at `i % capacity`
        self._added: deque[tuple[int, Array, Array]] = deque()  # version, first rows, step counts

    def add(self, segments: Segments) -> int:
        """Store all but the segments that hold a non-finite number; return the steps stored."""
        rows, flags = segments.rows, segments.flags
        ends = np.flatnonzero(flags & Flag.END)
        sizes = np.diff(ends, prepend=-1)
        is_sound = np.logical_and.reduceat(np.isfinite(rows).all(axis=1), ends - sizes + 1)
        if not is_sound.all():
            self.refused += int((sizes[~is_sound] - 1).sum())
            kept = np.repeat(is_sound, sizes)
            rows, flags, sizes = rows[kept], flags[kept], sizes[is_sound]
        if len(rows) > self.capacity:
            raise ValueError(f"{len(rows)} rows do not fit a memory of {self.capacity}")

        slots = (self._written + np.arange(len(rows))) % self.capacity
        device, self._flags[slots] = self._store.device, flags
        self._store.index_copy_(0, upload(slots, device, torch.int64), upload(rows, device))
        self._added.append((segments.version, self._written + sizes.cumsum() - sizes, sizes - 1))
        self._written += len(rows)
        while self._added and not (self._added[0][1] >= self._written - self.capacity).any():
            self._added.popleft()
        return len(rows) - len(sizes)

    def episodes(self, min_version: int = 0) -> Episodes:
        """The whole segments gathered since weights of `min_version`, valid until the next add."""
        return Episodes(self.layout, self._store, self._flags, *self._segments(min_version))

    def sample(self, steps: int, rng: np.random.Generator) -> Episodes:
        """Distinct whole segments of any age, just enough for `steps` if there are that many."""
        firsts, lengths = self._segments(0)
        order = rng.permutation(len(firsts))
        chosen = order[: lengths[order].cumsum().searchsorted(steps) + 1]
        return Episodes(self.layout, self._store, self._flags, firsts[chosen], lengths[chosen])

    def unrolls(self, count: int, steps: int, rng: np.random.Generator) -> Unrolls:
        """`count` runs of `steps` consecutive steps, from random ones of any age."""
        starts = np.flatnonzero(~self._flags[: self._written] & Flag.END)
        drawn = rng.choice(starts, count) if len(starts) else np.zeros(count, int)
        slots = (drawn + np.arange(steps + 1)[:, None]) % self.capacity
        flags, device = self._flags[slots[:-1]], self._store.device
        rows = nn.functional.embedding(upload(slots, device, torch.int64), self._store)
        is_real = np.logical_and.accumulate(flags & Flag.END == 0) & (len(starts) > 0)
        layout = self.layout
        real, failed = upload(np.array([is_real, flags & Flag.FAILED > 0]), device)
        actions, rewards = rows[:-1, :, layout.action], rows[:-1, :, layout.reward]
        return Unrolls(rows[..., layout.observation], actions, rewards, failed, real)

    def _segments(self, min_version: int) -> tuple[Array, Array]:
        """First rows and step counts."""
        firsts, lengths = [np.zeros(0, int)], [np.zeros(0, int)]
        for version, starts, counts in reversed(self._added):
            if version < min_version:
                break
            is_whole = starts >= self._written - self.capacity
            firsts.append(starts[is_whole])
            lengths.append(counts[is_whole])
        return np.concatenate(firsts), np.concatenate(lengths)
