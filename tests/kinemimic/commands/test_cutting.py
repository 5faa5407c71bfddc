"""`--start`, `--end` and `--loop`, on every kind of motion."""

import json

import numpy as np
import pytest

from env.formats.motion_file import write_clip
from env.motion.clips import Clip, same_clips
from env.spec import InputError
from kinemimic.cli import main
from kinemimic.config.scenes import load_character, load_clips
from kinemimic.config.values import Config
from scripts import check_round_trip as independent
from tests.robots import as_csv_rows, bowing, write_biped
from tests.takes import play, write_take


@pytest.fixture
def folder(tmp_path, monkeypatch, humanoid, stock_clip):
    monkeypatch.chdir(tmp_path)
    poses = play(humanoid, stock_clip("walk"), 4)
    write_take(tmp_path / "take.bvh", humanoid, poses)
    write_clip(tmp_path / "long.txt", Clip("long", np.full(len(poses), 1 / 60), poses, False))
    return tmp_path


def load(default="auto", **keys):
    return load_clips(Config(keys), load_character(Config(keys)), default)


def test_a_take_is_cut_on_the_way_as_import_cuts_it(folder, capsys):
    keys = ["--start", "1", "--end", "3.5", "--loop", "none"]
    assert main(["import", "take.bvh", "--out", "clip.txt", *keys]) == 0
    on_the_way = load(motion_file="take.bvh", start=1, end=3.5, loop="none")
    assert same_clips(on_the_way, load(motion_file="clip.txt"))
    capsys.readouterr()
    assert main(["inspect", "take.bvh", *keys, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["seconds"] == 2.5


def test_a_commands_default_is_for_takes_only_and_yields_to_the_key(folder):
    assert load("none", motion_file="take.bvh")[0].seconds == pytest.approx(4, abs=0.02)
    assert load("none", motion_file="take.bvh", loop="auto")[0].loops
    assert load("none", motion_file="data/motions/humanoid3d_walk.txt")[0].loops


def test_a_folders_cache_tells_one_cut_from_another(folder):
    (folder / "long.txt").unlink()
    seconds = [load(motion_file=".", end=end, loop="none")[0].seconds for end in (1, 2)]
    assert seconds == pytest.approx([1, 2])


def test_a_clip_is_cut_at_its_own_frames(folder):
    (whole,), (part,) = load(motion_file="long.txt"), load(motion_file="long.txt", start=1, end=2.5)
    assert part.poses[:, 3:] == pytest.approx(whole.poses[60:151, 3:])
    assert np.diff(part.poses, axis=0) == pytest.approx(np.diff(whole.poses[60:151], axis=0))
    for keys in ({"end": 0.5}, {"loop": "none"}):
        assert not load(motion_file="data/motions/humanoid3d_walk.txt", **keys)[0].loops
    with pytest.raises(InputError, match=r"long: .*--start and --end"):
        load(motion_file="long.txt", start=5)


def test_wrap_finds_a_clips_cycle(folder, stock_clip):
    (loop,) = load(motion_file="long.txt", loop="wrap")
    assert loop.loops and loop.seconds == pytest.approx(stock_clip("walk").seconds, abs=0.03)
    assert np.abs(loop.poses[-1, 3:]) == pytest.approx(np.abs(loop.poses[0, 3:]), abs=1e-5)


def test_a_cut_clip_lines_up_with_its_take(folder):
    assert main(["import", "take.bvh", "--out", "clip.txt", "--loop", "none"]) == 0
    words = ["export", "--motion_file", "clip.txt", "--rig", "take.bvh"]
    assert main([*words, "--start", "2", "--out", "a.bvh"]) == 0
    assert main([*words, "--out", "b.bvh"]) == 0
    part, whole = (independent.play(folder / name).positions for name in ("a.bvh", "b.bvh"))
    stride = np.linalg.norm(whole["Hips"][-1] - whole["Hips"][0]) / 4  # in a second
    for joint, track in part.items():
        assert track == pytest.approx(whole[joint][-len(track) :], abs=0.01 * stride)


def test_a_robots_clip_is_cut_and_looped_or_refused(folder):
    bow = bowing(write_biped(folder), frames=61)
    np.savetxt("bows.csv", as_csv_rows(np.vstack([bow[:-1], bow[:-1], bow[:30]])), delimiter=",")
    keys = {"character_files": "biped.xml", "motion_file": "bows.csv"}
    assert not load(**keys)[0].loops
    (part,), (loop,) = load(**keys, start=1, end=2), load(**keys, loop="wrap")
    assert part.poses[:, 7:] == pytest.approx(load(**keys)[0].poses[30:61, 7:])
    assert loop.loops and loop.seconds == pytest.approx(2)
    bow[:, -1] = np.linspace(0, -2.5, len(bow))  # an arm rises, and stays up
    np.savetxt("bows.csv", as_csv_rows(bow), delimiter=",")
    with pytest.raises(InputError, match="finds no cycle"):
        load(**keys, loop="wrap")
