"""From a robot's files to its policy in plain MuJoCo, as a user goes."""

import argparse
import json
import pickle
import runpy
import shutil
from dataclasses import replace

import mujoco
import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import kinemimic
from env.character.kinematics import displace, forward
from env.environment import CharacterEnv
from env.math.rotation import to_y_up
from env.robots.motion_writer import tracks
from kinemimic.cli import main
from kinemimic.evaluation import score_rules
from kinemimic.policy import robot_graph, robot_onnx
from kinemimic.policy.loader import read_file
from kinemimic.policy.robot_onnx import OPSET
from learning.models.onnx_graph import Graph
from tests.policies import write_policy
from tests.processes import ROOT, python
from tests.robots import HINGES, as_csv_rows, bowing, write_biped

TINY = ["--batch_size", "512", "--init_samples", "512", "--test_episodes", "2", "--rand_seed", "1"]
EXAMPLE = ROOT / "examples/robot_in_mujoco.py"


def run(*words):
    return main(list(map(str, words)))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("robot")
    model = write_biped(folder)
    np.savetxt(folder / "bow.csv", as_csv_rows(bowing(model)), delimiter=",")
    return ["--character_files", model, "--motion_file", folder / "bow.csv"]


@pytest.fixture
def robot(files):
    return {"character_files": files[1], "motion_file": files[3]}


@pytest.fixture(scope="module")
def trained(files, tmp_path_factory):
    """Its own files are gone: a policy is enough by itself."""
    folder, source = tmp_path_factory.mktemp("run"), tmp_path_factory.mktemp("source")
    shutil.copytree(files[1].parent, source, dirs_exist_ok=True)
    words = ["--character_files", source / "biped.xml", "--motion_file", source / "bow.csv", *TINY]
    assert run(*words, "--output_path", folder, "--max_samples", 2000) == 0
    assert run(*words, "--output_path", folder, "--max_samples", 3000, "--resume", "true") == 0
    shutil.rmtree(source)
    return folder


def test_mujoco_judges_at_50_hz(trained, capsys):
    assert run("eval", "--model_files", trained, "--episodes", 4, "--json") == 0
    result = json.loads(capsys.readouterr().out)
    assert result["engine"] == "mujoco" and result["departures"] == []
    assert 0 < result["joint_error_rad"] < 0.3 and result["from_start"]
    assert kinemimic.load_policy(trained).scene.physics.control_rate == 50


@pytest.mark.parametrize("is_scored", [False, True])
def test_a_loop_travels_on_as_in_the_controller(trained, is_scored):
    scene = kinemimic.load_policy(trained).scene
    scene = replace(scene, clips=(replace(scene.clips[0], loops=True),))
    if is_scored:
        scene = score_rules.apply(scene.with_task(sync_char_root_pos=True))
    env, seconds = CharacterEnv(scene, 1, "test"), scene.clips[0].seconds
    env.reset(start_time=seconds - 0.05)
    env.engine.batch.qpos[0, 0] -= 0.3  # it lags as the cycle ends
    for _ in range(5):
        env.step(np.zeros((1, HINGES)))
    session = onnxruntime.InferenceSession(
        robot_onnx.with_its_clip(scene, kinemimic.load_policy(trained).weights)
    )
    step = round((scene.motions.lead_ins[0] + seconds + 0.05) * 50)
    inputs = {"obs": np.zeros((1, 80), np.float32), "time_step": np.float32([[step]])}
    root = session.run(["body_pos_w"], inputs)[0][0, 0]
    assert env.task.reference.state.pose[0, :3] == pytest.approx(to_y_up(root), abs=0.01)


def test_only_training_has_noise_delay_and_pushes(trained):
    scene = kinemimic.load_policy(trained).scene.on_engine("simd").with_task(start_offset=0)
    spreads = {}
    for mode, strength in ("train", 1), ("train", 0), ("test", 1):
        env = CharacterEnv(scene.with_task(randomization=strength), 32, mode, seed=0)
        first = env.reset(start_time=0.0)
        for _ in range(10):
            step = env.step(np.zeros((32, HINGES)))
        spreads[mode, strength] = first.std(axis=0).max(), step.groups["critic"].std(axis=0).max()
    assert min(spreads.pop(("train", 1))) > 0.1 and np.max(list(spreads.values())) < 1e-4


@pytest.mark.parametrize("layout", ["robot", "tracking", "preview", "general"])
def test_no_action_changes_an_exogenous_number_of_the_true_state(robot, layout):
    keys = {"motion_file": "data/motions/humanoid3d_walk.txt", "observation_layout": layout}
    keys, states = robot if layout == "robot" else keys, []
    for seed in (1, 2):
        env, rng = (
            kinemimic.make_env(2, engine="simd", rand_seed=0, **keys),
            np.random.default_rng(seed),
        )
        env.reset()
        for _ in range(3):
            step = env.step(rng.normal(0, 0.2, (2, env.spec.action_size)))
        states.append(step.groups.get("state", step.observations))
    is_same, spec = (abs(states[0] - states[1]) < 3e-6).all(axis=0), env.spec
    assert len(is_same) == spec.state_size
    assert len(spec.exogenous) > 10 and is_same[list(spec.exogenous)].all()
    assert is_same[spec.endogenous].mean() < 0.1


