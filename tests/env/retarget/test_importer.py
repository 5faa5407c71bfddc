import hashlib
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from env.character import kinematics
from env.formats.bvh_writer import write_bvh
from env.formats.motion_file import read_clip, write_clip
from env.math import rotation
from env.motion.checks import check_clip, ground_contacts
from env.motion.clips import Clip
from env.retarget.humanoid import Humanoid
from env.retarget.importer import Options, import_take
from env.retarget.quality import measure
from env.retarget.skeleton import LIMB_ROLES
from env.spec import InputError
from tests.takes import ORDERS, RIG, Style, gaps, play, repair, standing, write_take

WHOLE = Options(loop="none")


def assert_good(humanoid, imported):
    assert imported.quality.limb_error_degrees < 10
    assert imported.quality.foot_slide_cm_per_s < 10
    lowest = kinematics.forward(humanoid, imported.clip.poses).clearances.min(axis=1)
    assert lowest.min() > -0.01 and np.median(lowest) < 0.01
    assert check_clip(humanoid, imported.clip) == []
    assert rotation.heading(imported.clip.poses[0, 3:7]) == pytest.approx(0, abs=1e-6)


def test_a_walk_on_another_rig_comes_back(humanoid, walking, plain):
    assert_good(humanoid, plain)
    assert gaps(humanoid, plain.clip.poses, walking()).mean() < 0.02
    assert (plain.scale, plain.up_axis) == (pytest.approx(0.01), "y")
    assert {each.kind for each in plain.repairs} == {"resample", "floor", "feet"}


@pytest.mark.parametrize("seed", range(12))
def test_how_a_take_is_written_does_not_matter(humanoid, fit, walking, plain, seed):
    rng = np.random.default_rng(seed)
    up = [*np.eye(3), *-np.eye(3)][seed % 6]
    facing = Rotation.from_rotvec([0, rng.uniform(0, 7), 0])
    style = Style(
        scale=10 ** rng.uniform(-1, 3),
        world=Rotation.align_vectors(up, [0, 1, 0])[0] * facing,
        orders={name: rng.choice(ORDERS).item() for name, *_ in RIG},
        rest={name: Rotation.from_quat(rng.normal(size=4)) for name, *_ in RIG},
        rename=rng.choice(["{}", "mixamorig:{}", "Character1_{}", "Take 1 {}"]).item().format,
        six_channels=rng.random() < 0.5,
        root_offset=rng.normal(size=3) * 90,
        space=rng.choice([" ", "\t"]).item(),
        newline=rng.choice(["\n", "\r\n"]).item(),
    )
    imported = fit(walking(), style=style)
    assert imported.up_axis == ["x", "y", "z", "-x", "-y", "-z"][seed % 6]
    assert gaps(humanoid, imported.clip.poses, plain.clip.poses).max() < 1e-3


def test_a_t_pose_rest_gives_the_same_clip_as_arms_down(humanoid, fit, walking, plain):
    rest = {
        side + bone: Rotation.from_euler("x", angle, degrees=True)
        for side, angle in (("Left", 90), ("Right", -90))
        for bone in ("Arm", "ForeArm", "Hand")
    }
    imported = fit(walking(), style=Style(rest=rest))
    assert gaps(humanoid, imported.clip.poses, plain.clip.poses).max() < 1e-5


@pytest.mark.parametrize("rate", [25, 30, 100, 240])
def test_the_frame_rate_does_not_matter(humanoid, fit, walking, plain, rate):
    imported = fit(walking(rate=rate), style=Style(rate=rate))
    assert gaps(humanoid, imported.clip.poses, plain.clip.poses).mean() < 0.01


def test_a_calibration_frame_is_dropped(humanoid, fit, walking, plain):
    imported = fit(np.vstack([humanoid.rest_pose(), walking()]))
    assert "frame 0" in repair(imported, "calibration")
    assert gaps(humanoid, imported.clip.poses, plain.clip.poses).max() < 0.005


@pytest.mark.parametrize(("column", "amount"), [(1, 0.15), (19, -1.5), (28, 1.5)])
def test_a_glitch_is_smoothed_and_named(humanoid, fit, walking, plain, column, amount):
    poses = walking()
    poses[40, column] += amount
    imported = fit(poses)
    assert repair(imported, "glitch").endswith("at 0.67 s (frame 40)")
    assert gaps(humanoid, imported.clip.poses, plain.clip.poses).max() < 0.02


