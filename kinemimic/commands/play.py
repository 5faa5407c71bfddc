"""Watch a policy or a clip in the browser, or record it."""

from __future__ import annotations

import math
import time
from contextlib import closing, suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from env.formats import ownership
from env.formats.files import user_path
from env.settings import PhysicsSettings, TaskSettings
from env.spec import InputError, Settings, log
from kinemimic.commands import Outcome
from kinemimic.config.direction import (
    CueSettings,
    SequenceSettings,
    load_direction,
    refuse_without_a_policy,
)
from kinemimic.config.rigs import RigSettings, load_rig
from kinemimic.config.settings import SCENE_GROUPS, OutputSettings, SeedSettings
from kinemimic.config.values import Config

if TYPE_CHECKING:
    from env.character import Character
    from kinemimic.policy.policy import Policy
    from kinemimic.viewer.figure import Figure
    from kinemimic.viewer.playback import ClipPlayback, Playback
    from kinemimic.viewer.recording import Recording
    from kinemimic.viewer.run_watcher import RunWatcher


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
    seed = config.build(SeedSettings).rand_seed or 0
    options = settings.deterministic, settings.temperature, seed
    if "model_files" not in config and "motion_file" not in config:
        raise InputError("there is nothing to play: give --model_files or --motion_file")
    is_kinematic = config.build(TaskSettings).name == "kin_char"
    clip = _load_clip(config) if is_kinematic or "model_files" not in config else None
    if settings.record is None and not settings.dry_run:
        return _view(config, settings, clip, options)

    with closing(clip or _simulate(config, options)) as playback:
        recording = _plan_recording(settings, playback)
        playback.figure = _load_figure(config, playback.character)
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
    return ClipPlayback(character, clips, 1 / config.build(PhysicsSettings).control_rate)


def _load_figure(config: Config, character: Character) -> Figure | None:
    if rig := load_rig(config, character):
        from kinemimic.viewer.figure import Figure

        return Figure(rig)
    return None


def _simulate(config: Config, options: tuple[bool, float, int]) -> Playback:
    from kinemimic.config.policies import load_policy
    from kinemimic.viewer.simulation import Simulation

    policy = load_policy(config)
    return Simulation(policy, *options, load_direction(config, policy.scene))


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


def open_source(config: Config) -> tuple[Policy | None, RunWatcher | None]:
    """The policy that `--model_files` names, if there is one yet, and a watcher if it is a run."""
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
            return load_policy(config), None
    watcher = RunWatcher(partial(load_policy, config), path)
    return watcher.poll(), watcher


def _view(
    config: Config,
    settings: PlaySettings,
    clip: ClipPlayback | None,
    options: tuple[bool, float, int],
) -> Outcome:
    from kinemimic.viewer import live
    from kinemimic.viewer.server import serving

    policy, watcher = (None, None) if clip else open_source(config)
    figure_for = cache(partial(_load_figure, config))
    direction_for = cache(partial(load_direction, config))
    if clip:
        clip.figure = figure_for(clip.character)
    elif policy:
        figure_for(policy.scene.character)  # a bad rig is refused before there is a page
        direction_for(policy.scene)
    with serving(settings.host, settings.port) as server, suppress(KeyboardInterrupt):
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"http://{host}:{server.get_port()}"
        log.warning("The viewer is at %s (Ctrl-C ends it)", url)  # needed even under --quiet
        deadline = time.monotonic() + (settings.seconds or math.inf)
        if clip:
            live.show_clip(server, clip, deadline)
        else:
            live.show_policies(
                server, policy, watcher, options, deadline, figure_for, direction_for
            )
    return Outcome(data={"url": url})
