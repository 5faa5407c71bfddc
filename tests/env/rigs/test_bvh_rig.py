from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from env.character import kinematics
from env.formats.bvh_writer import euler_angles, write_bvh
from env.math.geometry import angle_between
from env.motion.clips import Clip
from env.retarget.importer import Options, import_take
from env.rigs.files import read_rig
from env.rigs.fitting import Hints
from scripts import check_round_trip as independent
from tests.takes import ORDERS, RIG, Style, play, write_take

# A finger that turns with the other side's knee, which nothing but the take could tell it.
FINGERED = [*RIG, ("LeftHandIndex", "LeftHand", (0, -0.08, 0), "right_knee")]
ENDS = ("LeftHand", "RightHand", "LeftFoot", "RightFoot", "Head")


def even(poses, rate=30):
    return Clip("motion", np.full(len(poses), 1 / rate), poses, False)


def export(take, humanoid, motion, clip=None):
    read_rig(take, humanoid, clip, Hints()).write(take.with_name("out.bvh"), motion)
    return independent.play(take.with_name("out.bvh"))


@pytest.fixture(scope="module")
def walk(humanoid, stock_clip):
    return play(humanoid, stock_clip("walk"), 2.6, 30)


@pytest.fixture(scope="module")
def imported(tmp_path_factory, humanoid, walk):
    """A take, and its clip."""
    take = tmp_path_factory.mktemp("take") / "take.bvh"
    write_take(take, humanoid, walk, Style(rate=30, rig=FINGERED))
    return take, import_take(take, humanoid, Options(loop="none")).clip


@pytest.mark.parametrize("seed", range(3))
def test_a_take_comes_back_on_its_own_rig_however_it_is_written(tmp_path, humanoid, walk, seed):
    rng, names = np.random.default_rng(seed), [name for name, *_ in RIG]
    z_up = Rotation.from_euler("x", 90 * (seed % 2), degrees=True)
    style = Style(
        rate=30,
        scale=[100, 1, 39.37][seed],
        world=z_up * Rotation.from_euler("y", rng.uniform(0, 7)),
        orders=dict(zip(names, rng.choice(ORDERS, len(names)), strict=True)),
        rest={name: Rotation.random(rng=rng) for name in names} if seed else {},
        six_channels=seed == 2,
        root_offset=(0, seed, 0),
    )
    take, away = tmp_path / "take.bvh", np.pad([3.0, 0, -2], (0, walk.shape[1] - 3))
    write_take(take, humanoid, walk + away, style)
    clip = import_take(take, humanoid, Options(loop="none")).clip
    before, after = independent.play(take), export(take, humanoid, even(clip.poses[::2]), clip)
    assert after.hierarchy == before.hierarchy
    gaps = np.linalg.norm([after.positions[end] - before.positions[end] for end in ENDS], axis=2)
    assert gaps.mean() / style.scale < 0.03
    for name in ("Hips", "Head", "LeftArm", "RightForeArm", "LeftUpLeg", "RightLeg", "LeftFoot"):
        twists = Rotation.from_matrix(after.matrices[name].mT @ before.matrices[name]).magnitude()
        assert np.degrees(twists).mean() < 8, name


def test_the_body_is_the_motions_and_only_the_rest_is_captured(humanoid, stock_clip, imported):
    (take, clip), kick = imported, play(humanoid, stock_clip("spinkick"), 1, 30)
    before, after = independent.play(take), export(take, humanoid, even(kick), clip)
    theirs, ours = (
        each.matrices["LeftHand"][:31].mT @ each.matrices["LeftHandIndex"][:31]
        for each in (before, after)
    )
    assert np.ptp(theirs, axis=0).max() > 0.5 and ours == pytest.approx(theirs, abs=1e-4)

    joints = kinematics.forward(humanoid, kick).joint_positions
    back = Rotation.from_quat(clip.source["rotation"], scalar_first=True).inv()
    for names, roles, degrees in (
        (("LeftArm", "LeftForeArm"), ("left_shoulder", "left_elbow"), 0.1),
        (("RightForeArm", "RightHand"), ("right_elbow", "right_wrist"), 0.1),
        (("LeftUpLeg", "LeftFoot"), ("left_hip", "left_ankle"), 6),
    ):
        bone = after.positions[names[1]] - after.positions[names[0]]
        wanted = np.diff(joints[:, [humanoid.names.index(role) for role in roles]], axis=1)[:, 0]
        assert np.degrees(angle_between(bone, back.apply(wanted))).max() < degrees


