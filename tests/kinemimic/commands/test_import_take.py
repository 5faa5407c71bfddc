import json

import pytest
from PIL import Image

from env.formats.motion_file import read_clip
from kinemimic.cli import main
from tests.characters import scaled_humanoid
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
        ("lame.bvh --out clip.txt --joint_map a=b c", "expected ROLE=JOINT"),
        ("$walk_$.bvh --out clip.txt --start 2 --end 1", "--start and --end"),
    ],
)
def test_bad_input_leaves_no_file(folder, capsys, words, message):
    before = set(folder.iterdir())
    assert main(["import", *words.split()]) == 2
    assert message in capsys.readouterr().err
    assert set(folder.iterdir()) == before


def test_import_uses_a_reshaped_humanoid_and_refuses_another_creature(folder, humanoid, capsys):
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
    assert main(words) == 2
    assert "only for characters with the humanoid's joints" in capsys.readouterr().err
