"""What the tests in a real browser share."""

import io
import itertools
import re
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

RUN = Path(__file__).parents[3] / "run.py"
CANVAS = {"x": 0, "y": 0, "width": 270, "height": 240}  # left of the panel
PATIENCE = 90  # s
# Without a GPU, smoothed edges and a page composed through WebGL cost more than the scene does.
FLAGS = [
    "--enable-unsafe-swiftshader",
    "--disable-gpu-compositing",
    "--webgl-antialiasing-mode=none",
]
# A page would else draw as often as all the cores allow.
FEW_FRAMES = """{
    const request = requestAnimationFrame, wanted = new Set();
    let count = 0;
    window.cancelAnimationFrame = id => wanted.delete(id);
    window.requestAnimationFrame = draw => {
        const id = ++count;
        wanted.add(id);
        setTimeout(() => request(now => wanted.delete(id) && draw(now)), 150);
        return id;
    };
}"""
NO_DRAWING = """for (const kind of ["Arrays", "Elements", "ArraysInstanced", "ElementsInstanced"])
    WebGL2RenderingContext.prototype[`draw${kind}`] = () => {};
WebGL2RenderingContext.prototype.clear = () => {};"""


@contextmanager
def watched_tab(browser, draws=True, **options):
    """Fails if the page throws, shows an alert, or asks for anything remote.

    One that does not draw runs at its full frame rate, as it does on a GPU.
    """
    options = {"viewport": {"width": 660, "height": 240}, "has_touch": True} | options
    tab, faults = browser.new_page(**options), []
    tab.set_default_timeout(1000 * PATIENCE)
    tab.add_init_script(FEW_FRAMES if draws else NO_DRAWING)
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("dialog", lambda dialog: faults.append(dialog.dismiss() or "an alert"))
    tab.route(
        re.compile(r"^https?://(?!127\.0\.0\.1:)"),
        lambda route: faults.append(route.abort() or route.request.url),
    )
    with closing(tab):
        yield tab, faults
    assert not faults


def canvas(tab, clip=CANVAS):
    png = tab.screenshot(clip=clip, style=".mantine-Notifications-root { display: none }")
    return np.array(Image.open(io.BytesIO(png)).convert("RGB")).astype(int)


def blue(picture):
    return picture[..., 2] - picture[..., 0] > 60


def green(picture):
    return picture[..., 1] - picture[..., ::2].max(axis=-1) > 30


def purple(picture):
    return np.minimum(picture[..., 0], picture[..., 2]) - picture[..., 1] > 50


def let_it_draw(tab, frames=1):
    for _ in range(frames):
        tab.evaluate("new Promise(requestAnimationFrame)")


def look_until(tab, is_right):
    deadline = time.monotonic() + PATIENCE
    for tries in itertools.count():
        let_it_draw(tab)
        if is_right(picture := canvas(tab)):
            return picture
        assert tries < 40 or time.monotonic() < deadline, (
            "the canvas never showed what was expected"
        )


def until(tab, page, is_right, seconds=0.1):
    """Keep a page ticking."""
    for _ in range(600):
        page.tick(seconds)
        tab.wait_for_timeout(50)
        if is_right():
            return
    pytest.fail("the page never came to what was expected")


@contextmanager
def playing(*words, name="play"):
    """The address of a real command's viewer."""
    command = [sys.executable, RUN, name, *words, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as play:
        try:
            lines = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in play.stderr)
            yield next(filter(None, lines))[0]
        finally:
            play.kill()
