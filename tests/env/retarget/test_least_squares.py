import numpy as np
import pytest

from env.retarget.least_squares import TrackProblem


@pytest.mark.parametrize(("frames", "size"), [(3, 1), (9, 4), (20, 2)])
def test_the_banded_solution_is_the_dense_one(frames, size):
    rng = np.random.default_rng(frames)
    at, values, gaps = (rng.normal(size=(frames, n)) for n in (size, 3, 2))
    slopes, (before, after) = (
        rng.normal(size=(frames, 3, size)),
        rng.normal(size=(2, frames, 2, size)),
    )
    stiffness, smoothness = rng.uniform(0.1, 2, size), rng.uniform(0.1, 2, (frames, size))

    def residuals(x):
        change = (x - at)[..., None]
        own = values + (slopes @ change)[..., 0]
        pairs = gaps[1:] + (before[1:] @ change[:-1] + after[1:] @ change[1:])[..., 0]
        parts = own, pairs, stiffness * x, smoothness[1:-1] * np.diff(x, 2, axis=0)
        return np.concatenate([part.ravel() for part in parts])

    base = residuals(np.zeros((frames, size)))
    columns = [residuals(each.reshape(frames, size)) - base for each in np.eye(frames * size)]
    problem = TrackProblem(at)
    problem.add(values, slopes)
    problem.add_between(gaps[1:], before[1:], after[1:])
    problem.keep_small(stiffness, smoothness)
    expected = np.linalg.lstsq(np.transpose(columns), -base)[0]
    np.testing.assert_allclose(problem.solve().ravel(), expected, atol=1e-8)
