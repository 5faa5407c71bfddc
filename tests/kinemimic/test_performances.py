"""Whole performances: a new run's settings, `eval`'s figures, sequences, shoves and assistance."""

import json
from contextlib import closing

import numpy as np
import pytest

import kinemimic
from env.formats.gltf_file import GltfFile
from env.formats.motion_file import read_clip, write_clip
from env.motion.clips import Clip
from kinemimic.cli import main
from kinemimic.config.runs import make_setup
from kinemimic.viewer.simulation import Simulation
from learning.models.policy_file import PolicyFile
from tests.configs import from_keys
from tests.policies import write_policy
from tests.takes import play

WALK, SKILLS = (f"data/policies/humanoid3d_{name}.pt" for name in ("walk", "skills"))


def setup_of(name, **keys):
    return make_setup(from_keys({"motion_file": f"data/motions/humanoid3d_{name}.txt", **keys}))


def run_json(capsys, *words):
    status, result = main([*map(str, words), "--json"]), json.loads(capsys.readouterr().out)
    assert status == (result.get("fell_at") is not None)
    return result


@pytest.fixture(scope="module")
def take(tmp_path_factory, humanoid, stock_clip):
    """Six seconds of walking, which stop in mid-stride."""
    path, poses = (
        tmp_path_factory.mktemp("take") / "take.txt",
        play(humanoid, stock_clip("walk"), 6),
    )
    write_clip(path, Clip("take", np.full(len(poses), 1 / 60), poses, loops=False))
    return path


@pytest.fixture(scope="module")
def untrained(take):
    setup, path = make_setup(from_keys({"motion_file": take})), take.with_name("untrained.pt")
    write_policy(path, PolicyFile(setup.model.weights(), setup.scene.to_dict(), {}))
    return path


def test_a_new_run_follows_its_clips_and_a_given_key_wins(take):
    short, long = setup_of("walk"), make_setup(from_keys({"motion_file": take}))
    assert [each.spec.observation_size for each in (short, long)] == [142, 176]
    paces = [
        (s.agent.discount, s.agent.td_lambda, s.scene.physics.late_contacts) for s in (short, long)
    ]
    assert paces == [(0.97, 0.9, False), (0.97, 0.9, True)]
    assert [short.scene.character.joints[body].kd for body in (4, 5, 11)] == [50, 4, 4]
    assert (short.scene.task.hold_end_frame, setup_of("punch").scene.task.hold_end_frame) == (0, 2)
    own = setup_of("punch", foot_damping="none", hold_end_frame=0).scene
    assert (own.character.joints[5].kd, own.task.hold_end_frame) == (40, 0)
    keys = {"motion_file": "data/datasets/humanoid3d_skills.txt", "algorithm": "ppo"}
    skills = make_setup(from_keys(keys))
    assert skills.agent.actor_layers == (256, 256) and skills.scene.task.change_seconds
    assert skills.run.search_samples > 16_000_000


def test_a_clip_that_ends_in_the_air_is_not_held(tmp_path, humanoid, stock_clip):
    poses = play(humanoid, stock_clip("backflip"), 0.95)
    write_clip(tmp_path / "a.txt", Clip("a", np.full(len(poses), 1 / 60), poses, loops=False))
    assert make_setup(from_keys({"motion_file": tmp_path / "a.txt"})).scene.task.hold_end_frame == 0


def test_a_policys_feet_keep_their_damping_under_the_characters_own_files():
    keys = {"char_ctrl_files": "data/controllers/humanoid3d_ctrl.txt"}
    assert kinemimic.load_policy(WALK, **keys).scene.character.joints[5].kd == 4


def test_preview_sees_what_the_reference_then_does(take):
    env = kinemimic.make_env(1, "test", motion_file=take, observation_layout="preview")
    seen, reference = env.reset(start_time=1.0)[0, 142:], env.task.reference
    soon, now = reference.at(np.arange(1), 0.45), reference.state
    assert seen[2:4] == pytest.approx(np.tanh(15 * soon.clearances[0, [5, 11]]), abs=1e-5)
    ways = np.linalg.norm((soon.body_positions - now.body_positions)[0, [5, 11]], axis=1)
    assert np.linalg.norm(seen[16:22].reshape(2, 3), axis=1) == pytest.approx(ways, abs=1e-5)


def test_eval_says_when_whole_performances_fall_as_export_does(capsys, untrained, tmp_path):
    keys = "--model_files", untrained, "--engine", "simd"
    result = run_json(capsys, "eval", *keys, "--episodes", 8)
    fell_at = run_json(capsys, "export", *keys, "--out", tmp_path / "a.txt")["fell_at"]
    whole = result["from_start"]
    assert (whole["survival_rate"], len(whole["falls_at"])) == (0, 8)
    assert np.median(whole["falls_at"]) == pytest.approx(fell_at, abs=0.2)
    assert 0 < whole["normalized_return"] < fell_at / 6 and result["standing_rate"] == 0