def test_the_true_state_begins_with_the_observation_without_its_noise(robot):
    for randomization, is_clean in (0, True), (1, False):
        env = kinemimic.make_env(2, engine="simd", randomization=randomization, **robot)
        env.reset()
        step, size = env.step(np.zeros((2, env.spec.action_size))), env.spec.observation_size
        state, critic = step.groups["state"], step.groups["critic"]
        assert np.array_equal(state[:, :size], step.observations) == is_clean
        assert np.array_equal(state[:, size : size + critic.shape[1]], critic)


def test_joints_near_their_limits_cost_reward(trained):
    scene = kinemimic.load_policy(trained).scene.with_task(randomization=0, start_offset=0)
    rewards = []
    for weight in 0, 5:
        env = CharacterEnv(scene.with_task(limit_weight=weight), 1, seed=0)
        env.reset(start_time=0.0)
        rewards.append([env.step(3 * np.eye(HINGES)[[10]]).rewards[0] for _ in range(12)])
    assert rewards[0][0] == rewards[1][0] and rewards[1][-1] < 0.8 * rewards[0][-1]


@pytest.mark.parametrize(
    ("layout", "size"), [("robot", 80), ("robot_no_estimator", 74), ("robot_general", 80)]
)
@pytest.mark.parametrize("loops", [False, True])
def test_the_example_moves_the_robot_as_kinemimic_does(files, layout, size, loops, tmp_path):
    words = [*files, *TINY, "--observation_layout", layout, "--max_samples", 512]
    assert run(*words, "--output_path", tmp_path) == 0
    file = read_file(tmp_path / "agent0_model.pt")
    last = file.weights.layers("actor")[-1][0]
    last[:] = np.random.default_rng(0).normal(0, 0.004, last.shape)  # so that every input tells
    write_policy(tmp_path / "agent0_model.pt", file)
    policy = kinemimic.load_policy(tmp_path)
    assert policy.scene.task.sync_char_root_pos == (layout == "robot_no_estimator")
    assert score_rules.departures(policy.scene) == []
    scene = replace(policy.scene, clips=(replace(policy.scene.clips[0], loops=loops),))
    content = robot_onnx.with_its_clip(scene, policy.weights)
    onnx.checker.check_model(onnx.load_model_from_string(content), full_check=True)
    session, calls = onnxruntime.InferenceSession(content), []
    assert [each.shape for each in session.get_inputs()] == [[1, size], [1, 1]]

    class Spy:
        def __getattr__(self, name):
            return getattr(session, name)

        def run(self, names, inputs):
            calls.append((data.qpos.copy(), data.qvel.copy(), session.run(names, inputs)))
            return calls[-1][2]

    model = mujoco.MjModel.from_xml_string(scene.character.robot.mjcf)
    data, perform = mujoco.MjData(model), runpy.run_path(str(EXAMPLE))["perform"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mujoco, "MjData", lambda _: data)
        perform(Spy(), model, argparse.Namespace(seconds=0.8, delay=0), 0)
    meta = session.get_modelmeta().custom_metadata_map
    default, scale = (
        np.array(meta[k].split(","), float) for k in ("default_joint_pos", "action_scale")
    )

    env, ids = CharacterEnv(scene, 1, "test"), np.arange(1)
    env.reset(start_time=-(lead_in := float(meta["lead_in_seconds"])))
    assert calls[0][0][7:] == pytest.approx(default, abs=0.1) and not calls[0][1].any()  # at rest
    # The example moved the clip onto the robot's chest. Here the robot goes onto the clip instead.
    data.qpos[:], first, chest = calls[1][0], calls[0][2], data.body("chest")
    mujoco.mj_kinematics(model, data)
    row = meta["body_names"].split(",").index("chest")
    turns = Rotation.from_quat([first[4][0, row], chest.xquat], scalar_first=True)
    back = Rotation.from_euler("z", np.subtract(*turns.as_euler("ZYX")[:, 0]))
    data.qpos[:2] = (back.apply(data.qpos[:3] - chest.xpos) + first[3][0, row])[:2]
    data.qpos[3:7] = back.as_quat(scalar_first=True)
    pose = np.hstack([*map(to_y_up, np.split(data.qpos[:7], [3])), data.qpos[7:]])[None]
    env.engine.state.write(ids, pose, np.zeros((1, HINGES + 6)))
    observations = env.task.observe(forward(scene.character, pose), ids)
    assert len(calls) == 41
    for _, _, (actions, *_) in calls[1:]:
        step = env.step(policy.act(observations))
        assert default + scale * actions[0] == pytest.approx(env.engine.batch.ctrl[0], abs=5e-3)
        observations = step.observations

    def frame(step):
        inputs = {"obs": np.zeros((1, size), np.float32), "time_step": np.float32([[step]])}
        return session.run(["joint_pos"], inputs)[0]

    start = round(50 * lead_in)
    assert frame(0)[0] == pytest.approx(default, abs=1e-3)
    assert frame(start + 49)[0] == pytest.approx(scene.clips[0].poses[29, 7:], abs=0.02)
    assert frame(start + 295 + 40) == pytest.approx(frame(start + 40 if loops else 0), abs=1e-5)


