"""The keys of the viewer and of recordings, and starting either."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from env.formats import ownership
from env.formats.files import user_path
from env.spec import Settings, log
from kinemimic.commands import Outcome
from kinemimic.training import terminal

if TYPE_CHECKING:
    from viser import ViserServer

    from kinemimic.viewer.playback import Playback
    from kinemimic.viewer.recording import Recording

Pixels = Annotated[int, Field(ge=16, le=4096)]
_LOOP_SECONDS = 4.0  # the least that a looping clip is recorded for, by default


class ViewerSettings(Settings):
    """The viewer, and recordings"""

    record: str | None = None
    """Write a .gif, .mp4 or .html file, in place of opening the viewer."""
    seconds: float | None = Field(None, gt=0, le=86_400)
    """How long to play. Unset: the viewer runs until Ctrl-C; a recording holds the whole clip,
    repeated for at least 4 s if it loops, or the whole --sequence."""
    record_size: tuple[Pixels, Pixels] = (480, 360)
    """Width and height of a GIF or MP4."""
    record_fps: float = Field(30.0, ge=1, le=240)
    """Frames per second of a recording."""
    host: str = "127.0.0.1"
    """The address that the viewer listens on. It has no login."""
    port: int = Field(8080, ge=0, le=65535)
    """The viewer's port; 0 takes any that is free."""


def plan_recording(settings: ViewerSettings, playback: Playback) -> Recording | None:
    if settings.record is None:
        return None
    from kinemimic.viewer.recording import Recording

    clip = playback.clips[0]
    cycles = math.ceil(_LOOP_SECONDS / clip.seconds) if clip.loops else 1
    seconds = settings.seconds or playback.sequence_seconds() or cycles * clip.seconds
    frames = max(round(seconds * settings.record_fps), 1)
    ownership.check(path := user_path(settings.record))
    return Recording(path, frames, settings.record_fps, settings.record_size)


def record(recording: Recording, playback: Playback) -> Outcome:
    recording.write(playback)
    seconds = recording.frames / recording.rate
    kilobytes = recording.path.stat().st_size / 1000
    return Outcome(
        f"Wrote {recording.path}: {recording.frames} frames, {seconds:.2f} s, {kilobytes:,.0f} kB",
        {"path": str(recording.path), "frames": recording.frames, "seconds": seconds},
    )


def view(settings: ViewerSettings, show: Callable[[ViserServer, float], None]) -> Outcome:
    """`show` is given the `time.monotonic()` at which it is to end."""
    from kinemimic.viewer.server import serving

    with serving(settings.host, settings.port) as server, suppress(KeyboardInterrupt):
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"http://{host}:{server.get_port()}"
        log.log(terminal.ALWAYS, "The viewer is at %s (Ctrl-C ends it)", url)
        show(server, time.monotonic() + (settings.seconds or math.inf))
    return Outcome(data={"url": url})
