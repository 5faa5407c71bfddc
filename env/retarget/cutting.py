"""A part of a clip, or a loop of it, for any character."""

from dataclasses import replace
from typing import Literal

import numpy as np

from env.character import kinematics
from env.character.model import Character
from env.math.geometry import HORIZONTAL
from env.motion.clips import Clip, Motions
from env.retarget import loops
from env.retarget.tracks import RATE
from env.spec import Array, InputError, log

Loop = Literal["auto", "wrap", "none"]
SHORTEST_SECONDS = 0.1
# The gap between a loop's ends, in radians at a joint and metres of the root's height.
_MATCHING_GAP, _WIDEST_GAP = (0.1, 0.02), (0.65, 0.1)


def within(start: float, end: float | None, first: float, last: float) -> tuple[float, float]:
    """What `--start` and `--end` leave of the seconds from `first` to `last`."""
    start, end = max(start, first), min(end or last, last)
    if end - start < SHORTEST_SECONDS:
        raise InputError(
            f"less than {SHORTEST_SECONDS} s of motion lies between {start:.3g} s and {end:.3g} s "
            f"of its {last:.3g} s; check --start and --end, or give a longer motion"
        )
    return start, end


def cut(character: Character, clip: Clip, start: float, end: float | None, loop: Loop) -> Clip:
    """With `auto`, a whole clip loops if it did, and a part does not."""
    if start or end:
        clip = _part(clip, *within(start, end, 0, clip.seconds))
    if loop == "wrap" and not clip.loops:
        return _looped(character, clip)
    return replace(clip, loops=False) if loop == "none" and clip.loops else clip


def _part(clip: Clip, start: float, end: float) -> Clip:
    """Between the nearest frames. It is moved to x = z = 0, and its source with it."""
    first = min(int(np.abs(clip.times - start).argmin()), len(clip.poses) - 2)
    last = max(int(np.abs(clip.times - end).argmin()), first + 1)
    if last - first + 1 == len(clip.poses):
        return clip
    poses, durations = (each[first : last + 1].copy() for each in (clip.poses, clip.durations))
    origin, time = poses[0, :3] * HORIZONTAL, float(clip.times[first])
    poses[:, :3] -= origin
    if source := clip.source and clip.source.copy():
        source["start"] += source["speed"] * time
        moved = np.add(source["translation"], np.multiply(source["travel"], time)) - origin
        source["translation"] = moved.tolist()
    return replace(clip, durations=durations, poses=poses, loops=False, source=source)


def _looped(character: Character, clip: Clip) -> Clip:
    start = 0.0
    if not _closes(character, clip.poses, _MATCHING_GAP):
        times = np.linspace(*within(0, None, 0, clip.seconds), round(clip.seconds * RATE) + 1)
        motions = Motions(character, [replace(clip, weight=1.0)])
        poses, _ = motions.sample(np.zeros(len(times), int), times)
        start, end = times[loops.find_cycle(character, poses, insist=True)][[0, -1]]
        clip = _part(clip, start, end)
    if not _closes(character, clip.poses, _WIDEST_GAP):
        raise InputError(
            "--loop wrap finds no cycle whose ends are alike enough to be joined; give --start and "
            "--end at two like poses, or leave --loop out"
        )
    log.info("%s loops, with a cycle of %.2f s from %.2f s in", clip.name, clip.seconds, start)
    return replace(clip, poses=loops.close_cycle(character, clip.poses), loops=True)


def _closes(character: Character, poses: Array, gap: tuple[float, float]) -> bool:
    """Whether the last pose is that near to the first, wherever it is and faces."""
    ends = loops.without_net_turn(character, poses[[0, -1]])
    change = np.abs(kinematics.difference(character, ends[:1], ends[1:])[0])
    return bool(change[3:].max() < gap[0] and change[1] < gap[1])
