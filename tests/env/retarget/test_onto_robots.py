"""Takes on robots, measured by MuJoCo's kinematics against the takes' own joints."""

import itertools
from types import SimpleNamespace

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from env.character import kinematics
from env.math import rotation
from env.retarget import hinge_search, solver
from env.retarget.humanoid import Humanoid
from env.retarget.importer import Options, import_take
from env.robots.reader import read_robot
from env.spec import InputError
from tests.characters import odd_creature
from tests.robots import android, write_biped
from tests.takes import Style, repair, standing, write_take

BUILDS = {
    "plain": {},
    "tiny": {"size": 0.35},
    "no arms": {"arms": False},
    "no ankle roll": {"ankle_roll": False},
    "waist under the root": {"trunk_is_root": True},
}
WHOLE = Options(loop="none")


@pytest.fixture
def build(tmp_path):
    def robot(gains="{}", **keys):
        (tmp_path / "robot.xml").write_text(android(**keys))
        (tmp_path / "gains.yaml").write_text(gains)
        return read_robot(tmp_path / "robot.xml", tmp_path / "gains.yaml")

    return robot


@pytest.fixture
def retarget(tmp_path, humanoid):
    def run(robot, poses, options=WHOLE, style=None):
        truth = write_take(tmp_path / "take.bvh", humanoid, poses, style)
        imported = import_take(tmp_path / "take.bvh", robot, options, humanoid)
        return imported, {name: rotation.to_z_up(track) for name, track in truth.items()}

    return run


def in_mujoco(robot, clip):
    model = mujoco.MjModel.from_xml_string(robot.robot.mjcf)
    data, rows, overlap = mujoco.MjData(model), [], 0
    for pose in clip.poses:
        data.qpos = [*rotation.to_z_up(pose[:3]), *rotation.to_z_up(pose[3:7]), *pose[7:]]
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        overlap = max(overlap, -data.contact.dist.min(initial=0))  # the floor's too
        rows.append(
            [each.copy() for each in (data.xpos, data.xipos, data.geom_xpos, data.geom_xmat)]
        )
    places, centres, geoms, turns = map(np.array, zip(*rows, strict=True))
    feet = np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_BOX)
    corners = model.geom_size[feet, None] * list(itertools.product((-1, 1), (-1, 1), [-1]))
    turns = turns[:, feet].reshape(len(rows), -1, 3, 3)
    return SimpleNamespace(
        at=lambda name: places[:, model.body(name).id],
        centre=lambda name: centres[:, model.body(name).id],
        soles=geoms[:, feet, None] + np.einsum("fgij,gcj->fgci", turns, corners),
        overlap=overlap,
        ranges=model.jnt_range[1:].T,
    )


def degrees(a, b):
    cosines = (a * b).sum(axis=-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)
    return np.degrees(np.arccos(cosines.clip(-1, 1)))


@pytest.mark.parametrize("keys", BUILDS.values(), ids=BUILDS)
def test_a_walk_is_planted_and_points_as_the_take_does(build, retarget, walking, keys):
    robot = build(**keys)
    imported, take = retarget(robot, walking(2.4))
    found, angles = in_mujoco(robot, imported.clip), imported.clip.poses[:, 7:]
    assert found.overlap < 0.01
    assert (angles == angles.clip(*found.ranges)).all()
    for foot, (s, side) in enumerate([("a", "Left"), ("b", "Right")]):
        bones = [
            (found.at(f"{s}4") - found.at(f"{s}1"), take[f"{side}Leg"] - take[f"{side}UpLeg"]),
            (found.at(f"{s}5") - found.at(f"{s}4"), take[f"{side}Foot"] - take[f"{side}Leg"]),
        ]
        if keys.get("arms", True):
            elbow, theirs = found.at(f"{s}10"), take[f"{side}ForeArm"]
            bones.append((elbow - found.at(f"{s}7"), theirs - take[f"{side}Arm"]))
            bones.append((found.centre(f"{s}10") - elbow, take[f"{side}Hand"] - theirs))
        assert np.mean([degrees(*pair) for pair in bones]) < 8
        stands = np.linalg.norm(np.diff(take[f"{side}Foot"], axis=0), axis=1) * 60 < 12  # cm/s
        assert stands.sum() > 15
        sole = found.soles[:, foot]
        assert np.abs(sole[1:][stands, :, 2].min(axis=1)).max() < 0.005
        assert (
            np.linalg.norm(np.diff(sole.mean(axis=1), axis=0)[stands, :2], axis=1).mean()
            < 0.02 / 60
        )
        if keys.get("ankle_roll", True):
            assert np.median(sole[1:][stands, :, 2].max(axis=1)) < 0.003  # it is flat
    travel = np.ptp(take["Hips"][:, 0]) / 100 * 0.62 * keys.get("size", 1) / 0.831
    assert imported.clip.poses[-1, 0] == pytest.approx(travel, rel=0.08)


