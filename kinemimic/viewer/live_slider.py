"""A slider that shows a changing value, and that the user may move at any time."""

import time
from collections.abc import Callable
from typing import Any

import viser

_HANDS_OFF_SECONDS = 0.3  # after the user's last move; an echo within a drag would jerk the thumb


def held(slider: viser.GuiSliderHandle[Any]) -> float:
    """Its value within its range. Its box sends whatever is typed, and is put right when left."""
    return float(min(max(slider.value, slider.min), slider.max))


class LiveSlider:
    """Values that were on their way when the user moved it still arrive, and move it back, while
    viser believes that the browser has the user's. So the next value is sent even if it is equal.
    """

    def __init__(
        self,
        server: viser.ViserServer,
        slider: viser.GuiSliderHandle[float],
        on_move: Callable[[float], None],
    ) -> None:
        """`on_move` is called on viser's event loop, with the user's value."""
        self.slider, self._loop = slider, server.get_event_loop()
        self._moved_at: float | None = None  # until the browser has been told again

        @slider.on_update
        async def _(event: viser.GuiEvent[Any]) -> None:
            if event.client is not None:  # else it is our own update
                self._moved_at = time.monotonic()
                on_move(held(slider))

    def show(self, value: float) -> None:
        # On the loop, it cannot come between a move's arrival and the reading of its value.
        self._loop.call_soon_threadsafe(self._send, value)

    def _send(self, value: float) -> None:
        slider = self.slider
        if self._moved_at is not None:
            if time.monotonic() - self._moved_at < _HANDS_OFF_SECONDS:
                return
            self._moved_at = None
            slider.value = value + slider.step  # type: ignore[misc]
        slider.value = round(value, slider.precision)  # type: ignore[misc]
