"""Models as they are published, and those past the limits."""

import re

import mujoco
import numpy as np
import pytest
import trimesh

from env import engines
from env.character import kinematics
from env.math.rotation import to_y_up, to_z_up
from env.robots import mjcf
from env.robots.reader import read_robot
from env.spec import InputError
from tests.engines import make_engine
from tests.env.robots.test_reader import URDF, physics, to_pose
from tests.robots import HINGES, MJCF, write_biped

BOX = '<geometry><box size=".1 .2 .2"/></geometry>'
SLIDING = MJCF.replace('"waist" axis="0 0 1"', '"waist" type="slide" ref=".02" axis="1 0 2"')


def read_urdf(folder, old="", new="", name="a.urdf"):
    write_biped(folder)
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(URDF.replace(old, new, 1))
    warnings = []
    return read_robot(path, warn=warnings.append), warnings


def ends(robot):
    return [robot.names[end] for end in robot.end_effectors]


@pytest.mark.parametrize(
    "content",
    [
        trimesh.creation.box().export(file_type="stl_ascii").encode(),
        b"version https://git-lfs.github.com/spec/v1\n",
        bytes(80) + (250_000).to_bytes(4, "little") + bytes(50 * 250_000),
        b"",
    ],
    ids=["text", "pointer", "huge", "empty"],
)
def test_a_mesh_that_mujoco_refuses_is_a_warning_unless_it_collides(tmp_path, content):
    path, warnings = write_biped(tmp_path), []
    (tmp_path / "meshes/badge.stl").write_bytes(content)
    assert len(read_robot(path, warn=warnings.append).hinges) == HINGES
    assert len(warnings) == 1 and "'badge.stl' cannot be read" in warnings[0]
    (tmp_path / "meshes/chest.stl").write_bytes(content)
    with pytest.raises(InputError, match=r"colliding mesh 'chest\.stl' cannot.*binary STL"):
        read_robot(path)


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ("</visual>", '<material name="a"/><material name="b"/></visual>', ""),
        ("</visual>", "<origin/><origin/></visual>", "its visuals are left out"),
        ("</link>", '<visual><geometry><sphere radius="0"/></geometry></visual></link>', ""),
        ("</robot>", '<gazebo><sensor:camera name="c"/></gazebo></robot>', ""),
        ("<robot", '\n<?xml version="1.0"?><!-- ---- <mujoco> ---- --><robot xmlns="urn:a"', ""),
        ("</robot>", f'<link name="pad"><collision>{BOX}</collision></link><joint name="mount" '
         'type="fixed"><parent link="base"/><child link="pad"/></joint></robot>', ""),
        ('iyy=".2"', 'iyy=".26"', "'base' is above the sum of the other two"),
        ('ixy="0"', 'ixy="0.06"', "'base' is above the sum of the other two"),
    ],
)  # fmt: skip
def test_a_urdf_with_a_blemish_is_the_same_robot(tmp_path, old, new, warning):
    robot, warnings = read_urdf(tmp_path, old, new)
    assert robot.links["mass"].sum() == 4 and len(robot.hinges) == 1
    assert sorted(robot.joints[0].body.inertia) == pytest.approx([0.1, 0.15, 0.22], abs=0.03)
    assert len(warnings) == bool(warning) and warning in "".join(warnings)


def test_a_fault_of_a_urdf_is_given_with_its_line(tmp_path):
    for new in 'xyz="0 one 0"', "xyz=0":
        with pytest.raises(InputError, match="line 6"):
            read_urdf(tmp_path, 'xyz="0 1 0"', new)


def test_a_package_is_found_in_any_folder_above(tmp_path):
    old, new = "meshes/chest", f"package://{tmp_path.name}/meshes/chest"
    assert read_urdf(tmp_path, old, new, "robots/hopper/v2/urdf/a.urdf")[0].robot.feet == (1,)


def test_a_urdf_with_no_masses_says_that_it_is_filled(tmp_path):
    robot, _ = read_urdf(tmp_path, URDF, re.sub("<inertial>.*?</inertial>", "", URDF))
    assert robot.links["mass"][1] == pytest.approx(3.2)
    assert any("water" in note for note in robot.robot.assumptions)


