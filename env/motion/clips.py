"""Motion clips, and sampling a weighted set of them at any time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypedDict

import numpy as np

from env.character import kinematics
from env.character.model import REVOLUTE, Character
from env.compiling import inline, kernel, stage
from env.math import rotation
from env.math import vectors as v
from env.spec import Array

_CLIP = np.dtype(
    [
        *((name, "i8") for name in ("loops", "first_frame", "last_span")),
        *((name, "f8") for name in ("seconds", "start_time", "lead_in", "lead_out")),
        ("cycle_travel", "f8", 3),
    ]
)


class Source(TypedDict):
    """The take that a clip was imported from, in plain JSON types.

    Clip time `t` shows the take's time `start + speed * t`. A point `p` of the take's world, in its
    own units and axes, is then at `scale * rotate(rotation, p) + translation + travel * t` in the
    clip's. Repairs, such as levelling a floor that drifts, move the body a little from there.
    """

    version: int
    file: str  # its name, without folders
    sha256: str  # of the file's bytes, in hexadecimal
    animation: str  # which of a glTF file's; "" for BVH
    start: float  # seconds after the take's first frame
    speed: float  # the take's seconds to one of the clip's
    rotation: list[float]  # w, x, y, z
    scale: float  # metres to one unit of the take
    translation: list[float]  # m
    travel: list[float]  # m/s that were added to a take made on the spot; else zeros
    joint_map: dict[str, str]  # the take's joint for each of the character's


@dataclass(frozen=True, eq=False)
class Clip:
    """Poses of one character over time."""

    name: str
    durations: Array  # (frames,) seconds until the next frame; the last is not played
    poses: Array  # (frames, pose) with unit quaternions
    loops: bool
    weight: float = 1.0  # its share of the draws from a dataset
    fall_bodies: tuple[int, ...] | None = None  # its own, in a dataset whose clips differ in them
    source: Source | None = None  # of an imported clip

    @property
    def times(self) -> Array:
        """(frames,) seconds from the first frame."""
        return np.append(0.0, np.cumsum(self.durations[:-1]))

    @property
    def seconds(self) -> float:
        return float(self.times[-1])


class Lead(NamedTuple):
    """Frames before a clip's first, at negative times, or after its last."""

    poses: Array  # (frames, pose); there may be none
    step: float  # seconds apart, and from the clip's own


class Frames(NamedTuple):
    """Every clip's frames, as kernels take them."""

    links: Array
    clips: Array  # (clips,) `_CLIP` records
    times: Array  # (frames,) on the one axis
    durations: Array  # (frames,)
    poses: Array  # (frames, pose)
    changes: Array  # (frames, dofs) to the next frame
    velocities: Array  # (frames, dofs)