def test_the_graphs_kinematics_are_the_environments_in_any_state(trained):
    scene, rng = kinemimic.load_policy(trained).scene, np.random.default_rng(0)
    layout = "joint_errors+joint_velocities+sensed_errors+estimated_errors"
    task = CharacterEnv(scene.with_task(observation_layout=layout), 1, "test").task
    character, reference = scene.character, task.reference
    reference.restart(np.arange(1), np.zeros(1, int), np.array([0.5]), np.zeros(1))
    wanted, torso, graph = reference.state, character.robot.torso, Graph("errors")
    pose = displace(character, wanted.pose, rng.normal(0, 0.3, (1, character.dof_count)))
    state = forward(character, pose, rng.normal(size=(1, character.dof_count)))
    own, other = (tracks(character, each, (0, torso)) for each in (state, wanted))
    root, anchor = Rotation.from_quat(own["body_quat_w"][0], scalar_first=True).as_matrix()
    goal = Rotation.from_quat(other["body_quat_w"][0, 1], scalar_first=True).as_matrix()
    terms = {
        "command": np.r_[other["joint_pos"][0], other["joint_vel"][0]],
        "joint_pos": pose[0, 7:] - np.round(character.default_angles, 3),
        "motion_anchor_pos_b": anchor.T @ (other["body_pos_w"] - own["body_pos_w"])[0, 1],
        "motion_anchor_ori_b": (anchor.T @ goal)[:, :2].ravel(),
        "base_lin_vel": root.T @ own["body_lin_vel_w"][0, 0],
        "base_ang_vel": root.T @ own["body_ang_vel_w"][0, 0],
        "joint_vel": own["joint_vel"][0],
    }
    frame = graph.lift(0)
    flows = {name: graph.lift(values) for name, values in terms.items()}
    found = robot_graph.on_a_clip(character, flows, wanted, frame)
    graph.output("errors", found, "n")
    content = graph.sealed({}, OPSET)
    expected = task.observe(state, np.arange(1))[0]
    assert onnxruntime.InferenceSession(content).run(None, {})[0] == pytest.approx(
        expected, abs=1e-5
    )


def test_exports_and_the_example_as_commands(trained, tmp_path, capsys):
    for name in "a.onnx", "a.xml", "a.csv", "a.npz", "a.glb":
        keys = ["--fps", 25, "--seconds", 1] * (name[2:] in ("csv", "npz"))
        keys += ["--hardware", "false"] * (name == "a.onnx")
        status = run("export", "--model_files", trained, "--out", tmp_path / name, *keys)
        assert status == ("the character fell" in capsys.readouterr().err)
    assert np.loadtxt(tmp_path / "a.csv", delimiter=",").shape == (26, 7 + HINGES)
    assert np.load(tmp_path / "a.npz")["fps"] == [25]
    result = python(
        EXAMPLE, tmp_path / "a.onnx", tmp_path / "a.xml", "--friction", "0", "--mass", 9
    )
    assert "Stayed up in 0 of 1" in result.stdout
    assert "import kinemimic" not in (text := EXAMPLE.read_text()) and text.count("\n") < 160
    assert run("eval", "--model_files", tmp_path / "a.onnx") == 2
    assert "give the .pt policy" in capsys.readouterr().err


def test_a_recording_shows_the_robots_meshes(trained, tmp_path):
    words = ["--model_files", trained, "--seconds", 0.1, "--record", tmp_path / "a.gif"]
    assert run("play", *words) == 0
    picture = np.array(Image.open(tmp_path / "a.gif").convert("RGB")).astype(int)
    is_grey = (np.ptp(picture, axis=2) < 6) & (picture.max(axis=2) < 140)
    assert 0.02 < is_grey.mean() < 0.3


def test_inspect_says_what_was_assumed(files, capsys):
    assert run("inspect", files[1], "--json") == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["feet"] == ["left_foot", "right_foot"] and len(facts["joints"]) == HINGES
    assert any("no floor" in line for line in facts["assumed"])
    assert run("inspect", files[3], *files[:2], "--motion_fps", 59, "--json") == 0
    assert json.loads(capsys.readouterr().out)["seconds"] == 1


def test_what_cannot_be_done_exits_2(files, tmp_path, capsys, monkeypatch):
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"frames": argparse.Namespace()}))
    walk = "data/motions/humanoid3d_walk.txt"
    for words, cause in [
        ([*files, "--engine", "pybullet"], "does not run robots"),
        ([*files[:3], tmp_path / "a.pkl"], "argparse.Namespace"),
        ([*files[:3], walk], "another character"),
        (files[2:], "--character_files ROBOT.xml"),
        (["--motion_file", walk, "--scene", "imitate_robot"], "needs MJCF or URDF"),
        (["export", "--motion_file", walk, "--out", tmp_path / "a.csv"], "only a robot's"),
    ]:
        assert run(*words, *["--dry_run", "true"] * (words[0] != "export")) == 2
        assert cause in capsys.readouterr().err