def test_a_foot_that_misses_the_floors_masks_is_borne(tmp_path, biped):
    floor = '<worldbody><geom type="plane" size="0 0 1"/></worldbody>'
    text = MJCF.replace('<geom type="box"', '<geom contype="2" conaffinity="2" type="box"', 1)
    robot = read_robot(write_biped(tmp_path, floor, text))
    assert ends(robot) == ends(biped) and "to bear left_foot" in robot.robot.assumptions[0]
    model = mujoco.MjModel.from_xml_string(robot.robot.mjcf)
    data = mujoco.MjData(model)
    data.qpos[2] -= 0.02
    mujoco.mj_forward(model, data)
    touching = {model.body(model.geom_bodyid[geom]).name for geom in data.contact.geom2}
    assert touching == {"left_foot", "right_foot"}


def test_fingers_make_one_hand(tmp_path, biped):
    arm = 'fromto="0 0 0 0 0 -0.22"/>'
    fingers = (f'<body pos="{x} 0 -.25"><joint/><geom size=".01"/></body>' for x in (-0.02, 0.02))
    robot = read_robot(write_biped(tmp_path, text=MJCF.replace(arm, arm + "".join(fingers))))
    assert ends(robot) == ends(biped) and robot.names[robot.robot.torso] == "chest"


def test_a_root_whose_frame_is_on_the_floor_is_measured_by_its_centre_of_mass(tmp_path, biped):
    text = MJCF.replace("<freejoint/>", '<freejoint/><frame pos="0 0 .62">')
    text = text.replace("</body></worldbody>", "</frame></body></worldbody>")
    robot = read_robot(write_biped(tmp_path, text=text), warn=pytest.fail)
    assert ends(robot) == ends(biped)
    assert robot.links["kp"] == pytest.approx(biped.links["kp"], rel=0.2)
    assert kinematics.standing_height(robot) == pytest.approx(0.59, abs=0.1)


def test_a_tendon_that_only_limits_is_left_to_the_judge(tmp_path):
    tendon = '<tendon><fixed range="-1 1"><joint joint="waist" coef="2"/></fixed></tendon>'
    robot = read_robot(write_biped(tmp_path, tendon))
    assert engines.obstacle(robot, physics("simd")) is None
    assert make_engine(robot, physics("mujoco"), 1).model.tendon_limited.tolist() == [1]


def test_a_slide_moves_its_bodies_as_in_mujoco(tmp_path):
    path, rng = write_biped(tmp_path, text=SLIDING), np.random.default_rng(0)
    robot, model = read_robot(path), mujoco.MjModel.from_xml_path(str(path))
    assert "'waist' slides" in engines.obstacle(robot, physics("simd"))
    data = mujoco.MjData(model)
    data.qpos[7:], data.qvel[:] = rng.normal(size=HINGES), rng.normal(size=model.nv)
    mujoco.mj_forward(model, data)
    mujoco.mj_subtreeVel(model, data)
    velocity = np.append(to_y_up(data.qvel[:6].reshape(2, 3)), data.qvel[6:])[None]
    state = kinematics.forward(robot, to_pose(data.qpos[None]), velocity)
    assert to_z_up(state.body_positions[0, robot.robot.bodies]) == pytest.approx(data.xipos[1:])
    assert to_z_up(state.com[0, 3:]) == pytest.approx(data.subtree_linvel[1], abs=1e-3)


def test_the_exported_model_has_the_judges_gravity_friction_and_step(tmp_path):
    robot = read_robot(write_biped(tmp_path, '<option gravity="0 0 -1.62" timestep=".003"/>'))
    assert robot.robot.gravity == (0, -1.62, 0)
    settings = physics("mujoco", gravity=(0, -3.7, 0), friction=0.4)
    exported = mujoco.MjModel.from_xml_string(mjcf.of_character(robot, settings))
    for model in exported, make_engine(robot, settings, 1).model:
        assert model.opt.gravity.tolist() == [0, 0, -3.7] and set(model.geom_friction[:, 0]) == {
            0.4
        }
        assert model.opt.timestep == pytest.approx(0.02 / 7, rel=1e-4)


