import json

import pytest
from PIL import Image

from env.formats.motion_file import read_clip
from kinemimic.cli import main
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
