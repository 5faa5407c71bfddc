import numpy as np
from scipy import signal

from env.retarget.tracks import RATE, low_pass


def test_the_low_pass_is_scipys_butterworth_filter_both_ways():
    track = np.random.default_rng(0).normal(size=(200, 4, 3)).cumsum(axis=0)
    sections = signal.butter(2, 12, fs=RATE, output="sos")
    expected = signal.sosfiltfilt(sections, track, axis=0, padlen=30)
    np.testing.assert_allclose(low_pass(track, 12), expected, atol=1e-7)
    np.testing.assert_allclose(low_pass(track[:3], 12)[[0, -1]], track[[0, 2]], atol=1e-9)
