"""The shipped G1: its motors, its general policy's two files, and the report for hardware."""

import runpy
import sys
from dataclasses import replace

import mujoco
import numpy as np
import onnxruntime
import pytest
from PIL import Image

import kinemimic
from env.character.kinematics import displace, forward
from env.environment import CharacterEnv
from env.math import rotation
from env.motion.clips import Clip
from env.robots.motion_writer import tracks, write_csv
from env.robots.reader import read_robot
from kinemimic.config import resources
from kinemimic.config.runs import make_setup
from kinemimic.evaluation import hardware
from kinemimic.evaluation.controller import Controller, Hazard
from kinemimic.policy import robot_onnx
from tests.configs import from_keys
from tests.processes import ROOT, python
from tests.robots import write_biped

GENERAL, MOTORS = "data/policies/g1_general.pt", resources.find("data/robots/unitree_g1.yaml")
STREAM = ROOT / "examples/stream_to_robot.py"


@pytest.fixture(scope="module")
def general():
    return kinemimic.load_policy(GENERAL)


@pytest.fixture(scope="module")
def files(general, tmp_path_factory):
    """The policy's own robot and clip, and its file for a stream."""
    folder, scene = tmp_path_factory.mktemp("g1"), general.scene
    (folder / "g1.xml").write_text(scene.character.robot.mjcf)
    (folder / "general.onnx").write_bytes(robot_onnx.for_a_stream(scene, general.weights))
    write_csv(folder / "walk.csv", replace(scene.clips[0], poses=scene.clips[0].poses[::2]))
    return folder


def test_the_policy_and_its_file_for_a_stream_are_small(general, files):
    assert max(general.path.stat().st_size, (files / "general.onnx").stat().st_size) < 5e6


def test_the_motors_are_those_of_unitrees_urdf_and_beyondmimics_rule(corpus):
    urdf = corpus / "robots/g1/g1_29dof_rev_1_0.urdf"
    stated, ours = read_robot(urdf), read_robot(corpus / "robots/g1/g1.xml", shipped=[MOTORS])
    assert not ours.guesses and stated.hinge_names == ours.hinge_names
    for own, theirs in zip(ours.hinges, stated.hinges, strict=True):
        assert (own.torque_limit, own.speed_limit) == (theirs.torque_limit, theirs.speed_limit)
        rule = own.armature * (20 * np.pi) ** 2, 4 * own.armature * 20 * np.pi
        assert (own.kp, own.kd) == pytest.approx(rule, rel=1e-3)


def test_only_the_g1_gets_its_motors_and_a_gains_file_still_wins(files, tmp_path, run_line):
    spec = mujoco.MjSpec.from_file(str(files / "g1.xml"))
    for actuator in spec.actuators:
        actuator.set_to_position(7, 1)
    (tmp_path / "g1.xml").write_text(spec.to_xml())
    spec.body("torso_link").mass += 20  # another maker's robot, with the same names
    (tmp_path / "heavy.xml").write_text(spec.to_xml())
    (tmp_path / "gains.yaml").write_text('joints: {"left_knee*": {kp: 150}}')

    _, facts, err = run_line(f"inspect {tmp_path}/g1.xml --char_ctrl_files {tmp_path}/gains.yaml")
    assert "is a Unitree G1" in err
    assert [facts["joints"][knee]["kp"] for knee in (3, 9)] == pytest.approx([150, 99.098])
    for other in tmp_path / "heavy.xml", write_biped(tmp_path):
        _, facts, err = run_line(f"inspect {other}")
        assert "Unitree" not in err and 99.098 not in [each["kp"] for each in facts["joints"]]


@pytest.mark.parametrize(
    ("keys", "is_warm"),
    [("", True), ("--noise_start 0.1", True), ("--preset robot", False),
     ("--algorithm ppo", False), ("--observation_layout robot_no_estimator", False)],
)  # fmt: skip
def test_a_g1_starts_from_the_general_policy_unless_a_key_differs(files, run_line, keys, is_warm):
    line = f"train --character_files {files}/g1.xml --motion_file {files}/walk.csv --dry_run true"
    status, _, err = run_line(f"{line} {keys}")
    assert status == 0 and ("starts from" in err) == ("robot_finetune" in err) == is_warm


def test_a_start_from_the_general_policy_keeps_the_models_own_gravity(files, tmp_path):
    spec = mujoco.MjSpec.from_file(str(files / "g1.xml"))
    spec.option.gravity = 0, 0, -9
    (tmp_path / "g1.xml").write_text(spec.to_xml())
    keys = {"character_files": tmp_path / "g1.xml", "motion_file": files / "walk.csv"}
    setup = make_setup(from_keys(keys))
    assert setup.is_warm_start and setup.scene.physics.gravity == pytest.approx((0, -9, 0))
    assert setup.scene.has_leads and not robot_onnx.tracks_any(setup.scene)