def test_a_loops_fingers_repeat_with_it(humanoid, imported):
    take, _ = imported
    clip = import_take(take, humanoid, Options(loop="wrap")).clip
    steps = len(clip.poses) - 1
    motion = even(play(humanoid, clip, 2 * clip.seconds), 60)
    finger = export(take, humanoid, motion, clip).channels["LeftHandIndex"]
    assert finger[steps:] == pytest.approx(finger[: steps + 1], abs=1e-3)
    assert np.ptp(finger, axis=0).max() > 30


def test_another_take_lends_its_skeleton_and_its_starting_place(
    tmp_path, humanoid, stock_clip, walk, imported
):
    take, turn = tmp_path / "take.bvh", Rotation.from_euler("yx", (50, 90), degrees=True)
    away = np.pad([3.0, 0, -2], (0, walk.shape[1] - 3))
    truth = write_take(take, humanoid, walk + away, Style(rate=30, world=turn, rig=FINGERED))
    run = play(humanoid, stock_clip("run"), 1, 30)
    after = export(take, humanoid, even(run), imported[1])
    wanted = turn.apply(100 * (run[:, :3] + away[:3]))
    assert np.abs(after.positions["Hips"][0] - truth["Hips"][0])[:2].max() < 5
    assert np.linalg.norm(after.positions["Hips"] - wanted, axis=1).max() < 25  # of 3.5 m
    assert np.abs(after.positions["Hips"] - wanted)[:, 2].max() < 4
    assert np.ptp(after.channels["LeftHandIndex"], axis=0).max() < 1e-4


def test_the_humanoids_own_skeleton_gets_the_motion_unchanged(tmp_path, humanoid, walk):
    take, lifted = tmp_path / "own.bvh", walk + np.pad([1.0, 0.4, 2], (0, walk.shape[1] - 3))
    write_bvh(take, humanoid, even(lifted))
    clip = import_take(take, humanoid, Options(loop="none")).clip
    after = export(take, humanoid, clip, clip)
    found = np.stack([after.positions[name] for name in humanoid.names], axis=1)
    assert found == pytest.approx(kinematics.forward(humanoid, lifted).joint_positions, abs=1e-4)


def test_a_skeleton_saved_as_one_pose_will_do(tmp_path, humanoid, walk):
    take, standing = tmp_path / "take.bvh", humanoid.rest_pose()[None]
    standing[0, 1] = 0.88
    write_take(take, humanoid, standing, Style(world=Rotation.from_euler("y", -90, degrees=True)))
    after = export(take, humanoid, even(walk))
    ours = kinematics.forward(humanoid, walk).joint_positions[:, humanoid.names.index("left_ankle")]
    gaps = after.positions["LeftFoot"] / 100 - ours[:, ::-1] * (-1, 1, 1)
    assert np.linalg.norm(gaps, axis=1).mean() < 0.03


def test_a_changed_take_is_only_a_skeleton(tmp_path, humanoid, imported, caplog):
    take, clip = imported
    changed = tmp_path / take.name
    changed.write_bytes(take.read_bytes() + b"\n")
    after = export(
        changed, humanoid, replace(clip, poses=clip.poses[:9], durations=clip.durations[:9]), clip
    )
    assert "has changed" in caplog.text
    assert np.ptp(after.channels["LeftHandIndex"], axis=0).max() < 1e-4


@pytest.mark.parametrize("order", ORDERS)
def test_euler_angles_go_through_a_somersault_without_a_jump(order):
    turns = Rotation.from_euler(
        order, np.outer(np.linspace(0, 1, 90), [20, 700, -15]), degrees=True
    )
    angles = euler_angles(turns.as_quat(scalar_first=True), order)
    assert angles[-1] == pytest.approx([20, 700, -15])
    assert np.abs(np.diff(angles, axis=0)).max() < 8


def test_a_real_take_comes_back_within_3_cm(tmp_path, corpus):
    assert independent.round_trip(corpus / "bvh" / "mass_hik_kick.bvh", tmp_path)["all"] < 3


def test_a_spine_keeps_the_curve_that_the_humanoid_cannot_show(tmp_path, humanoid, walk):
    """The lower spine turns with the head here, which no share of the chest's turn could give."""
    rig = [(*each[:3], "neck" if each[0] == "Spine" else each[3]) for each in RIG]
    poses, nods = walk.copy(), 0.3 * np.sin(np.arange(len(walk)) / 6)
    poses[:, 11:15] = Rotation.from_euler("z", nods[:, None]).as_quat(scalar_first=True)
    write_take(take := tmp_path / "take.bvh", humanoid, poses, Style(rate=30, rig=rig))
    clip = import_take(take, humanoid, Options(loop="none")).clip
    before, after = independent.play(take), export(take, humanoid, even(clip.poses[::2]), clip)
    gaps = Rotation.from_matrix(after.matrices["Spine"].mT @ before.matrices["Spine"]).magnitude()
    assert np.degrees(gaps).max() < 1
