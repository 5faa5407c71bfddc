"""A robot's motors and springs are those that MuJoCo finds in the user's model."""

import re

import mujoco
import numpy as np
import pytest

from env.robots.reader import read_robot
from env.spec import InputError
from tests.engines import make_engine
from tests.env.robots.test_reader import URDF, physics
from tests.robots import HINGES, MJCF, write_biped

WAIST = 10  # of the hinges
PLAIN = '<motor joint="left_knee" ctrlrange="-70 70"/>'


def read(folder, more="", text=MJCF, gains="{}", **keys):
    """The robot, the user's model, the judge's, and the warnings."""
    (folder / "g.yaml").write_text(gains)
    path, warnings = write_biped(folder, more, text), []
    robot = read_robot(path, folder / "g.yaml", warnings.append, **keys)
    judge = mujoco.MjModel.from_xml_string(robot.robot.mjcf)
    return robot, mujoco.MjModel.from_xml_path(str(path)), judge, warnings


def waist(model, control=0.0, angle=0.0, speed=0.0):
    """The torque on it of actuators, springs and dampers; then its inertia."""
    data = mujoco.MjData(model)
    data.ctrl[:], data.joint("waist").qpos, data.joint("waist").qvel = control, angle, speed
    mujoco.mj_forward(model, data)
    joint, inertia = data.joint("waist"), model.joint("waist").M0[0]
    return joint.qfrc_actuator[0] + joint.qfrc_passive[0], inertia


@pytest.mark.parametrize(
    ("actuators", "torques"),
    [
        ('<motor joint="waist" ctrlrange="-40 40"/>' * 2, (-80, 80)),
        ('<motor joint="waist" ctrlrange="-10 100"/>', (-10, 100)),
        ('<motor joint="waist" ctrlrange="-10 50" gear="-2"/>', (-100, 20)),
        ('<motor jointinparent="waist" ctrlrange="-30 30"/>', (-30, 30)),
        ('<pid joint="left_ankle" kp="30"/><motor joint="waist" ctrlrange="-15 15"/>', (-15, 15)),
        (
            '<dcmotor joint="waist" motorconst=".9" resistance=".4" gear="2" ctrlrange="-24 24"/>',
            (-108, 108),
        ),
        (
            '<dcmotor joint="waist" motorconst=".9" resistance=".4" input="pos" '
            'controller="30 0 1 0 0 24"/>',
            (-54, 54),
        ),
        (
            '<position joint="waist" kp="100" forcerange="-80 80"/>'
            '<velocity joint="waist" kv="2" ctrlrange="-3 3"/>',
            (-86, 86),
        ),
    ],
)
def test_the_judge_stalls_at_the_models_torques(tmp_path, actuators, torques):
    robot, model, judge, _ = read(tmp_path, f"<actuator>{actuators}{PLAIN}</actuator>")
    for each in model, judge:
        assert sorted(waist(each, control)[0] for control in (-1e3, 1e3)) == pytest.approx(torques)
    assert robot.hinges[WAIST].torque_limit == pytest.approx(np.abs(torques).max())


@pytest.mark.parametrize(
    ("joint", "more"),
    [
        ("", '<actuator><position joint="waist" kp="100"/><velocity joint="waist" kv="2"/>'),
        ("", '<actuator><pid joint="waist" kp="30" kv="2" gear="2"/>'),
        (
            "",
            '<actuator><position joint="waist" kp="9" kv="1" gear="2" armature=".05" damping="1"/>',
        ),
        (
            "",
            '<default><general armature=".05" damping="1" dyntype="filter" dynprm="1"/></default>'
            '<actuator><position joint="waist" kp="9" kv="1"/>',
        ),
        (
            'armature=".01"',
            '<actuator><dcmotor joint="waist" motorconst=".9" resistance=".4" input="pos" gear="3" '
            'controller="30 0 1 0 0 0"/>',
        ),
        ('stiffness="20" springref="0.3" damping="2"', "<actuator>"),
        ('stiffness="20" springref="0.3"', '<actuator><position joint="waist" kp="50" kv="2"/>'),
    ],
)
def test_the_judge_has_the_models_stiffness_damping_and_inertia(tmp_path, joint, more):
    text = MJCF.replace('name="waist"', f'name="waist" {joint}')
    robot, model, judge, _ = read(tmp_path, f"{more}{PLAIN}</actuator>", text)
    own = robot.hinges[WAIST]
    for angle, speed in (0.01, 0), (0, 0.1):
        wanted, inertia = waist(model, 0, angle, speed)
        assert waist(judge, 0, angle, speed)[0] == pytest.approx(wanted)
        spring = own.stiffness * (own.spring_angle - angle)
        assert spring - own.kp * angle - (own.kd + own.damping) * speed == pytest.approx(wanted)
    if "armature" in joint + more:
        assert waist(judge)[1] == pytest.approx(inertia, rel=1e-4)
        assert own.armature == pytest.approx(judge.joint("waist").armature[0])