def test_the_limits_count_what_is_included_and_replicated(tmp_path, monkeypatch):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/a.xml").write_text('<mujoco><include file="b.xml"/></mujoco>')
    (tmp_path / "parts/b.xml").write_text(f"<mujoco><!--{' ' * 9_000_000}--></mujoco>")
    padding, markers = f"<!--{' ' * 9_000_000}-->", '<body pos="0 0 .1"/>' * (500 - 12)
    fullest = MJCF.replace("<freejoint/>", f"<freejoint/>{markers}")
    links = "".join(f'<link name="{n}"/>' for n in range(20_000))
    copies = '<replicate count="30"><replicate count="{}">{}</replicate></replicate>'
    monkeypatch.setattr(mujoco, "MjSpec", None)  # it is never asked
    for text, more, cause in [
        (MJCF, f'<include file="parts/a.xml"/>{padding}', "bytes of XML"),
        (fullest, "<worldbody><body/></worldbody>", "500 bodies"),
        (MJCF, copies.format(20, "<body/>"), "500 bodies"),
        (MJCF, copies.format(200, "<geom/>"), "5,000 geoms"),
        (MJCF, copies.format(10**8, "<site/>"), "bytes of XML"),
        (f"<robot>{links}</robot>", "", "500 bodies"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_robot(write_biped(tmp_path, more, text))
    monkeypatch.undo()
    assert len(read_robot(write_biped(tmp_path, text=fullest)).robot.bodies) == 500


BIPED = 29.2, ["left_ankle_roll", "right_ankle_roll", "left_elbow", "right_elbow"], "waist"
SMALL = 10.1, ["left_foot", "right_foot"], "base"
# By file: its mass, feet and hands, and torso, or None for a refusal; and all that is warned of.
FAILING = {
    "robots/biped.xml": (BIPED, ""),
    "robots/one_foot_misses_floor.xml": (BIPED, ""),
    "robots/link_without_mass.urdf": (BIPED, ""),
    "robots/weak_servos.xml": (BIPED, "kp of left_knee_joint, left_ankle.*--char_ctrl_files"),
    "robots/fingers_as_hands.xml": ((29.8, *BIPED[1:]), ""),
    "robots/origin_on_floor.urdf": (BIPED, ""),
    "robots/two_materials.urdf": (BIPED, ""),
    "robots/inertia_rounded.urdf": (BIPED, "'left_elbow'"),
    "robots/toy_robots/robots/biped/urdf/deep_package.urdf": (BIPED, ""),
    "robots/limit_tendon.xml": (BIPED, ""),
    "robots/slide_joint.xml": (BIPED, ""),
    "typed/b_ascii_stl.urdf": (SMALL, "ascii.stl"),
    "typed/b_flat.urdf": (SMALL, "flat.obj"),
    "typed/b_lfs.urdf": (SMALL, "lfs.stl"),
    "typed/b_gazebo.urdf": (SMALL, ""),
    "typed/fan500.xml": ((20.91, [f"unnamed_{n}" for n in range(2, 501)], "unnamed_1"), ""),
    "typed/go2_replicate.xml": (None, "over 500 bodies"),
    "typed/go2_bad_date.yaml": (None, "no body '2024-13-45'"),
    "typed/go2_default_in_degrees.yaml": (None, "-85.*radians"),
    "typed/go2_joints_twice.yaml": (None, "line 3 repeats 'joints'"),
    "typed/go2_pattern_twice.yaml": (None, r"line 3 repeats '\*_calf_joint'"),
}


@pytest.mark.parametrize("name", FAILING)
def test_awkward_files_of_the_corpus(corpus, name):
    (figures, message), path, warnings = FAILING[name], corpus / "failing" / name, []
    files = (corpus / "robots/go2/go2.xml", path) if path.suffix == ".yaml" else (path, None)
    if figures is None:
        with pytest.raises(InputError, match=message):
            read_robot(*files)
        return
    robot = read_robot(*files, warnings.append)
    mass, torso = round(robot.links["mass"].sum(), 2), robot.names[robot.robot.torso]
    assert (mass, ends(robot), torso) == figures
    assert len(warnings) == bool(message) and re.search(message, "".join(warnings))
    assert bool(engines.obstacle(robot, physics("simd"))) == ("slide" in name)
    if figures[2] == "waist":  # on its soles in the judge's model, each foot touches the floor
        model = mujoco.MjModel.from_xml_string(robot.robot.mjcf)
        data = mujoco.MjData(model)
        data.qpos[2] -= 0.001
        mujoco.mj_forward(model, data)
        touching = {model.body(model.geom_bodyid[geom]).name for geom in data.contact.geom2}
        assert touching == set(figures[1][:2]) == {robot.names[foot] for foot in robot.robot.feet}
