"""Small operations on tracks: arrays with one row per frame."""

import numpy as np
import scipy  # which imports each of its parts at first use

from env.math import rotation
from env.spec import Array

RATE = 60  # frames a second, of everything after resampling


def velocity(track: Array, rate: float = RATE) -> Array:
    return np.gradient(track, axis=0) * rate


def smooth(track: Array, seconds: float, rate: float = RATE) -> Array:
    """A Gaussian mean over time, with `seconds` as its deviation."""
    return scipy.ndimage.gaussian_filter1d(
        track.astype(float), seconds * rate, axis=0, mode="nearest"
    )


def envelope(track: Array, seconds: float) -> Array:
    """A smooth curve that is nowhere below `track`."""
    size = 2 * round(seconds * RATE) + 1
    widened = scipy.ndimage.maximum_filter1d(track, size, axis=0, mode="nearest")
    window = np.hanning(size + 2)[1:-1]
    return scipy.ndimage.convolve1d(widened, window / window.sum(), axis=0, mode="nearest")


def low_pass(track: Array, hertz: float) -> Array:
    """A second-order Butterworth filter, forward and back, with both ends left where they are.

    It is applied as its impulse response, since scipy.signal takes longer to import than a take.
    """
    ratios = np.tan(np.pi * np.fft.rfftfreq(2 * RATE + 1)) / np.tan(np.pi * hertz / RATE)
    response = np.fft.fftshift(np.fft.irfft(1 / (1 + ratios**4), 2 * RATE + 1))
    padded = np.pad(
        track, [(RATE, RATE)] + [(0, 0)] * (track.ndim - 1), "reflect", reflect_type="odd"
    )
    return scipy.ndimage.convolve1d(padded, response, axis=0)[RATE:-RATE]


def bridge(track: Array, is_known: Array) -> Array:
    """(frames,) with straight lines across the frames that are not known."""
    frames = np.arange(len(track))
    return np.interp(frames, frames[is_known], track[is_known])


def bridge_turns(turns: Array, is_known: Array) -> Array:
    """As `bridge`, for (frames, 4) rotations."""
    return rotation.interpolate(np.arange(len(turns)), np.flatnonzero(is_known), turns[is_known])


def spans(mask: Array) -> list[slice]:
    """The runs of true frames."""
    return [found[0] for found in scipy.ndimage.find_objects(scipy.ndimage.label(mask)[0])]