@pytest.mark.parametrize(
    ("name", "pelvis", "chest", "foot", "lacks"),
    [
        ("plain", "base", "c", "b6", "waist roll, waist pitch, neck"),
        ("no arms", "base", "c", "b6", "arms, waist roll, waist pitch, neck"),
        ("no ankle roll", "base", "c", "b5", "waist roll, waist pitch, neck, ankle roll"),
        ("waist under the root", "c", "base", "b6", "waist roll, waist pitch, neck"),
    ],
)
def test_roles_come_from_the_build(build, retarget, humanoid, name, pelvis, chest, foot, lacks):
    robot = build(**BUILDS[name])
    imported, _ = retarget(robot, standing(humanoid))
    found = {role: robot.names[joint] for role, joint in imported.model.index.items()}
    assert (found["root"], found["chest"], found["right_ankle"]) == (pelvis, chest, foot)
    assert (found["left_knee"], found.get("right_elbow", "b10")) == ("a4", "b10")
    assert imported.model.leg_length == pytest.approx(0.62, abs=1e-3)
    assert repair(imported, "left_out").endswith(f": {lacks}")


def test_arms_of_one_hinge_swing_and_several_hinges_share_a_body(tmp_path, retarget, walking):
    robot = read_robot(write_biped(tmp_path))
    imported, take = retarget(robot, walking(2.4))
    swing = -imported.clip.poses[:, 7 + robot.hinge_names.index("left_shoulder")]
    assert np.corrcoef(swing, (take["LeftHand"] - take["LeftArm"])[:, 0])[0, 1] > 0.9
    assert "shoulder yaw, elbow, ankle roll" in repair(imported, "left_out")


def test_a_take_that_starts_facing_backwards_gives_the_same_clip(build, retarget, walking):
    robot, style = build(), Style(world=Rotation.from_euler("y", np.pi))
    plain, turned = (retarget(robot, walking(), style=each)[0].clip for each in (None, style))
    assert np.abs(kinematics.difference(robot, plain.poses, turned.poses)).max() < 0.01


def test_arms_go_up_at_the_sides_and_down_in_front(build, retarget, humanoid):
    """No roll reaches the top, so the shoulder must change to its other solution on the way."""
    robot, poses, times = build(), standing(humanoid, 300), np.arange(300) / 60
    raised, lowered = (np.interp(times, each, (0, 1))[:, None] for each in ((0.3, 2), (2.7, 4.5)))
    for start, elbow, side in (24, 28, -1), (38, 42, 1):
        front = Rotation.from_euler("z", 0.2 + 2.7 * (1 - lowered))
        aside = Rotation.from_euler("x", side * (0.3 + 2.6 * raised))
        share = np.interp(times, (2, 2.7), (0, 1))[:, None]
        turns = aside * Rotation.from_rotvec(share * (aside.inv() * front).as_rotvec())
        poses[:, start : start + 4], poses[:, elbow] = turns.as_quat(scalar_first=True), 0.3
    imported, take = retarget(robot, poses)
    found = in_mujoco(robot, imported.clip)
    errors = degrees(found.at("a10") - found.at("a7"), take["LeftForeArm"] - take["LeftArm"])
    assert errors.mean() < 5 and errors[-30:].max() < 10 and errors.max() < 30
    assert np.abs(np.diff(imported.clip.poses[:, 7:], axis=0)).max() * 60 < 9


