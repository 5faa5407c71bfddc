"""`export`, `inspect` and `eval`, as a user runs them."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pygltflib
import pytest
import torch

from env.environment import CharacterEnv
from env.formats.motion_file import read_clip, write_clip
from env.scene import Scene
from env.settings import EpisodeSettings
from env.tasks import make_task
from env.tasks.tracking import TrackingSettings
from kinemimic.cli import main
from kinemimic.config import resources
from kinemimic.config.policies import load_policy
from learning.models.policy_file import PolicyFile
from learning.networks.model import Model
from learning.settings import AgentSettings
from tests.configs import from_keys
from tests.policies import write_policy

WALK = "data/motions/humanoid3d_walk.txt"


@pytest.fixture(scope="module")
def scene(humanoid, stock_clip):
    falls = EpisodeSettings(fall_contact_bodies=[b for b in range(15) if b not in (5, 11)])
    return Scene(humanoid, (stock_clip("walk"),), episode=falls, task=TrackingSettings())


@pytest.fixture
def run(scene, tmp_path, monkeypatch, run_line):
    """In a folder with `p.pt`."""
    monkeypatch.chdir(tmp_path)
    agent = AgentSettings(actor_layers=(16,), critic_layers=(16,), actor_output_scale=0.1)
    model = Model.untrained(make_task(scene, 1, "test").spec, agent, seed=0)
    write_policy(tmp_path / "p.pt", PolicyFile(model.weights(), scene.to_dict()))
    return run_line


def edit_metadata(path, change):
    model = onnx.load(path)
    entries = {each.key: each.value for each in model.metadata_props} | change
    del entries["kinemimic.sha256"]
    onnx.helper.set_model_props(model, {k: v for k, v in entries.items() if v is not None})
    onnx.save(model, path)


def test_the_onnx_file_alone_scores_as_the_original(run, tmp_path):
    assert run("export --model_files p.pt --out p.ONNX")[0] == 0
    _, original, _ = run("eval --model_files p.pt --episodes 2")
    (tmp_path / "p.pt").unlink()
    assert [each.name for each in tmp_path.iterdir()] == ["p.ONNX"]
    _, exported, _ = run("eval --model_files p.ONNX --episodes 2")
    assert exported["normalized_return"] == pytest.approx(original["normalized_return"], rel=0.02)
    assert exported["normalized_return"] > 0


@pytest.mark.parametrize(("name", "version"), [("p.pt", 3), ("p.onnx", 3)])
def test_inspect_describes_a_policy(run, name, version):
    run("export --model_files p.pt --out p.onnx")
    status, report, _ = run(f"inspect {name} --deterministic --motion_file {WALK}")
    assert (status, report["version"], report["problems"]) == (0, version, [])
    keys = "memory_size", "visual_inputs", "continuous_action_size", "discrete_action_size"
    assert [report[key] for key in keys] == [0, 0, 28, 0]
    assert report["outputs"]["critic_value"] == {"type": "float32", "shape": ["batch", 1]}


@pytest.mark.parametrize("name", ["p.pt", "p.onnx"])
def test_a_model_for_another_character_fails_inspect_and_every_use(run, tmp_path, name):
    run("export --model_files p.pt --out p.onnx")
    character = json.loads(resources.find("data/characters/humanoid3d.txt").read_text())
    character["Skeleton"]["Joints"][2]["Type"] = "fixed"
    (tmp_path / "stiff.txt").write_text(json.dumps(character))
    status, report, _ = run(f"inspect {name} --character_files stiff.txt")
    assert status == 1
    assert "another character (the joint neck differs" in report["problems"][0]
    for command in ("eval", "export --out x.bvh", "train --dry_run true", "play --record x.gif"):
        status, _, error = run(f"{command} --model_files {name} --character_files stiff.txt")
        assert status == 2
        assert name in error
        assert "it is for another character" in error


def test_another_trainers_onnx_runs_only_in_an_environment_that_is_named(run):
    run("export --model_files p.pt --out p.onnx")
    edit_metadata("p.onnx", {"kinemimic.version": None, "kinemimic.scene": None})
    assert run("inspect p.onnx")[0] == 0
    status, _, error = run("eval --model_files p.onnx")
    assert (status, "--arg_file" in error) == (2, True)
    assert run(f"eval --model_files p.onnx --motion_file {WALK} --episodes 1")[0] == 0


def test_inspect_and_eval_list_the_same_failures(run, corpus):
    path = corpus / "onnx/hybrid0vis8vec_2c_2_3d_v2_0.onnx"
    status, report, _ = run(f"inspect {path} --motion_file {WALK}")
    assert status == 1
    assert "error: its action size is 2, the environment's 28" in report["problems"]
    status, _, error = run(f"eval --model_files {path} --motion_file {WALK}")
    assert status == 2
    assert all(each.removeprefix("error: ") in error for each in report["problems"])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"kinemimic.version": "3"}, "upgrade Kinemimic"),
        ({"kinemimic.scene": "{"}, "metadata cannot be read"),
        ({"kinemimic.scene": "{}"}, "scene cannot be read"),
    ],
)
def test_bad_metadata(run, change, words):
    run("export --model_files p.pt --out p.onnx")
    edit_metadata("p.onnx", change)
    status, _, error = run("eval --model_files p.onnx")
    assert (status, words in error) == (2, True)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda file: file["weights"]["actor.0.weight"].fill_(torch.nan),
        lambda file: file["weights"]["action_norm.scale"].zero_(),
        lambda file: file["scene"]["character"]["joints"][3].update(parent=99),
        lambda file: file["scene"]["clips"][0].update(durations=torch.ones(2)),
        lambda file: file["scene"]["clips"][0].update(poses=torch.ones(2)),
        lambda file: file["scene"].update(clips=[]),
    ],
)
def test_a_policy_with_impossible_contents_is_refused(run, spoil):
    content = torch.load("p.pt")
    spoil(content)
    torch.save(content, "p.pt")
    status, _, error = run("eval --model_files p.pt")
    assert (status, "p.pt: damaged" in error) == (2, True)


def test_simulated_motion_has_a_frame_per_step_and_tells_of_a_fall(run, scene, humanoid, tmp_path):
    status, report, error = run("export --model_files p.pt --out sim.txt --seconds 4")
    clip = read_clip(tmp_path / "sim.txt", humanoid)
    assert (status, len(clip.poses), clip.loops) == (1, 121, False)
    assert clip.seconds == pytest.approx(4)
    policy = load_policy(from_keys({"model_files": "p.pt"}))
    env = CharacterEnv(scene, 1, "test")
    observations, steps = env.reset(start_time=0.0), 1
    while not (step := env.step(policy.act(observations))).done[0]:
        np.testing.assert_allclose(clip.poses[steps], env.state.pose[0], atol=1e-5)
        observations, steps = step.observations, steps + 1
    env.close()
    assert report["fell_at"] == pytest.approx(steps / 30)
    assert f"fell after {steps / 30:.2f} s" in error

    _, report, error = run("export --model_files p.pt --out sim.glb --seconds 0.2")
    gltf = pygltflib.GLTF2.load("sim.glb")
    assert gltf.accessors[gltf.animations[0].samplers[0].input].count == 7
    assert (report["fell_at"], error) == (None, "")


def test_a_clip_is_exported_whole_or_repeated(run, scene, humanoid, tmp_path):
    walk = scene.clips[0]
    assert run(f"export --motion_file {WALK} --out walk.bvh")[0] == 0
    assert f"Frames: {len(walk.poses)}\n" in (tmp_path / "walk.bvh").read_text()
    run(f"export --motion_file {WALK} --out twice.txt --seconds {2 * walk.seconds}")
    twice, cycle = read_clip(tmp_path / "twice.txt", humanoid), len(walk.poses) - 1
    assert len(twice.poses) == 2 * cycle + 1
    expected = walk.poses[5, :3] + (walk.poses[-1, :3] - walk.poses[0, :3]) * [1, 0, 1]
    np.testing.assert_allclose(twice.poses[cycle + 5, :3], expected, atol=1e-4)


def test_inspect_checks_a_clip(run, scene, tmp_path):
    walk = scene.clips[0]
    status, report, _ = run(f"inspect {WALK}")
    assert (status, report["frames"], report["loop"], report["problems"]) == (0, 39, "wrap", [])
    assert report["seconds"] == pytest.approx(1.267, abs=1e-3)
    assert report["ground_contacts"] == ["right_ankle", "left_ankle"]
    for column, shift, expected in ((1, -0.1, (0, "warning")), (0, 2.0, (1, "error"))):
        poses = walk.poses.copy()
        poses[20:, column] += shift
        write_clip(tmp_path / "bad.txt", replace(walk, poses=poses))
        status, report, _ = run("inspect bad.txt")
        assert (status, report["problems"][0].split(":")[0]) == expected


def test_names_from_a_file_cannot_steer_the_terminal(run, capsys):
    run("export --model_files p.pt --out p.onnx")
    edit_metadata("p.onnx", {})
    model = onnx.load("p.onnx")
    model.graph.output[0].name = "\x1b[2J"
    onnx.save(model, "p.onnx")
    assert main(["inspect", "p.onnx"]) == 1
    text = capsys.readouterr().out
    assert "\\x1b[2J" in text
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("export --model_files p.pt", "--out must name"),
        ("export --model_files p.pt --out x.fbx", "--out must name"),
        ("export --out x.bvh", "--model_files or --motion_file"),
        ("export --motion_file clip.txt --out x.onnx", "--model_files is required"),
        ("export --motion_file clip.txt --out ./clip.txt", "would be overwritten"),
        ("export --motion_file set.txt --out x.bvh", "dataset of 2 clips"),
        ("export --model_files p.pt --out x.bvh --seconds 1e9", "limit"),
        ("export --model_files p.pt --out x.bvh --seconds 0", "--seconds"),
        ("inspect", "one model or clip"),
        ("inspect nothing.pt", "no such file"),
        ("inspect junk.onnx", "not an ONNX model"),
        ("inspect junk.pt", "not a Kinemimic policy"),
        ("inspect junk.bvh", "this is not a BVH file"),
        ("eval --model_files .", "agent0_model.pt"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(run, scene, tmp_path, line, words):
    write_clip(tmp_path / "clip.txt", scene.clips[0])
    (tmp_path / "set.txt").write_text(json.dumps({"Motions": [{"File": "clip.txt"}] * 2}))
    for suffix in ("onnx", "pt", "bvh"):
        (tmp_path / f"junk.{suffix}").write_text("junk")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, report, error = run(line)
    assert (status, report, error.count("\n")) == (2, None, 1)
    assert words in error
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
