"""The viewer's controls for steering a character, or placing its target."""

import math
from collections.abc import Callable

import viser

from env import rotation
from env.spec import Array
from env.tasks.steering import Heading, Steering
from kinemimic.viewer.live_slider import LiveSlider
from kinemimic.viewer.viewport import Viewport


class GoalControls:
    """Goals are random, as in training, until the user gives one."""

    def __init__(
        self,
        server: viser.ViserServer,
        viewport: Viewport,
        task: Steering,
        later: Callable[[Callable[[], None]], None],
    ) -> None:
        """`later` runs an action on the simulation's thread."""
        self._task, gui = task, server.gui
        with gui.add_folder("Goal"):
            self._random = gui.add_checkbox("Random", True)
            if isinstance(task, Heading):
                slowest, fastest = task.settings.speed_range
                self._heading = LiveSlider(
                    server,
                    gui.add_slider("Heading", -180.0, 180.0, 1.0, 0.0, marks=(), hint="degrees"),
                    lambda degrees: later(lambda: self._set(task.headings, math.radians(degrees))),
                )
                self._pace = LiveSlider(
                    server,
                    gui.add_slider("Pace (m/s)", slowest, fastest + 0.01, 0.01, slowest, marks=()),
                    lambda speed: later(lambda: self._set(task.speeds, speed)),
                )
                self._pace.slider.visible = slowest < fastest
            what = "send the character" if isinstance(task, Heading) else "put the target"
            gui.add_markdown(f"Click the floor to {what} there.")
        viewport.on_floor_click(lambda point: later(lambda: self._send_to(point)))

    def update(self) -> None:
        self._task.is_commanded = not self._random.value
        if isinstance(task := self._task, Heading):
            self._heading.show(math.degrees(rotation.wrap_angle(task.headings)[0]))
            self._pace.show(float(task.speeds[0]))

    def _set(self, goals: Array, value: float) -> None:
        goals[:] = value
        self._take_over()

    def _send_to(self, point: Array) -> None:
        self._task.send_to(point)
        self._take_over()

    def _take_over(self) -> None:
        self._random.value = False  # type: ignore[misc]
        self.update()