class Motions:
    """Clips laid end to end on one time axis, so that a batch samples them in one pass."""

    def __init__(
        self, character: Character, clips: Sequence[Clip], leads: Sequence[tuple[Lead, Lead]] = ()
    ) -> None:
        self.character = character
        self.clips = tuple(clips)
        self.seconds = np.array([clip.seconds for clip in clips])
        self.loops = np.array([clip.loops for clip in clips])
        weights = np.array([clip.weight for clip in clips])
        self.probabilities = weights / weights.sum()

        table = np.zeros(len(clips), _CLIP)
        table["loops"], table["seconds"] = self.loops, self.seconds
        firsts, lasts = (np.array([clip.poses[at, :3] for clip in clips]) for at in (0, -1))
        if leads:
            spans = [[len(lead.poses) * lead.step for lead in both] for both in leads]
            table["lead_in"], table["lead_out"] = np.transpose(spans)
            clips = [_with_leads(clip, *both) for clip, both in zip(clips, leads, strict=True)]
        self.lead_ins, self.lead_outs = table["lead_in"], table["lead_out"]
        wholes = self.lead_ins + self.seconds + self.lead_outs
        starts = np.cumsum(wholes) - wholes
        table["start_time"] = starts + self.lead_ins
        times = np.concatenate([at + clip.times for at, clip in zip(starts, clips, strict=True)])
        frame_counts = np.array([len(clip.poses) for clip in clips])
        last_frames = np.cumsum(frame_counts) - 1
        table["first_frame"], table["last_span"] = last_frames - frame_counts + 1, last_frames - 1

        poses = np.ascontiguousarray(np.concatenate([clip.poses for clip in clips]), float)
        horizontal = np.array([1.0, 0.0, 1.0])
        poses[:, :3] -= np.repeat(firsts * horizontal, frame_counts, axis=0)
        table["cycle_travel"] = (lasts - firsts) * horizontal

        durations = np.concatenate([clip.durations for clip in clips], dtype=float)
        durations[last_frames] = 1.0  # never played, and often 0
        changes = kinematics.difference(character, poses, np.roll(poses, -1, axis=0))
        hinges = character.links["dof_start"][character.links["kind"] == REVOLUTE]
        velocities = changes.copy()
        velocities[:, hinges] = rotation.wrap_angle(changes[:, hinges])
        velocities /= durations[:, None]
        velocities[last_frames] = velocities[last_frames - 1]
        self.frames = Frames(character.links, table, times, durations, poses, changes, velocities)

    @cached_property
    def com_velocity_spreads(self) -> Array:
        """(clips,) m/s: the deviation of the centre of mass's velocity over each clip."""
        spreads, frames = [], self.frames
        for first, last in frames.clips[["first_frame", "last_span"]].tolist():
            some = slice(first, last + 1, 1 + (last - first) // 1000)
            state = kinematics.forward(self.character, frames.poses[some], frames.velocities[some])
            spreads.append(np.linalg.norm(state.com[:, 3:].std(axis=0)))
        return np.array(spreads)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """(count,) clips, by their weights."""
        shares = self.probabilities.cumsum()
        return shares.searchsorted(rng.random(count) * shares[-1], side="right")

    def phases(self, clip_ids: Array, times: Array) -> Array:
        """(n,) in [0, 1]."""
        phases = np.empty(len(times))
        _phases(self.frames.clips[clip_ids], np.ascontiguousarray(times, float), phases)
        return phases

    def sample(self, clip_ids: Array, times: Array) -> tuple[Array, Array]:
        """(n, pose) and (n, dofs) at `times` seconds. A clip starts at x = z = 0.

        A looping clip repeats and only its horizontal travel adds up. Any other clamps to its
        ends, or those of its leads, and is at rest past the last.
        """
        clips, times = self.frames.clips[clip_ids], np.ascontiguousarray(times, float)
        if clips.shape != times.shape:
            raise ValueError(f"{clips.shape} clips do not match {times.shape} times")
        sizes = self.character.pose_size, self.character.dof_count
        pose, velocity = (np.empty((len(times), size)) for size in sizes)
        _sample(self.frames, clips, times, pose, velocity)
        return pose, velocity


def _with_leads(clip: Clip, before: Lead, after: Lead) -> Clip:
    steps = np.full(len(before.poses), before.step), np.full(len(after.poses) + 1, after.step)
    durations = np.concatenate([steps[0], clip.durations[:-1], steps[1]])
    return Clip(clip.name, durations, np.vstack([before.poses, clip.poses, after.poses]), False)


@inline
def cycles_at(clip: Array, time: float) -> float:
    """Whole cycles played by `time`; always 0 for a clip that does not loop, and in a lead-in."""
    is_cycling = time >= 0 or not clip["lead_in"]
    return math.floor(time / clip["seconds"]) * clip["loops"] * is_cycling


@inline
def within(clip: Array, time: float) -> float:
    """The time in its first cycle, or in its leads, that shows the same pose."""
    local = time - cycles_at(clip, time) * clip["seconds"]
    return float(min(max(local, -clip["lead_in"]), clip["seconds"] + clip["lead_out"]))


@inline
def phase_at(clip: Array, time: float) -> float:
    return min(max(time / clip["seconds"] - cycles_at(clip, time), 0.0), 1.0)


@stage
def sample_at(frames: Frames, clip: Array, time: float, pose: Array, velocity: Array) -> v.Vector:
    """`Motions.sample` for one character. It also returns the root's place, unrounded."""
    cycles, on_axis = cycles_at(clip, time), clip["start_time"] + within(clip, time)
    frame, last = clip["first_frame"], clip["last_span"]
    while frame < last:  # by bisection, the last frame that is not later
        middle = (frame + last + 1) // 2
        frame, last = (middle, last) if frames.times[middle] <= on_axis else (frame, middle - 1)
    blend = (on_axis - frames.times[frame]) / frames.durations[frame]
    kinematics.move_pose(frames.links, frames.poses[frame], frames.changes[frame], blend, pose)
    travel = v.scale(v.vector_at(clip["cycle_travel"], 0), cycles)
    way = v.add(v.scale(v.vector_at(frames.changes[frame], 0), blend), travel)
    root = v.add(v.vector_at(frames.poses[frame], 0), way)
    v.put(pose, 0, root)
    before, after = frames.velocities[frame], frames.velocities[frame + 1]
    is_moving = clip["loops"] or time < clip["seconds"] + clip["lead_out"]
    for dof in range(len(velocity)):
        velocity[dof] = before[dof] + blend * (after[dof] - before[dof]) if is_moving else 0.0
    return root


@kernel
def _phases(clips: Array, times: Array, phases: Array) -> None:
    for n in range(min(len(clips), len(times))):
        phases[n] = phase_at(clips[n], times[n])


@kernel
def _sample(frames: Frames, clips: Array, times: Array, poses: Array, velocities: Array) -> None:
    for n in range(len(times)):
        sample_at(frames, clips[n], times[n], poses[n], velocities[n])


def same_clips(a: tuple[Clip, ...], b: tuple[Clip, ...]) -> bool:
    return len(a) == len(b) and all(
        (x.loops, x.weight, x.poses.shape) == (y.loops, y.weight, y.poses.shape)
        and np.allclose(x.poses, y.poses, rtol=0, atol=1e-9)
        and np.array_equal(x.durations, y.durations)
        for x, y in zip(a, b, strict=True)
    )
