"""Motion clips, and sampling a weighted set of them at any time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from env import kinematics, rotation
from env.character import REVOLUTE, Character
from env.spec import Array


@dataclass(frozen=True, eq=False)
class Clip:
    """Poses of one character over time."""

    name: str
    durations: Array  # (frames,) seconds until the next frame; the last is not played
    poses: Array  # (frames, pose) with unit quaternions
    loops: bool
    weight: float = 1.0  # its share of the draws from a dataset

    @property
    def times(self) -> Array:
        """(frames,) seconds from the first frame."""
        return np.append(0.0, np.cumsum(self.durations[:-1]))

    @property
    def seconds(self) -> float:
        return float(self.times[-1])


class Motions:
    """Clips laid end to end on one time axis, so that a batch samples them in one pass."""

    def __init__(self, character: Character, clips: Sequence[Clip]) -> None:
        self.character = character
        self.clips = tuple(clips)
        self.seconds = np.array([clip.seconds for clip in clips])
        self.loops = np.array([clip.loops for clip in clips])
        weights = np.array([clip.weight for clip in clips])
        self.probabilities = weights / weights.sum()

        self._start_times = np.cumsum(self.seconds) - self.seconds
        self._times = np.concatenate(
            [start + clip.times for start, clip in zip(self._start_times, clips, strict=True)]
        )
        frame_counts = np.array([len(clip.poses) for clip in clips])
        last_frames = np.cumsum(frame_counts) - 1
        self._first_frames, self._last_spans = last_frames - frame_counts + 1, last_frames - 1

        self._poses = np.concatenate([clip.poses for clip in clips])
        horizontal = np.array([1.0, 0.0, 1.0])
        origins = self._poses[self._first_frames, :3] * horizontal
        self._poses[:, :3] -= np.repeat(origins, frame_counts, axis=0)
        self._cycle_travel = self._poses[last_frames, :3] * horizontal

        self._durations = np.concatenate([clip.durations for clip in clips])
        self._durations[last_frames] = 1.0  # never played, and often 0
        following = np.roll(self._poses, -1, axis=0)
        self._changes = kinematics.difference(character, self._poses, following)
        hinges = character.links["dof_start"][character.links["kind"] == REVOLUTE]
        self._velocities = self._changes.copy()
        self._velocities[:, hinges] = rotation.wrap_angle(self._changes[:, hinges])
        self._velocities /= self._durations[:, None]
        self._velocities[last_frames] = self._velocities[last_frames - 1]

    @cached_property
    def com_velocity_spreads(self) -> Array:
        """(clips,) m/s: the deviation of the centre of mass's velocity over each clip."""
        spreads = []
        for first, last in zip(self._first_frames, self._last_spans, strict=True):
            frames = slice(first, last + 1, 1 + (last - first) // 1000)
            state = kinematics.forward(
                self.character, self._poses[frames], self._velocities[frames]
            )
            spreads.append(np.linalg.norm(state.com[:, 3:].std(axis=0)))
        return np.array(spreads)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """(count,) clips, by their weights."""
        shares = self.probabilities.cumsum()
        return shares.searchsorted(rng.random(count) * shares[-1], side="right")

    def cycles(self, clip_ids: Array, times: Array) -> Array:
        """(n,) whole cycles played by `times`; always 0 for a clip that does not loop."""
        return np.floor(times / self.seconds[clip_ids]) * self.loops[clip_ids]

    def phases(self, clip_ids: Array, times: Array) -> Array:
        """(n,) in [0, 1]."""
        return np.clip(times / self.seconds[clip_ids] - self.cycles(clip_ids, times), 0.0, 1.0)

    def sample(self, clip_ids: Array, times: Array) -> tuple[Array, Array]:
        """(n, pose) and (n, dofs) at `times` seconds. A clip starts at x = z = 0.

        A looping clip repeats and only its horizontal travel adds up. Any other clamps to its
        ends, and is at rest past the last.
        """
        seconds, cycles = self.seconds[clip_ids], self.cycles(clip_ids, times)
        local = times - cycles * seconds
        on_axis = self._start_times[clip_ids] + np.minimum(np.maximum(local, 0.0), seconds)
        frames = self._times.searchsorted(on_axis, side="right") - 1
        frames = np.maximum(frames, self._first_frames[clip_ids])
        frames = np.minimum(frames, self._last_spans[clip_ids])
        blend = ((on_axis - self._times[frames]) / self._durations[frames])[:, None]

        change = blend * self._changes[frames]
        change[:, :3] += cycles[:, None] * self._cycle_travel[clip_ids]
        pose = kinematics.displace(self.character, self._poses[frames], change)
        velocity = self._velocities[frames]
        velocity += blend * (self._velocities[frames + 1] - velocity)
        velocity[(local >= seconds) & ~self.loops[clip_ids]] = 0.0
        return pose, velocity
