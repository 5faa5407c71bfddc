import numpy as np
import pytest

from env.retarget.least_squares import TrackProblem


@pytest.mark.parametrize(("frames", "size"), [(3, 1), (9, 4), (20, 2)])
def test_the_banded_solution_is_the_dense_one(frames, size):
    rng = np.random.default_rng(frames)
    values, gaps = rng.normal(size=(frames, 3)), rng.normal(size=(frames - 1, 2))
    slopes = rng.normal(size=(frames, 3, size))
    before, after = rng.normal(size=(2, frames - 1, 2, size))
    differences = [rng.normal(size=(2, frames - order, size)) for order in range(3)]

    def residuals(x):
        own = values + (slopes @ x[..., None])[..., 0]
        pairs = gaps + (before @ x[:-1, :, None] + after @ x[1:, :, None])[..., 0]
        alike = [w * (v + np.diff(x, n, axis=0)) for n, (v, w) in enumerate(differences)]
        return np.concatenate([part.ravel() for part in (own, pairs, *alike)])

    base = residuals(np.zeros((frames, size)))
    columns = [residuals(each.reshape(frames, size)) - base for each in np.eye(frames * size)]
    problem = TrackProblem(frames, size)
    problem.add(values, slopes)
    problem.add_between(gaps, before, after)
    for order, each in enumerate(differences):
        problem.add_differences(order, *each)
    expected = np.linalg.lstsq(np.transpose(columns), -base)[0]
    np.testing.assert_allclose(problem.solve().ravel(), expected, atol=1e-8)
