"""What `eval` and `export` say of how far a result strays, against the files that they write."""

import numpy as np
import pytest

import kinemimic
from env.formats.motion_file import read_clip, write_clip
from env.motion.clips import Clip
from kinemimic.config.runs import make_setup
from learning.models.policy_file import PolicyFile
from tests.configs import from_keys
from tests.policies import write_policy
from tests.takes import play, write_take

WALK, GENERAL = (f"data/policies/humanoid3d_{name}.pt" for name in ("walk", "general"))


@pytest.fixture
def run(tmp_path, monkeypatch, run_line):
    monkeypatch.chdir(tmp_path)
    return run_line


@pytest.fixture
def walks(tmp_path, humanoid, stock_clip):
    """Four seconds of the walk; and the same on a floor that slides sideways at 3 m/s."""
    poses = play(humanoid, stock_clip("walk"), 4.0)
    durations = np.full(len(poses), 1 / 60)
    write_clip(tmp_path / "clips/plain.txt", Clip("", durations, poses, loops=False))
    poses[:, 2] += 3 * np.arange(len(poses)) / 60
    write_clip(tmp_path / "clips/sliding.txt", Clip("", durations, poses, loops=False))
    return tmp_path / "clips"


def distances(result, path):
    """cm along the floor after each step, between poses that start at the same place."""
    ways = (result - result[0] - path + path[0])[1:, [0, 2]]
    return 100 * np.linalg.norm(ways, axis=1)


def test_an_export_gives_the_distances_that_its_file_shows(run, walks, humanoid):
    status, report, err = run(
        f"export --model_files {GENERAL} --motion_file clips/plain.txt --out a.txt"
    )
    clips = (read_clip(each, humanoid).poses for each in (walks / "../a.txt", walks / "plain.txt"))
    cm = distances(next(clips), next(clips)[::2])
    assert (report["root_error_cm"], report["end_error_cm"]) == pytest.approx(
        (cm.mean(), cm[-1]), abs=0.01
    )
    assert (status, report["performed"], "warning" in err) == (0, True, False)


def test_a_loops_drift_is_not_hidden_by_moving_its_reference(run, tmp_path, humanoid, stock_clip):
    _, report, _ = run(f"export --model_files {WALK} --seconds 5 --push 1:200:left --out a.txt")
    result = read_clip(tmp_path / "a.txt", humanoid).poses
    cm = distances(result, play(humanoid, stock_clip("walk"), 5.0, 30))
    assert report["end_error_cm"] == pytest.approx(cm[-1], abs=0.05) and cm[-1] > 10


def test_a_character_that_stays_behind_has_not_performed_its_take(run, tmp_path, stock_clip):
    """It stands still in the very pose of a clip that glides away at 0.5 m/s."""
    poses = np.tile(kinemimic.load_policy(WALK).scene.character.rest_pose(), (2, 1))
    poses[:, 1], poses[1, 0] = 0.881, 1.0
    write_clip(tmp_path / "glide.txt", Clip("", np.array([2.0, 0.0]), poses, loops=False))
    setup = make_setup(from_keys({"motion_file": "glide.txt", "foot_damping": "none"}))
    write_policy(tmp_path / "p.pt", PolicyFile(setup.model.weights(), setup.scene.to_dict()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("env.engines.base.Engine.step", lambda self: None)
        _, result, _ = run("eval --model_files p.pt --episodes 2")
        status, export, err = run("export --model_files p.pt --out a.txt")
    assert (result["survival_rate"], result["performed_rate"]) == (1, 0)
    assert result["joint_error_cm"] < 1 and result["yaw_error_degrees"] < 2
    for report in (result, export):
        assert (report["root_error_cm"], report["end_error_cm"]) == pytest.approx((51, 100), abs=1)
    assert (status, export["performed"]) == (0, False) and "drifts over 30 cm" in err


def test_a_folders_summary_is_of_its_table(run, walks):
    _, result, _ = run(f"eval --model_files {GENERAL} --motion_file clips --episodes 2")
    plain, sliding = result["clips"]
    assert (plain["performed_rate"], sliding["performed_rate"], result["episodes"]) == (1, 0, 4)
    for key in ("survival_rate", "normalized_return", "performed_rate", "root_error_cm"):
        assert result[key] == pytest.approx((plain[key] + sliding[key]) / 2)
    status, _, err = run(f"export --model_files {GENERAL} --motion_file clips --out a.bvh")
    assert status == 2 and "folder of 2 clips" in err


def test_assistance_also_keeps_a_character_near_the_path(run, walks, monkeypatch):
    monkeypatch.setattr("kinemimic.performing.practice._SAMPLES", 16384)
    line = f"export --model_files {GENERAL} --motion_file clips/sliding.txt --out a.txt"
    free, helped = run(line)[1], run(f"{line} --assist true")[1]
    assert helped["root_error_cm"] < 30 < free["root_error_cm"]


def test_a_cyclic_take_is_exported_whole_or_as_it_is_cut(run, tmp_path, humanoid, stock_clip):
    write_take(tmp_path / "take.bvh", humanoid, play(humanoid, stock_clip("walk"), 4.0))
    for policy in ("", f"--model_files {GENERAL}"):
        line = f"export {policy} --motion_file take.bvh --out a.txt"
        assert run(line)[1]["seconds"] == pytest.approx(4.0, abs=0.04)
        assert run(f"{line} --start 1 --end 2.5")[1]["seconds"] == pytest.approx(1.5, abs=0.04)
    assert run(f"{line} --loop wrap")[1]["seconds"] == 10


def test_a_policy_of_one_clip_keeps_it_as_it_was_cut(
    run, tmp_path, humanoid, stock_clip, unplotted
):
    write_take(tmp_path / "take.bvh", humanoid, play(humanoid, stock_clip("walk"), 4.0))
    cut = "--start 1 --end 2 --loop none"
    run(f"train --motion_file take.bvh {cut} --max_samples 1 --test_episodes 1")
    line = "export --model_files output --out a.txt"
    for keys in ("", cut, "--motion_file take.bvh"):
        _, report, err = run(f"{line} {keys}")
        assert report["seconds"] == pytest.approx(1.0) and "not trained on" not in err
    status, _, err = run(f"{line} --end 0.5")
    assert status == 2 and "--seconds" in err


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("--push 1:2000:front", "follows the push at 1 s"),
        ("--friction 0.01", "not trained with this --friction"),
        (
            "--motion_file data/motions/humanoid3d_spinkick.txt",
            "not trained on humanoid3d_spinkick",
        ),
    ],
)
def test_a_fall_exits_1_and_names_its_cause(run, tmp_path, keys, cause):
    status, report, err = run(f"export --model_files {WALK} --seconds 4 {keys} --out a.txt")
    assert status == 1 and report["fell_at"] and (tmp_path / "a.txt").exists()
    assert cause in err and "Train for longer" not in err


def test_a_high_frame_rate_shows_the_substeps_and_has_no_corners(run, tmp_path, humanoid):
    line = f"export --model_files {WALK} --seconds 2"
    run(f"{line} --out coarse.txt"), run(f"{line} --fps 120 --out fine.txt")
    coarse, fine = (read_clip(tmp_path / f"{n}.txt", humanoid).poses for n in ("coarse", "fine"))
    np.testing.assert_allclose(fine[::4, :3], coarse[:, :3], atol=1e-5)
    bends = np.linalg.norm(np.diff(fine[:, :3], 2, axis=0), axis=1)  # interpolation has one in four
    assert bends[3::4].mean() < 4 * bends[1::4].mean()
