"""What release 06a680c wrote opens whole. The expected values are that release's own outputs.

Its runs were brought to their phases by lowering the schedule's thresholds, and stopped there by
SIGTERM. `resumed.json` has the two rows that it then logged on resuming each.
"""

import json
import shutil
import signal
from contextlib import closing
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import yaml
from numpy.testing import assert_allclose

import kinemimic
from kinemimic.training.progress import Progress

STORED = Path(__file__).resolve().parents[1] / "stored/version_2"
OUTPUTS = json.loads((STORED / "policies/outputs.json").read_text())
RESUMED = json.loads((STORED / "runs/resumed.json").read_text())
MEANINGS = json.loads((STORED / "agents/meanings.json").read_text())
ROBOT = {
    "character_files": "biped/biped.xml",
    "char_ctrl_files": "biped/gains.yaml",
    "motion_file": "biped/bow.csv",
}


def config(folder):
    return yaml.safe_load(Path(folder, "config.yaml").read_text())


@pytest.mark.parametrize(
    "file", [*(f"{name}.pt" for name in OUTPUTS), "tracking.onnx", "general.onnx"]
)
def test_a_policy_of_each_layout_moves_and_is_rewarded_as_it_was(file):
    path = STORED / "policies" / file
    policy, recorded, rewards = kinemimic.load_policy(path), OUTPUTS[path.stem]["test"], []
    with closing(kinemimic.make_env(mode="test", model_files=path, rand_seed=0)) as env:
        observations = env.reset(start_time=0.1)
        for _ in range(3):
            step = env.step(actions := policy.act(observations))
            observations = step.observations
            rewards.append(step.rewards[0])
    assert_allclose(env.state.pose[0], recorded["pose"], atol=1e-3)
    assert_allclose(actions[0], recorded["action"], atol=1e-3)
    assert_allclose(rewards, recorded["rewards"], atol=1e-3)


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_copy_in_todays_format_has_the_same_scene(cli, name):
    cli("export", model_files=STORED / f"policies/{name}.pt", out="copy.pt")
    old, new = (
        kinemimic.load_policy(each).scene for each in (STORED / f"policies/{name}.pt", "copy.pt")
    )
    for part in ("character", "physics", "episode", "task"):
        assert getattr(new, part) == getattr(old, part)


def test_a_robot_exports_the_graph_and_the_metadata_that_it_did(cli):
    cli("export", model_files=STORED / "policies/robot.pt", out="robot.onnx", hardware=False)
    then, now = map(onnxruntime.InferenceSession, (STORED / "policies/robot.onnx", "robot.onnx"))
    old, new = (each.get_modelmeta().custom_metadata_map for each in (then, now))
    assert {key: new[key] for key in old if "sha256" not in key}.items() <= old.items()
    inputs = {
        "obs": np.random.default_rng(0).normal(0, 0.2, then.get_inputs()[0].shape).astype("f4"),
        "time_step": np.full((1, 1), 7, "f4"),
    }
    for ours, theirs in zip(now.run(None, inputs), then.run(None, inputs), strict=True):
        assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("phase", RESUMED)
def test_a_run_resumes_in_its_phase(monkeypatch, phase):
    def stop_at_the_second_row(_, row, progress):
        if row["Samples"] >= RESUMED[phase]["Samples"][1]:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(Progress, "show", stop_at_the_second_row)
    shutil.copytree(STORED / "runs" / phase, "run")
    shutil.copytree(STORED / "biped", "biped")
    keys = ROBOT if phase == "robot" else {}  # as a scheduler would repeat its command
    assert kinemimic.train(output_path="run", resume=True, **keys).ending == "SIGTERM"
    then = config(STORED / "runs" / phase) | {"resume": True, "output_path": "run"}
    del then["level_advantages"]
    assert config("run").items() >= then.items()
    log = np.genfromtxt("run/agent0_log.txt", names=True)
    rows = log[np.isin(log["Samples"], RESUMED[phase]["Samples"])]
    for column, values in RESUMED[phase].items():
        if column != "Train_Reward":  # which test_training_as_it_was.py has, over more episodes
            assert_allclose(rows[column], values, rtol=0.02, err_msg=column)
    assert (rows["Hardening"] == (phase == "hardening")).all()


@pytest.mark.parametrize("name", MEANINGS)
def test_an_agent_file_means_what_it_did_whatever_the_clips(name):
    from kinemimic.config.runs import make_setup
    from tests.configs import from_keys

    keys = {
        "agent_files": STORED / f"agents/{name}.yaml",
        "motion_file": "data/datasets/humanoid3d_skills.txt",
        "scene": "imitate_amp" if "amp" in name else "imitate",
    }
    agent = make_setup(from_keys(keys)).agent.model_dump(mode="json")
    then = {key: value for key, value in MEANINGS[name].items() if key != "level_advantages"}
    assert {key: agent[key] for key in then} == then


def test_a_gains_file_gives_the_gains_that_it_did(cli):
    keys = {"char_ctrl_files": STORED / ROBOT["char_ctrl_files"]}
    joints = cli("inspect", STORED / ROBOT["character_files"], **keys)["joints"]
    stored = kinemimic.load_policy(STORED / "policies/robot.pt").scene.character.hinges
    for now, then in zip(joints, stored, strict=True):
        for key in ("kp", "kd", "torque_limit", "armature"):
            assert now[key] == pytest.approx(getattr(then, key))


def test_a_clip_goes_back_onto_its_take_by_its_source_record(cli):
    take = STORED / "take"
    keys = {"character_files": take / "character.txt", "rig": take / "take.bvh"}
    cli("export", motion_file=take / "clip.txt", out="again.bvh", **keys)
    now, then = (
        np.loadtxt(Path(each).read_text().split("Frame Time")[1].splitlines()[1:])
        for each in ("again.bvh", take / "on_rig.bvh")
    )
    assert_allclose(now, then, atol=1e-2)