def test_a_drifting_floor_and_skating_feet_are_mended(humanoid, fit, walking):
    poses = walking(2.4)
    poses[:, :2] += np.linspace((0, -0.1), (0.4, 0.05), len(poses))
    assert_good(humanoid, fit(poses))


def test_a_walk_on_the_spot_is_given_its_travel(humanoid, fit, walking):
    poses = walking(2.5)
    travel = poses[-1, 0]
    poses[:, 0] -= np.linspace(0, travel, len(poses))
    imported = fit(poses)
    assert_good(humanoid, imported)
    assert imported.clip.poses[-1, 0] == pytest.approx(travel, rel=0.1)


def test_a_turning_walk_becomes_one_straight_closed_stride(humanoid, fit, walking, stock_clip):
    poses = walking(4)
    turn = rotation.about_y(np.linspace(0, 0.6, len(poses)))
    poses[:, 3:7] = rotation.multiply(turn, poses[:, 3:7])
    poses[1:, :3] = poses[0, :3] + np.cumsum(
        rotation.rotate(turn[1:], np.diff(poses[:, :3], axis=0)), 0
    )
    imported = fit(poses, Options())
    clip = imported.clip
    assert_good(humanoid, imported)
    assert clip.loops and clip.seconds == pytest.approx(stock_clip("walk").seconds, abs=0.04)
    seam = kinematics.difference(humanoid, clip.poses[:1], clip.poses[-1:])[0]
    np.testing.assert_allclose(np.delete(seam, [0, 2]), 0, atol=1e-9)
    steps = kinematics.difference(humanoid, clip.poses[:-1], clip.poses[1:])
    assert np.abs(steps[0] - steps[-1]).max() <= np.abs(np.diff(steps, axis=0)).max()


@pytest.mark.parametrize(
    ("name", "loop", "loops"),
    [("run", "auto", True), ("punch", "auto", False), ("punch", "wrap", True)],
)
def test_only_a_cycle_loops_by_itself(humanoid, fit, stock_clip, name, loop, loops):
    poses = play(humanoid, stock_clip(name), stock_clip(name).seconds - 0.01)
    clip = fit(poses, Options(loop=loop)).clip
    assert clip.loops == loops
    assert loops or len(clip.poses) == len(poses)


def test_a_sped_up_flip_is_slowed_and_flies_on_a_parabola(humanoid, fit, stock_clip):
    poses = play(humanoid, stock_clip("backflip"), 1.7)
    assert repair(fit(poses), "speed") is None
    kept = fit(poses, replace(WHOLE, speed=1), Style(rate=120))
    assert kept.clip.seconds == pytest.approx(0.85)
    clip = fit(poses, style=Style(rate=120)).clip
    assert clip.seconds == pytest.approx(1.7, rel=0.15)
    state = kinematics.forward(humanoid, clip.poses)
    flying = state.clearances.min(axis=1) > 0.2
    assert 2 * np.polyfit(clip.times[flying], state.com[flying, 1], 2)[0] == pytest.approx(
        -9.8, rel=0.07
    )


@pytest.mark.parametrize("name", ["cartwheel", "crawl", "getup_faceup"])
def test_floor_work_keeps_its_up_axis_and_its_hands_down(humanoid, fit, stock_clip, name):
    imported = fit(play(humanoid, stock_clip(name), 2.5))
    assert imported.up_axis == "y" and imported.quality.floor_penetration_cm < 1
    assert {8, 14} < set(ground_contacts(humanoid, imported.clip))


def hand_to_thigh(humanoid, poses):
    """The least gap between the right hand's sphere and the right thigh's capsule."""
    state = kinematics.forward(humanoid, poses)
    apart = state.body_positions[:, 8] - state.body_positions[:, 3]
    local = rotation.rotate(rotation.conjugate(state.body_rotations[:, 3]), apart)
    local[:, 1] -= local[:, 1].clip(-0.15, 0.15)
    return np.linalg.norm(local, axis=1).min() - 0.055 - 0.04


def test_an_arm_is_turned_out_of_the_thigh(humanoid, fit):
    poses = standing(humanoid)
    poses[:, 24:28] = Rotation.from_euler("x", 8, degrees=True).as_quat(scalar_first=True)
    imported = fit(poses)
    assert repair(imported, "overlap")
    assert hand_to_thigh(humanoid, poses) < -0.03
    assert hand_to_thigh(humanoid, imported.clip.poses) > -0.005


def test_a_straightening_arm_does_not_spin(humanoid, fit):
    poses = standing(humanoid)
    poses[:, 28] = 0.5 + 0.65 * np.cos(np.linspace(0, 2 * np.pi, len(poses)))  # past straight
    shoulder = Rotation.from_quat(fit(poses).clip.poses[:, 24:28], scalar_first=True)
    assert shoulder.magnitude().max() < 0.1


