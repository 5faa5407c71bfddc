"""The viewer's real-time loops."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import viser

from env.spec import log
from kinemimic.viewer import panel
from kinemimic.viewer.page import ClipPage, PolicyChoice, PolicyPage
from kinemimic.viewer.playback import ClipPlayback

if TYPE_CHECKING:
    from env.character import Character
    from env.scene import Scene
    from kinemimic.evaluation.direction import Direction
    from kinemimic.policy.policy import Policy
    from kinemimic.viewer.figure import Figure
    from kinemimic.viewer.run_watcher import RunWatcher


_FRAME_SECONDS = 1 / 60
_LONGEST_TICK = 0.1  # s; a machine that cannot keep up plays slower, rather than in jumps
_TICKS_PER_POLL = 15  # of a run's folder, which may be on a network


def ticks(server: viser.ViserServer, deadline: float) -> Iterator[float]:
    """Seconds to play at each frame until `deadline`; 0 while nobody watches, to spare the CPU."""
    last = time.monotonic()
    while last < deadline:
        is_watched = bool(server.get_clients())
        period = _FRAME_SECONDS if is_watched else _LONGEST_TICK
        time.sleep(max(last + period - time.monotonic(), 0.001))
        now = time.monotonic()
        yield min(now - last, _LONGEST_TICK) * is_watched
        last = now


def show_clip(server: viser.ViserServer, playback: ClipPlayback, deadline: float) -> None:
    page = ClipPage(server, playback)
    for seconds in ticks(server, deadline):
        page.tick(seconds)


def show_policies(
    server: viser.ViserServer,
    policy: Policy | None,
    watcher: RunWatcher | None,
    options: tuple[bool, float, int],
    deadline: float,
    figure_for: Callable[[Character], Figure | None] = lambda _: None,
    direction_for: Callable[[Scene], Direction | None] = lambda _: None,
) -> None:
    """Play `policy`, then each that `watcher` finds. `options` are those of `Simulation`."""
    from kinemimic.viewer.run_watcher import same_scene
    from kinemimic.viewer.simulation import Simulation

    if policy is None and watcher:
        log.info("Waiting for training to save %s", watcher.path)
        panel.clear(server)
        status, choice = server.gui.add_html(""), PolicyChoice(server.gui, watcher)
        while policy is None and time.monotonic() < deadline:
            time.sleep(_LONGEST_TICK)
            choice.update()
            waiting = f"Waiting for the first policy of {watcher.source}"
            status.content = panel.lines(watcher.notice or waiting)
            policy = watcher.poll()
    while policy:
        with closing(Simulation(policy, *options, direction_for(policy.scene))) as simulation:
            simulation.figure = figure_for(simulation.character)
            page, policy = PolicyPage(server, simulation, watcher), None
            for count, seconds in enumerate(ticks(server, deadline)):
                page.tick(seconds)
                if watcher and count % _TICKS_PER_POLL == 0 and (newer := watcher.poll()):
                    if not same_scene(newer.scene, simulation.policy.scene):
                        policy = newer  # another run's
                        break
                    simulation.policy, simulation.falls = newer, 0
