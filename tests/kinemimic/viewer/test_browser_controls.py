"""The viewer's controls in real Chromium. It draws nothing, and so runs at its full frame rate."""

import re
import shutil
from contextlib import closing, contextmanager

import numpy as np
import pytest

import kinemimic
from env.math import rotation
from kinemimic.config import resources
from kinemimic.logs import LOG_NAME
from kinemimic.policy.loader import POLICY_NAME
from kinemimic.viewer import appearance
from kinemimic.viewer.policy_page import PolicyPage
from kinemimic.viewer.run_watcher import RunWatcher
from kinemimic.viewer.server import serving
from kinemimic.viewer.simulation import Simulation
from tests import takes
from tests.kinemimic.viewer.browsing import playing, until, watched_tab
from tests.skinned import write_character

DESKTOP = {"width": 900, "height": 1000}


def shipped(name, seed=0, **keys):
    return Simulation(kinemimic.load_policy(f"data/policies/{name}.pt", **keys), True, 1, seed)


def control(tab, label, part="input:visible"):
    return tab.locator(f"xpath=//label[normalize-space()='{label}']/../../..").locator(part)


def options(tab, label):
    control(tab, label).click()
    tab.get_by_role("option").first.wait_for()
    names = tab.get_by_role("option").all_inner_texts()
    tab.keyboard.press("Escape")
    return names


def pick(tab, label, name):
    control(tab, label).click()
    tab.get_by_role("option", name=name, exact=True).click()


def press(tab, name):
    tab.get_by_role("button", name=name, exact=True).click()


def text(tab, pattern):
    return tab.get_by_text(re.compile(pattern)).first


class Session:
    """One tab, and a page that a test ticks itself."""

    def __init__(self, server, tab):
        self.server, self.tab, self.page = server, tab, None

    @contextmanager
    def showing(self, simulation):
        with closing(simulation):
            self.page = PolicyPage(self.server, simulation)
            self.until(text(self.tab, f"{simulation.policy.path.name}.*time 0.00").count)
            yield simulation

    def until(self, is_right):
        """Without playing on, which a test does with `tick`."""
        until(self.tab, self.page, is_right, seconds=0.0)

    def says(self, pattern):
        self.until(text(self.tab, pattern).count)

    def click_floor(self, simulation, x, y):
        before = simulation.advance(0).marker
        self.tab.mouse.click(x, y)
        self.until(lambda: not np.allclose(simulation.advance(0).marker, before))

    def draws(self, name, script, value):
        """Waits until `script` gives this of the scene's `node` of that name."""
        source = f"name => {{ const node = __viserMutable.nodeRefFromName[name]; return {script} }}"
        self.until(lambda: self.tab.evaluate(source, name) == value)


@pytest.fixture(scope="module")
def connection(browser):
    with (
        serving("127.0.0.1", 0) as server,
        watched_tab(browser, draws=False, viewport=DESKTOP) as (tab, faults),
    ):
        tab.goto(f"http://127.0.0.1:{server.get_port()}")
        yield server, tab, faults


@pytest.fixture
def session(connection, monkeypatch):
    monkeypatch.setattr("kinemimic.viewer.page._PANEL_PERIOD", 0.0)
    server, tab, faults = connection
    yield Session(server, tab)
    assert not faults


def test_the_striker_hits_a_clicked_target_says_so_and_stays_up(session):
    color = "node.getObjectByProperty('isMesh', true).material.color.getHexString()"
    with session.showing(shipped("amp_strike_humanoid3d")) as simulation:
        session.click_floor(simulation, 400, 640)
        for hits in 1, 2:
            session.draws("/goal", color, bytes(appearance.MARKER).hex())
            session.page.tick(12.0)
            session.says(f"time 12.00 s, falls 0, hits {hits}")
            session.draws("/goal", color, bytes(appearance.HIT).hex())
            press(session.tab, "Reset")
            session.says("time 0.00 s")


def test_a_get_up_is_the_one_chosen_and_ends_standing(session):
    marked = session.tab.locator("button:has(.icon-tabler-check)")
    with session.showing(shipped("humanoid3d_skills")) as simulation:
        session.until(lambda: marked.all_inner_texts() == ["humanoid3d_walk"])
        for name, chest in ("humanoid3d_getup_facedown", -1), ("humanoid3d_getup_faceup", 1):
            press(session.tab, name)
            session.says(f"falls 0, {name}")
            assert chest * rotation.rotate(simulation.advance(0).pose[3:7], np.eye(3)[0])[1] > 0.8
            session.page.tick(12.0)
            session.says("time 12.00 s, falls 0, standing")
            assert simulation.history.motion()[0].poses[-240:, 1].min() > 0.8
            assert marked.all_inner_texts() == [name]