def test_hands_that_swing_through_the_hips_go_round_them(build, retarget, humanoid):
    robot, poses = build(), standing(humanoid, 120)
    swing = 0.6 * np.sin(np.linspace(0, 2 * np.pi, 120))
    turns = Rotation.from_euler("xz", np.column_stack([np.full(120, 0.12), swing]))
    poses[:, 24:28] = turns.as_quat(scalar_first=True)
    imported, _ = retarget(robot, poses)
    found = in_mujoco(robot, imported.clip)
    assert "entered by up to" in repair(imported, "overlap") and found.overlap < 0.01
    beside = np.abs(found.centre("b10")[:, 0]) < 0.05
    assert beside.any() and (found.centre("b10")[beside, 1] < -0.16).all()


def test_a_link_with_only_looks_is_kept_out_as_if_it_collided(tmp_path, build, retarget, humanoid):
    solid, poses = build(), standing(humanoid)
    poses[:, 24:28] = Rotation.from_euler("x", 0.25).as_quat(scalar_first=True)
    ghost = android().replace('type="capsule"', 'type="capsule" contype="0" conaffinity="0"')
    (tmp_path / "ghost.xml").write_text(ghost)
    imported, _ = retarget(read_robot(tmp_path / "ghost.xml"), poses)
    assert repair(imported, "overlap") and in_mujoco(solid, imported.clip).overlap < 0.01


def test_a_speed_limit_is_held(build, retarget, walking):
    robots = build(), build('joints: {"?4_j": {speed_limit: 3}}')
    knee = 7 + robots[0].hinge_names.index("a4_j")
    clips = (retarget(robot, walking())[0].clip for robot in robots)
    free, held = (np.abs(np.diff(clip.poses[:, knee])).max() * 60 for clip in clips)
    assert free > 5 and 2.8 < held < 3 + 1e-9


def test_a_urdf_gives_its_speed_limits(corpus):
    robot = read_robot(corpus / "robots/g1/g1_29dof_rev_1_0.urdf")
    limits = dict(zip(robot.hinge_names, (each.speed_limit for each in robot.hinges), strict=True))
    assert (limits["left_knee_joint"], limits["left_hip_pitch_joint"]) == (20, 32)


def test_a_cycle_closes_within_range(build, retarget, walking):
    robot = build()
    clip = retarget(robot, walking(4), Options())[0].clip
    seam = kinematics.difference(robot, clip.poses[:1], clip.poses[-1:])[0]
    assert clip.loops and np.abs(np.delete(seam, [0, 2])).max() < 1e-9
    assert (clip.poses[:, 7:] == clip.poses[:, 7:].clip(*robot.hinge_limits)).all()


def test_windows_leave_no_seam(build, retarget, walking, monkeypatch):
    robot = build()
    whole = retarget(robot, walking(6))[0].clip
    monkeypatch.setattr(solver, "_WINDOW", 120)
    monkeypatch.setattr(solver, "_MARGIN", 60)
    pieces = retarget(robot, walking(6))[0].clip
    gaps = kinematics.difference(robot, whole.poses, pieces.poses)
    assert 0 < np.abs(gaps).max() < 0.1 and np.abs(np.diff(gaps, axis=0)).max() < 0.02


def test_a_joint_map_overrules_the_robots_roles_and_the_takes(build, retarget, humanoid):
    robot, poses = build(), standing(humanoid)
    joint_map = {"neck": "Neck", "chest": "Spine,base", "right_wrist": "b9_j"}
    imported, _ = retarget(robot, poses, Options(joint_map=joint_map))
    assert (imported.joint_map["neck"], imported.joint_map["chest"]) == ("Neck", "Spine")
    found = {role: robot.names[joint] for role, joint in imported.model.index.items()}
    assert (found["chest"], found["right_wrist"], found["left_wrist"]) == ("base", "b9", "a10")
    for wrong, cause in [
        ({"left_knee": "b4"}, "left_knee: b4 is no hinge in that limb"),
        ({"left_ankle": "b6"}, "only a biped"),
        ({"left_hip": "a1"}, "name the limb's hinge or its end"),
        ({"left_knee": "nowhere"}, "nowhere"),
    ]:
        with pytest.raises(InputError, match=cause):
            retarget(robot, poses, Options(joint_map=wrong))


