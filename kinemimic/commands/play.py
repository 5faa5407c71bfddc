"""Watch a policy or a clip in the browser, or record it."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from env.formats import ownership
from env.formats.files import user_path
from env.settings import PhysicsSettings, TaskSettings
from env.spec import InputError, Settings, log
from kinemimic.commands import Outcome
from kinemimic.commands.rigs import RigSettings, load_rig
from kinemimic.config.script import (
    CueSettings,
    SequenceSettings,
    load_script,
    refuse_without_a_policy,
)
from kinemimic.config.settings import SCENE_GROUPS, OutputSettings, SeedSettings
from kinemimic.config.values import Config

if TYPE_CHECKING:
    from env.character.model import Character
    from kinemimic.policy.policy import Policy
    from kinemimic.viewer.figure import Figure
    from kinemimic.viewer.playback import ClipPlayback, Playback
    from kinemimic.viewer.recording import Recording
    from kinemimic.viewer.run_watcher import RunWatcher
    from kinemimic.viewer.simulation import Simulation


Pixels = Annotated[int, Field(ge=16, le=4096)]
_LOOP_SECONDS = 4.0  # the least that a looping clip is recorded for, by default


class PlaySettings(Settings):
    """Playback"""

    record: str | None = None
    """Write a .gif, .mp4 or .html file, in place of opening the viewer."""
    seconds: float | None = Field(None, gt=0, le=86_400)
    """How long to play. Unset: the viewer runs until Ctrl-C; a recording holds the whole clip,
    repeated for at least 4 s if it loops, or the whole --sequence."""
    record_size: tuple[Pixels, Pixels] = (480, 360)
    """Width and height of a GIF or MP4."""
    record_fps: float = Field(30.0, ge=1, le=240)
    """Frames per second of a recording."""
    deterministic: bool = True
    """Use the policy's mean action; false samples around it."""
    temperature: float = Field(1.0, gt=0, le=100)
    """Factor on the noise of sampled actions. Giving it makes --deterministic false by default."""
    host: str = "127.0.0.1"
    """The address that the viewer listens on. It has no login."""
    port: int = Field(8080, ge=0, le=65535)
    """The viewer's port; 0 takes any that is free."""
    dry_run: bool = False
    """Load and check everything, step once, and write nothing."""


SETTINGS = (PlaySettings, OutputSettings, SequenceSettings, CueSettings, RigSettings, *SCENE_GROUPS)


def run(config: Config) -> Outcome:
    settings = config.build(PlaySettings, {"deterministic": "temperature" not in config})
    if "model_files" not in config and "motion_file" not in config:
        raise InputError("there is nothing to play: give --model_files or --motion_file")
    is_kinematic = config.build(TaskSettings).name == "kin_char"
    clip = _load_clip(config) if is_kinematic or "model_files" not in config else None
    if settings.record is None and not settings.dry_run:
        return _view(config, settings, clip)

    with closing(clip or _simulate(config, settings)) as playback:
        recording = _plan_recording(settings, playback)
        if settings.dry_run or recording is None:
            playback.step()
            return Outcome("Dry run: everything loads, and one step ran.", {"dry_run": True})
        recording.write(playback)
    seconds = recording.frames / recording.rate
    kilobytes = recording.path.stat().st_size / 1000
    return Outcome(
        f"Wrote {recording.path}: {recording.frames} frames, {seconds:.2f} s, {kilobytes:,.0f} kB",
        {"path": str(recording.path), "frames": recording.frames, "seconds": seconds},
    )


def _load_clip(config: Config) -> ClipPlayback:
    from kinemimic.config.scenes import load_character, load_clips
    from kinemimic.viewer.playback import ClipPlayback

    refuse_without_a_policy(config)
    character = load_character(config)
    clips = list(load_clips(config, character))
    playback = ClipPlayback(character, clips, 1 / config.build(PhysicsSettings).control_rate)
    playback.figure = _load_figure(config, character)
    return playback


def _load_figure(config: Config, character: Character) -> Figure | None:
    if rig := load_rig(config, character):
        from kinemimic.viewer.figure import Figure

        return Figure(rig)
    return None


def _simulator(config: Config, settings: PlaySettings) -> Callable[[Policy], Simulation]:
    """What starts any policy as the keys say."""
    from kinemimic.viewer.simulation import Simulation

    seed = config.build(SeedSettings).rand_seed or 0
    options = settings.deterministic, settings.temperature, seed
    figure_for = cache(partial(_load_figure, config))

    def simulate(policy: Policy) -> Simulation:
        character, script = policy.scene.character, load_script(config, policy.scene)
        figure, rig_for = figure_for(character), partial(load_rig, config, character)
        simulation = Simulation(policy, *options, script, rig_for)
        simulation.figure = figure
        return simulation

    return simulate


def _simulate(config: Config, settings: PlaySettings) -> Simulation:
    from kinemimic.config.policies import load_policy

    return _simulator(config, settings)(load_policy(config))


def _plan_recording(settings: PlaySettings, playback: Playback) -> Recording | None:
    if settings.record is None:
        return None
    from kinemimic.viewer.recording import Recording

    clip = playback.clips[0]
    cycles = math.ceil(_LOOP_SECONDS / clip.seconds) if clip.loops else 1
    seconds = settings.seconds or playback.sequence_seconds() or cycles * clip.seconds
    frames = max(round(seconds * settings.record_fps), 1)
    ownership.check(path := user_path(settings.record))
    return Recording(path, frames, settings.record_fps, settings.record_size)


def _watch(config: Config) -> RunWatcher | None:
    """A watcher, if `--model_files` names a run or a folder."""
    from kinemimic.config.policies import load_policy
    from kinemimic.policy.loader import POLICY_NAME, find_prefix
    from kinemimic.viewer.run_watcher import RunWatcher

    try:
        path = config.find("model_files")
    except InputError:
        path = user_path(config.values["model_files"])  # a run that has not begun
        if path.suffix.lower() in (".pt", ".onnx", ".ckpt"):
            raise
    else:
        if not path.is_dir() or find_prefix(path / POLICY_NAME):
            return None
    return RunWatcher(partial(load_policy, config), path)


def _view(config: Config, settings: PlaySettings, clip: ClipPlayback | None) -> Outcome:
    from kinemimic.viewer import live
    from kinemimic.viewer.server import serving

    if clip:
        show = partial(live.show_clip, playback=clip)
    else:  # bad input is refused before there is a page
        watcher, simulate = _watch(config), _simulator(config, settings)
        first = watcher.poll(simulate) if watcher else _simulate(config, settings)
        show = partial(live.show_policies, simulation=first, watcher=watcher, simulate=simulate)
    with serving(settings.host, settings.port) as server, suppress(KeyboardInterrupt):
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"http://{host}:{server.get_port()}"
        log.warning("The viewer is at %s (Ctrl-C ends it)", url)  # needed even under --quiet
        show(server, deadline=time.monotonic() + (settings.seconds or math.inf))
    return Outcome(data={"url": url})
