"""Watch a policy or a clip in the browser, or record it.

kinemimic play --model_files output
kinemimic play --model_files data/policies
kinemimic play --motion_file my_take.bvh
kinemimic play --model_files output --record walk.gif
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from functools import cache, partial
from typing import TYPE_CHECKING

from pydantic import Field

from env.formats.files import user_path
from env.settings import PhysicsSettings, TaskSettings
from env.spec import InputError, Settings
from kinemimic.commands import Outcome
from kinemimic.commands.rigs import RigSettings, load_rig
from kinemimic.commands.watching import ViewerSettings, plan_recording, record, view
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
    from kinemimic.viewer.playback import ClipPlayback
    from kinemimic.viewer.run_watcher import RunWatcher
    from kinemimic.viewer.simulation import Simulation


class PlaySettings(Settings):
    """Playback"""

    deterministic: bool = True
    """Use the policy's mean action; false samples around it."""
    temperature: float = Field(1.0, gt=0, le=100)
    """Factor on the noise of sampled actions. Giving it makes --deterministic false by default."""
    dry_run: bool = False
    """Load and check everything, step once, and write nothing."""


SETTINGS = (
    PlaySettings,
    ViewerSettings,
    OutputSettings,
    SequenceSettings,
    CueSettings,
    RigSettings,
    *SCENE_GROUPS,
)
COMMON = """model_files motion_file character_files rig record seconds push throw_box sequence
    engine port"""


def run(config: Config) -> Outcome:
    settings = config.build(PlaySettings, {"deterministic": "temperature" not in config})
    if "model_files" not in config and "motion_file" not in config:
        raise InputError("there is nothing to play: give --model_files or --motion_file")
    is_kinematic = config.build(TaskSettings).name == "kin_char"
    clip = _load_clip(config) if is_kinematic or "model_files" not in config else None
    if config.build(ViewerSettings).record is None and not settings.dry_run:
        return _view(config, settings, clip)

    with closing(clip or _simulate(config, settings)) as playback:
        recording = plan_recording(config.build(ViewerSettings), playback)
        if settings.dry_run or recording is None:
            playback.step()
            return Outcome("Dry run: everything loads, and one step ran.", {"dry_run": True})
        return record(recording, playback)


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

    if clip:
        show = partial(live.show_clip, playback=clip)
    else:  # bad input is refused before there is a page
        watcher, simulate = _watch(config), _simulator(config, settings)
        first = watcher.poll(simulate) if watcher else _simulate(config, settings)
        show = partial(live.show_policies, simulation=first, watcher=watcher, simulate=simulate)
    return view(config.build(ViewerSettings), show)
