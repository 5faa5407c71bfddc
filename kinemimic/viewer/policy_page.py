"""The page of a policy, whose controls stay as they are when another takes its place."""

from __future__ import annotations

import math
from functools import partial
from itertools import compress

import viser

from env.spec import InputError
from env.tasks.amp.strike import Strike
from kinemimic.evaluation.pushes import BEARINGS
from kinemimic.policy.loader import POLICY_NAME
from kinemimic.viewer import appearance, panel
from kinemimic.viewer.goal_controls import GoalControls
from kinemimic.viewer.live_slider import held
from kinemimic.viewer.page import Page
from kinemimic.viewer.playback import Frame
from kinemimic.viewer.plots import Plots
from kinemimic.viewer.run_watcher import RunWatcher
from kinemimic.viewer.simulation import Simulation
from kinemimic.viewer.viewport import Viewport

PUSH_NEWTONS = 200  # from the back, the shipped walk staggers and recovers
_CHOSEN, _OTHER = None, "gray"  # colours of the skills' buttons; None is the theme's


class PolicyPage(Page):
    """Adds the ghost, goals or skills, action noise, pushes, the box, saving and plots."""

    def __init__(
        self, server: viser.ViserServer, simulation: Simulation, watcher: RunWatcher | None = None
    ) -> None:
        super().__init__(server, simulation)
        self._simulation, self._watcher, gui = simulation, watcher, self._gui
        self._choice = PolicyChoice(gui, watcher) if watcher else None
        self._clip_list = self._add_clip_list(simulation.clips[:1], simulation.choose)
        self._ghost = gui.add_dropdown("Reference", ("beside", "on top", "hidden"))
        self._goal = GoalControls(server, self._requests.append)
        self._skills = gui.add_folder("Skills")
        self._skill_buttons: list[viser.GuiButtonHandle] = []
        self._deterministic = gui.add_checkbox("Deterministic", simulation.deterministic)
        hottest = max(3.0, simulation.temperature)
        self._temperature = gui.add_slider(
            "Temperature", 0.01, hottest, 0.01, max(simulation.temperature, 0.01), marks=()
        )
        with gui.add_folder("Disturb"):
            self._body: viser.GuiDropdownHandle[str] = gui.add_dropdown("Body", [""])
            self._side = gui.add_dropdown("From", list(BEARINGS), initial_value="back")
            force = gui.add_slider("Push (N)", 0, 1500, 10, PUSH_NEWTONS, marks=())
            push = gui.add_button("Push")
            self._box_speed = speed = gui.add_slider("Box (m/s)", 2.0, 20.0, 0.5, 7.0, marks=())
            self._throw = gui.add_button("Throw box")
        push.on_click(self._later(lambda: self._simulation.push(*self._aim(), held(force))))
        self._throw.on_click(
            self._later(lambda: self._simulation.throw_box(*self._aim(), held(speed)))
        )
        save = gui.add_button("Save animation", icon=viser.Icon.DOWNLOAD)
        save.on_click(lambda event: self._requests.append(partial(self._save, event.client)))
        self._plots = Plots(gui)
        self._fit_controls()

    def play(self, simulation: Simulation) -> None:
        """In place of the last one."""
        self._playback = self._simulation = simulation
        self._viewport = Viewport(self._server, simulation)
        self._fit_controls()

    def _fit_controls(self) -> None:
        """Those that depend on the scene."""
        simulation, order = self._simulation, self._clip_list.order
        self._clip_list.remove()
        clips = simulation.clips if simulation.clip else simulation.clips[:1]
        self._clip_list = self._add_clip_list(clips, simulation.choose, order)
        self._ghost.visible = simulation.advance(0.0).reference_pose is not None
        self._goal.attach(simulation, self._viewport)
        self._add_skills()
        self._body.options = [f"{n} {name}" for n, name in enumerate(simulation.character.names)]
        # An engine holds one loose body.
        self._throw.visible = self._box_speed.visible = not simulation.env.task.prop
        colors = {
            "simulated": appearance.BODY,
            "reference clip": appearance.GHOST,
            "goal": appearance.MARKER,
            "hit": appearance.HIT,
        }
        is_plain = not (simulation.figure or simulation.character.has_meshes)
        is_strike = isinstance(simulation.steering, Strike)
        shown = is_plain, self._ghost.visible, simulation.steering, is_strike
        self._legend.content = panel.legend(dict(compress(colors.items(), shown)))
        self._plots.clear()
        self._requests.clear()  # they were meant for the last one
        self._since_panel = math.inf
        self._read_noise()

    def _add_skills(self) -> None:
        simulation = self._simulation
        while self._skill_buttons:
            self._skill_buttons.pop().remove()
        self._skills.visible = simulation.sequencer is not None
        with self._skills:
            for index, clip in enumerate(simulation.clips if simulation.sequencer else ()):
                button = self._gui.add_button(clip.name)
                button.on_click(self._later(partial(simulation.perform, index)))
                self._skill_buttons.append(button)

    def _aim(self) -> tuple[int, float]:
        return int(self._body.value.split()[0]), BEARINGS[self._side.value]

    def _save(self, client: viser.ClientHandle | None) -> None:
        if client is None:
            return
        try:
            name, content = self._simulation.animation_file()
        except InputError as error:  # as when the rig's file has gone; the viewer need not end
            client.add_notification("Not saved", str(error), auto_close_seconds=10, color="red")
        else:
            client.send_file_download(name, content, save_immediately=True)

    def _step(self) -> None:
        super()._step()
        self._plots.add(self._simulation.advance(0.0), self._simulation.step_seconds)

    def _show(self, frame: Frame, seconds: float) -> None:
        self._viewport.show(frame, self._follow.value, self._ghost.value)
        self._plots.add(frame, seconds)

    def _read_noise(self) -> None:
        self._simulation.deterministic = self._temperature.disabled = self._deterministic.value
        self._simulation.temperature = held(self._temperature)

    def _update_panel(self, frame: Frame) -> None:
        simulation, watcher = self._simulation, self._watcher
        self._read_noise()
        news = (watcher.notice, watcher.training) if watcher else ()
        self._set_status(_about(simulation), _now(simulation, frame), simulation.outcome, *news)
        if sequencer := simulation.sequencer:
            for index, button in enumerate(self._skill_buttons):
                is_chosen = index == sequencer.wanted[0]
                button.color = _CHOSEN if is_chosen else _OTHER  # type: ignore[assignment]
                button.icon = viser.Icon.CHECK if is_chosen else None
        self._plots.draw()
        self._goal.update()
        if self._choice:
            self._choice.update()


