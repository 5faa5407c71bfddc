"""A robot's policy with other files than its own: another model, clip or frame rate."""

import pickle
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import kinemimic
from env.robots.clips import read_robot_clip
from tests import robots

pytestmark = pytest.mark.usefixtures("unplotted")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """On two clips at 50 frames a second, with gains of its own at the knees."""
    folder = tmp_path_factory.mktemp("robot")
    model = robots.write_biped(folder)
    (folder / "clips").mkdir()
    for name, frames in ("clips/short", 26), ("clips/long", 51), ("other", 41):
        rows = robots.as_csv_rows(robots.bowing(model, frames))
        np.savetxt(folder / f"{name}.csv", rows, delimiter=",")
    (folder / "gains.yaml").write_text('joints: {"*_knee": {kp: 77, kd: 3}}')
    keys = {"character_files": model, "char_ctrl_files": folder / "gains.yaml", "motion_fps": 50}
    keys |= {"max_samples": 1, "test_episodes": 1, "change_seconds": "none"}
    kinemimic.train(motion_file=folder / "clips", output_path=folder / "run", **keys)
    return folder


@pytest.fixture
def run(trained, monkeypatch, run_line):
    monkeypatch.chdir(trained)
    return run_line


def test_a_policy_keeps_its_gains_on_another_model_of_its_robot(trained):
    heavier = robots.MJCF.replace('size="0.06"', 'size="0.09"')
    (trained / "heavier").mkdir()
    model = robots.write_biped(trained / "heavier", text=heavier)
    own, other = (
        kinemimic.load_policy(trained / "run", character_files=each).scene.character
        for each in (None, model)
    )
    assert other.links["mass"].sum() > own.links["mass"].sum() + 2
    for key in ("kp", "kd", "torque_limit"):
        assert [getattr(j, key) for j in other.hinges] == [getattr(j, key) for j in own.hinges]
    assert 77 in [joint.kp for joint in other.hinges]


def test_its_own_file_is_read_at_the_rate_that_it_was_trained_with(trained):
    for name, seconds in ("clips/long", 1.0), ("other", 40 / 30):
        scene = kinemimic.load_policy(trained / "run", motion_file=trained / f"{name}.csv").scene
        assert scene.clips[0].seconds == pytest.approx(seconds)


@pytest.mark.parametrize(("sees", "inputs"), [("true", 1), ("false", 2)])
def test_a_policy_for_a_slope_suits_the_controller_only_if_it_is_blind(run, sees, inputs):
    keys = f"--motion_file other.csv --ground_slope 5 --observe_ground {sees} --test_episodes 1"
    model = f"--character_files {next(Path().glob('*.xml'))}"
    assert run(f"train {model} {keys} --max_samples 1 --output_path {sees}")[0] == 0
    status, _, err = run(f"export --model_files {sees} --out {sees}.onnx --hardware false")
    session = onnxruntime.InferenceSession(f"{sees}.onnx")
    assert (status, len(session.get_inputs())) == (0, inputs)
    assert ("controller cannot run" in err) == (sees == "true")


def test_a_controllers_file_holds_only_a_clip_that_was_trained(run):
    line = "export --model_files run --out a.onnx --hardware false"
    assert "name it as --motion_file" in run(line)[2]
    status, _, _ = run(f"{line} --motion_file clips/long.csv")
    metadata = {each.key: each.value for each in onnx.load("a.onnx").metadata_props}
    assert (status, metadata["run_path"]) == (0, "long")
    assert float(metadata["clip_seconds"]) == pytest.approx(1 + 2 * 1.7, abs=0.05)  # with its leads
    assert run(f"{line} --motion_file clips/long.csv --end 0.3")[0] == 2
    status, _, err = run(f"{line} --motion_file other.csv")
    assert status == 2 and "not trained on other" in err


def test_no_file_is_written_that_fails_a_check_for_hardware(run):
    line = "export --model_files run --motion_file clips/short.csv --out unfit.onnx"
    status, result, err = run(f"{line} --character_files biped.xml --control_rate 25")
    failed = {each["check"] for each in result["hardware"] if not each["passed"]}
    assert status == 1 and not Path("unfit.onnx").exists()
    assert failed >= {"guessed_figures", "control_rate"}
    assert all(f"FAIL  {name}" in err for name in failed) and "--hardware false" in err


@pytest.mark.parametrize("clock", [{"dt": 1 / 60}, {"time": np.arange(40) / 60}, {"framerate": 60}])
@pytest.mark.parametrize("kind", ["npz", "pkl"])
def test_names_and_a_rate_are_found_under_other_keys(trained, kind, clock):
    character = kinemimic.load_policy(trained / "run").scene.character
    qpos, order = robots.bowing(trained / "biped.xml", 40), [*range(11), 12, 11]  # the arms
    names = [character.robot.hinge_names[index] for index in order]
    arrays = {"qpos": np.hstack([qpos[:, :7], qpos[:, 7:][:, order]]), **clock}
    if kind == "npz":
        np.savez(trained / "named.npz", motor_order=names, **arrays)
    else:
        (trained / "named.pkl").write_bytes(pickle.dumps(arrays | {"meta": {"joints": names}}))
    clip = read_robot_clip(trained / f"named.{kind}", character)
    assert clip.seconds == pytest.approx(39 / 60)
    np.testing.assert_allclose(clip.poses[:, 7:], qpos[:, 7:], atol=1e-6)


def test_an_exported_csv_comes_back_at_its_own_speed(run):
    written = run("export --model_files run --out a.csv")[1]
    read = run("inspect a.csv --character_files biped.xml")[1]
    assert read["seconds"] == pytest.approx(written["seconds"]) == 1.0
