"""The viewer's page: a viewport, and the controls that suit what is playing."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any

import viser

from env.motion import Clip
from kinemimic.viewer import appearance, panel
from kinemimic.viewer.goal_controls import GoalControls
from kinemimic.viewer.live_slider import LiveSlider
from kinemimic.viewer.playback import ClipPlayback, Frame, Playback
from kinemimic.viewer.plots import Plots
from kinemimic.viewer.saving import animation_file
from kinemimic.viewer.viewport import Viewport

if TYPE_CHECKING:  # a bare clip plays without torch
    from kinemimic.viewer.run_watcher import RunWatcher
    from kinemimic.viewer.simulation import Simulation

_BEARINGS = {"front": 0.0, "left": math.pi / 2, "back": math.pi, "right": -math.pi / 2}
PUSH_NEWTONS = 200  # from the back, the shipped walk staggers and recovers
_PANEL_PERIOD = 0.1  # s between updates of text and plots, which cost the browser most


class Page(ABC):
    """What every playback has. Clicks arrive on viser's threads, and wait for the next `tick`."""

    def __init__(self, server: viser.ViserServer, playback: Playback) -> None:
        panel.clear(server)
        self._gui = gui = server.gui
        self._playback = playback
        self._viewport = Viewport(server, playback)
        self._requests: deque[Callable[[], None]] = deque()
        self._since_panel = math.inf

        self._status, self._legend = gui.add_html(""), gui.add_html("")
        self._pause = gui.add_button("Pause", icon=viser.Icon.PLAYER_PAUSE)
        self._pause.on_click(self._later(lambda: self._set_paused(not self._is_paused)))
        self._is_paused = False
        self._add_buttons({"Step": self._step, "Reset": playback.reset})
        self._speed = gui.add_slider("Speed", 0.05, 4.0, 0.05, 1.0, marks=())
        self._follow = gui.add_checkbox("Follow", True)

    def tick(self, wall_seconds: float) -> None:
        """Carry out the clicks, play on and draw."""
        while self._requests:
            self._requests.popleft()()
        seconds = 0.0 if self._is_paused else wall_seconds * max(self._speed.value, 0.0)
        frame = self._playback.advance(seconds)
        self._show(frame, seconds)
        self._since_panel += wall_seconds
        if self._since_panel >= _PANEL_PERIOD:
            self._since_panel = 0.0
            self._update_panel(frame)

    def _show(self, frame: Frame, seconds: float) -> None:
        self._viewport.show(frame, self._follow.value)

    @abstractmethod
    def _update_panel(self, frame: Frame) -> None:
        """Bring text and plots up to date, and read the controls that have no click."""

    def _set_status(self, *lines: str) -> None:
        self._status.content = panel.lines(*lines)

    def _later(self, action: Callable[[], None]) -> Callable[[Any], None]:
        return lambda _: self._requests.append(action)

    def _add_buttons(self, actions: dict[str, Callable[[], None]]) -> None:
        row = self._gui.add_button_group("", list(actions))

        @row.on_click
        async def _(_: Any) -> None:  # runs at once, before another click can change the value
            self._requests.append(actions[row.value])

    def _set_paused(self, is_paused: bool) -> None:
        self._is_paused = is_paused
        self._pause.label = "Play" if is_paused else "Pause"
        self._pause.icon = viser.Icon.PLAYER_PLAY if is_paused else viser.Icon.PLAYER_PAUSE

    def _step(self) -> None:
        self._set_paused(True)
        self._playback.step()


class ClipPage(Page):
    """Adds a scrubber, and a choice of clip if there are several."""

    def __init__(self, server: viser.ViserServer, playback: ClipPlayback) -> None:
        super().__init__(server, playback)
        self._clips = playback
        names = [f"{index} {clip.name}" for index, clip in enumerate(playback.clips)]
        choice = self._gui.add_dropdown("Clip", names, visible=len(names) > 1)
        choice.on_update(self._later(lambda: playback.seek(names.index(choice.value), 0.0)))
        self._scrubber = LiveSlider(
            server,
            self._gui.add_slider("Time", 0.0, self._length(), 0.001, 0.0, marks=()),
            lambda time: self._requests.append(lambda: self._scrub(time)),
        )

    def _length(self) -> float:
        return round(self._clips.clips[self._clips.clip_id].seconds, 3)

    def _scrub(self, time: float) -> None:
        self._set_paused(True)
        self._clips.seek(self._clips.clip_id, time)

    def _update_panel(self, frame: Frame) -> None:
        clip = self._clips.clips[self._clips.clip_id]
        self._scrubber.slider.max = self._length()
        self._scrubber.show(frame.time)
        index = clip.times.searchsorted(frame.time + 1e-9) - 1
        loop = "loops" if clip.loops else "does not loop"
        self._set_status(
            clip.name, f"frame {index} of {len(clip.poses)}, {frame.time:.3f} s, {loop}"
        )