def test_typed_numbers_are_held_to_their_ranges_and_a_steered_fall_is_counted(session):
    tab = session.tab
    with session.showing(shipped("amp_heading_getup_humanoid3d", seed=5)) as simulation:
        control(tab, "Speed").fill("1000")  # the box is not left, so it sends just that
        session.until(lambda: session.page._speed.value == 1000)
        session.page.tick(0.5)
        session.says("time 2.00 s")
        control(tab, "Speed").press("Enter")
        session.until(lambda: control(tab, "Speed").input_value() == "4")
        control(tab, "Pace (m/s)").fill("10")
        session.until(lambda: simulation.steering.is_commanded)
        assert simulation.steering.speeds[0] == 3.5

        simulation.steering.speeds[:] = 1.0
        session.page.tick(0.25)  # it began lying, and has got up, but contact is still allowed
        session.says("time 3.00 s, falls 0")
        simulation.push(1, np.pi / 2, 1500)
        session.page.tick(2.0)
        session.says("time 11.00 s, falls 1")


def test_a_heading_that_was_given_passes_to_the_next_policy(session):
    with (
        session.showing(shipped("amp_heading_getup_humanoid3d")) as first,
        closing(shipped("amp_heading_humanoid3d_walk")) as second,
    ):
        session.until(lambda: control(session.tab, "Pace (m/s)").input_value() != "0")
        control(session.tab, "Heading").fill("90")
        session.until(lambda: first.steering.is_commanded)
        session.page.play(second)
        session.page.tick(1.0)
        session.says("amp_heading_humanoid3d_walk.pt.*time 1.00 s")
        assert second.steering.headings[0] == pytest.approx(np.pi / 2)


def test_a_folders_takes_are_listed_named_judged_and_saved(session, tmp_path, humanoid, stock_clip):
    for name in "backflip", "walk":
        poses = takes.play(humanoid, stock_clip(name), 1.75)
        takes.write_take(tmp_path / f"{name}.bvh", humanoid, poses)
    tab, downloads = session.tab, []
    with session.showing(shipped("humanoid3d_general", motion_file=tmp_path, loop="none")):
        assert options(tab, "Clip") == ["0 backflip", "1 walk"]
        session.page.tick(2.0)
        session.says(r"backflip, time .* falls 1Not performed: it fell at \d\.\d\d s")
        pick(tab, "Clip", "1 walk")
        session.says(r"walk, time 0.00 of 1.75 s, falls 0$")
        press(tab, "Save animation")
        session.says("nothing has been played yet")
        session.page.tick(2.0)
        session.says(r"Performed: the joints were \d\.\d cm off, and the root \d+ cm")
        tab.once("download", lambda download: downloads.append(download))
        press(tab, "Save animation")
        session.until(lambda: downloads)
    assert downloads[0].suggested_filename == "walk.glb"


def test_perform_shows_each_take_beside_its_physical_version(
    browser, tmp_path, humanoid, stock_clip
):
    takes.write_take(
        tmp_path / "b <walk>.bvh", humanoid, takes.play(humanoid, stock_clip("walk"), 2)
    )
    (tmp_path / "a.bvh").write_text("HIERARCHY")
    with (
        playing(tmp_path, name="perform") as address,
        watched_tab(browser, draws=False, viewport=DESKTOP) as (tab, _),
    ):
        tab.goto(address)
        tab.get_by_text("Refused: ").wait_for()
        pick(tab, "File", "b <walk>.bvh")
        tab.get_by_text(re.compile(r"b <walk>, time 1\.\d\d of 2.00 sPerformedThe root")).wait_for()
        is_shown = "name => window.__viserMutable.nodeRefFromName[name].visible"
        assert tab.evaluate(is_shown, "/ghost") and tab.evaluate(is_shown, "/character/0")


def test_uneven_ground_stays_under_a_view_that_does_not_follow(session):
    is_below = """(node.geometry.computeBoundingBox(),
        node.geometry.boundingBox.min.x < -5 && node.geometry.boundingBox.max.x > 19)"""
    with session.showing(shipped("humanoid3d_walk_rough")) as simulation:
        control(session.tab, "Follow").click()
        session.until(lambda: not session.page._follow.value)
        session.page.tick(16.0)
        assert simulation.falls == 0
        mesh = "node.getObjectByProperty('isMesh', true)"
        session.draws("/ground/0", f"(node => {is_below})({mesh})", True)


