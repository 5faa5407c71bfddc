"""A robot's clip is put on the floor and within its limits, and what is wrong with it is told."""

import json
import re

import mujoco
import numpy as np
import pytest

from env.motion.checks import check_clip
from env.robots.clips import read_robot_clip
from env.robots.reader import read_robot
from kinemimic import cli
from tests.env.robots.motions import walking

SECONDS = np.arange(180) / 30


@pytest.fixture
def walk(biped_file):
    return walking(biped_file, len(SECONDS))


@pytest.fixture
def read(tmp_path, biped):
    def clip_and_warnings(qpos):
        np.savez(tmp_path / "a.npz", qpos=qpos, fps=30, joint_names=biped.robot.hinge_names)
        warnings = []
        return read_robot_clip(tmp_path / "a.npz", biped, warn=warnings.append), warnings

    return clip_and_warnings


def raised(qpos, heights):
    return qpos + np.outer(heights, np.eye(20)[2])


def flights(*spans):
    """(frames,) heights in free fall, from each take-off to its landing."""
    return sum((4.9 * (SECONDS - start) * (end - SECONDS)).clip(0) for start, end in spans)


JUMPS = [
    flights((2, 2.8)),
    flights((-0.4, 0.4), (5.5, 6.4)),  # it begins and ends in the air
    flights((1, 1.6), (1.7, 2.3), (2.4, 3), (3.1, 3.7)),
    flights(*((n / 3, n / 3 + 0.25) for n in range(18))),  # as in a run
]


@pytest.mark.parametrize("jumps", JUMPS)
def test_jumps_keep_their_height(read, walk, jumps):
    clip, warnings = read(raised(walk, jumps))
    assert np.ptp(clip.poses[:, 1] - walk[:, 2] - jumps) < 1e-9 and not warnings


@pytest.mark.parametrize("jumps", [0, *JUMPS])
@pytest.mark.parametrize("drift", [0.03 * SECONDS, -0.02 * SECONDS, 0.09 * np.sin(SECONDS / 2)])
def test_a_drifting_floor_is_levelled_under_the_jumps(read, walk, drift, jumps):
    clip, warnings = read(raised(walk, drift + jumps))
    assert clip.poses[:, 1] == pytest.approx(walk[:, 2] + jumps, abs=0.025)
    assert len(warnings) == 1 and "is levelled" in warnings[0]


def test_a_clip_that_is_one_jump_is_not_lowered(read, walk):
    leap = raised(walk, flights((0.03, 0.97)))[:31]
    clip, warnings = read(leap)
    assert clip.poses[:, 1] == pytest.approx(leap[:, 2]) and not warnings


def test_a_step_up_is_told_and_not_flattened(read, walk):
    step = np.interp(SECONDS, (3, 3.3), (0, 0.15))
    clip, (warning,) = read(raised(walk, step))
    assert clip.poses[:, 1] == pytest.approx(walk[:, 2] + step, abs=1e-3)
    assert "from z = 0.00 to 0.15 m, as on steps" in warning.replace("-0.00", "0.00")


@pytest.mark.parametrize(("height", "way"), [(0.2, "lowered"), (-0.2, "raised")])
def test_a_clip_off_the_floor_is_put_on_it(read, walk, height, way):
    clip, (warning,) = read(raised(walk, np.full(len(walk), height)))
    assert clip.poses[:, 1] == pytest.approx(walk[:, 2], abs=1e-3)
    assert f"{way} by 20.0 cm" in warning


def test_a_dip_is_told_with_z_up(biped, read, walk):
    clip, _ = read(raised(walk, -0.1 * np.exp(-(((SECONDS - 3) / 0.2) ** 2))))
    (problem,) = check_clip(biped, clip)
    assert "10 cm under the floor at frame 90" in problem.message and "z = 0" in problem.message


def test_a_large_repair_names_its_joint(read, walk):
    walk[:, -1] = 0.5 + 1.2 * np.exp(-((SECONDS - 2) ** 2))
    clip, (warning,) = read(walk)
    assert "right_shoulder by 1.20 rad at frame 60" in warning
    assert clip.poses[:, -1].max() == 0.5


def test_inspect_tells_of_sliding_and_overlap(tmp_path, capsys, biped_file, biped, read, walk):
    assert not check_clip(biped, read(walk)[0])
    walk[:, 0] += 0.59 * SECONDS
    walk[:, [7, 12]] += np.outer(np.exp(-(((SECONDS - 3) / 0.3) ** 2)), [-0.25, 0.25])
    read(walk)
    cli.main(["inspect", str(tmp_path / "a.npz"), "--character_files", str(biped_file), "--json"])
    report = json.loads(capsys.readouterr().out)
    sliding, overlap = report["problems"]
    assert report["foot_slide_cm_per_s"] > 55
    speed = re.search(r"foot slides on the floor at (\d+) cm/s", sliding)[1]
    assert int(speed) == pytest.approx(59, abs=5)  # the hips add a little

    model, depths = mujoco.MjModel.from_xml_path(str(biped_file)), []
    data = mujoco.MjData(model)
    for data.qpos[:] in walk:
        mujoco.mj_forward(model, data)
        depths.append(-data.contact.dist.min(initial=0))
    assert f"overlap by {100 * max(depths):.1f} cm at frame {np.argmax(depths)}" in overlap


def test_inspect_tells_of_feet_that_drag(corpus, capsys):
    folder, found = corpus / "robots/g1", {}
    for name in ("g1_walk.pkl", "g1_jazzwalk.npz"):
        cli.main(["inspect", str(folder / name), "--character_files", str(folder / "g1.xml")])
        found[name] = "drag" in capsys.readouterr().out
    assert found == {"g1_walk.pkl": True, "g1_jazzwalk.npz": False}


@pytest.mark.parametrize("model", ["g1/g1.xml", "go2/go2.xml", "k1/K1_22dof.xml"])
def test_published_clips_raise_no_alarm(corpus, model):
    path = corpus / "robots" / model
    robot = read_robot(path)
    files = [each for each in path.parent.iterdir() if each.suffix in (".csv", ".npz", ".pkl")]
    assert files
    for file in files:
        rate = 60 if "60fps" in file.name else None
        assert not check_clip(robot, read_robot_clip(file, robot, rate, pytest.fail))