class PolicyPage(Page):
    """Adds the ghost, goals or skills, action noise, pushes, the box, saving and plots."""

    def __init__(
        self, server: viser.ViserServer, simulation: Simulation, watcher: RunWatcher | None = None
    ) -> None:
        super().__init__(server, simulation)
        self._simulation, self._watcher, gui = simulation, watcher, self._gui
        self._choice = PolicyChoice(gui, watcher) if watcher else None
        self._ghost = gui.add_dropdown("Reference", ("beside", "on top", "hidden"))
        self._goal = None
        if simulation.steering:
            self._goal = GoalControls(
                server, self._viewport, simulation.steering, self._requests.append
            )
        if simulation.sequencer:
            self._add_skills(simulation.clips)
        self._ghost.visible = simulation.advance(0.0).reference_pose is not None
        colors = {
            "simulated": appearance.BODY,
            "reference clip": appearance.GHOST,
            "goal": appearance.MARKER,
        }
        shown = not simulation.figure, self._ghost.visible, self._goal
        self._legend.content = panel.legend(dict(compress(colors.items(), shown)))
        self._deterministic = gui.add_checkbox("Deterministic", simulation.deterministic)
        hottest = max(3.0, simulation.temperature)
        self._temperature = gui.add_slider(
            "Temperature", 0.01, hottest, 0.01, max(simulation.temperature, 0.01), marks=()
        )

        names = [f"{index} {name}" for index, name in enumerate(simulation.character.names)]
        with gui.add_folder("Disturb"):
            body = gui.add_dropdown("Body", names)
            side = gui.add_dropdown("From", list(_BEARINGS), initial_value="back")
            force = gui.add_slider("Push (N)", 0, 1500, 10, PUSH_NEWTONS, marks=())
            speed = gui.add_slider("Box (m/s)", 2.0, 20.0, 0.5, 7.0, marks=())

            def aim() -> tuple[int, float]:
                return names.index(body.value), _BEARINGS[side.value]

            buttons = {
                "Push": lambda: simulation.push(*aim(), force.value),
                "Throw box": lambda: simulation.throw_box(*aim(), max(speed.value, speed.min)),
            }
            if simulation.env.task.prop:  # an engine holds one loose body
                del buttons["Throw box"]
                speed.visible = False
            self._add_buttons(buttons)
        save = gui.add_button("Save animation", icon=viser.Icon.DOWNLOAD)
        save.on_click(lambda event: self._requests.append(lambda: self._save(event.client)))
        self._plots = Plots(gui)

    def _add_skills(self, clips: Sequence[Clip]) -> None:
        with self._gui.add_folder("Skills"):
            for index, clip in enumerate(clips):
                button = self._gui.add_button(clip.name)
                button.on_click(self._later(partial(self._simulation.perform, index)))

    def _save(self, client: viser.ClientHandle | None) -> None:
        if client and (file := animation_file(self._simulation)):
            client.send_file_download(*file, save_immediately=True)

    def _step(self) -> None:
        super()._step()
        self._plots.add(self._simulation.advance(0.0), self._simulation.step_seconds)

    def _show(self, frame: Frame, seconds: float) -> None:
        self._viewport.show(frame, self._follow.value, self._ghost.value)
        self._plots.add(frame, seconds)

    def _update_panel(self, frame: Frame) -> None:
        simulation = self._simulation
        simulation.deterministic = self._temperature.disabled = self._deterministic.value
        simulation.temperature = max(self._temperature.value, self._temperature.min)
        policy = simulation.policy
        is_run = policy.path.stem == "agent0_model"
        about = [
            str(policy.path.parent) if is_run else policy.path.name,
            policy.scene.physics.engine,
        ]
        if isinstance(samples := policy.training.get("samples"), int):
            about.append(f"{samples:,} samples")
        now = f"time {frame.time:.2f} s, falls {simulation.falls}"
        if simulation.sequencer:
            now += f", {simulation.sequencer.doing(0)}"
        self._set_status(", ".join(about), now, self._watcher.notice if self._watcher else "")
        self._plots.draw()
        if self._goal:
            self._goal.update()
        if self._choice:
            self._choice.update()


class PolicyChoice:
    """A list of the policies that a watcher can choose from, if there are any."""

    def __init__(self, gui: viser.GuiApi, watcher: RunWatcher) -> None:
        self._watcher, self._paths = watcher, {path.name: path for path in watcher.choices}
        if self._paths:
            self._list = gui.add_dropdown(
                "Policy", list(self._paths), initial_value=watcher.source.name
            )

    def update(self) -> None:
        if self._paths and (chosen := self._paths[self._list.value]) != self._watcher.source:
            self._watcher.choose(chosen)
