import numpy as np
import pytest

from env.character import kinematics
from env.formats.character_file import read_character, write_character
from env.retarget.importer import Options
from env.retarget.proportions import Build
from tests.characters import odd_creature
from tests.takes import RIG, Style


def span(character, a, b):
    joints = kinematics.forward(character, character.rest_pose()[None]).joint_positions[0]
    return np.linalg.norm(joints[character.names.index(a)] - joints[character.names.index(b)])


@pytest.mark.parametrize(("seed", "unit"), [(0, 1), (1, 100), (2, 1000), (3, 1 / 0.0254)])
def test_the_body_has_the_performers_bones(fit, walking, seed, unit):
    parts = "Leg", "Foot", "ForeArm", "Hand"
    factors = dict(zip(parts, np.random.default_rng(seed).uniform(0.8, 1.2, 4), strict=True))
    rig = [
        (
            name,
            parent,
            np.multiply(offset, factors.get(name.removeprefix("Left").removeprefix("Right"), 1)),
            driver,
        )
        for name, parent, offset, driver in RIG
    ]
    imported = fit(walking(), Options(loop="none", build=Build()), Style(rig=rig, scale=unit))
    bones = [("hip", "knee"), ("knee", "ankle"), ("shoulder", "elbow"), ("elbow", "wrist")]
    found = [span(imported.model.character, f"left_{a}", f"left_{b}") for a, b in bones]
    np.testing.assert_allclose(
        found, np.multiply([0.43, 0.401416, 0.3, 0.25], [*factors.values()]), 1e-4
    )
    assert span(imported.model.character, "left_hip", "right_hip") == pytest.approx(0.18, abs=1e-4)
    assert imported.scale == pytest.approx(1 / unit, rel=1e-4)
    assert imported.quality.limb_error_degrees < 3


def test_strength_follows_mass_and_size(fit, walking):
    small, large = (
        fit(walking(), Options(build=Build(height, mass))).model.character.links
        for height, mass in ((1.0, 20), (2.0, 60))
    )
    assert (small["mass"].sum(), large["mass"].sum()) == pytest.approx((20, 60), rel=1e-5)
    for figure, ratio in {"offset": 2, "torque_limit": 6, "kp": 6, "kd": 6 * 2**0.5}.items():
        np.testing.assert_allclose(large[figure], ratio * small[figure], rtol=1e-4, atol=1e-5)


def test_a_character_file_holds_everything(tmp_path, humanoid):
    for character in (humanoid, odd_creature()):
        write_character(tmp_path / "body.txt", character)
        again = read_character(tmp_path / "body.txt")
        for field in character.links.dtype.names:
            ours, theirs = again.links[field], character.links[field]
            signs = np.sign((ours * theirs).sum(axis=1))[:, None] if "rotation" in field else 1
            np.testing.assert_allclose(ours * signs, theirs, atol=1e-12)
        assert [joint.limits for joint in again.joints] == [j.limits for j in character.joints]
