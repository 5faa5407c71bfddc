"""Takes that need a step or a seat."""

import numpy as np
import pytest

from env.character import kinematics
from env.retarget.humanoid import Humanoid
from env.retarget.repairs import BEYOND_REPAIR
from kinemimic.cli import main
from tests.takes import repair, standing, write_take


def lowering(humanoid, thigh, knee, lean):
    """It stands, and from 1 s to 2 s comes down onto these angles. The feet stay flat and still."""
    poses, rig = standing(humanoid, 240), Humanoid(humanoid)
    share = np.interp(np.arange(240), (60, 120), (0, 1))

    def about_z(angle):
        return np.column_stack(
            [np.cos(share * angle / 2), 0 * share, 0 * share, np.sin(share * angle / 2)]
        )

    poses[:, 3:7] = about_z(-lean)
    for side in ("left", "right"):
        poses[:, rig.columns(rig.index[f"{side}_hip"])] = about_z(thigh + lean)
        poses[:, rig.columns(rig.index[f"{side}_knee"])] = -knee * share[:, None]
        poses[:, rig.columns(rig.index[f"{side}_ankle"])] = about_z(knee - thigh)
    ankle = kinematics.forward(humanoid, poses).joint_positions[:, rig.feet[0]]
    poses[:, :3] -= ankle - ankle[0]
    return poses


def test_a_seat_is_told_from_a_squat(fit, humanoid):
    seated = fit(lowering(humanoid, thigh=1.5, knee=1.5, lean=0))
    (seat,) = (each for each in seated.repairs if each.kind in BEYOND_REPAIR)
    assert seat.kind == "seat" and seat.times == pytest.approx([2, 4], abs=0.2)
    assert repair(fit(lowering(humanoid, thigh=1.5, knee=2.2, lean=0.8)), "seat") is None


@pytest.mark.parametrize(
    ("height", "words"), [(0.64, "rises by 6"), (-0.4, "falls by"), (0.08, "")]
)
def test_a_climb_is_placed_and_a_drift_is_not_one(fit, walking, height, words):
    poses = walking(7)
    poses[:, 1] += np.interp(np.arange(len(poses)) / 60, (2, 5), (0, height))
    found = [each for each in fit(poses).repairs if each.kind in BEYOND_REPAIR]
    assert len(found) == bool(words)
    for climb in found:
        assert words in climb.message and climb.times == pytest.approx([2, 5], abs=0.6)


def test_it_is_said_wherever_the_take_is_read_even_from_the_cache(tmp_path, humanoid, capsys):
    write_take(take := tmp_path / "sit.bvh", humanoid, lowering(humanoid, 1.5, 1.5, 0))
    for words in ([tmp_path], [tmp_path], [take]):
        assert main(["inspect", *map(str, words)]) == 0
        assert "sit.bvh: the body rests on something" in capsys.readouterr().out
    assert main(["inspect", str(take), "--end", "1"]) == 0
    assert "rests on" not in capsys.readouterr().out
    assert main(["import", str(take), "--out", str(tmp_path / "sit.txt")]) == 0
    assert "Problem: the body rests on something" in capsys.readouterr().out
