"""The viewer in real Chromium, which draws WebGL in software here: windows are kept small."""

import re
import signal
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import kinemimic
from kinemimic.cli import main
from kinemimic.policy.loader import POLICY_NAME
from kinemimic.viewer import appearance
from kinemimic.viewer.page import ClipPage
from kinemimic.viewer.panel import clear
from kinemimic.viewer.playback import ClipPlayback
from kinemimic.viewer.policy_page import PolicyPage
from kinemimic.viewer.server import serving
from kinemimic.viewer.simulation import Simulation
from tests.kinemimic.viewer.browsing import (
    RUN,
    blue,
    canvas,
    green,
    let_it_draw,
    look_until,
    playing,
    purple,
    until,
    watched_tab,
)
from tests.kinemimic.viewer.slow_link import delayed

MARKUP = "<img src=x onerror=alert(1)> **{1+1}**"


@pytest.fixture
def tab(browser):
    with watched_tab(browser) as (tab, _):
        yield tab


@pytest.fixture(scope="module")
def connection(browser):
    with serving("127.0.0.1", 0) as server, watched_tab(browser) as (tab, faults):
        tab.goto(f"http://127.0.0.1:{server.get_port()}")
        yield server, tab, faults


@pytest.fixture
def connected(connection):
    """An empty server and a tab that shows it. Tests share them, since loading takes seconds."""
    server, tab, faults = connection
    yield server, tab
    clear(server)
    tab.get_by_role("slider").first.wait_for(state="detached")
    look_until(tab, lambda picture: not blue(picture).any())
    assert not faults


def see_the_character_move(tab):
    first = blue(look_until(tab, lambda picture: blue(picture).sum() > 500))
    look_until(tab, lambda picture: (blue(picture) != first).sum() > 100)


def click(tab, name, then):
    """Waits for the text `then`, since viser merges clicks that come close together."""
    tab.get_by_role("button", name=name, exact=True).dispatch_event("click")
    tab.get_by_text(then).first.wait_for()


def test_a_run_plays_pauses_takes_a_box_and_picks_up_a_new_policy(tab, tmp_path, save_policy):
    policy = kinemimic.load_policy(save_policy(tmp_path / POLICY_NAME, samples=1000))
    with closing(Simulation(policy, True, 1, 0)) as simulation:
        simulation.advance(3.0)  # compiles the kernels, which `play` would else say that it does
    signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs pass on SIG_IGN
    words = [sys.executable, RUN, "play", "--model_files", tmp_path, "--port", "0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as play:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", play.stderr.readline())[0]
            tab.goto(f"{address}?fixedDpr=1")  # else viser changes its resolution with the load
            tab.get_by_text("Critic's value").wait_for()
            see_the_character_move(tab)
            tab.get_by_text(re.compile("falls [1-9]")).wait_for()
            tab.get_by_text(re.compile("simulated.*reference clip")).wait_for()
            assert tab.title() == "Kinemimic"

            click(tab, "Pause", re.compile(r"^\s*Play$"))
            click(tab, "Reset", "time 0.00 s")
            let_it_draw(tab, 3)  # it lags the text
            seen = [canvas(tab)]
            still = look_until(tab, lambda p: seen.append(p) or np.array_equal(p, seen[-2]))
            save_policy(tmp_path / POLICY_NAME, samples=2000)
            tab.get_by_text(f"{tmp_path}, pybullet, 2,000 samples").wait_for()
            tab.get_by_text(re.compile("falls 0A newer policy arrived at")).wait_for()
            assert np.array_equal(canvas(tab), still)
            assert not green(still).any()

            click(tab, "Throw box", "time 0.00 s")
            for step in range(1, 5):
                click(tab, "Step", f"time {step / 30:.2f} s")
            look_until(tab, lambda picture: green(picture).sum() > 100)
            play.send_signal(signal.SIGINT)
            assert play.communicate(timeout=60) == ("", "Picked up a new policy\n")
            assert play.returncode == 0
        finally:
            play.kill()