def test_soft_springs_beside_strong_motors_stay_springs(tmp_path):
    text = MJCF.replace('<joint axis="0 1 0"/>', '<joint axis="0 1 0" stiffness="1" damping="5"/>')
    text = text.replace('name="waist"', 'name="waist" stiffness="20"')
    motors = f'<actuator><motor joint="waist" ctrlrange="-.4 .4" gear="100"/>{PLAIN}</actuator>'
    hinges = read(tmp_path, motors, text)[0].hinges
    figures = [(each.kp, each.stiffness, each.damping) for each in (hinges[3], hinges[WAIST])]
    assert figures == [(70, 1, 5), (40, 20, 5)]


def test_both_engines_keep_springs_and_one_sided_motors(tmp_path):
    text = MJCF.replace('name="waist"', 'name="waist" stiffness="5" springref=".3" damping=".3"')
    motors = (
        '<actuator><position joint="left_shoulder" kp="9" kv=".05" forcerange="-.05 9"/></actuator>'
    )
    robot, *_ = read(tmp_path, motors, text)
    assert robot.driven_hinges.tolist() == [WAIST + 1]
    pose = robot.rest_pose()[None]
    pose[0, 1], pose[0, [10, 15]], ends = 9, 0.5, []
    for name in "simd", "mujoco":
        engine = make_engine(robot, physics(name), 1)
        engine.state.write(np.arange(1), pose, np.zeros((1, robot.dof_count)))
        for _ in range(15):
            engine.step(pose - 1)
        ends.append(engine.state.read()[0][0, 7 + WAIST :][:2])
    assert ends[0] == pytest.approx(ends[1], abs=0.02)
    assert ends[1][0] == pytest.approx(0.3, abs=0.05) and -0.4 < ends[1][1] < -0.05


def test_a_mimic_joint_has_no_servo_whatever_a_pattern_says(tmp_path):
    write_biped(tmp_path)
    leg = URDF[URDF.index('<link name="leg">') : URDF.index("</robot>")]
    twin = leg.replace('"leg"', '"twin"').replace('"hip"', '"other"')
    twin = twin.replace("<axis", '<mimic joint="hip" multiplier="-1"/><axis')
    (tmp_path / "a.urdf").write_text(URDF.replace("</robot>", f"{twin}</robot>"))
    (tmp_path / "g.yaml").write_text('joints: {"*": {kp: 40}}')
    robot = read_robot(tmp_path / "a.urdf", tmp_path / "g.yaml")
    assert [hinge.kp for hinge in robot.hinges] == [40, 0] and robot.driven_hinges.tolist() == [0]
    engine, targets = make_engine(robot, physics("mujoco"), 1), robot.rest_pose()[None]
    targets[0, 1] = 20
    engine.state.write(np.arange(1), targets, np.zeros((1, robot.dof_count)))
    for _ in range(75):
        engine.step(targets + 0.4)
    assert engine.model.nu == 1 and engine.state.read()[0][0, 7:] == pytest.approx(
        [0.4, -0.4], abs=0.1
    )


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_placeholder_limit_is_set_aside_with_a_warning(tmp_path, biped, has_ranges):
    heavy = MJCF.replace('size="0.06"', 'size="0.06" mass="40"')
    derived = [hinge.torque_limit for hinge in read(tmp_path, text=heavy)[0].hinges]
    text = heavy.replace(
        "<joint axis", '<joint actuatorfrcrange="-88 88" axis' if has_ranges else "<joint axis"
    )
    motors = "".join(f'<motor joint="{n}" ctrlrange="-1 1"/>' for n in biped.robot.hinge_names)
    robot, _, _, (warning,) = read(tmp_path, f"<actuator>{motors}</actuator>", text)
    limits = [hinge.torque_limit for hinge in robot.hinges]
    assert limits == ([88] * HINGES if has_ranges else derived)
    assert ("placeholder" if has_ranges else "far too low") in warning


