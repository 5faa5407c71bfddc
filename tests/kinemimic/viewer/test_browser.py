"""The viewer in real Chromium, which draws WebGL in software here: windows are kept small."""

import io
import re
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import kinemimic
from env import look
from kinemimic.cli import main
from kinemimic.policies import POLICY_NAME
from kinemimic.viewer.page import ClipPage, PolicyPage
from kinemimic.viewer.playback import ClipPlayback
from kinemimic.viewer.server import serving
from kinemimic.viewer.simulation import Simulation

playwright = pytest.importorskip("playwright.sync_api")

RUN = Path(__file__).parents[3] / "run.py"
MARKUP = "<img src=x onerror=alert(1)> **{1+1}**"
CANVAS = {"x": 0, "y": 0, "width": 270, "height": 240}  # left of the panel


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=["--enable-unsafe-swiftshader"])


@pytest.fixture
def tab(browser):
    """Fails its test if the page throws, shows an alert, or asks for anything remote."""
    tab, faults = browser.new_page(viewport={"width": 600, "height": 240}), []
    tab.set_default_timeout(60_000)
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("dialog", lambda dialog: faults.append(dialog.dismiss() or "an alert"))
    tab.route(
        re.compile(r"^https?://(?!127\.0\.0\.1:)"),
        lambda route: faults.append(route.abort() or route.request.url),
    )
    yield tab
    tab.close()
    assert not faults


def canvas(tab):
    png = tab.screenshot(clip=CANVAS, style=".mantine-Notifications-root { display: none }")
    return np.array(Image.open(io.BytesIO(png)).convert("RGB")).astype(int)


def blue(picture):
    return picture[..., 2] - picture[..., 0] > 60


def red(picture):
    return picture[..., 0] - picture[..., 1] > 80


def look_until(tab, is_right):
    for _ in range(40):
        if is_right(picture := canvas(tab)):
            return picture
    pytest.fail("the canvas never showed what was expected")


def see_the_character_move(tab):
    first = blue(look_until(tab, lambda picture: blue(picture).sum() > 500))
    look_until(tab, lambda picture: (blue(picture) != first).sum() > 100)


def click(tab, name, then):
    """Waits for the text `then`, since viser merges clicks that come close together."""
    tab.get_by_role("button", name=name, exact=True).dispatch_event("click")
    tab.get_by_text(then).first.wait_for()


def test_a_run_plays_pauses_takes_a_box_and_picks_up_a_new_policy(tab, tmp_path, save_policy):
    save_policy(tmp_path / POLICY_NAME, samples=1000)
    words = [sys.executable, RUN, "play", "--model_files", tmp_path, "--port", "0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as play:
        try:
            tab.goto(re.search(r"http://127\.0\.0\.1:\d+", play.stderr.readline())[0])
            tab.get_by_text("Critic's value").wait_for()
            see_the_character_move(tab)

            click(tab, "Pause", re.compile(r"^\s*Play$"))
            click(tab, "Reset", "time 0.00 s")
            seen = [canvas(tab)]  # it may lag the text by a frame
            still = look_until(tab, lambda p: seen.append(p) or np.array_equal(p, seen[-2]))
            save_policy(tmp_path / POLICY_NAME, samples=2000)
            tab.get_by_text("2,000 samples").wait_for()
            assert np.array_equal(canvas(tab), still)
            assert not red(still).any()

            click(tab, "Throw box", "time 0.00 s")
            for step in range(1, 5):
                click(tab, "Step", f"time {step / 30:.2f} s")
            look_until(tab, lambda picture: red(picture).sum() > 100)
            play.send_signal(signal.SIGINT)
            assert play.communicate(timeout=60) == ("", "Picked up a new policy\n")
            assert play.returncode == 0
        finally:
            play.kill()


def test_a_clip_scrubs_and_its_name_stays_text(tab, humanoid, stock_clip):
    clip = replace(stock_clip("walk"), name=MARKUP)
    playback = ClipPlayback(humanoid, [clip, clip], 1 / 30)
    with serving("127.0.0.1", 0) as server:
        page = ClipPage(server, playback)
        page.tick(0.0)
        tab.goto(f"http://127.0.0.1:{server.get_port()}")
        tab.get_by_text("frame 0 of").wait_for()
        assert MARKUP in tab.get_by_text("frame 0 of").inner_text()
        assert tab.locator("img[src=x]").count() == 0

        first = blue(look_until(tab, lambda picture: blue(picture).sum() > 500))
        tab.get_by_role("slider").last.press("End")
        look_until(tab, lambda _: page.tick(0.0) or playback.advance(0).time > 0)
        page.tick(0.5)  # scrubbing has paused it
        assert playback.advance(0).time == pytest.approx(clip.seconds, abs=1e-3)
        playback.seek(0, 0.3)
        page.tick(0.0)
        look_until(tab, lambda picture: (blue(picture) != first).sum() > 100)


@pytest.mark.parametrize("scene", ["heading", "target"])
def test_a_click_on_the_floor_takes_over_the_goal(tab, scene):
    policy = kinemimic.load_policy(f"data/policies/amp_{scene}_humanoid3d_walk.pt")
    with serving("127.0.0.1", 0) as server, closing(Simulation(policy, True, 1, 0)) as simulation:
        page, task = PolicyPage(server, simulation), simulation.steering
        page.tick(0.0)
        tab.goto(f"http://127.0.0.1:{server.get_port()}")
        look_until(tab, lambda picture: blue(picture).sum() > 500)
        assert not task.is_commanded
        tab.mouse.click(60, 205)
        look_until(tab, lambda _: page.tick(0.0) or task.is_commanded)
        way = task.markers(simulation.env.state)[0] - task.roots[0]
        assert way @ np.cross((0, 1, 0), look.TO_CAMERA) < -0.3  # to the left in the picture
        if scene == "heading":
            tab.get_by_role("slider").nth(1).press("End")
            look_until(tab, lambda _: page.tick(0.0) or task.headings[0] == np.pi)


def test_a_recorded_page_plays_from_a_file(tab, tmp_path):
    path = tmp_path / "walk.html"
    words = ["--motion_file", "data/motions/humanoid3d_walk.txt", "--record", str(path)]
    assert main(["play", *words, "--seconds", "1.1"]) == 0
    tab.set_viewport_size({"width": 270, "height": 340})
    tab.goto(path.as_uri())
    see_the_character_move(tab)