def test_a_doubtful_up_axis_is_asked_for(humanoid, fit):
    poses = standing(humanoid)
    poses[:, 1], poses[:, 3:7] = 0.1, (0.5**0.5, 0, 0, 0.5**0.5)  # lying still on its back
    assert fit(poses).up_axis == "y"
    poses[:, 1] -= 0.9  # with no floor at 0, it might as well be standing
    with pytest.raises(InputError, match="--up_axis"):
        fit(poses)
    assert fit(poses, Options(up_axis="y")).clip.poses[:, 1].max() < 0.15


@pytest.mark.parametrize("loop", ["none", "wrap"])
def test_a_clip_file_says_where_its_take_was(tmp_path, humanoid, walking, loop):
    poses = walking(3)
    poses[:, :3] += (4, 0.5, -2)
    world = Rotation.from_euler("yx", [50, 90], degrees=True)
    truth = write_take(tmp_path / "a.bvh", humanoid, poses, Style(world=world, scale=39.37))
    imported = import_take(tmp_path / "a.bvh", humanoid, Options(loop, start=0.5, speed=0.5))
    write_clip(tmp_path / "a.txt", imported.clip)
    clip = read_clip(tmp_path / "a.txt", humanoid)
    source = clip.source
    digest = hashlib.sha256((tmp_path / "a.bvh").read_bytes()).hexdigest()
    assert (source["file"], source["sha256"]) == ("a.bvh", digest)
    frames = (60 * (source["start"] + source["speed"] * clip.times)).round().astype(int)
    turn = Rotation.from_quat(source["rotation"], scalar_first=True)
    knees = source["scale"] * turn.apply(truth[source["joint_map"]["left_knee"]][frames])
    ours = kinematics.forward(humanoid, clip.poses).joint_positions[:, 10]
    assert np.linalg.norm(knees + source["translation"] - ours, axis=1).mean() < 0.03


def test_start_and_end(fit, walking):
    imported = fit(walking(), Options(loop="none", start=0.25, end=1.0))
    assert imported.times[[0, -1]] == pytest.approx([0.25, 1.0])
    with pytest.raises(InputError, match=r"take\.bvh.*--start and --end"):
        fit(walking(), Options(start=5))


@pytest.mark.parametrize("name", ["walk", "backflip", "getup_facedown"])
def test_an_export_imports_unchanged(tmp_path, humanoid, stock_clip, name):
    clip = stock_clip(name)
    write_bvh(tmp_path / "clip.bvh", humanoid, clip)
    again = import_take(tmp_path / "clip.bvh", humanoid, Options()).clip
    assert gaps(humanoid, again.poses, clip.poses).max() < 1e-5
    assert (again.seconds, again.loops) == (pytest.approx(clip.seconds), clip.loops)


def test_quality_is_measured_as_defined(humanoid):
    poses = standing(humanoid, 3)
    joints = kinematics.forward(humanoid, poses).joint_positions
    source = joints[:, [humanoid.names.index(role) for role in LIMB_ROLES]]
    poses[:, :2] += [(0, -0.02), (0.01, -0.02), (0.02, -0.02)]
    poses[:, 28] = np.radians(40)
    quality = measure(Humanoid(humanoid), Clip("slide", np.full(3, 0.05), poses, False), source)
    assert quality.bone_errors_degrees["right_elbow"] == pytest.approx(40)
    assert quality.limb_error_degrees == pytest.approx(5)
    assert quality.foot_slide_cm_per_s == pytest.approx(20)
    assert quality.floor_penetration_cm == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize(
    ("name", "loops"),
    [
        ("cmu_jumping_jacks", True),
        ("cmu_mb_05_20_dance", False),
        ("cmu_mb_12_01_walk", True),
        ("fair_zombie_walk", False),
        ("mass_hik_backflip", False),
        ("mass_hik_kick", False),
        ("mass_hik_walk", True),
        ("rokoko_mixamo_dance", False),
    ],
)
def test_real_takes(corpus, humanoid, name, loops):
    imported = import_take(corpus / f"bvh/{name}.bvh", humanoid, Options())
    assert_good(humanoid, imported)
    assert imported.clip.loops == loops
    assert ground_contacts(humanoid, imported.clip) == [5, 11]
    assert bool(repair(imported, "calibration")) == name.startswith("cmu_mb")
    assert bool(repair(imported, "speed")) == (name == "mass_hik_backflip")
