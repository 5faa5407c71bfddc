"""The frame of every page: its name, its layout and its text."""

import html
import json

import viser
from viser._messages import RunJavascriptMessage

# On a phone, viser lays its panel over the lower 60% of the canvas. Give each its own part. Its
# controls are also too small for a finger, and a list that opens past the edge widens the page.
_STYLE = """@media (max-width: 36em) {
    div:has(+ .mantine-Paper-root):has(canvas) { height: 55% !important; }
    div:has(canvas) + .mantine-Paper-root { width: 100% !important; max-height: 45% !important; }
    div:has(canvas) + .mantine-Paper-root div[style="width: 20em;"] { width: 100vw !important; }
    .mantine-Select-dropdown { inset: auto 2% 46% 2% !important; width: auto !important; }
}
@media (pointer: coarse) {
    .mantine-Button-root, .mantine-Input-input, .mantine-Select-option, .mantine-Slider-root,
    .mantine-Slider-trackContainer { min-height: 40px !important; }
    .mantine-Checkbox-root { --checkbox-size: 30px !important; }
    .mantine-Slider-root { touch-action: pan-y !important; }
}
.mantine-Select-dropdown { position: fixed !important; }
.mantine-Select-options > div { max-height: 40vh !important; }"""

_INPUT = """{
    const listen = (type, handle) => document.addEventListener(type, handle, true);
    let slide = null;  // where a touch on a slider began, until it shows which way it goes

    listen("pointerdown", ({pointerType, pointerId, target}) => {
        if (pointerType !== "touch") return;
        // A touch is captured by what it lands on, and viser takes that for a gizmo's drag.
        if (target instanceof HTMLCanvasElement) target.releasePointerCapture(pointerId);
        // A keyboard would cover the list.
        if (target.matches(".mantine-Select-input")) target.inputMode = "none";
    });
    // A slider would take every touch. Leave it taps, which come as clicks, and sideways drags.
    listen("touchstart", event => {
        slide = event.target.closest(".mantine-Slider-root") && event.touches[0];
        if (slide) event.stopPropagation();
    });
    listen("touchmove", ({touches: [{clientX, clientY}]}) => {
        if (!slide) return;
        const across = Math.abs(clientX - slide.clientX), down = Math.abs(clientY - slide.clientY);
        if (Math.max(across, down) < 8) return;
        const press = new MouseEvent("mousedown", {bubbles: true, clientX, clientY});
        if (across > down) slide.target.dispatchEvent(press);
        slide = null;
    });
    // A typed number is held to its range when its box is left.
    listen("keyup", ({key, target}) => {
        if (key === "Enter" && target.matches(".mantine-NumberInput-input")) target.blur();
    });
}"""

# viser's own skinned mesh has one colour, and blanks the page when it is removed. So a `Figure` is
# a GLB, whose bones this replaces by viser's frames.
_BIND_BONES = """{
    const {scene, nodeRefFromName: nodes} = window.__viserMutable;
    scene.onBeforeRender = () => nodes["/figure/skin"]?.traverse(mesh => {
        if (!mesh.isSkinnedMesh) return;
        mesh.frustumCulled = false;
        mesh.skeleton.bones = mesh.skeleton.bones.map((own, n) => nodes[`/figure/${n}`] ?? own);
    });
}"""


def set_up(server: viser.ViserServer) -> None:
    """Once, before any browser connects. viser has no call for a title or a style sheet."""
    server.gui.configure_theme(show_logo=False, show_share_button=False, control_width="large")
    server.scene.set_up_direction("+y")  # each call would put the camera back
    script = f"""if (window.isSetUp) return;  // it comes again at each reconnection
        window.isSetUp = true;
        document.title = "Kinemimic";
        const style = document.head.appendChild(document.createElement("style"));
        style.textContent = {json.dumps(_STYLE)};"""
    server.gui._websock_interface.queue_message(RunJavascriptMessage(script + _INPUT + _BIND_BONES))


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
