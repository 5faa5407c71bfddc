"""A robot keeps what its file says, by MuJoCo's own reading of that file."""

from contextlib import closing

import mujoco
import numpy as np
import pytest

from env.character import kinematics
from env.character.model import Body
from env.formats.meshes import body_mesh, triangle_colors
from env.math.rotation import to_y_up, to_z_up
from env.robots import mjcf
from env.robots.reader import read_robot
from env.settings import PhysicsSettings
from env.spec import InputError
from tests.engines import apply_force, make_engine
from tests.robots import HINGES, MJCF, write_biped

URDF = """<robot name="hopper">
<link name="base">{mass}<visual><geometry><mesh filename="package://hopper/meshes/badge.stl"/>
  </geometry></visual><collision><geometry><sphere radius="0.1"/></geometry></collision></link>
<link name="leg">{mass}<collision><origin xyz="0 0 -0.3"/><geometry>
  <mesh filename="meshes/chest.stl"/></geometry></collision></link>
<joint name="hip" type="revolute"><parent link="base"/><child link="leg"/><axis xyz="0 1 0"/>
  <origin xyz="0 0 -0.1"/><limit lower="-1" upper="2" effort="33" velocity="9"/></joint>
</robot>""".format(
    mass='<inertial><mass value="2"/><inertia ixx=".1" iyy=".2" izz=".15" ixy="0" ixz="0" iyz="0"/>'
    "</inertial>"
)


def physics(engine, **keys):
    return PhysicsSettings(engine=engine, control_rate=50, num_update_substeps=3, **keys)


def to_pose(qpos):
    return np.hstack([to_y_up(qpos[:, :3]), to_y_up(qpos[:, 3:7]), qpos[:, 7:]])


def test_bodies_move_as_in_the_users_model(biped_file, biped):
    rng, model = np.random.default_rng(0), mujoco.MjModel.from_xml_path(str(biped_file))
    stored = mujoco.MjModel.from_xml_string(biped.robot.mjcf)
    assert biped.robot.hinge_names == tuple(model.joint(j).name for j in range(1, model.njnt))
    assert stored.body_mass == pytest.approx(model.body_mass, rel=1e-5)
    assert stored.body_inertia == pytest.approx(model.body_inertia, rel=1e-5)
    data = mujoco.MjData(model)
    for _ in range(10):
        data.qpos[:], data.qvel[6:] = rng.normal(size=model.nq), rng.normal(size=HINGES)
        data.qpos[3:7] /= np.linalg.norm(data.qpos[3:7])
        mujoco.mj_forward(model, data)
        mujoco.mj_subtreeVel(model, data)
        state = kinematics.forward(biped, to_pose(data.qpos[None]), data.qvel[None])
        centres = to_z_up(state.body_positions[0, biped.robot.bodies])
        assert centres == pytest.approx(data.xipos[1:], abs=1e-7)
        momentum = to_z_up(state.spin[0]) * model.body_subtreemass[1]
        assert momentum == pytest.approx(data.subtree_angmom[1], abs=2e-3)


def test_feet_hands_and_torso_are_found(biped, qpos):
    robot, names = biped.robot, np.array(biped.names)
    assert names[list(robot.feet)].tolist() == ["left_foot", "right_foot"]
    assert names[biped.end_effectors].tolist()[2:] == ["left_arm", "right_arm"]
    assert names[robot.torso] == "chest"
    assert kinematics.forward(biped, to_pose(qpos)).clearances[:, robot.feet] == pytest.approx(0)


def test_gains_come_from_the_gains_file_then_the_model_then_the_load(tmp_path):
    text = MJCF.replace('name="waist"', 'name="waist" stiffness="300" damping="30"')
    motors = """<actuator><motor joint="waist" gear="70" ctrlrange="-1 1"/>
    <position joint="left_knee" kp="55" kv="3" forcerange="-44 44"/><motor joint="right_knee"/>
    <motor joint="left_ankle" forcerange="-9 9"/><motor joint="right_ankle"/></actuator>"""
    (tmp_path / "g.yaml").write_bytes(
        b'\xef\xbb\xbfJoints:\r\n  "RIGHT_A*": {Kp: 12, default: 0.2}'
    )
    robot = read_robot(write_biped(tmp_path, motors, text), tmp_path / "g.yaml")
    joints = dict(zip(robot.robot.hinge_names, robot.hinges, strict=True))
    figures = {name: (j.kp, j.kd, j.torque_limit) for name, j in joints.items()}
    assert figures["waist"] == (300, 30, 70) and figures["left_knee"] == (55, 3, 44)
    assert figures["left_ankle"] == pytest.approx((9, 0.36, 9))
    assert figures["right_ankle"][:2] == (12, 0.48) and figures["left_hip_x"][:2] == (0, 0)
    assert "the gains file (1)" in next(n for n in robot.robot.assumptions if "'s kp" in n)
    stored = mujoco.MjModel.from_xml_string(robot.robot.mjcf)
    assert not stored.jnt_stiffness.any() and not stored.dof_damping.any()
    assert stored.actuator("waist").biasprm[:3].tolist() == [0, -300, -30]
    assert stored.key_qpos[0, stored.joint("right_ankle").qposadr[0]] == 0.2


