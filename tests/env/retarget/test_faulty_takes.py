"""Takes that were captured badly, or are performed on the floor."""

import lzma

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from env.character import kinematics
from env.math import rotation
from env.motion.checks import check_clip, ground_contacts
from env.retarget import solver
from env.retarget.importer import Options, import_take
from env.spec import InputError
from tests.takes import RIG, Style, gaps, play, repair, standing

KNEES, ANKLE, SHOULDERS = [19, 33], slice(20, 24), (slice(24, 28), slice(38, 42))


def about(axis, degrees):
    return Rotation.from_euler(axis, np.asarray(degrees)[..., None], True).as_quat(
        scalar_first=True
    )


def heights(humanoid, imported, joints):
    return kinematics.forward(humanoid, imported.clip.poses).joint_positions[:, joints, 1]


def test_knees_keep_their_bend(humanoid, fit, walking, plain):
    assert np.degrees(np.abs(plain.clip.poses - walking())[:, KNEES]).mean() < 3
    poses = standing(humanoid)
    poses[:, KNEES] = np.radians(-2)
    imported = fit(poses)
    np.testing.assert_allclose(np.degrees(imported.clip.poses[:, KNEES]), -2, atol=1)
    assert kinematics.forward(humanoid, imported.clip.poses).clearances[:, [5, 11]].max() < 0.005


def test_a_kneeling_performer_kneels(humanoid, fit):
    poses = standing(humanoid)
    poses[:, 1], poses[:, KNEES] = 0.48, -np.pi / 2
    poses[:, ANKLE] = poses[:, 34:38] = about("z", -75)
    imported = fit(poses)
    assert heights(humanoid, imported, [4, 10]).max() < 0.07
    assert {4, 10} < set(ground_contacts(humanoid, imported.clip))


def test_a_handstand_on_long_arms_reaches_the_floor(humanoid, fit):
    long = [
        (n, p, np.multiply(o, 1.3 if n.endswith(("ForeArm", "Hand")) else 1), d)
        for n, p, o, d in RIG
    ]
    poses = standing(humanoid, 130)
    turn = np.interp(range(130), (15, 50, 80, 115), (0, 180, 180, 360))
    poses[:, 3:7] = about("x", turn)
    poses[:, SHOULDERS[0]] = poses[:, SHOULDERS[1]] = about("z", 180)
    poses[:, 1] += (0.48 + 0.55 * 1.3 + 0.04 - 0.8814) * np.sin(np.radians(turn) / 2) ** 2
    imported = fit(poses, Options(loop="none", up_axis="y"), Style(rig=long))
    assert heights(humanoid, imported, [8, 14])[55:75].max() < 0.06


@pytest.mark.parametrize("name", ["crawl", "sit_ups"])
def test_floor_work_is_never_stood_up(humanoid, fit, stock_clip, name):
    poses = play(humanoid, stock_clip("crawl"), 1.5, rate=30)
    if name == "sit_ups":
        lift = 28 - 28 * np.cos(np.linspace(0, 2 * np.pi, len(poses)))
        poses = standing(humanoid, len(poses))
        poses[:, 1], poses[:, 3:7], poses[:, KNEES] = 0.09, about("z", 90 - lift), -1.2
        poses[:, 15:19] = poses[:, 29:33] = about("z", 31 + lift)
    poses[:, :3] = poses[:, :3] * (0, 1, 0) - (0, 0.88, 0)  # on the spot, with no floor at 0
    found = {}
    for up_axis, up in (("y", (0, 1, 0)), ("z", (0, 0, 1)), ("-x", (-1, 0, 0)), ("-y", (0, -1, 0))):
        try:
            style = Style(rate=30, world=Rotation.align_vectors(up, (0, 1, 0))[0])
            found[up_axis] = fit(poses, style=style).up_axis
        except InputError as error:
            assert "--up_axis" in str(error)
    assert "y" in found and list(found) == list(found.values())


@pytest.mark.parametrize("event", ["corner", "curve", "stop", "start"])
def test_a_turn_or_a_stop_is_no_cycle(fit, walking, event):
    poses = walking(5, rate=30)
    frames = np.arange(len(poses))
    if event in ("stop", "start"):
        poses = poses[np.minimum(frames, 120) if event == "stop" else np.maximum(frames, 30)]
    else:
        turn = rotation.about_y(
            np.interp(frames, (110, 140) if event == "corner" else (0, 150), (0, 1))
        )
        poses[:, 3:7] = rotation.multiply(turn, poses[:, 3:7])
        steps = rotation.rotate(turn[1:], np.diff(poses[:, :3], axis=0))
        poses[1:, :3] = poses[0, :3] + np.cumsum(steps, axis=0)
    clip = fit(poses, Options(), Style(rate=30)).clip
    assert (clip.loops, clip.seconds) == (False, pytest.approx(5))


@pytest.mark.parametrize("seed", range(8))
def test_lost_frames_are_bridged(humanoid, fit, walking, plain, seed):
    rng, poses = np.random.default_rng(seed), walking()
    first = int(rng.integers(25, 45))
    lost = slice(first, first + int(rng.integers(2, 9)))
    match seed % 4:
        case 0:
            poses[lost, :3] += rng.normal(size=poses[lost, :3].shape) * 10 ** rng.uniform(0, 4)
        case 1:
            poses[lost] = humanoid.rest_pose()  # a row of zeros
        case 2:
            poses[lost] = poses[first - 1]
        case 3:
            poses[first:, [0, 2]] += 10 ** rng.uniform(0, 4)
    imported = fit(poses)
    assert f"{first / 60:.2f} s (frame {first}" in repair(imported, "lost_frames")
    assert not repair(imported, "speed") and not check_clip(humanoid, imported.clip)
    assert gaps(humanoid, imported.clip.poses, plain.clip.poses).mean() < 0.01