def _about(simulation: Simulation) -> str:
    policy = simulation.policy
    is_run = policy.path.name == POLICY_NAME
    about = [str(policy.path.parent) if is_run else policy.path.name, policy.scene.physics.engine]
    if isinstance(samples := policy.training.get("samples"), int):
        about.append(f"{samples:,} samples")
    return ", ".join(about)


def _now(simulation: Simulation, frame: Frame) -> str:
    clip, sequencer = simulation.clip, simulation.sequencer
    time = f"time {frame.time:.2f} s"
    if clip and not clip.loops:
        time = f"time {min(frame.time, clip.seconds):.2f} of {clip.seconds:.2f} s"
    now = [clip.name] if clip else []
    now += [time, f"falls {simulation.falls}"]
    if isinstance(simulation.steering, Strike):
        now.append(f"hits {simulation.hits}")
    if sequencer:
        now.append(sequencer.doing(0))
    return ", ".join(now)


class PolicyChoice:
    """A list of the policies that a watcher can choose from, while there are any."""

    def __init__(self, gui: viser.GuiApi, watcher: RunWatcher) -> None:
        self._watcher, self._shown = watcher, ""
        self._list: viser.GuiDropdownHandle[str] = gui.add_dropdown("Policy", [""], visible=False)
        self.update()

    def update(self) -> None:
        watcher = self._watcher
        if self._list.value != self._shown:
            watcher.choose(watcher.folder / self._list.value)
        if watcher.source == watcher.folder:
            return
        # The chosen one stays in the list, even if it has been deleted.
        names = tuple(sorted({path.name for path in (*watcher.choices, watcher.source)}))
        if names != self._list.options:
            self._list.options, self._list.visible = names, True
        if self._shown != watcher.source.name:
            self._list.value = self._shown = watcher.source.name  # type: ignore[misc]
