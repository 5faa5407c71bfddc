import json
import shlex

import numpy as np
import pytest
from PIL import Image

from env.formats.bvh import read_bvh
from env.formats.motion_file import read_clip
from env.motion.clips import same_clips
from kinemimic.cli import main
from kinemimic.config.scenes import load_character, load_clips
from kinemimic.config.values import Config
from tests.characters import scaled_humanoid
from tests.robots import android
from tests.takes import Style, play, without, write_take


@pytest.fixture
def folder(tmp_path, monkeypatch, humanoid, stock_clip):
    monkeypatch.chdir(tmp_path)
    poses = play(humanoid, stock_clip("walk"), 3)
    write_take(tmp_path / "$walk_$.bvh", humanoid, poses)
    write_take(tmp_path / "lame.bvh", humanoid, poses[:20], Style(rig=without("LeftLeg")))
    return tmp_path


def test_import_writes_a_clip_a_picture_and_a_report(folder, humanoid, capsys):
    words = ["import", "$walk_$.bvh", "--out", "new/walk.txt", "--joint_map", "neck=Neck", "--json"]
    assert main(words) == 0
    report = json.loads(capsys.readouterr().out)
    clip = read_clip(folder / "new/walk.txt", humanoid)
    assert (report["frames"], report["loop"], clip.loops) == (len(clip.poses), "wrap", True)
    assert (report["joint_map"]["neck"], report["joint_map"]["left_knee"]) == ("Neck", "LeftLeg")
    assert "loop" in [repair["kind"] for repair in report["repairs"]]
    with Image.open(report["picture"]) as picture:
        assert picture.width > 1000


def test_the_joint_map_may_be_a_file(folder, capsys):
    (folder / "map.json").write_text('{"neck": "Spine1"}')
    words = ["--out", "walk.txt", "--joint_map", "map.json", "--loop", "none", "--end", "1"]
    assert main(["import", "$walk_$.bvh", *words]) == 0
    report = " ".join(capsys.readouterr().out.split())
    assert "1.00 s, not looping" in report and "neck Spine1" in report and "Foot slide" in report


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("lame.bvh --out clip.txt", "lame.bvh: found no joint for left_knee"),
        ("gone.bvh --out clip.txt", "gone.bvh: cannot be read"),
        ("lame.bvh --out lame.bvh", "name a .txt file"),
        ("lame.bvh", "--out"),
        ("$walk_$.bvh --out clip.csv", "name a .txt file"),
        ("$walk_$.bvh --out clip.txt --character_out ./clip.txt", "other than --out"),
        ("$walk_$.bvh --out clip.txt --mass 70", "add --character_out"),
        ("$walk_$.bvh --out clip.txt --animation walk", "has no animations to choose from"),
        ("lame.bvh --out clip.txt --joint_map a=b c", "expected ROLE=JOINT"),
        ("$walk_$.bvh --out clip.txt --start 2 --end 1", "--start and --end"),
    ],
)
def test_bad_input_leaves_no_file(folder, capsys, words, message):
    before = set(folder.iterdir())
    assert main(["import", *words.split()]) == 2
    assert message in capsys.readouterr().err
    assert set(folder.iterdir()) == before


