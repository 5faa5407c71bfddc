"""Repairs to the captured tracks: glitches, frame rate and noise."""

import numpy as np
from scipy import ndimage
from scipy.interpolate import CubicSpline

from env.math.geometry import length
from env.retarget.landmarks import Landmarks
from env.retarget.tracks import low_pass, smooth, spans
from env.spec import Array

CUTOFF_HZ = 12.0
_DIRECTION_LEVER_M = 0.1  # a direction counts as a point this far out
_JUMP_M, _JUMP_SPEED = 0.03, 3.0  # the least that is a glitch: in one step, and in m/s


def remove_glitches(marks: Landmarks, rate: float) -> tuple[Landmarks, list[int]]:
    """Spikes of up to three frames go, and sudden steps are eased. Also gives each one's frame."""
    cleaned, found = {}, []
    for name, track in marks.items():
        steps = np.diff(track, axis=0)
        usual = _median(steps, 5)
        size = length(steps - usual)
        least = max(_JUMP_M, _JUMP_SPEED / rate) / (_DIRECTION_LEVER_M if "." in name else 1)
        roughness = _median(length(np.diff(steps, axis=0, prepend=steps[:1])), 11)
        bad = size > np.maximum(least, 5 * roughness)
        if bad.any():
            error = np.vstack([np.zeros(3), np.cumsum((steps - usual) * bad[:, None], axis=0)])
            track = track - error + smooth(_median(error, 7), 0.05, rate)
        cleaned[name] = track
        found.append(bad)
    glitches = ndimage.binary_dilation(np.any(found, axis=0), [False, True, True], iterations=3)
    return cleaned, [span.start + 1 for span in spans(glitches)]


def resample(marks: Landmarks, rate: float, times: Array) -> Landmarks:
    """At `times` seconds after the first frame, to be played at `RATE`, with noise filtered out."""
    tracks = np.stack(list(marks.values()), axis=1)
    groups = np.array_split(tracks, 1 + len(tracks) // 10_000, axis=1)  # a spline is large
    frames = np.arange(len(tracks)) / rate
    filtered = [low_pass(CubicSpline(frames, g)(times), CUTOFF_HZ) for g in groups if g.size]
    return dict(zip(marks, np.concatenate(filtered, axis=1).swapaxes(0, 1), strict=True))


def _median(track: Array, frames: int) -> Array:
    return ndimage.median_filter(track, frames, mode="mirror", axes=0)