def test_a_urdf_is_set_free_and_keeps_its_effort_and_its_looks(tmp_path):
    write_biped(tmp_path)
    (tmp_path / "a.URDF").write_bytes(URDF.replace("\n", "\r\n").encode("utf-8-sig"))
    robot = read_robot(tmp_path / "a.URDF", warn=pytest.fail)
    (hip,) = robot.hinges
    assert (hip.torque_limit, hip.limits, robot.robot.feet) == (33, (-1, 2), (1,))
    assert 1000 < len(robot.joints[0].body.parts.mesh) < 50_000  # the badge, with fewer triangles
    lowest = kinematics.forward(robot, robot.rest_pose()[None]).clearances.min()
    assert lowest == pytest.approx(-0.5)


def test_a_missing_mesh_is_a_warning_unless_it_collides(tmp_path):
    path, warnings = write_biped(tmp_path), []
    (tmp_path / "meshes/badge.stl").unlink()
    assert len(read_robot(path, warn=warnings.append).hinges) == HINGES
    assert len(warnings) == 1 and "badge.stl" in warnings[0]
    (tmp_path / "meshes/chest.stl").unlink()
    with pytest.raises(InputError, match=r"colliding mesh 'chest\.stl' is missing"):
        read_robot(path)


BALL = 'type="ball"/><geom type="m'
TENDON = '<tendon><fixed name="belt" stiffness="1"><joint joint="waist" coef="1"/></fixed></tendon>'


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (TENDON, "tendon 'belt'"),
        (TENDON.replace('name="belt"', ""), "tendon on waist"),
        (
            '<equality><joint joint1="left_knee" joint2="right_knee"/></equality>',
            "on left_knee and right_knee couples",
        ),
        (
            '<equality><connect name="rod" body1="left_arm" anchor="0 0 0"/></equality>',
            "'rod' closes a chain",
        ),
    ],
)
def test_what_only_mujoco_can_simulate_is_named(tmp_path, more, cause):
    robot = read_robot(write_biped(tmp_path, more))
    with pytest.raises(InputError, match=cause):
        make_engine(robot, physics("simd"), 1)
    model = make_engine(robot, physics("mujoco"), 1).model
    assert model.ntendon + model.neq == 1


@pytest.mark.parametrize(
    ("text", "more", "gains", "cause"),
    [
        (MJCF.replace('axis="0 0 1" range="-1 1"/>\n    <geom type="m', BALL), "", "{}", "a ball"),
        (
            MJCF,
            '<actuator><damper joint="waist" ctrlrange="0 1"/></actuator>',
            "{}",
            "'waist' is of",
        ),
        (MJCF, f'{TENDON}<actuator><motor name="m" tendon="belt"/></actuator>', "{}", "a tendon"),
        (MJCF[:-40], "", "{}", "MuJoCo cannot read it"),
        (MJCF, "", "joints: {elbow: {kp: 1}}", "no joint matches 'elbow'"),
        (MJCF, "", "joints: {waist: {kp: -1}}", r"joints\.waist\.kp"),
        (MJCF, "", "feet: [hoof]", "no body 'hoof'"),
        (MJCF, "", "joints: {waist: {kp: yes}}", r"joints\.waist\.kp.*'yes'"),
        (MJCF, "", "joints: {waist: {kp: 1, Kp: 2}}", "line 1 repeats 'kp'"),
        (MJCF, "", "joints:\n  waist: {kp: 1}\n  waist: {kd: 2}", "line 3 repeats 'waist'"),
        (MJCF, "", "joints: {}\njoints: {}", "line 2 repeats 'joints'"),
        (MJCF, "", "joints:\n  *_knee: {kp: 1}", "needs quotes"),
        (MJCF, "", "joints: {left_knee: {default: 40}}", "left_knee is 40.*radians"),
        (MJCF, "", "torso: 2024-13-45", "no body '2024-13-45'"),
        (MJCF, "", "version: 2", "version"),
    ],
)
def test_a_bad_robot_is_refused_with_its_cause(tmp_path, text, more, gains, cause):
    (tmp_path / "g.yaml").write_text(gains)
    with pytest.raises(InputError, match=cause):
        read_robot(write_biped(tmp_path, more, text), tmp_path / "g.yaml")


