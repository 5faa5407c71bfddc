"""The viewer's controls for steering a character, or placing its target."""

import math
from collections.abc import Callable

import viser

from env.math import rotation
from env.spec import Array
from env.tasks.amp.steering import Heading
from kinemimic.viewer.live_slider import LiveSlider, held
from kinemimic.viewer.simulation import Simulation
from kinemimic.viewer.viewport import Viewport


class GoalControls:
    """Goals are random, as in training, until the user gives one."""

    def __init__(
        self, server: viser.ViserServer, later: Callable[[Callable[[], None]], None]
    ) -> None:
        """`later` runs an action on the simulation's thread. Call `attach` next."""
        self._scene, self._later, gui = server.scene, later, server.gui
        self._point: Array | None = None  # the last that was clicked
        self._folder = gui.add_folder("Goal")
        with self._folder:
            self._random = gui.add_checkbox("Random", True)
            self._heading = LiveSlider(
                server,
                gui.add_slider("Heading", -180.0, 180.0, 1.0, 0.0, marks=(), hint="degrees"),
                lambda degrees: later(lambda: self._steer(degrees=degrees)),
            )
            self._pace = LiveSlider(
                server,
                gui.add_slider("Pace (m/s)", 0.0, 1.0, 0.01, 0.0, marks=()),
                lambda speed: later(lambda: self._steer(speed=speed)),
            )
            self._advice = gui.add_markdown("")

    def attach(self, simulation: Simulation, viewport: Viewport) -> None:
        """A goal that the user has given passes on to this simulation, if it has goals."""
        self._simulation, self._viewport, task = simulation, viewport, simulation.steering
        heading, pace = self._heading.slider, self._pace.slider
        self._scene.remove_click_callback()
        self._folder.visible = task is not None
        if task is None:
            return
        self._scene.on_click()(lambda click: self._later(lambda: self._take_click(click)))
        heading.visible = pace.visible = isinstance(task, Heading)
        if isinstance(task, Heading):
            slowest, fastest = task.settings.speed_range
            pace.visible, pace.min, pace.max = slowest < fastest, slowest, fastest
        what = "send the character" if heading.visible else "put the target"
        self._advice.content = f"Click the floor to {what} there."
        if self._random.value:
            return
        if heading.visible:
            self._steer(held(heading), held(pace))
        elif self._point is not None:
            self._send_to(self._point)

    def update(self) -> None:
        if task := self._simulation.steering:
            task.is_commanded = not self._random.value
        if isinstance(task, Heading):
            self._heading.show(math.degrees(rotation.wrap_angle(task.headings)[0]))
            self._pace.show(float(task.speeds[0]))

    def _steer(self, degrees: float | None = None, speed: float | None = None) -> None:
        if isinstance(task := self._simulation.steering, Heading):
            task.headings[:] = task.headings if degrees is None else math.radians(degrees)
            task.speeds[:] = task.speeds if speed is None else speed
            self._take_over()

    def _take_click(self, click: viser.SceneClickEvent) -> None:
        if (point := self._viewport.floor_point(click)) is not None:
            self._send_to(point)

    def _send_to(self, point: Array) -> None:
        if task := self._simulation.steering:
            self._point = point
            task.send_to(point)
            self._take_over()

    def _take_over(self) -> None:
        self._random.value = False  # type: ignore[misc]
        self._simulation.show_goal()
        self.update()