def test_a_recorded_page_plays_from_a_file(tab, tmp_path):
    path = tmp_path / "walk.html"
    words = ["--motion_file", "data/motions/humanoid3d_walk.txt", "--record", str(path)]
    assert main(["play", *words, "--seconds", "1.1"]) == 0
    tab.set_viewport_size({"width": 270, "height": 340})
    tab.goto(path.as_uri())
    see_the_character_move(tab)
    assert tab.title() == "Kinemimic"


def test_the_scrubber_agrees_with_the_pose_over_a_slow_link(tab, humanoid, stock_clip):
    clip = stock_clip("walk")
    playback = ClipPlayback(humanoid, [clip], 1 / 30)
    tab.set_viewport_size({"width": 600, "height": 400})
    with serving("127.0.0.1", 0) as server, delayed(server, 0.6) as port:
        page, slider = ClipPage(server, playback), tab.get_by_role("slider").last

        def shown():
            return float(slider.get_attribute("aria-valuenow"))

        tab.goto(f"http://127.0.0.1:{port}")
        until(tab, page, lambda: slider.count() and shown() > 0)
        for gesture, share in (tab.mouse.click, 0.75), (tab.touchscreen.tap, 0.4):
            track = tab.locator(".mantine-Slider-track").last.bounding_box()
            for _ in range(3):  # these are still on their way at the gesture
                page.tick(0.11)
                tab.wait_for_timeout(50)
            point = track["x"] + share * track["width"], track["y"] + track["height"] / 2
            gesture(*point)
            until(tab, page, lambda: tab.get_by_role("button", name="Play").count())
            now = playback.advance(0).time
            assert now == pytest.approx(share * clip.seconds, abs=0.05)
            until(tab, page, lambda t=now: tab.get_by_text(f"{t:.3f} s").count() and shown() == t)
            tab.get_by_role("button", name="Play").dispatch_event("click")
            until(tab, page, lambda: tab.get_by_role("button", name="Pause").count())


def test_on_a_phone_the_whole_character_is_above_the_panel_and_takes_touch(tab):
    tab.set_viewport_size({"width": 360, "height": 640})
    policy = kinemimic.load_policy("data/policies/amp_target_humanoid3d_walk.pt")
    with serving("127.0.0.1", 0) as server, closing(Simulation(policy, True, 1, 0)) as simulation:
        page = PolicyPage(server, simulation)
        page.tick(0.0)
        tab.goto(f"http://127.0.0.1:{server.get_port()}")
        look_until(tab, lambda picture: blue(picture).sum() > 500)
        view, panel = (
            tab.locator(each).first.bounding_box() for each in ("canvas", ".mantine-Paper-root")
        )
        assert 300 < view["height"] <= panel["y"] + 1
        rows = np.flatnonzero(blue(canvas(tab, view)).any(axis=1))
        assert 0 < rows[0] < rows[-1] - 150 < view["height"] - 160
        tab.touchscreen.tap(60, view["height"] - 30)
        until(tab, page, lambda: simulation.steering.is_commanded)
        tab.get_by_role("button", name="Pause").tap()
        until(tab, page, lambda: tab.get_by_role("button", name="Play").count())


def test_a_run_that_has_not_begun_is_waited_for_in_private(tab, tmp_path, save_policy):
    with playing("--model_files", tmp_path / "later") as address:
        tab.goto(address)
        tab.get_by_text(f"Waiting for the first policy of {tmp_path / 'later'}").wait_for()
        assert tab.locator(".tabler-icon-adjustments").count() == 1  # its neighbour, as a control
        assert tab.locator(".tabler-icon-share").count() == 0
        save_policy(tmp_path / "later" / POLICY_NAME, samples=7000)
        tab.get_by_text("7,000 samples").wait_for()


