"""The frame of every page: its name, its layout and its text."""

import html
import json

import viser
from viser._messages import RunJavascriptMessage

# On a phone, viser lays its panel over the lower 60% of the canvas. Give each its own part.
_PHONE_STYLE = """@media (max-width: 36em) {
    div:has(+ .mantine-Paper-root):has(canvas) { height: 55% !important; }
    div:has(canvas) + .mantine-Paper-root { width: 100% !important; max-height: 45% !important; }
    div:has(canvas) + .mantine-Paper-root div[style="width: 20em;"] { width: 100vw !important; }
}"""

# A touch is captured by what it lands on, and viser takes a captured pointer for a gizmo's drag.
_LET_TAPS_CLICK = """document.addEventListener("pointerdown", event => {
    if (event.pointerType === "touch" && event.target instanceof HTMLCanvasElement)
        event.target.releasePointerCapture(event.pointerId);
}, true);"""


def set_up(server: viser.ViserServer) -> None:
    """Once, before any browser connects. viser has no call for a title or a style sheet."""
    server.gui.configure_theme(show_logo=False, show_share_button=False, control_width="large")
    script = f"""document.title = "Kinemimic";
        const style = document.head.appendChild(document.createElement("style"));
        style.textContent = {json.dumps(_PHONE_STYLE)};"""
    server.gui._websock_interface.queue_message(RunJavascriptMessage(script + _LET_TAPS_CLICK))


def clear(server: viser.ViserServer) -> None:
    server.scene.reset()
    server.gui.reset()
    server.gui.main_panel.dock_right()
    server.gui.set_panel_label("Kinemimic")


def lines(*texts: str) -> str:
    """HTML that shows users' text as text."""
    return _block("<br>".join(html.escape(text) for text in texts if text))


def legend(colors: dict[str, tuple[int, int, int]]) -> str:
    """HTML that names each colour."""
    return _block(
        " &ensp; ".join(
            f'<span style="color: rgb{color}">&#9632;</span>&nbsp;{html.escape(name)}'
            for name, color in colors.items()
        )
    )


def _block(content: str) -> str:
    style = "padding: 0 0.75em 0.6em; font-size: 0.85em; overflow-wrap: anywhere"
    return f'<div style="{style}">{content}</div>'
