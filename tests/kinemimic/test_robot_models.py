"""Training and running on models that differ from the plain biped."""

import argparse
import runpy

import mujoco
import numpy as np
import onnxruntime
import pytest

import kinemimic
from env.environment import CharacterEnv
from env.robots.mjcf import of_character
from kinemimic.policy import robot_onnx
from tests.env.robots.test_model_files import SLIDING
from tests.env.robots.test_reader import URDF
from tests.kinemimic import test_robots
from tests.kinemimic.test_robots import EXAMPLE, TINY, run
from tests.robots import as_csv_rows, bowing, write_biped


@pytest.fixture(scope="module")
def run_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sliding")
    model = write_biped(folder, text=SLIDING)
    np.savetxt(folder / "bow.csv", as_csv_rows(bowing(model)), delimiter=",")
    words = ["--character_files", model, "--motion_file", folder / "bow.csv", *TINY]
    assert run(*words, "--output_path", folder / "run", "--max_samples", 1000) == 0
    return folder / "run"


@pytest.fixture(scope="module")
def sliding(run_folder):
    return kinemimic.load_policy(run_folder)


def test_the_exported_graph_knows_slides(run_folder):
    test_robots.test_the_graphs_kinematics_are_the_environments_in_any_state(run_folder)


def test_a_slide_trains_on_mujoco_and_follows_its_clip(sliding):
    env = CharacterEnv(sliding.scene, 1, "test")
    observations = env.reset(start_time=0.0)
    for _ in range(25):
        observations = env.step(sliding.act(observations)).observations
    wanted = env.task.reference.state.pose[0, 17]
    assert sliding.scene.physics.engine == "mujoco" and wanted > 0.1
    assert env.state.pose[0, 17] == pytest.approx(wanted, abs=0.04)


def test_the_example_has_the_policys_gains_on_any_model_of_its_robot(sliding, tmp_path):
    example, scene = runpy.run_path(str(EXAMPLE)), sliding.scene
    session = onnxruntime.InferenceSession(robot_onnx.with_its_clip(scene, sliding.weights))
    meta = session.get_modelmeta().custom_metadata_map
    (tmp_path / "judge.xml").write_text(of_character(scene.character, scene.physics))
    arms = SLIDING.index('<body name="left_arm"'), SLIDING.index('<body name="right_arm"')
    left = SLIDING[slice(*arms)]
    other = SLIDING.replace(left, "").replace("</body>\n</body></w", f"{left}</body></body></w")
    motors = '<actuator><motor joint="waist" ctrlrange="-1 1"/></actuator>'
    ends = []
    for path in (
        tmp_path / "judge.xml",
        write_biped(tmp_path, motors, other.replace("<freejoint/>", "")),
    ):
        model = example["load"](path, meta)
        data = mujoco.MjData(model)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(mujoco, "MjData", lambda _, data=data: data)
            example["perform"](session, model, argparse.Namespace(seconds=0.5, delay=0), 0)
        ends.append([data.joint(name).qpos[0] for name in meta["joint_names"].split(",")])
    assert model.joint("left_shoulder").id > model.joint("right_shoulder").id
    assert ends[1] == pytest.approx(ends[0], abs=0.02) and data.time == pytest.approx(0.5)


def test_the_example_opens_a_urdf(tmp_path):
    write_biped(tmp_path)
    twice = '<mujoco><compiler meshdir="meshes"/></mujoco></robot>'  # as Unitree's name the folder
    (tmp_path / "a.urdf").write_text(URDF.replace("</robot>", twice))
    meta = {
        "joint_names": "hip",
        "joint_stiffness": "7",
        "joint_damping": "2",
        "control_rate": "50",
    }
    model = runpy.run_path(str(EXAMPLE))["load"](tmp_path / "a.urdf", meta)
    assert model.nq == 8 and model.actuator_biasprm[0, :3].tolist() == [0, -7, -2]
    assert model.geom_type[0] == mujoco.mjtGeom.mjGEOM_PLANE


def test_a_passive_hinge_has_no_action(tmp_path):
    motors = "".join(f'<motor joint="{side}_knee"/>' for side in ("left", "right"))
    model = write_biped(tmp_path, f"<actuator>{motors}</actuator>")
    np.savetxt(tmp_path / "bow.csv", as_csv_rows(bowing(model)), delimiter=",")
    words = ["--character_files", model, "--motion_file", tmp_path / "bow.csv", *TINY]
    assert run(*words, "--output_path", tmp_path / "run", "--max_samples", 1000) == 0
    policy = kinemimic.load_policy(tmp_path / "run")
    assert policy.act(CharacterEnv(policy.scene, 1, "test").reset()).shape == (1, 2)
    session = onnxruntime.InferenceSession(robot_onnx.with_its_clip(policy.scene, policy.weights))
    inputs = {"obs": np.zeros((1, 80), np.float32), "time_step": np.float32([[0]])}
    assert session.run(["actions"], inputs)[0].shape == (1, 13)