def test_a_clip_scrubs_and_its_name_stays_text(connected, humanoid, stock_clip):
    server, tab = connected
    clip = replace(stock_clip("spinkick"), name=MARKUP)  # its length rounds down
    playback = ClipPlayback(humanoid, [clip, clip], 1 / 30)
    page = ClipPage(server, playback)
    page.tick(0.0)
    tab.get_by_text("frame 0 of").wait_for()
    assert MARKUP in tab.get_by_text("frame 0 of").inner_text()
    assert tab.locator("img[src=x]").count() == 0

    first = blue(look_until(tab, lambda picture: blue(picture).sum() > 500))
    tab.get_by_role("slider").last.press("End")
    look_until(tab, lambda _: page.tick(0.0) or playback.advance(0).time > 0)
    page.tick(0.5)  # scrubbing has paused it
    last = len(clip.poses) - 1
    tab.get_by_text(f"frame {last} of {last},").wait_for()
    assert playback.advance(0).pose[1] == pytest.approx(clip.poses[-1, 1], abs=1e-6)
    tab.locator(".mantine-NumberInput-input").last.fill("-1")
    until(tab, page, tab.get_by_text(f"frame 0 of {last}, 0.000 s").count)
    playback.seek(0, 0.3)
    page.tick(0.0)
    look_until(tab, lambda picture: (blue(picture) != first).sum() > 100)


@pytest.mark.parametrize("scene", ["heading", "target"])
def test_a_click_on_the_floor_takes_over_the_goal(connected, scene):
    server, tab = connected
    policy = kinemimic.load_policy(f"data/policies/amp_{scene}_humanoid3d_walk.pt")
    with closing(Simulation(policy, True, 1, 0)) as simulation:
        page, task = PolicyPage(server, simulation), simulation.steering
        page.tick(0.0)
        look_until(tab, lambda picture: blue(picture).sum() > 500)
        assert not task.is_commanded
        tab.mouse.click(60, 205)
        look_until(tab, lambda _: page.tick(0.0) or task.is_commanded)
        way = task.markers(simulation.env.state)[0] - task.roots[0]
        assert simulation.advance(0).marker == pytest.approx(way + task.roots[0])  # with no step
        assert way @ np.cross((0, 1, 0), appearance.TO_CAMERA) < -0.3  # to the left in the picture
        if scene == "heading":
            tab.get_by_role("slider").nth(1).press("End")
            look_until(tab, lambda _: page.tick(0.0) or task.headings[0] == np.pi)
            task.headings[:] = 2 * np.pi - 1
            shown = tab.get_by_role("slider").nth(1)
            until(tab, page, lambda: shown.get_attribute("aria-valuenow") == "-57")


def test_a_push_is_drawn_and_a_reset_brings_the_character_back_into_view(connected):
    server, tab = connected

    def press(name, role="button"):
        tab.get_by_role(role, name=name, exact=True).dispatch_event("click")

    policy = kinemimic.load_policy("data/policies/humanoid3d_walk.pt")
    with closing(Simulation(policy, True, 1, 0)) as simulation:
        page = PolicyPage(server, simulation)
        page.tick(8.0)
        assert not purple(look_until(tab, lambda picture: blue(picture).sum() > 500)).any()
        press("Push")
        look_until(tab, lambda picture: page.tick(0.0) or purple(picture).sum() > 30)
        page.tick(5.0)
        look_until(tab, lambda picture: not purple(picture).any())
        assert simulation.falls == 0

        tab.get_by_role("checkbox").first.dispatch_event("click")  # Follow
        look_until(tab, lambda picture: page.tick(1.0) or not blue(picture).any())
        press("Reset")
        look_until(tab, lambda picture: page.tick(0.0) or blue(picture).sum() > 500)


def test_a_skills_button_changes_the_skill_and_the_episode_can_be_saved(connected):
    server, tab = connected
    policy = kinemimic.load_policy("data/policies/humanoid3d_skills.pt")
    with closing(Simulation(policy, True, 1, 0)) as simulation:
        page, downloads = PolicyPage(server, simulation), []
        tab.once("download", lambda download: downloads.append(download))
        tab.get_by_role("button", name="humanoid3d_run", exact=True).dispatch_event("click")
        until(tab, page, tab.get_by_text("falls 0, humanoid3d_walk to humanoid3d_run").count)
        tab.get_by_role("button", name="Save animation").dispatch_event("click")
        until(tab, page, lambda: downloads)
    assert downloads[0].suggested_filename == "humanoid3d_skills.glb"
    assert downloads[0].path().read_bytes()[:4] == b"glTF"
