"""The keys of `perform`, and one take performed as they say."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from env.formats import ownership
from env.spec import InputError, Settings, log
from kinemimic.commands.rigs import load_rig, read_hints
from kinemimic.config.script import load_script
from kinemimic.config.settings import SeedSettings
from kinemimic.config.values import Config
from kinemimic.training import launch

if TYPE_CHECKING:
    from env.rigs.base import RigFile
    from kinemimic.performing.performance import Performance
    from kinemimic.performing.search import Progress
    from kinemimic.policy.policy import Policy
    from kinemimic.viewer.playback import PerformancePlayback


_FILE_KEYS = "rig", "character_files", "char_ctrl_files", "model_files"


class PerformSettings(Settings):
    """Performing"""

    out: str | None = None
    """The file to write: .bvh, .glb, .txt, or a robot's .csv or .npz. For a folder of takes, a
    folder. Unset: the viewer plays the result beside the take."""
    format: Literal["bvh", "glb", "txt", "csv", "npz"] | None = None
    """Of a folder's results. Unset: that of --rig, or else bvh; for a robot, csv."""
    fps: float | None = Field(None, ge=1, le=1000)
    """Frames per second of the result. Unset: the take's on its own skeleton, 30 in a CSV, 50 in
    an NPZ, and else the policy's."""
    start: float = Field(0.0, ge=0)
    """Seconds into the take at which to start."""
    end: float | None = Field(None, gt=0)
    """Seconds into it at which to stop."""
    motion_fps: float | None = Field(None, ge=1, le=2000)
    """Frames per second of a take that does not say."""
    animation: str | None = None
    """Which animation to perform, of a file that has several."""
    height: float | None = Field(None, ge=0.5, le=4)
    """Metres of the performer. Left out, the take's unit is guessed from its size."""
    mass: float | None = Field(None, ge=1, le=1000)
    """Kilograms of the performer, which matter only to a push or a box."""
    character_files: str | None = None
    """A character or a robot that performs it. Unset: a body of the performer's proportions."""
    char_ctrl_files: str | None = None
    """Its controller, or a robot's gains file."""
    model_files: str | None = None
    """A general policy. Unset: the shipped one for the humanoid, or for the robot."""


def given_files(config: Config) -> dict[str, Path]:
    """By key, the inputs other than the takes."""
    return {key: config.find(key) for key in _FILE_KEYS if key in config}


class Performer:
    """Performs any number of takes as the keys say, with one policy."""

    def __init__(self, config: Config) -> None:
        self._config, self._settings = config, config.build(PerformSettings)
        self._seed = config.build(SeedSettings).rand_seed or 0

    @cached_property
    def policy(self) -> Policy:
        with launch.importing_quickly():
            from kinemimic.config.performers import general_policy

            return general_policy(self._config)

    def write(self, take: Path, out: Path, progress: Progress) -> dict[str, Any]:
        """Its record for `--json`, with the `lines` to print, and any `warning`."""
        from kinemimic.motions.writing import announce_a_lost_prop, frame_rate, write_motion

        self.refuse_an_input(out, take)
        ownership.check(out)
        policy = self._on(take)
        character, rig = policy.scene.character, self._rig(policy, take, out)
        done = self._perform(policy, frame_rate(out, rig, self._settings.fps), progress)
        clip = done.motion.clip
        announce_a_lost_prop(out, rig, done.motion.prop)
        named = write_motion(out, character, clip, rig, done.motion.prop)
        written = f"Wrote {out}: {len(clip.poses)} frames, {clip.seconds:.2f} s, {done.outcome}"
        return {
            "name": take.name,
            "outcome": done.outcome,
            "out": str(out),
            "frames": len(clip.poses),
            "seconds": round(clip.seconds, 6),
            "source": policy.scene.clips[0].source,
            **done.as_json(),
            **named,
            "lines": [written, *done.lines()],
            "warning": done.shortfall(),
        }

    def playback(self, take: Path, progress: Progress) -> PerformancePlayback:
        from kinemimic.viewer.figure import Figure
        from kinemimic.viewer.playback import PerformancePlayback

        policy = self._on(take)
        rig = load_rig(self._config, policy.scene.character)
        playback = PerformancePlayback(policy.scene, self._perform(policy, None, progress))
        playback.figure = Figure(rig) if rig else None
        return playback

    def refuse_an_input(self, out: Path, source: Path) -> None:
        """Even under `--overwrite`."""
        inputs = [source, *given_files(self._config).values()]
        if out.exists() and any(out.samefile(each) for each in inputs):
            raise InputError(f"--out {out} is an input, which is never overwritten; name another")

    def _on(self, take: Path) -> Policy:
        policy = self.policy  # first, since it imports most of these sooner
        from env.formats.motion_file import is_take
        from env.retarget.humanoid import misfit
        from env.retarget.importer import Options
        from env.retarget.proportions import Build
        from kinemimic.config.performers import on_take

        config, keys = self._config, self._settings
        is_given = keys.character_files or misfit(policy.scene.given_character)
        is_own = not is_given and is_take(take)
        if (keys.height or keys.mass) and not is_own:
            raise InputError(
                "--height and --mass are of a take's performer, not of a character or a clip"
            )
        hints = read_hints(Config() if "rig" in config else config)
        options = Options(
            loop="none",
            rate=keys.motion_fps,
            build=Build(keys.height, keys.mass) if is_own else None,
            **vars(hints),
            **keys.model_dump(include={"start", "end", "animation"}),
        )
        return on_take(policy, config, take, options)

    def _rig(self, policy: Policy, take: Path, out: Path) -> RigFile | None:
        from env.rigs.files import own_rig

        config, character, clip = self._config, policy.scene.character, policy.scene.clips[0]
        if "rig" not in config:
            return own_rig(take, out.suffix.lower(), character, clip, self._settings.motion_fps)
        return load_rig(config, character, clip)

    def _perform(self, policy: Policy, rate: float | None, progress: Progress) -> Performance:
        from kinemimic.performing.performance import perform

        script, seconds = load_script(self._config, policy.scene), policy.scene.clips[0].seconds
        if late := [push.time for push in script.pushes if push.time >= seconds]:
            log.warning("The take ends before a push or a throw at %g s", min(late))
        return perform(policy, script, self._seed, rate, progress=progress)