def test_a_folder_is_followed_and_another_policy_keeps_the_rig_and_the_controls(
    browser, tmp_path, save_policy
):
    folder, rig = tmp_path / "runs", write_character(tmp_path / "rig.gltf")
    folder.mkdir()
    camera = "__viserMutable.camera.position.toArray()"
    skin = "__viserMutable.nodeRefFromName['/figure/skin']?.getObjectByProperty('isMesh', true)?.id"
    with (
        playing("--model_files", folder, "--rig", rig) as address,
        watched_tab(browser, draws=False, viewport=DESKTOP) as (tab, _),
    ):
        tab.goto(address)
        text(tab, "Waiting for the first policy").wait_for()
        (folder / "a_damaged.pt").write_bytes(b"no policy")
        text(tab, "a_damaged.pt: truncated").wait_for()
        save_policy(folder / "b_run" / POLICY_NAME, samples=1000)
        pick(tab, "Policy", "b_run")
        text(tab, "b_run, pybullet, 1,000 samples").wait_for()
        rows = "Samples Test_Samples Normalized_Return Probe_Samples Probe_Return\n"
        for row, progress in (
            ("4096 4096 0.04 nan nan", "4,096 samples; its last test scored 0.040"),
            ("8192 4096 0.04 8192 0.95", "8,192 samples; its last quick evaluation scored 0.950"),
        ):
            rows += f"{row}\n"
            (folder / "b_run" / LOG_NAME).write_text(rows)
            text(tab, f"Training has reached {progress}").wait_for()

        press(tab, "Pause")
        settings = {"Speed": "0.5", "Push (N)": "700"}
        for label, value in settings.items():
            control(tab, label).fill(value)
        for label, value in (lists := {"Reference": "on top", "Body": "1 chest"}).items():
            pick(tab, label, value)
        control(tab, "Deterministic").click()
        tab.evaluate("__viserMutable.cameraControl.setPosition(1, 2, 3)")
        tab.wait_for_function(f"Math.abs({camera}[2] - 3) < 1e-6")
        first = tab.wait_for_function(skin).json_value()
        save_policy(folder / "c_later.pt", "run", samples=2000)
        pick(tab, "Policy", "c_later.pt")
        text(tab, "2,000 sampleshumanoid3d_run, time 0.00 s").wait_for()
        tab.wait_for_function(f"{skin} > {first}")
        assert tab.evaluate(camera) == pytest.approx([1, 2, 3])
        assert {x: control(tab, x).input_value() for x in settings | lists} == settings | lists
        assert not control(tab, "Deterministic").is_checked()

        shutil.copy(resources.find("data/policies/humanoid3d_walk_rough.pt"), folder / "d_rough.pt")
        pick(tab, "Policy", "d_rough.pt")
        text(tab, "c_later.pt.*d_rough.pt: --rig keeps feet on a flat floor").wait_for()
        press(tab, "Play")
        text(tab, r"humanoid3d_run, time 0\.[1-9]").wait_for()
        shutil.rmtree(folder / "b_run")
        (folder / "d_rough.pt").unlink()
        text(tab, "d_rough.pt has been deleted").wait_for()
        tab.wait_for_function("!document.body.textContent.includes('b_run')")
        assert options(tab, "Policy") == ["a_damaged.pt", "c_later.pt", "d_rough.pt"]


def test_on_a_phone_lists_open_on_the_screen_and_a_scroll_leaves_sliders_alone(browser):
    watcher = RunWatcher(kinemimic.load_policy, resources.find("data/policies"))
    phone = {"viewport": {"width": 390, "height": 720}, "is_mobile": True}
    with (
        serving("127.0.0.1", 0) as server,
        closing(watcher.poll(lambda policy: Simulation(policy, True, 1, 0))) as simulation,
        watched_tab(browser, draws=False, **phone) as (tab, _),
    ):
        page, screen = PolicyPage(server, simulation, watcher), tab.context.new_cdp_session(tab)
        tab.goto(f"http://127.0.0.1:{server.get_port()}")
        control(tab, "Policy").tap()
        box = tab.locator(".mantine-Select-dropdown:visible").bounding_box()
        assert tab.evaluate("[innerWidth, innerHeight]") == [390, 720]
        assert 0 <= box["x"] <= 390 - box["width"] and 0 <= box["y"] <= 720 - box["height"]
        tab.get_by_role("option", name="humanoid3d_walk.pt", exact=True).tap()
        until(tab, page, lambda: watcher.source.name == "humanoid3d_walk.pt")
        buttons = tab.locator(".mantine-Button-root:visible").all()
        assert len(buttons) > 4 and min(each.bounding_box()["height"] for each in buttons) >= 40

        def swipe(share, across, down):
            """From so far along Speed's track. Returns how far that then has moved up."""
            track = control(tab, "Speed", ".mantine-Slider-track")
            track.evaluate("track => track.scrollIntoView({block: 'center'})")
            track.tap(trial=True)  # waits until it is still, and nothing covers it
            box = track.bounding_box()
            start = np.array([box["x"] + share * box["width"], box["y"]])
            for step, (x, y) in enumerate(np.linspace(start, start + np.array([across, down]), 8)):
                kind, points = "touchMove" if step else "touchStart", [{"x": x, "y": y}]
                screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
                tab.evaluate("new Promise(requestAnimationFrame)")
            screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
            return box["y"] - track.bounding_box()["y"]

        assert swipe(0.25, 60, 3) == 0
        until(tab, page, lambda: float(control(tab, "Speed").input_value()) > 1.5)
        speed = control(tab, "Speed").input_value()
        assert swipe(0.9, 3, -80) > 30 and control(tab, "Speed").input_value() == speed
