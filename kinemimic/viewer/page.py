"""The viewer's page: a viewport, and the controls that suit what is playing."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import viser

from env.motion.clips import Clip
from kinemimic.viewer import appearance, panel
from kinemimic.viewer.live_slider import LiveSlider, held
from kinemimic.viewer.playback import ClipPlayback, Frame, PerformancePlayback, Playback
from kinemimic.viewer.viewport import Viewport

_PANEL_PERIOD = 0.1  # s between updates of text and plots, which cost the browser most


class Page(ABC):
    """What every playback has. Clicks arrive on viser's threads, and wait for the next `tick`."""

    def __init__(self, server: viser.ViserServer, playback: Playback) -> None:
        panel.clear(server)
        self._server = server
        self._gui = gui = server.gui
        self._playback, self._viewport = playback, Viewport(server, playback)
        self._requests: deque[Callable[[], None]] = deque()
        self._since_panel = math.inf

        self._status, self._legend = gui.add_html(""), gui.add_html("")
        self._pause = gui.add_button("Pause", icon=viser.Icon.PLAYER_PAUSE)
        self._pause.on_click(self._later(lambda: self._set_paused(not self._is_paused)))
        self._is_paused = False
        self._add_buttons({"Step": self._step, "Reset": lambda: self._playback.reset()})
        self._speed = gui.add_slider("Speed", 0.05, 4.0, 0.05, 1.0, marks=())
        self._follow = gui.add_checkbox("Follow", True)

    def tick(self, wall_seconds: float) -> None:
        """Carry out the clicks, play on and draw."""
        while self._requests:
            self._requests.popleft()()
        seconds = 0.0 if self._is_paused else wall_seconds * held(self._speed)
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

    def _add_clip_list(
        self, clips: Sequence[Clip], choose: Callable[[int], None], order: float | None = None
    ) -> viser.GuiDropdownHandle[str]:
        names = [f"{index} {clip.name}" for index, clip in enumerate(clips)]
        choice = self._gui.add_dropdown("Clip", names, visible=len(names) > 1, order=order)
        choice.on_update(self._later(lambda: choose(names.index(choice.value))))
        return choice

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
        self._add_clip_list(playback.clips, lambda clip_id: playback.seek(clip_id, 0.0))
        self._scrubber = LiveSlider(
            server,
            self._gui.add_slider("Time", 0.0, self._length(), 0.001, 0.0, marks=()),
            lambda time: self._requests.append(lambda: self._scrub(time)),
        )

    def _length(self) -> float:
        """Rounded up to the scrubber's step, so that it reaches the last frame."""
        return math.ceil(1000 * self._clips.clips[self._clips.clip_id].seconds - 1e-6) / 1000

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
            clip.name, f"frame {index} of {len(clip.poses) - 1}, {frame.time:.3f} s, {loop}"
        )


class PerformancePage(ClipPage):
    """A take beside its physical version."""

    def __init__(self, server: viser.ViserServer, playback: PerformancePlayback) -> None:
        super().__init__(server, playback)
        self._performance = playback.performance
        self._ghost = self._gui.add_dropdown("Take", ("beside", "on top", "hidden"))
        is_plain = not (playback.figure or playback.character.has_meshes)
        colors = {"physical": appearance.BODY} if is_plain else {}
        self._legend.content = panel.legend(colors | {"take": appearance.GHOST})

    def _show(self, frame: Frame, seconds: float) -> None:
        self._viewport.show(frame, self._follow.value, self._ghost.value)

    def _update_panel(self, frame: Frame) -> None:
        self._scrubber.show(frame.time)
        done, clip = self._performance, self._clips.clips[0]
        outcome = ": ".join(filter(None, [done.outcome.capitalize(), done.shortfall()]))
        now = f"{clip.name}, time {frame.time:.2f} of {clip.seconds:.2f} s"
        self._set_status(now, outcome, *done.lines())
