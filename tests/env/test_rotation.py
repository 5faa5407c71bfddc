import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp

from env.math import rotation
from env.math.geometry import unit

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


def assert_same(quaternions, rotations):
    assert Rotation.from_quat(quaternions, scalar_first=True).approx_equal(rotations, 1e-9).all()


def test_batched_conversions_match_scipy_with_any_leading_axes():
    rotvecs = np.vstack([A.as_rotvec()[:-2], np.zeros(3), [1e-14, 0, 0]]).reshape(10, 20, 3)
    turns = rotation.from_rotvec(rotvecs)
    assert_same(turns.reshape(-1, 4), Rotation.from_rotvec(rotvecs.reshape(-1, 3)))
    for factor in (1, -2):
        np.testing.assert_allclose(rotation.to_rotvec(factor * turns), rotvecs, atol=1e-12)
        np.testing.assert_allclose(rotation.to_matrix(factor * wxyz(A)), A.as_matrix(), atol=1e-12)
    assert_same(rotation.from_matrix(A.as_matrix().reshape(10, 20, 3, 3)).reshape(-1, 4), A)
    np.testing.assert_array_equal(rotation.to_xyzw(wxyz(A)), A.as_quat())
    np.testing.assert_array_equal(rotation.from_xyzw(A.as_quat()), wxyz(A))


@pytest.mark.parametrize("order", ["ZXY", "XYZ", "xyz", "yxz"])
def test_euler_angles_match_scipy(order):
    assert_same(rotation.from_euler(order, VECTORS), Rotation.from_euler(order, VECTORS))
    assert_same(rotation.from_euler(order, rotation.to_euler(order, wxyz(A))), A)


def test_angles_means_and_interpolation_match_scipy():
    np.testing.assert_allclose(rotation.angle(wxyz(A), -wxyz(B)), (A.inv() * B).magnitude())
    assert_same(rotation.mean(wxyz(A))[None], A.mean())
    keys, times = np.cumsum(RNG.uniform(0.1, 1, len(A))), np.linspace(-1, 200, 999)
    wanted = Slerp(keys, A)(times.clip(keys[0], keys[-1]))
    assert_same(rotation.interpolate(times, keys, wxyz(A)), wanted)
    assert_same(rotation.interpolate(times, keys[:1], wxyz(A)[:1]), A[0])


def test_a_swing_is_the_shortest_turn_between_directions():
    ends = 3 * A.apply(VECTORS)
    swings = rotation.swing(VECTORS, ends)
    np.testing.assert_allclose(3 * rotation.rotate(swings, VECTORS), ends, atol=1e-9)
    np.testing.assert_allclose(np.vecdot(swings[:, 1:], unit(ends)), 0, atol=1e-9)