@pytest.mark.parametrize("engine", ["pybullet", "simd"])
def test_assistance_carries_any_policy_through_within_its_bound(
    capsys, untrained, tmp_path, humanoid, engine
):
    words = "--model_files", untrained, "--engine", engine, "--out", tmp_path / "a.txt"
    result = run_json(capsys, "export", *words, "--assist", "true")
    poses = read_clip(tmp_path / "a.txt", humanoid).poses
    assert result["fell_at"] is None and len(poses) == 181
    assert poses[:, 1].min() > 0.5 and poses[-1, 0] > 3
    assert np.linalg.norm(np.diff(poses[:, :3], axis=0), axis=1).max() < 0.12  # no jump at a rewind
    assert 0 < max(each["peak_newtons"] for each in result["assistance"]) <= 45 * 9.8


def test_assistance_acts_only_around_what_would_fell_the_character(capsys, tmp_path):
    words = "export", "--model_files", WALK, "--out", tmp_path / "a.txt"
    assert run_json(capsys, *words, "--assist", "true")["assistance"] == []
    assert 5 < run_json(capsys, *words, "--push", "5:1500:left")["fell_at"] < 7
    helped = run_json(capsys, *words, "--push", "5:1500:left", "--assist", "true")
    assert helped["fell_at"] is None and 2 < helped["assistance"][0]["start"] < 6


def test_a_push_moves_the_character_from_its_time_on_and_away_from_its_side(
    capsys, tmp_path, humanoid
):
    def roots(*more):
        out = tmp_path / "a.txt"
        run_json(capsys, "export", "--model_files", WALK, "--out", out, "--seconds", 1.3, *more)
        return read_clip(out, humanoid).poses[:, :3]

    moved = roots("--push", "1:200:Left:chest") - roots()
    assert not moved[:31].any() and moved[-1, 2] > 0.03  # +Z is to its right


def test_a_thrown_box_is_in_the_gltf_from_its_time_on(capsys, tmp_path):
    words = "--model_files", WALK, "--seconds", 2, "--fps", 60, "--throw_box", "0.5:8:front"
    run_json(capsys, "export", *words, "--out", tmp_path / "a.glb")
    file = GltfFile(tmp_path / "a.glb")
    box = [node["name"] for node in file.json["nodes"]].index("box")
    animation = file.json["animations"][0]
    outputs = [sampler["output"] for sampler in animation["samplers"]]
    tracks = {
        each["target"]["path"]: file.numbers(outputs[each["sampler"]], "VEC3", "VEC4")
        for each in animation["channels"]
        if each["target"]["node"] == box
    }
    assert tracks["scale"][:, 0].argmax() == 32
    speeds = 60 * np.diff(tracks["translation"][:, 0])
    assert speeds[36] == pytest.approx(-7, abs=0.4) and speeds[70] > -3  # the walker stopped it


def test_a_sequence_is_scored_and_exported(capsys, tmp_path, humanoid):
    words = "--model_files", SKILLS, "--sequence", "walk:1", "Backflip", "humanoid3d_run:1"
    result = run_json(capsys, "eval", *words, "--episodes", 4, "--engine", "simd")["sequence"]
    assert result["survival_rate"] == 1 and result["normalized_return"] > 0.8
    assert run_json(capsys, "export", *words, "--out", tmp_path / "a.txt")["fell_at"] is None
    poses = read_clip(tmp_path / "a.txt", humanoid).poses
    is_inverted = 1 - 2 * (poses[:, 4] ** 2 + poses[:, 6] ** 2) < 0
    assert np.count_nonzero(np.diff(is_inverted)) == 2
    assert np.linalg.norm(poses[-1, :3] - poses[-16, :3]) > 0.5 * 3


@pytest.mark.parametrize("command", ["eval", "export --out a.glb", "play --dry_run true"])
@pytest.mark.parametrize(("name", "fault"), [("jump", "no clip has"), ("p", "2 clips end so")])
def test_an_unknown_or_ambiguous_name_lists_the_clips(capsys, command, name, fault):
    assert main([*command.split(), "--model_files", SKILLS, "--sequence", "walk", name]) == 2
    error = capsys.readouterr().err
    assert fault in error and "humanoid3d_walk, humanoid3d_run" in error


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--sequence walk:nan", "SECONDS must be a number"),
        ("--push 2", "write SECONDS:NEWTONS"),
        ("--push 2:1e9", "from 1 to 10000"),
        ("--throw_box 2:8:above", "the sides are: front, left"),
        ("--push 2:80:back:knee", "2 joints end so"),
    ],
)
def test_a_bad_direction_is_named(capsys, tmp_path, words, message):
    out = tmp_path / "a.glb"
    assert main(["export", "--model_files", WALK, "--out", str(out), *words.split()]) == 2
    assert message in capsys.readouterr().err and not out.exists()


def test_knocked_down_in_the_viewer_it_gets_up_and_walks_on_and_that_can_be_saved():
    with closing(Simulation(kinemimic.load_policy(SKILLS), True, 1.0, 0)) as simulation:
        simulation.advance(1.0)
        simulation.push(1, 0.0, 900)
        frame = simulation.advance(11.0)
        clip, box = simulation.history.motion()
        assert simulation.falls and simulation.sequencer.doing(0) == "humanoid3d_walk"
    assert frame.time == pytest.approx(12) == clip.seconds and box is None
    assert clip.poses[:, 1].min() < 0.25 and clip.poses[-30:, 1].min() > 0.75
