"""`export --rig`, `export --fps` and `play --rig`."""

import json

import numpy as np
import pytest
from PIL import Image

from env.formats.motion_file import read_clip
from kinemimic.cli import main
from scripts import check_round_trip as independent
from tests.skinned import Played, write_character
from tests.takes import Style, play, write_take

WALK = ["--motion_file", "data/motions/humanoid3d_walk.txt"]
POLICY = ["--model_files", "data/policies/humanoid3d_walk.pt"]


@pytest.fixture
def files(tmp_path, monkeypatch, humanoid, stock_clip):
    monkeypatch.chdir(tmp_path)
    write_character(tmp_path / "hero.gltf")
    poses = play(humanoid, stock_clip("walk"), 1.5, 50)
    write_take(tmp_path / "take.bvh", humanoid, poses, Style(rate=50))
    return tmp_path


def test_a_policy_performs_on_a_character_at_any_rate(files, capsys):
    keys = ["--rig", "hero.gltf", "--seconds", "1", "--fps", "24", "--out", "out.glb", "--json"]
    assert main(["export", *POLICY, *keys]) == 0
    report, played = json.loads(capsys.readouterr().out), Played(files / "out.glb")
    assert (report["frames"], report["animation"]) == (25, played.file.animations[1].name)
    assert played.times == pytest.approx(np.arange(25) / 24)
    assert 0.8 < played.at("Hips")[-1, 2] < 1.2


def test_the_take_that_was_imported_gives_the_default_rate(files):
    assert main(["import", "take.bvh", "--loop", "none", "--out", "clip.txt"]) == 0
    assert main(["export", "--motion_file", "clip.txt", "--rig", "take.bvh", "--out", "a.bvh"]) == 0
    played = independent.play(files / "a.bvh")
    assert (played.frame_time, len(played.positions["Hips"])) == (0.02, 76)


def test_fps_keeps_real_time_and_a_loop_closed(files, humanoid, stock_clip):
    walk = stock_clip("walk")
    assert main(["export", *WALK, "--fps", "25", "--seconds", "2.03", "--out", "a.bvh"]) == 0
    played = independent.play(files / "a.bvh")
    assert played.frame_time == 0.04
    assert played.positions["root"] == pytest.approx(play(humanoid, walk, 2, 25)[:, :3], abs=1e-5)
    assert main(["export", *WALK, "--fps", "25", "--out", "a.txt"]) == 0
    clip = read_clip(files / "a.txt", humanoid)
    assert clip.loops and clip.durations[:-1] == pytest.approx(0.04)
    assert clip.poses[[0, -1], :3] == pytest.approx(walk.poses[[0, -1], :3], abs=1e-5)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("--rig take.bvh --out ./take.bvh", "would be overwritten"),
        ("--rig take.bvh --out link.bvh", "would be overwritten"),
        ("--rig take.bvh --out out.glb", "name a .bvh file"),
        ("--rig hero.gltf --out out.onnx", "name a .glb file"),
        ("--rig hero.fbx --out out.glb", "Blender can convert"),
        ("--rig hero.gltf --out out.glb --joint_map left_knee=Nose", "no joints have that name"),
        ("--out out.bvh --fps 1000 --seconds 9e9", "past the limit"),
    ],
)
def test_bad_keys_exit_2_and_write_nothing(files, capsys, keys, message):
    (files / "link.bvh").symlink_to("take.bvh")
    (files / "hero.fbx").write_text("Kaydara")
    before = {path: path.read_bytes() for path in files.iterdir()}
    assert main(["export", *WALK, *keys.split()]) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in files.iterdir()} == before


def test_a_recording_shows_the_character_in_its_own_colours(files):
    keys = ["--record", "a.gif", "--seconds", "0.1", "--record_size", "120", "90"]
    for rig, colour, other in (("hero.gltf", 0, 2), ("take.bvh", 2, 0)):
        assert main(["play", *WALK, "--rig", rig, *keys]) == 0
        picture = np.array(Image.open(files / "a.gif").convert("RGB")).astype(int)
        lead = picture[..., colour] - picture[..., other]
        assert np.ptp(np.nonzero(lead > 50)[0]) > 45 and not (lead < -50).any()


def test_a_rigs_names_keep_their_bytes_in_any_encoding(files):
    take = (files / "take.bvh").read_text().replace("Head", "Tête").encode("cp1252")
    (files / "take.bvh").write_bytes(take)
    assert main(["export", *WALK, "--rig", "take.bvh", "--out", "a.bvh"]) == 0
    assert (files / "a.bvh").read_bytes().startswith(take.partition(b"MOTION")[0])
