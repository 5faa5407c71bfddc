"""Small operations on tracks: arrays with one row per frame."""

import numpy as np
from scipy import ndimage, signal
from scipy.spatial.transform import Rotation, Slerp

from env.math.rotation import cross
from env.spec import Array

RATE = 60  # frames a second, of everything after resampling
FORWARD, UP, RIGHT = np.eye(3)  # the humanoid's axes at rest
HORIZONTAL = FORWARD + RIGHT


def length(vectors: Array) -> Array:
    return np.sqrt(dot(vectors, vectors))


def unit(vectors: Array) -> Array:
    return vectors / np.maximum(length(vectors), 1e-12)[..., None]


def dot(a: Array, b: Array) -> Array:
    return np.einsum("...i,...i->...", a, b)


def angle_between(a: Array, b: Array) -> Array:
    return np.arctan2(length(cross(a, b)), dot(a, b))


def across(vectors: Array, axis: Array) -> Array:
    """Unit vectors: the part of `vectors` at right angles to the unit `axis`."""
    return unit(vectors - dot(vectors, axis)[..., None] * axis)


def swing(start: Array, end: Array) -> Rotation:
    """The shortest turns from directions `start` to `end`."""
    return Rotation.from_rotvec(unit(cross(start, end)) * angle_between(start, end)[..., None])


def orientation(up: Array, right: Array) -> Rotation:
    """The rotations that take Y to `up`, and Z as near to `right` as that allows."""
    up = unit(up)
    right = across(right, up)
    return Rotation.from_matrix(np.stack([cross(up, right), up, right], axis=-1))


def rotations(quaternions: Array) -> Rotation:
    return Rotation.from_quat(quaternions, scalar_first=True)


def velocity(track: Array, rate: float = RATE) -> Array:
    return np.gradient(track, axis=0) * rate


def smooth(track: Array, seconds: float, rate: float = RATE) -> Array:
    """A Gaussian mean over time, with `seconds` as its deviation."""
    return ndimage.gaussian_filter1d(track.astype(float), seconds * rate, axis=0, mode="nearest")


def envelope(track: Array, seconds: float) -> Array:
    """A smooth curve that is nowhere below `track`."""
    size = 2 * round(seconds * RATE) + 1
    widened = ndimage.maximum_filter1d(track, size, axis=0, mode="nearest")
    window = np.hanning(size + 2)[1:-1]
    return ndimage.convolve1d(widened, window / window.sum(), axis=0, mode="nearest")


def low_pass(track: Array, hertz: float) -> Array:
    """Without delay, and with both ends left where they are."""
    sections = signal.butter(2, hertz, fs=RATE, output="sos")
    return signal.sosfiltfilt(sections, track, axis=0, padlen=min(len(track) - 1, 30))


def bridge(track: Array, is_known: Array) -> Array:
    """(frames,) with straight lines across the frames that are not known."""
    frames = np.arange(len(track))
    return np.interp(frames, frames[is_known], track[is_known])


def bridge_turns(turns: Rotation, is_known: Array) -> Rotation:
    """As `bridge`, for rotations."""
    known = np.flatnonzero(is_known)
    if len(known) == 1:
        return turns[known.repeat(len(turns))]
    return Slerp(known, turns[known])(np.arange(len(turns)).clip(known[0], known[-1]))


def spans(mask: Array) -> list[slice]:
    """The runs of true frames."""
    return [found[0] for found in ndimage.find_objects(ndimage.label(mask)[0])]
