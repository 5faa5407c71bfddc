import numpy as np
from scipy.spatial.transform import Rotation

from env.math import rotation

RNG = np.random.default_rng(0)
A, B = Rotation.random(200, RNG), Rotation.random(200, RNG)
VECTORS = RNG.normal(size=(200, 3))


def wxyz(rotations):
    return rotations.as_quat(scalar_first=True)


def test_products_and_rotated_vectors_match_scipy():
    product = Rotation.from_quat(rotation.multiply(wxyz(A), wxyz(B)), scalar_first=True)
    assert product.approx_equal(A * B).all()
    np.testing.assert_allclose(rotation.rotate(wxyz(A), VECTORS), A.apply(VECTORS), atol=1e-12)
    undone = rotation.rotate(rotation.conjugate(wxyz(A)), VECTORS)
    np.testing.assert_allclose(undone, A.inv().apply(VECTORS), atol=1e-12)
    np.testing.assert_allclose(rotation.cross(VECTORS, undone), np.cross(VECTORS, undone))


def test_heading_is_the_turn_about_y_whatever_the_pitch_and_roll():
    angles = RNG.uniform([-3, -1.5, -3], [3, 1.5, 3], (200, 3))
    found = rotation.heading(wxyz(Rotation.from_euler("YZX", angles)))
    np.testing.assert_allclose(found, angles[:, 0], atol=1e-9)
    facing = rotation.rotate(rotation.about_y(np.array(np.pi / 2)), np.array([1.0, 0, 0]))
    np.testing.assert_allclose(facing, [0, 0, -1], atol=1e-12)
