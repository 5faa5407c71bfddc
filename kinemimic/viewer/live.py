"""The viewer's real-time loops."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import viser

from env.spec import InputError, RunError, log
from kinemimic.viewer import panel
from kinemimic.viewer.page import ClipPage, PerformancePage
from kinemimic.viewer.playback import ClipPlayback, PerformancePlayback

if TYPE_CHECKING:
    from kinemimic.performing.search import Progress
    from kinemimic.policy.policy import Policy
    from kinemimic.viewer.run_watcher import RunWatcher
    from kinemimic.viewer.simulation import Simulation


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


def show_clip(server: viser.ViserServer, deadline: float, playback: ClipPlayback) -> None:
    page = ClipPage(server, playback)
    for seconds in ticks(server, deadline):
        page.tick(seconds)


def show_takes(
    server: viser.ViserServer,
    deadline: float,
    takes: list[Path],
    perform: Callable[[Path, Progress], PerformancePlayback],
) -> None:
    """Each is performed when it is first chosen, while the page shows how far that has got."""
    by_name, done = {take.name: take for take in takes}, dict[str, PerformancePlayback]()
    name = takes[0].name
    while time.monotonic() < deadline:
        if name not in done and (playback := _performed(server, by_name[name], perform)):
            done[name] = playback
        page = PerformancePage(server, done[name]) if name in done else None
        choice = server.gui.add_dropdown("File", [*by_name], initial_value=name)
        choice.visible = len(takes) > 1
        for seconds in ticks(server, deadline):
            if choice.value != name:
                break
            if page:
                page.tick(seconds)
        name = choice.value


def _performed(
    server: viser.ViserServer, take: Path, perform: Callable[[Path, Progress], PerformancePlayback]
) -> PerformancePlayback | None:
    """None if it is refused, and the page then says why."""
    panel.clear(server)
    status = server.gui.add_html(panel.lines(take.name, "importing"))
    bar = server.gui.add_progress_bar(0.0)

    def show(share: float, doing: str) -> None:
        status.content = panel.lines(take.name, doing)
        bar.value = round(100 * share)  # type: ignore[misc]

    try:
        return perform(take, show)
    except (InputError, RunError) as error:
        status.content, bar.visible = panel.lines(take.name, f"Refused: {error}"), False
        return None


def show_policies(
    server: viser.ViserServer,
    deadline: float,
    simulation: Simulation | None,
    watcher: RunWatcher | None,
    simulate: Callable[[Policy], Simulation],
) -> None:
    """Play `simulation`, then each policy that `watcher` finds. Each is closed when it is done."""
    from kinemimic.viewer.policy_page import PolicyPage  # a bare clip plays without torch
    from kinemimic.viewer.run_watcher import same_scene

    if simulation is None and watcher:
        simulation = _wait_for_a_policy(server, watcher, simulate, deadline)
    if simulation is None:
        return
    playing = simulation

    def take_over(policy: Policy) -> None:
        nonlocal playing
        if same_scene(policy.scene, playing.policy.scene):  # the episode goes on
            playing.policy, playing.falls, playing.hits, playing.outcome = policy, 0, 0, ""
        else:
            earlier, playing = playing, simulate(policy)
            page.play(playing)
            earlier.close()

    try:
        page = PolicyPage(server, playing, watcher)
        for count, seconds in enumerate(ticks(server, deadline)):
            page.tick(seconds)
            if watcher and count % _TICKS_PER_POLL == 0:
                watcher.poll(take_over)
    finally:
        playing.close()


def _wait_for_a_policy(
    server: viser.ViserServer,
    watcher: RunWatcher,
    simulate: Callable[[Policy], Simulation],
    deadline: float,
) -> Simulation | None:
    from kinemimic.viewer.policy_page import PolicyChoice

    log.info("Waiting for training to save %s", watcher.path)
    panel.clear(server)
    status, choice = server.gui.add_html(""), PolicyChoice(server.gui, watcher)
    simulation = None
    while simulation is None and time.monotonic() < deadline:
        time.sleep(_LONGEST_TICK)
        choice.update()
        waiting = f"Waiting for the first policy of {watcher.source}"
        status.content = panel.lines(watcher.notice or waiting, watcher.training)
        simulation = watcher.poll(simulate)
    return simulation