def test_the_streams_graph_acts_as_the_policy_does_in_any_state(general, files):
    scene, rng, ids = general.scene, np.random.default_rng(0), np.arange(1)
    character, times = scene.character, np.arange(0, 3.5, 0.02)
    poses = scene.motions.sample(np.zeros(len(times), int), times)[0]
    scene = replace(scene, clips=(Clip("at 50 Hz", np.full(len(times), 0.02), poses, False),))
    task, session = (
        CharacterEnv(scene, 1, "test").task,
        onnxruntime.InferenceSession(files / "general.onnx"),
    )
    meta = session.get_modelmeta().custom_metadata_map
    default, scale = (
        np.array(meta[k].split(","), float) for k in ("default_joint_pos", "action_scale")
    )
    for time in 1.0, 2.0, 2.5:
        task.reference.restart(ids, 0 * ids, np.array([time]), rng.uniform(-3, 3, 1))
        ahead = np.vstack([task.reference.at(ids, 0.02 * n).pose for n in range(22)])
        qpos = np.hstack(
            [*map(rotation.to_z_up, np.split(ahead[:, :7], [3], axis=1)), ahead[:, 7:]]
        )
        qpos[:, 3:7] *= rng.choice((-1, 1), (22, 1))  # a stream may flip a quaternion's sign
        noise = rng.normal(0, 0.1, (2, 1, character.dof_count))
        state = forward(character, displace(character, ahead[:1], noise[0]), 5 * noise[1])
        targets = task.targets(general.act(task.observe(state, ids)))[0, 7:]
        own = {name: each[0] for name, each in tracks(character, state, (0,)).items()}
        turn = own["body_quat_w"][0].astype(float)
        seen = [own["body_pos_w"][0], turn]
        seen += [rotation.unrotate(turn, own[f"body_{kind}_vel_w"][0]) for kind in ("lin", "ang")]
        seen += [own["joint_pos"] - default, own["joint_vel"], (targets + 0.1 - default) / scale]
        inputs = {"obs": np.float32([np.hstack(seen)]), "reference": np.float32([qpos])}
        assert default + scale * session.run(None, inputs)[0][0] == pytest.approx(targets, abs=1e-3)


def test_the_report_passes_the_general_policy_on_its_clip(tmp_path, monkeypatch, run_line):
    monkeypatch.chdir(tmp_path)
    status, report, _ = run_line(f"eval --model_files {GENERAL} --hardware true --episodes 1")
    assert status == 0 and len(report["hardware"]) == 21 and len(report["joints"]) == 29
    assert all(each.keys() >= {"check", "value", "limit", "passed"} for each in report["hardware"])
    assert Image.open("hardware.png").size[0] > 1000
    status, score, _ = run_line(f"eval --model_files {GENERAL} --episodes 1")
    assert score["from_stance"]["survival_rate"] == score["standing_rate"] == 1
    assert 0 < score["hold_drift_cm"] < 10


def test_the_report_fails_a_robot_that_cannot_stand(general):
    heavy = general.scene.physics.model_copy(update={"gravity": (0.0, -60.0, 0.0)})
    report = hardware.check(replace(general.scene, physics=heavy), general.weights, 1)
    failed = {each.check for each in report.checks if not each.passed}
    assert failed >= {"from_stance", "hold_drift_cm", "peak_torque", "foot_force", "delay"}


def test_the_feet_of_a_robot_that_stands_bear_its_weight_and_a_hazard_can_fell_it(general):
    controller = Controller(general.scene, general.weights)
    (plain,) = controller.play(1, 0)
    forces = plain.tracks["forces"][-100:].reshape(100, 3, 3).mean(axis=0)
    assert abs(forces[:2, 2].sum()) == pytest.approx(33.3 * 9.81, rel=0.02) and not forces[2].any()
    for hazard in Hazard(delay=0.3), Hazard(mass=5), Hazard(friction=0.01):
        assert not controller.play(1, 0, hazard)[0].has_finished


@pytest.mark.parametrize("fault", [None, "nan", "jump", "text"])
def test_the_stream_example_changes_clips_and_holds_its_stance_at_a_fault(files, tmp_path, fault):
    rows = np.loadtxt(files / "walk.csv", delimiter=",")
    rows[80:, 0] += 2 * (fault == "jump")
    rows[80, 9] += np.nan if fault == "nan" else 0
    np.savetxt(tmp_path / "a.csv", rows, delimiter=",", footer="end" * (fault == "text"))
    result = python(
        STREAM, files / "general.onnx", files / "g1.xml", tmp_path / "a.csv", files / "walk.csv"
    )
    assert result.returncode == 0 and ("Holding the stance" in result.stderr) == bool(fault)
    seconds = float(result.stdout.split()[3])
    assert seconds == pytest.approx(5 + {None: 7.2, "text": 3.6}.get(fault, 2.65), abs=0.15)


def test_the_stream_example_is_short_and_resamples_evenly(monkeypatch):
    assert STREAM.read_text().count("\n") < 100
    monkeypatch.setattr(sys, "path", [str(STREAM.parent), *sys.path])
    lines = [f"{n / 30},0,1,0,0,0,{(-1) ** n},0.5\n" for n in range(31)]
    poses = np.array([*runpy.run_path(str(STREAM))["resampled"](lines, 8, 30, 50)])
    assert poses[:50] == pytest.approx(
        np.array([[n / 50, 0, 1, 1, 0, 0, 0, 0.5] for n in range(50)])
    )
