"""Live plots of the reward, its terms, and what the policy expects."""

from collections import deque
from itertools import cycle

import numpy as np
import viser
from viser import uplot

from kinemimic.viewer.playback import Frame

_WINDOW = 5.0  # seconds of playback shown
_COLORS = ("#222222", "#4285d6", "#e8892b", "#2f9e6b", "#c9463d", "#8d62c9", "#8a8a8a")


class Plots:
    """Built from the readings, so that they show whatever the task and the policy give."""

    def __init__(self, gui: viser.GuiApi) -> None:
        self._gui, self._folder = gui, gui.add_folder("Plots")
        self._plots: dict[str, tuple[list[str], viser.GuiUplotHandle]] = {}  # by title
        self._history: deque[tuple[float, dict[str, float]]] = deque()
        self._clock, self._is_stale = 0.0, False

    def clear(self) -> None:
        for _, plot in self._plots.values():
            plot.remove()
        self._plots, self._history, self._is_stale = {}, deque(), False

    def add(self, frame: Frame, seconds: float) -> None:
        """Take in a frame that is `seconds` of playback after the last."""
        self._clock += seconds
        if not frame.readings or (self._history and self._history[-1][1] is frame.readings):
            return
        self._history.append((self._clock, frame.readings))
        while self._history[0][0] < self._clock - _WINDOW:
            self._history.popleft()
        self._is_stale = True

    def draw(self) -> None:
        if not self._is_stale:
            return
        self._is_stale = False
        now, latest = self._history[-1]
        terms = [name for name in latest if name not in ("value", "real", "predicted")]
        for title, names in (
            ("Reward and its terms", terms),
            ("Critic's value", ["value"]),
            ("Training's reward, five steps ahead", ["real", "predicted"]),
        ):
            if title not in self._plots and names[-1] in latest:
                self._add_plot(title, names)
        times = np.array([time - now for time, _ in self._history])
        for names, plot in self._plots.values():
            columns = (
                np.array([row.get(name, np.nan) for _, row in self._history]) for name in names
            )
            plot.data = (times, *columns)

    def _add_plot(self, title: str, names: list[str]) -> None:
        lines = (
            uplot.Series(label=name, stroke=color, width=1.5)
            for name, color in zip(names, cycle(_COLORS))
        )
        with self._folder:
            plot = self._gui.add_uplot(
                tuple(np.zeros((1 + len(names), 1))),
                (uplot.Series(label="seconds"), *lines),
                title=title,
                scales={
                    "x": uplot.Scale(time=False, range=(-_WINDOW, 0.0)),
                    "y": uplot.Scale(range=(0.0, 1.1)),
                },
                axes=(uplot.Axis(size=36), uplot.Axis(size=46, space=20)),
                legend=uplot.Legend(show=len(names) > 1, live=False),
                height=200,
            )
        self._plots[title] = names, plot
