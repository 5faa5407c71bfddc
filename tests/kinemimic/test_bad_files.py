"""Other people's files: each is read rightly, or gets a message that names its fault."""

import json
import shutil

import numpy as np
import pytest

from kinemimic.cli import main
from kinemimic.config import resources

WALK, POLICY = "data/motions/humanoid3d_walk.txt", "data/policies/humanoid3d_walk.pt"
LONG = "n" * 300 + ".txt"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def walk():
    return json.loads(resources.find(WALK).read_text())


@pytest.fixture
def inspect(folder, capsys):
    def run(content):
        (folder / "clip.txt").write_text(json.dumps(content))
        assert main(["inspect", "clip.txt", "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_keys_that_deepmimic_does_not_define_are_problems(inspect, walk):
    assert inspect(walk | {"cycleSyncRootPos": True, "RightJoints": [3]})["problems"] == []
    assert inspect(walk | {"Loop": " Wrap "})["loop"] == "wrap"
    first, second = inspect({"Looping": "wrap", "FPS": 30, "Frames": walk["Frames"]})["problems"]
    assert first.endswith("the key FPS is passed over; DeepMimic does not define it")
    assert second.endswith("the key Looping is passed over; did you mean Loop?")


def test_a_flip_is_repaired_with_a_notice_and_a_whole_turn_without(inspect, walk):
    for frame in walk["Frames"]:
        frame[29] -= 2 * np.pi
    assert inspect(walk)["problems"] == []
    w, x, y, z = walk["Frames"][20][16:20]
    walk["Frames"][20][16:20] = -y, -z, w, x  # half a turn about its own Y
    (problem,) = inspect(walk)["problems"]
    assert "repaired a sudden flip of right_hip in frame 20" in problem


def test_xyzw_quaternions_stop_training_and_warn_a_score(folder, walk, humanoid, capsys):
    frames, columns = np.array(walk["Frames"]), humanoid.quaternion_columns + 1
    frames[:, columns] = np.roll(frames[:, columns], -1, axis=2)
    (folder / "xyzw.txt").write_text(json.dumps({"Frames": frames.tolist()}))
    for words, status in (
        (["--dry_run"], 2),
        (["eval", "--model_files", POLICY, "--episodes", "1"], 0),
    ):
        assert main([*words, "--motion_file", "xyzw.txt"]) == status
        assert "order must be w, x, y, z" in capsys.readouterr().err


def test_a_folder_of_clips_gives_totals(folder, capsys):
    for name in "ab":
        shutil.copy(resources.find(WALK), folder / f"{name}.txt")
    assert main(["inspect", ".", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["frames"] == 2 * 39


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["inspect", "~walk.txt"], "~walk.txt: no such file"),
        (["import", "~walk.bvh", "--out", "a.txt"], "~walk.bvh: cannot be read"),
        (["inspect", LONG], LONG),
        (["logs", LONG], LONG),
        (["export", "--motion_file", WALK, "--out", LONG], LONG),
        (["play", "--motion_file", WALK, "--record", f"{LONG}.gif"], LONG),
        (["--motion_file", WALK, "--output_path", LONG], LONG),
        (["inspect", "digits.txt"], "digits.txt: a number has thousands of digits"),
        (["inspect", "pose.txt"], "at least two frames; to hold a pose, repeat its frame"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_odd_names_and_contents_are_named(folder, walk, capsys, words, named):
    (folder / "digits.txt").write_text(f'{{"Frames": [[{"1" * 5000}]]}}')
    (folder / "pose.txt").write_text(json.dumps({"Frames": walk["Frames"][:1]}))
    assert main(words) == 2
    assert named in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "kind"), [("a.xml", "MJCF"), ("a.URDF", "URDF"), ("a.csv", "CSV")]
)
def test_a_robots_file_in_the_wrong_place_is_named(folder, capsys, name, kind):
    (folder / name).write_text("torn")
    for words in (
        ["--motion_file", name],
        ["eval", "--model_files", name],
        ["import", name, "--out", "a.txt"],
    ):
        assert main(words) == 2
        said = capsys.readouterr().err
        assert kind in said and "not read here. A robot is given as" in said
    for words in ["--motion_file", WALK, "--character_files", name], ["inspect", name]:
        assert main(words) == 2
        assert name in capsys.readouterr().err


@pytest.mark.parametrize("more", ["", " 0.5 nan"])
def test_a_log_with_no_header_is_read_as_deepmimics_first_columns(folder, capsys, more):
    rows = [f"{100 * n} {0.07 * n} {4096 * (n + 1)} {n}.5 {2 * n}.25{more}\n" for n in range(12)]
    (folder / f"log{len(more)}.txt").write_text("".join(rows))
    assert main(["logs", f"log{len(more)}.txt"]) == 0
    out, err = capsys.readouterr()
    assert "taken to be Iteration Wall_Time Samples Train_Return Test_Return" in err
    assert "49,152" in out and "22.2" in out


def test_an_export_has_the_pushes_that_are_asked_for(capsys):
    words = ["export", "--model_files", POLICY, "--out", "a.txt", "--seconds", "2", "--json"]
    pushes = (
        "--enable_rand_perturbs true --perturb_time_min 0.2 --min_perturb 600 --max_perturb 900"
    )
    for more in [], pushes.split():
        assert main([*words, *more]) == bool(more)
        out, err = capsys.readouterr()
        assert (json.loads(out)["fell_at"] is not None) == ("random pushes" in err) == bool(more)