def test_the_engines_agree_in_the_air_under_varied_physics(biped, qpos):
    rng, joints = np.random.default_rng(0), len(biped.joints)
    pose, velocity = to_pose(qpos[[10, 30]]), 0.5 * rng.normal(size=(2, biped.dof_count))
    pose[:, 1] += 1
    factors = np.moveaxis(rng.uniform(0.5, 1.5, (3, 2, joints)), 0, 2)
    targets, ends = pose + 0.1 * rng.normal(size=pose.shape), []
    for name, is_varied in ("simd", True), ("mujoco", True), ("mujoco", False):
        settings = physics(name).model_copy(update={"num_update_substeps": 8})
        with closing(make_engine(biped, settings, 2)) as engine:
            engine.state.write(np.arange(2), pose, velocity)
            if is_varied:
                engine.state.factors[:], engine.state.friction[:] = factors, 1.0
            for _ in range(4):
                apply_force(engine, 1, biped.robot.torso, np.array([30.0, 0, 20]))
                engine.step(targets)
            ends.append(engine.state.read()[0])
    assert np.abs(ends[0] - ends[1]).max() < 0.004 < np.abs(ends[2] - ends[1]).max() / 4


@pytest.mark.parametrize("name", ["simd", "mujoco"])
def test_it_stands_on_its_feet_until_a_box_hits_it(biped, qpos, name):
    pose, engine = to_pose(qpos[:1]), make_engine(biped, physics(name, friction=1.0), 1)
    engine.state.write(np.arange(1), pose, np.zeros((1, biped.dof_count)))
    engine.trace = []
    for _ in range(10):
        engine.step(pose)
    assert len(engine.trace) == {"simd": 40, "mujoco": 100}[name]
    assert np.flatnonzero(engine.state.touched[0]).tolist() == list(biped.robot.feet)
    assert engine.state.read()[0][0, :3] == pytest.approx(pose[0, :3], abs=0.03)
    engine.throw_box(pose[0, :3] + (0.6, 0.3, 0), np.array([-8.0, 0, 0]))
    for _ in range(8):
        engine.step(pose)
    assert kinematics.forward(biped, *engine.state.read()).com[0, 3] < -0.5
    assert engine.prop_pose()[0] > -0.4  # it would have flown to -0.6


def test_the_humanoid_as_mjcf_stands_with_z_up(humanoid):
    model = mujoco.MjModel.from_xml_string(mjcf.of_character(humanoid, PhysicsSettings()))
    data = mujoco.MjData(model)
    mujoco.mj_step(model, data, 250)
    assert (model.nu, model.body_mass.sum()) == (28, pytest.approx(45))
    assert data.body("neck").xpos[2] == pytest.approx(1.34, abs=0.03)
    assert model.actuator("right_knee").forcerange[1] == 150


@pytest.mark.parametrize(
    ("name", "hinges", "mass", "torso", "friction"),
    [
        ("g1/g1.xml", 29, 33.3, "torso_link", 1),
        ("g1/g1_29dof_rev_1_0.urdf", 29, 33.3, "torso_link", 1),
        ("g1/scene_mjx_feetonly_flat_terrain.xml", 29, 33.3, "torso_link", 0.6),
        ("k1/K1_22dof.xml", 22, 19.7, "Trunk", 1),
        ("go2/scene.xml", 12, 15.2, "base_link", 0.4),
        ("humanoid/humanoid.xml", 28, 50.05, "torso", 1),
    ],
)
def test_published_robots(corpus, name, hinges, mass, torso, friction):
    character = read_robot(corpus / "robots" / name, warn=pytest.fail)
    robot = character.robot
    assert (len(character.hinges), len(character.end_effectors)) == (hinges, 4)
    assert (character.names[robot.torso], robot.friction) == (torso, friction)
    assert character.links["mass"].sum() == pytest.approx(mass, abs=0.05)


def test_each_mesh_keeps_its_colour_and_a_stored_link_without_any_has_its_own(tmp_path):
    text = MJCF.replace('mesh="badge" pos', 'mesh="badge" material="red" pos').replace(
        '<joint name="waist"',
        '<geom type="box" size=".01 .01 .01" material="red" rgba="0 0 1 1" contype="0" '
        'conaffinity="0"/><joint name="waist"',
    )
    red = '<asset><material name="red" rgba="1 0 0 1"/></asset>'
    robot = read_robot(write_biped(tmp_path, red, text))
    chest = robot.joints[robot.robot.torso].body
    (vertices, triangles, _), colors = body_mesh(chest), triangle_colors(chest)
    for color, size in ((1, 0, 0, 1), 0.04), ((0, 0, 1, 1), 0.02):
        own = vertices[triangles[(colors == color).all(axis=1)]].reshape(-1, 3)
        assert np.ptp(own, axis=0) == pytest.approx(size, abs=0.004)
    stored = Body.model_validate(chest.model_dump(exclude={"parts": {"colors"}}))
    assert triangle_colors(stored).tolist() == [[1, 0, 0, 1]] * len(triangles)