def test_weak_figures_of_the_gains_file_are_kept_and_named(tmp_path):
    gains = 'joints: {"*_knee": {kp: 0.5}, left_ankle: {torque_limit: 0.1, kp: 20}}'
    robot, _, _, (limit, kp) = read(tmp_path, gains=gains)
    assert (robot.hinges[3].kp, robot.hinges[4].torque_limit) == (0.5, 0.1)
    assert "torque_limit of left_ankle is" in limit and "kp of left_knee, right_knee is" in kp


def test_a_gains_files_numbers_are_decimal_and_it_may_share_entries(tmp_path):
    gains = "joints:\n  waist: &a {kp: 0100, kd: 1e0}\n  left_knee: {<<: *a, kd: 3}\ntorso:\n"
    hinges = read(tmp_path, gains=gains)[0].hinges
    assert [(each.kp, each.kd) for each in (hinges[WAIST], hinges[3])] == [(100, 1), (100, 3)]


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("prop", ["", '<body><freejoint/><geom size=".1"/></body>'])
@pytest.mark.parametrize("root", ["", "<freejoint/>"])
def test_a_keyframes_angles_stay_on_their_joints(tmp_path, root, prop, is_first):
    text = MJCF.replace("<freejoint/>", root).replace(
        "<worldbody>", f"<worldbody>{prop * is_first}"
    )
    angles, place = np.linspace(0.1, 0.22, HINGES), [0, 0, 1, 1, 0, 0, 0]
    qpos = [*place * (bool(root) + bool(prop * is_first)), *angles]
    qpos += place * bool(prop * (not is_first))
    key = f'<keyframe><key qpos="{" ".join(map(str, qpos))}"/></keyframe>'
    robot, model, *_ = read(tmp_path, f"<worldbody>{prop * (not is_first)}</worldbody>{key}", text)
    assert robot.robot.default_angles == pytest.approx(angles)
    assert model.key_qpos[0, model.joint("waist").qposadr[0]] == pytest.approx(angles[WAIST])


def test_another_model_of_a_policys_robot_keeps_its_gains(tmp_path):
    gains = """joints: {"*": {kp: 41, kd: 2, torque_limit: 33, armature: .02}, waist: {default: .2}}
hands: [left_arm]"""
    stored = read(tmp_path, gains=gains)[0]
    text = MJCF.replace('name="waist"', 'name="waist" armature=".5"')
    more, gains = f"<actuator>{PLAIN}</actuator>", "joints: {left_hip_x: {kp: 7}}"
    robot, _, judge, _ = read(tmp_path, more, text, gains, stored=stored)
    assert judge.actuator_biasprm[:, 1:3].tolist() == [[-7, -2]] + [[-41, -2]] * (HINGES - 1)
    assert judge.jnt_actfrcrange[1:].tolist() == [[-33, 33]] * HINGES
    assert judge.dof_armature[6:].tolist() == [0.02] * WAIST + [0.5, 0.02, 0.02]
    assert robot.robot.default_angles == stored.robot.default_angles
    assert robot.end_effectors.tolist() == stored.end_effectors.tolist()
    assert re.search(r"kd: the policy \(13\)", " ".join(robot.robot.assumptions))
    swapped = MJCF.replace("left", "?").replace("right", "left").replace("?", "right")
    with pytest.raises(InputError, match="another order"):
        read(tmp_path, text=swapped, stored=stored)