def test_lost_frames_at_the_ends_are_dropped(fit, walking):
    poses = walking()
    poses[:6, 0] = poses[-5:, 0] = 900
    np.testing.assert_allclose(fit(poses).times[[0, -1]] * 60, (6, 67), atol=0.01)


@pytest.mark.parametrize(
    ("axis", "frames"), [("x", slice(30, 38)), ("y", slice(20, 48)), ("z", slice(50, None))]
)
def test_a_flipped_ankle_is_turned_back(fit, walking, plain, axis, frames):
    poses = walking()
    poses[frames, ANKLE] = rotation.multiply(poses[frames, ANKLE], about(axis, 175))
    imported = fit(poses)
    assert f"right ankle at {frames.start / 60:.2f} s" in repair(imported, "flip")
    ours, wanted = (
        Rotation.from_quat(x.clip.poses[:, ANKLE], scalar_first=True) for x in (imported, plain)
    )
    assert np.degrees((ours.inv() * wanted).magnitude()).max() < 25


@pytest.mark.parametrize(
    ("held", "blend", "dropped"), [(2, 5, True), (40, 12, True), (2, 50, False)]
)
def test_a_t_pose_goes_unless_the_performer_leaves_it(humanoid, fit, walking, held, blend, dropped):
    pose, walk = standing(humanoid, 1), walking()
    pose[:, SHOULDERS[0]], pose[:, SHOULDERS[1]] = about("x", -90), about("x", 90)
    shares = np.append(np.zeros(held), np.arange(1, blend) / blend)[:, None]
    change = shares * kinematics.difference(humanoid, pose, walk[:1])
    lead = kinematics.displace(humanoid, pose.repeat(len(shares), axis=0), change)
    imported = fit(np.vstack([lead, walk]))
    assert imported.times[0] * 60 == pytest.approx(len(lead) * dropped, abs=1.01)
    assert bool(repair(imported, "calibration")) == dropped


@pytest.mark.parametrize("name", ["walk", "run"])
def test_double_speed_is_noticed_without_a_jump(humanoid, fit, stock_clip, name):
    poses = play(humanoid, stock_clip(name), 2.6)
    assert repair(fit(poses), "speed") is None
    assert "--speed" in repair(fit(poses, style=Style(rate=120)), "speed")


def test_every_repair_gives_its_time(fit, walking):
    imported = fit(walking(3), Options(start=1))
    for each in imported.repairs:
        assert each.times and all(1 <= t <= 3 and f"{t:.2f} s" in each.message for t in each.times)


def test_a_long_take_has_no_seam_between_windows(humanoid, fit, walking, monkeypatch):
    whole = fit(walking(6)).clip.poses
    monkeypatch.setattr(solver, "_WINDOW", 200)
    monkeypatch.setattr(solver, "_MARGIN", 150)
    assert gaps(humanoid, fit(walking(6)).clip.poses, whole).max() < 0.002


@pytest.mark.parametrize(
    ("name", "loops", "seconds", "travel"),
    [
        *(
            (name, True, 1.3, 1.27)
            for name in ("names_lo_leg", "names_001_suffix", "channels_0_root")
        ),
        ("loop_corner", False, 4.42, 3.5),
        ("loop_walk_then_stop", False, 5.0, 3.7),
        ("up_axis_sit_ups", False, 2.0, 0.0),
    ],
)
def test_takes_that_went_wrong(corpus, humanoid, name, loops, seconds, travel):
    imported = import_take(corpus / f"failing/{name}.bvh", humanoid, Options())
    clip = imported.clip
    assert (imported.up_axis, clip.loops, clip.seconds) == (
        "y",
        loops,
        pytest.approx(seconds, abs=0.05),
    )
    assert np.hypot(*clip.poses[-1, [0, 2]]) == pytest.approx(travel, abs=0.05)


@pytest.mark.parametrize(("degrees", "is_repaired"), [(4, False), (20, True)])
def test_a_lean_that_no_body_could_hold_is_taken_out(humanoid, fit, degrees, is_repaired):
    poses = standing(humanoid, 120)
    poses[:, 15:19] = poses[:, 29:33] = about("z", -degrees)  # the feet are behind the hips
    poses[:, ANKLE] = poses[:, 34:38] = about("z", degrees)
    imported = fit(poses, Options(loop="none", up_axis="y"))
    state = kinematics.forward(humanoid, imported.clip.poses)
    assert bool(repair(imported, "balance")) == is_repaired
    half_a_foot = humanoid.joints[5].body.size[0] / 2
    assert np.abs(state.com[:, 0] - state.body_positions[:, 5, 0]).max() < half_a_foot


def test_a_pointed_foot_that_rests_does_not_tap_the_floor(corpus, tmp_path, humanoid):
    """The dancer's left toes stay in one place, but their capture trembles."""
    take = tmp_path / "ballet.bvh"
    take.write_bytes(lzma.decompress((corpus / "library/cmu_05_02.bvh.xz").read_bytes()))
    clip = import_take(take, humanoid, Options(loop="none", end=3.7)).clip
    assert kinematics.forward(humanoid, clip.poses).clearances[:, 11].max() < 0.005