def test_import_uses_a_reshaped_humanoid_and_one_of_another_build(folder, humanoid, capsys):
    words = ["import", "$walk_$.bvh", "--out", "walk.txt", "--character_files", "other.txt"]
    heights = []
    for scale in (1.0, 0.8):
        (folder / "other.txt").write_text(json.dumps(scaled_humanoid(scale)))
        assert main(words) == 0
        heights.append(read_clip(folder / "walk.txt", humanoid).poses[:, 1].mean())
    assert heights[1] / heights[0] == pytest.approx(0.8, abs=0.01)

    creature = scaled_humanoid(1.0)
    del creature["Skeleton"]["Joints"][-1], creature["BodyDefs"][-1]
    (folder / "other.txt").write_text(json.dumps(creature))
    assert main([*words, "--character_out", "me.txt"]) == 2
    assert "--character_out needs the humanoid's joints" in capsys.readouterr().err

    renamed = json.dumps(scaled_humanoid(1.0)).replace('"right_', '"r').replace('"left_', '"l')
    (folder / "other.txt").write_text(renamed)
    assert main([*words, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["bodies"]["left_elbow"], report["bodies"]["neck"]) == ("lelbow", "neck")
    assert report["limb_error_degrees"] < 4 and report["foot_slide_cm_per_s"] < 5


def test_a_take_goes_onto_a_robot_and_back_onto_its_own_skeleton(folder, capsys):
    (folder / "robot.xml").write_text(android())
    take, robot = "$walk_$.bvh", ["--character_files", "robot.xml"]
    assert main(["import", take, *robot, "--out", "walk.csv"]) == 0
    said = capsys.readouterr().out
    assert "LeftLeg" in said and "onto a4" in said and "no joint can follow: waist roll" in said
    rows = np.loadtxt("walk.csv", delimiter=",")
    assert rows.shape == (91, 28)  # the whole take, at 30 frames a second
    assert rows[0, :7] == pytest.approx([0, 0, 0.76, 0, 0, 0, 1], abs=0.08)  # Z up, and x y z w
    assert main([*shlex.split(said.splitlines()[-1])[-7:], "--dry_run", "true"]) == 0

    assert main(["import", take, *robot, "--out", "walk.npz"]) == 0
    arrays = np.load("walk.npz")
    assert arrays["fps"] == 50 and arrays["body_pos_w"].shape == (151, 22, 3)
    assert arrays["joint_pos"][::5] == pytest.approx(rows[::3, 7:], abs=1e-4)
    assert main(["export", "--motion_file", take, *robot, "--out", "same.csv"]) == 0
    assert np.loadtxt("same.csv", delimiter=",") == pytest.approx(rows, abs=1e-4)

    assert main(["export", "--motion_file", take, *robot, "--rig", take, "--out", "back.bvh"]) == 0
    taken, back = (read_bvh(folder / name) for name in (take, "back.bvh"))
    nodes = [taken.names.index(name) for name in ("LeftFoot", "RightLeg", "RightHand", "Head")]
    places = (np.array([each.forward(nodes)[0][at] for at in nodes]) for each in (taken, back))
    assert np.linalg.norm(np.subtract(*places), axis=2).mean() < 7  # cm


def test_a_character_with_further_joints_is_fitted(folder, capsys):
    armed = scaled_humanoid(1.0)
    armed["Skeleton"]["Joints"].append({"Name": "baton", "Type": "revolute", "Parent": 8})
    armed["BodyDefs"].append({"Shape": "cylinder", "Mass": 1, "Param0": 0.02, "Param1": 0.1})
    (folder / "armed.txt").write_text(json.dumps(armed))
    assert main(["inspect", "$walk_$.bvh", "--character_files", "armed.txt"]) == 0
    assert "wrap" in capsys.readouterr().out


def test_the_printed_command_trains_the_performers_body(folder, capsys):
    words = "--out walk.txt --character_out body.txt --height 1.2 --mass 22.5 --json"
    assert main(["import", "$walk_$.bvh", *words.split()]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["height"], report["mass"]) == pytest.approx((1.2, 22.5), abs=1e-3)
    command = shlex.split(report["train_command"])[1:]
    assert main([*command, "--dry_run", "true", "--engine", "simd"]) == 0
    # Its own gains are used, and not those that an arg file names.
    values = {
        "character_files": "body.txt",
        "char_ctrl_files": "data/controllers/humanoid3d_ctrl.txt",
    }
    knee = load_character(Config(values, from_file=["char_ctrl_files"])).joints[4]
    assert (knee.kp / 500, knee.torque_limit / 150) == pytest.approx(
        [0.5 * 1.2 / 1.62] * 2, rel=0.05
    )
    assert load_character(Config(values)).joints[4].kp == 500


def test_a_take_as_motion_file_is_the_clip_that_import_writes(folder, humanoid):
    assert main(["import", "$walk_$.bvh", "--out", "walk.txt"]) == 0
    (folder / "set.txt").write_text('{"Motions": [{"File": "$walk_$.bvh"}, {"File": "walk.txt"}]}')
    on_the_way, written = load_clips(Config({"motion_file": "set.txt"}), humanoid)
    assert same_clips((on_the_way,), (written,)) and on_the_way.source == written.source


def test_a_name_like_a_key_is_printed_as_a_path(folder, capsys):
    assert main(["import", "$walk_$.bvh", "--out", "./--a.txt", "--json"]) == 0
    words = shlex.split(json.loads(capsys.readouterr().out)["train_command"])
    assert words[-4:] == ["--motion_file", "./--a.txt", "--output_path", "./--a_run"]


def test_a_take_is_known_by_its_content_and_a_joint_map_may_have_spaces(folder, capsys):
    (folder / "$walk_$.bvh").rename("walk.bvh.txt")
    (folder / "my map.json").write_text('{"Neck": " neck "}', encoding="utf-16")
    keys = ["--out", "a.txt", "--joint_map", "my map.json", "--json"]
    assert main(["import", "walk.bvh.txt", *keys]) == 0
    assert json.loads(capsys.readouterr().out)["joint_map"]["neck"] == "Neck"
    assert main(["inspect", "walk.bvh.txt"]) == 0
