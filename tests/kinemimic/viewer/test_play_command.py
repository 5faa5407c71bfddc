import json
import socket
import sys

import numpy as np
import pytest
from PIL import Image, ImageSequence

from kinemimic.cli import main
from kinemimic.viewer.server import serving
from tests.kinemimic.viewer.browsing import green, purple

WALK = ["--motion_file", "data/motions/humanoid3d_walk.txt"]
SMALL = ["--record_size", "64", "48"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_gif_of_a_policy_moves_and_keeps_real_time(policy_path, capsys):
    words = ["--model_files", str(policy_path), "--record", "a.GIF", "--seconds", "1", "--json"]
    assert main(["play", *words, *SMALL]) == 0
    assert json.loads(capsys.readouterr().out) == {"path": "a.GIF", "frames": 30, "seconds": 1.0}
    with Image.open("a.GIF") as gif:
        frames = [
            (f.info["duration"], np.array(f.convert("RGB"))) for f in ImageSequence.Iterator(gif)
        ]
    assert (len(frames), sum(gap for gap, _ in frames)) == (30, 1000)
    assert frames[0][1].shape == (48, 64, 3)
    assert (frames[0][1] != frames[15][1]).mean() > 0.05


def test_a_recording_holds_whole_cycles_by_default(stock_clip, capsys):
    assert main(["play", *WALK, "--record", "a.gif", "--record_fps", "3", *SMALL, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["frames"] == round(
        3 * 4 * stock_clip("walk").seconds
    )


def test_a_gif_may_have_one_frame():
    assert main(["play", *WALK, "--record", "a.gif", "--seconds", "0.001", *SMALL]) == 0
    with Image.open("a.gif") as gif:
        assert gif.n_frames == 1


def test_an_mp4_has_the_size_and_frames_asked_for():
    ffmpeg = pytest.importorskip("imageio_ffmpeg")
    words = ["--record", "a.mp4", "--seconds", "0.2", "--record_size", "70", "50"]
    assert main(["play", *WALK, *words]) == 0
    about, *frames = ffmpeg.read_frames("a.mp4")
    assert (about["size"], about["fps"], len(frames)) == ((70, 50), 30, 6)


@pytest.mark.parametrize("name", ["a.gif", "a.mp4"])
def test_a_recording_shows_a_later_push_and_box_in_their_colours(policy_path, name):
    ffmpeg = name == "a.mp4" and pytest.importorskip("imageio_ffmpeg")
    words = ["--record", name, "--seconds", "0.4", "--record_size", "240", "180"]
    cues = ["--push", "0.1:200", "--throw_box", "0.1:7:front"]
    assert main(["play", "--model_files", str(policy_path), *words, *cues]) == 0
    if ffmpeg:
        frames = [np.frombuffer(each, np.uint8) for each in list(ffmpeg.read_frames(name))[1:]]
    else:
        with Image.open(name) as gif:
            frames = [np.array(each.convert("RGB")) for each in ImageSequence.Iterator(gif)]
    first, last = (np.reshape(frames[at], (-1, 3)).astype(int) for at in (0, -1))
    assert not purple(first).any() and not green(first).any()
    assert purple(last).sum() > 50 and green(last).sum() > 100


def test_giving_a_temperature_samples_the_actions(policy_path, tmp_path):
    def record(*words):
        base = ["--model_files", str(policy_path), "--record", "a.gif", "--seconds", "0.2"]
        assert main(["play", *base, *SMALL, *words]) == 0
        return (tmp_path / "a.gif").read_bytes()

    assert record() == record("--temperature", "3", "--deterministic", "true")
    assert record() != record("--temperature", "3")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "give --model_files or --motion_file"),
        ([*WALK, "--record", "a.avi"], ".gif, .mp4 or .html"),
        ([*WALK, "--record", "a.mp4"], 'pip install ".[video]"'),
        ([*WALK, "--record", "a.gif", "--seconds", "3600"], "too large for a GIF"),
        ([*WALK, "--record", "a.gif", "--record_fps", "60"], "at most 50"),
        ([*WALK, "--record", "a.gif", "--seconds", "0"], "--seconds 0"),
        ([*WALK, "--host", "a..b"], "--host a..b is not an address"),
        (["--model_files", ".", "--record", "a.gif"], "agent0_model.pt"),
    ],
)
def test_bad_input_gets_a_message_and_leaves_nothing(words, message, capsys, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    assert main(["play", *words]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_busy_port_is_refused_but_not_by_a_dry_run(policy_path, capsys, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert main(["play", *WALK, "--port", port]) == 2
        assert f"port {port} is in use" in capsys.readouterr().err
        dry = ["play", "--model_files", str(policy_path), "--port", port, "--dry_run", "true"]
        assert main(dry) == main([*dry, "--record", "a.gif"]) == 0
    assert not list(tmp_path.iterdir())


def test_the_viewer_waits_on_loopback_for_a_runs_first_policy(capsys):
    assert main(["play", "--model_files", ".", "--port", "0", "--seconds", "0.1", "--json"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["url"].startswith("http://127.0.0.1:")
    assert "Waiting for training" in err


def test_kin_char_plays_the_clip_even_if_a_model_is_named():
    words = ["--scene", "kin_char", *WALK, "--model_files", "absent.ckpt", "--dry_run", "true"]
    assert main(words) == 0


@pytest.mark.parametrize("character", ["humanoid3d", "dog3d"])
def test_deepmimics_play_motion_files_play(character, corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(corpus / "deepmimic")
    words = ["--arg_file", f"args/play_motion_{character}_args.txt", "--seconds", "0.1"]
    assert main([*words, "--record", str(tmp_path / "a.gif"), *SMALL]) == 0
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames == 3


def test_a_browser_cannot_ask_for_a_public_tunnel(monkeypatch):
    monkeypatch.setattr("viser._viser.ViserTunnel", lambda *_: pytest.fail("it opened a tunnel"))
    with serving("127.0.0.1", 0) as server:
        assert server.request_share_url() is None


def test_recording_a_folder_of_policies_lists_them(capsys):
    assert main(["play", "--model_files", "data/policies", "--record", "a.gif"]) == 2
    assert "data/policies/humanoid3d_backflip.pt" in capsys.readouterr().err