def test_the_humanoids_own_names_in_a_joint_map_are_the_takes(fit, walking):
    assert fit(walking(), Options(joint_map={"neck": "neck"})).joint_map["neck"] == "Neck"


def test_a_quadruped_is_refused_with_the_key_that_names_feet(corpus):
    with pytest.raises(InputError, match=r"only a biped.*FL_calf.*--char_ctrl_files.*--joint_map"):
        Humanoid(read_robot(corpus / "robots/go2/go2.xml"))


@pytest.mark.parametrize(
    ("model", "knee", "elbow"),
    [
        ("g1/g1.xml", "left_knee_link", "left_elbow_link"),
        ("k1/K1_22dof.xml", "Left_Shank", "left_hand_link"),
        ("h1/scene_mjx_feetonly.xml", "left_knee_link", "left_elbow_link"),
        ("t1/scene_mjx_feetonly_flat_terrain.xml", "Shank_Left", "left_hand_link"),
        ("apollo/scene_mjx_feetonly_flat_terrain.xml", "l_knee_fe_link", "l_elbow_fe_link"),
        ("op3/scene_mjx_feetonly.xml", "l_knee_link", "l_el_link"),
        ("berkeley_humanoid/scene_mjx_feetonly_flat_terrain.xml", "ll_kfe", None),
    ],
)
def test_real_robots_walk(corpus, humanoid, model, knee, elbow):
    robot = read_robot(corpus / "robots" / model)
    imported = import_take(corpus / "bvh/cmu_mb_12_01_walk.bvh", robot, WHOLE, humanoid)
    found = {role: robot.names[joint] for role, joint in imported.model.index.items()}
    assert (found["left_knee"], found.get("left_elbow")) == (knee, elbow)
    errors = imported.quality.bone_errors_degrees
    assert np.mean([error for role, error in errors.items() if "elbow" not in role]) < 10
    assert imported.quality.floor_penetration_cm < 0.1


@pytest.mark.parametrize("body", ["robot", "humanoid"])
def test_a_wrench_gives_the_slope_of_finite_differences(build, humanoid, body):
    character, rng = build() if body == "robot" else humanoid, np.random.default_rng(0)
    model, dofs = Humanoid(character), np.arange(character.dof_count)
    poses = kinematics.displace(
        character, np.tile(model.default_pose, (4, 1)), rng.normal(size=(4, len(dofs)))
    )
    step, joints = solver.Step(model, poses, dofs), np.arange(len(character.joints))
    ways, change = rng.normal(size=(len(joints), 3)), 1e-7 * rng.normal(size=(4, len(dofs)))
    moved = model.forward(kinematics.displace(character, poses, change)).body_positions
    slopes = step.slopes(joints, solver.force(step.state.body_positions, ways))
    expected = ((moved - step.state.body_positions) * ways).sum(axis=2)
    np.testing.assert_allclose((slopes @ change[..., None])[..., 0], expected, atol=1e-11)


@pytest.mark.parametrize("seed", range(5))
def test_the_path_through_the_grid_is_the_cheapest(seed):
    rng = np.random.default_rng(seed)
    grids, costs = [np.array([0.0, 2.0]), np.array([0.0, 1.0, 3.0])], rng.random((4, 2, 3))

    def total(cells):
        angles = np.array([[grids[0][a], grids[1][b]] for a, b in cells])
        travel = hinge_search._TRAVEL_COST * (np.diff(angles, axis=0) ** 2).sum()
        return travel + sum(cost[cell] for cost, cell in zip(costs, cells, strict=True)), angles

    paths = itertools.product(list(np.ndindex(2, 3)), repeat=4)
    best = min(map(total, paths), key=lambda each: each[0])[1]
    np.testing.assert_array_equal(hinge_search._cheapest_path(costs.copy(), grids), best)


def test_a_creature_that_is_no_biped_is_refused():
    with pytest.raises(InputError, match="only a biped"):
        Humanoid(odd_creature())
