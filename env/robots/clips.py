"""A robot's clip, from a motion file: read as it fits, timed, and brought within reach."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy

from env.character import kinematics
from env.character.model import Character
from env.formats.arrays import MAX_RATE
from env.formats.character_file import Warn
from env.motion.clips import Clip
from env.motion.repairs import repair
from env.robots import weighing
from env.robots.motion_arrays import array_readings
from env.robots.motion_csv import csv_readings
from env.robots.readings import Reading
from env.spec import Array, InputError, log

USUAL_RATE = 30.0
_EVEN = 0.4  # of a step: a clock that is always nearer to even steps is only rounded
_LARGE_RAD, _LARGE_M = 0.35, 0.1  # a repair that is larger is warned of
_REST_SECONDS, _REST_M = 0.2, 0.025  # at a jump's top, the height changes twice as much
_LEVEL_SECONDS, _LEAST_DRIFT_M, _FASTEST_DRIFT = 1.5, 0.06, 0.15  # the last in m/s


def read_robot_clip(
    path: Path, character: Character, rate: float | None = None, warn: Warn = log.warning
) -> Clip:
    """`rate` serves where the file has none."""
    read = csv_readings if path.suffix.lower() == ".csv" else array_readings
    listed = [_timed(path, each, rate) for each in read(path, character)]
    reading = weighing.settle(path, character, listed, rate or USUAL_RATE, warn)
    if reading.rate is None and rate is None:
        log.info("%s has no frame rate, so it is taken as %g; see --motion_fps", path, USUAL_RATE)
    elif reading.rate and rate and abs(reading.rate - rate) > 1e-3:
        warn(f"{path} has its own frame rate, {reading.rate:g}, so --motion_fps is passed over")
    poses = weighing.poses(character, reading)
    durations = np.full(len(poses), 1 / (reading.rate or rate or USUAL_RATE))
    if reading.times is not None:
        durations[:-1] = np.diff(reading.times)
    clip, notices = repair(character, Clip(path.stem, durations, poses, reading.loops))
    for notice in notices:
        warn(f"{path}: {notice}")
    return _on_the_floor(path, character, _within_limits(path, character, clip, warn), warn)


def _timed(path: Path, reading: Reading, given: float | None) -> Reading:
    """With the rate of its clock. It keeps `times`, in seconds, only if they are uneven."""
    if reading.times is None:
        return reading
    times, counts = reading.times - reading.times[0], np.arange(len(reading.times))
    if (is_stuck := ~(np.diff(times) > 0) | ~np.isfinite(times[1:])).any() and not given:
        raise InputError(
            f"{path}: its time does not advance from frame {is_stuck.argmax()} to the next; "
            "mend it, or give the rate as --motion_fps"
        )
    if is_stuck.any() or np.array_equal(times, counts):  # it only counts the frames
        return replace(reading, times=None)
    while times[-1] > counts[-1]:  # at under a frame a second, it is in ms, µs or ns
        times = times / 1000
    if (rate := counts[-1] / times[-1]) > MAX_RATE:
        raise InputError(f"{path}: its times give {rate:g} frames a second, past {MAX_RATE}")
    error, error_if_whole = (np.abs(times - counts / each).max() for each in (rate, round(rate)))
    if error * rate > _EVEN:
        return replace(reading, rate=rate, times=times)
    rate = round(rate) if error_if_whole < 2 * error + 1e-6 else rate
    return replace(reading, rate=rate, times=None)


def _within_limits(path: Path, character: Character, clip: Clip, warn: Warn) -> Clip:
    poses = clip.poses.copy()
    poses[:, 7:] = poses[:, 7:].clip(*character.hinge_limits)
    excess = np.abs(poses - clip.poses)[:, 7:]
    largest = excess.max(axis=0)
    if worst := [n for n in np.argsort(-largest) if largest[n] > _LARGE_RAD]:
        names, frames = character.hinge_names, excess.argmax(axis=0)
        places = ", ".join(
            f"{names[n]} by {largest[n]:.2f} rad at frame {frames[n]}" for n in worst[:5]
        )
        more = f" and {len(worst) - 5} more" * (len(worst) > 5)
        warn(
            f"{path}: angles are held to their limits, which changes {places}{more}; check that "
            "the clip is for this model, and each joint's column and sign"
        )
    elif excess.max() > 0.01:
        log.info("%s: angles up to %.2f rad past their limits are held to them", path, excess.max())
    return replace(clip, poses=poses)


def _on_the_floor(path: Path, character: Character, clip: Clip, warn: Warn) -> Clip:
    """Raised or lowered so that its stances are on the floor. Jumps keep their height."""
    poses = clip.poses.copy()
    lowest = kinematics.forward(character, poses).clearances.min(axis=1)
    rate = (len(poses) - 1) / clip.seconds
    level = _floor_level(lowest, rate)
    if (drift := np.ptp(level)) > _LEAST_DRIFT_M and not clip.loops:
        span = f"from z = {level.min():.2f} to {level.max():.2f} m"
        if np.abs(np.diff(level)).max() * rate > _FASTEST_DRIFT:
            warn(f"{path}: it stands at heights {span}, as on steps, but the floor is flat")
        else:
            warn(f"{path}: its floor drifts by {100 * drift:.0f} cm, {span}, and is levelled")
            poses[:, 1] -= level
            lowest = lowest - level
    height = weighing.stance_height(lowest)
    poses[:, 1] -= height
    if abs(height) > 0.01:
        way = "lowered" if height > 0 else "raised"
        tell = warn if abs(height) > _LARGE_M else log.info
        tell(f"{path}: {way} by {100 * abs(height):.1f} cm, to stand on the floor at z = 0")
    return replace(clip, poses=poses)


def _floor_level(lowest: Array, rate: float) -> Array:
    """(frames,) by the lowest point's heights where it rests, or turns back up as in a run."""
    rest, window = (round(each * rate) // 2 * 2 + 3 for each in (_REST_SECONDS, _LEVEL_SECONDS))
    least = scipy.ndimage.minimum_filter1d(lowest, rest)
    is_down = (scipy.ndimage.maximum_filter1d(lowest, rest) - least < _REST_M) | (lowest == least)
    is_down[: rest // 2] = is_down[-(rest // 2) :] = False  # it may begin or end in the air
    if not is_down.any():
        return np.zeros(len(lowest))
    level = np.interp(np.arange(len(lowest)), np.flatnonzero(is_down), least[is_down])
    level = scipy.ndimage.median_filter(level, window, mode="nearest")
    return scipy.ndimage.uniform_filter1d(level, 2 * rest + 1, mode="nearest")
