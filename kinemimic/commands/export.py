"""Write a policy as ONNX, its motion or a clip as animation, or its character as MJCF.

kinemimic export --model_files my_run --rig my_take.bvh --out result.bvh
kinemimic export --model_files my_run --rig hero.glb --out result.glb
kinemimic export --model_files robot_run --out policy.onnx
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from env.formats import ownership
from env.formats.files import user_path
from env.spec import InputError, Settings, log
from kinemimic.commands import Outcome
from kinemimic.commands.rigs import RigSettings, check_suffix, load_rig
from kinemimic.config.script import (
    CueSettings,
    SequenceSettings,
    load_script,
    refuse_without_a_policy,
)
from kinemimic.config.settings import (
    SCENE_GROUPS,
    FileSettings,
    HardwareSettings,
    OutputSettings,
    SeedSettings,
)
from kinemimic.config.values import Config

if TYPE_CHECKING:
    from env.motion.clips import Clip


class ExportSettings(Settings):
    """Export"""

    out: str | None = None
    """The file to write: .onnx for the policy, or .pt for a copy that holds the clip and keys
    given; .bvh, .glb or .txt for motion, or a robot's .csv or .npz; .xml for the character."""
    seconds: float | None = Field(None, gt=0)
    """Length of the motion. Unset: the clip's, but at least 10 for a policy whose clip loops."""
    fps: float | None = Field(None, ge=1, le=1000)
    """Frames per second of the motion. Unset: its own, the take's if --rig is that take, 30 in
    a CSV, and 50 in an NPZ."""
    assist: bool = False
    """Search for a good motion, as perform does, and where that fails, carry the character through
    with a force of at most its weight. It says when and how much."""


SETTINGS = (
    ExportSettings,
    HardwareSettings,
    OutputSettings,
    SequenceSettings,
    CueSettings,
    RigSettings,
    *SCENE_GROUPS,
)
COMMON = """model_files out rig seconds fps push throw_box assist sequence hardware motion_file
    overwrite"""


def run(config: Config) -> Outcome:
    settings = config.build(ExportSettings)
    out = user_path(settings.out or "")
    if out.suffix.lower() not in (".onnx", ".pt", ".xml", ".csv", ".npz", ".bvh", ".glb", ".txt"):
        raise InputError("--out must name a .onnx, .pt, .xml, .csv, .npz, .bvh, .glb or .txt file")
    ownership.check(out)
    check_suffix(config, out)
    if out.suffix.lower() == ".xml":
        return _export_character(config, out)
    if out.suffix.lower() in (".onnx", ".pt"):
        if settings.fps:
            raise InputError("--fps is for motion; a policy runs at its own control rate")
        refuse_without_a_policy(config)
        from kinemimic.commands.export_policy import export_policy

        return export_policy(config, out, config.build(HardwareSettings).hardware is not False)
    if config.build(FileSettings).model_files:
        return _export_simulation(config, out, settings)
    if "motion_file" not in config:
        raise InputError("there is nothing to export: give --model_files or --motion_file")
    refuse_without_a_policy(config)
    return _export_clip(config, out, settings)


def _export_character(config: Config, out: Path) -> Outcome:
    from env import engines
    from env.formats.files import write_file
    from env.scene import Scene
    from env.settings import PhysicsSettings
    from kinemimic.config.layers import from_the_character
    from kinemimic.config.policies import fit_policy
    from kinemimic.config.scenes import load_character

    engines.require("mujoco")
    from env.robots.mjcf import of_character

    if "model_files" in config:
        scene = fit_policy(config).scene
    else:
        own = load_character(config)
        scene = Scene(own, (), config.build(PhysicsSettings, from_the_character(config, own)))
    character, text = scene.character, of_character(scene.character, scene.physics)
    write_file(out, text.encode())
    servos = character.dof_count - 6
    return Outcome(f"Wrote {out}: {servos} position servos", {"out": str(out), "servos": servos})


def _export_simulation(config: Config, out: Path, settings: ExportSettings) -> Outcome:
    from env.tasks import TASKS, Tracking
    from kinemimic.config.policies import load_policy
    from kinemimic.evaluation import shortfalls
    from kinemimic.evaluation.simulation import simulate
    from kinemimic.motions.writing import announce_a_lost_prop, frame_rate, write_motion
    from kinemimic.performing.performance import Performance, perform

    policy = load_policy(config)
    character, episode, clips = policy.scene.character, policy.scene.episode, policy.scene.clips
    script = load_script(config, policy.scene)
    is_tracking = issubclass(TASKS[policy.scene.task.name], Tracking)
    if is_tracking and len(clips) > 1 and not script.acts:
        if "motion_file" in policy.changed_keys and "motion_file" in config:
            raise InputError(_several(config, len(clips)))
        log.info("This is %s, the first of its %d clips; see --sequence", clips[0].name, len(clips))
    rig = load_rig(config, character, None if script.acts else clips[0])
    if settings.assist and not is_tracking:
        raise InputError("--assist pulls toward a clip, so it needs a policy that tracks one")
    if episode.enable_rand_perturbs and episode.perturb_time_min is not None:
        log.info("The motion has random pushes; --enable_rand_perturbs false leaves them out")
    seed, rate = config.build(SeedSettings).rand_seed or 0, frame_rate(out, rig, settings.fps)
    if settings.assist:
        from kinemimic.config.performers import for_a_search

        searched = for_a_search(policy, config)
        done = perform(searched, script, seed, rate, settings.seconds, may_be_felled=False)
    else:
        done = Performance(simulate(policy, settings.seconds, seed, script, rate=rate))
    rollout = done.motion
    if late := [push.time for push in script.pushes if push.time >= rollout.clip.seconds]:
        log.warning(
            "The motion ends before a push or a throw at %g s; give more --seconds", min(late)
        )
    announce_a_lost_prop(out, rig, rollout.prop)
    named = write_motion(out, character, rollout.clip, rig, rollout.prop, rollout.ground)
    outcome = _written(out, rollout.clip, named)
    lines = [outcome.text, *done.lines()]
    if settings.assist and not rollout.assistance:
        lines.insert(-1, "It needed no assistance")
    if shortfall := shortfalls.explain(policy, script, rollout):
        log.warning("%s", shortfall)
    status = int(rollout.fell_at is not None)
    return Outcome("\n".join(lines), outcome.data | done.as_json(), status)


def _export_clip(config: Config, out: Path, settings: ExportSettings) -> Outcome:
    from kinemimic.config.scenes import load_character, load_clips
    from kinemimic.evaluation.simulation import replay, resample
    from kinemimic.motions.writing import frame_rate, write_motion

    character = load_character(config)
    clip, *others = load_clips(config, character, loop="none")
    if others:
        raise InputError(_several(config, len(others) + 1))
    rig, seconds = load_rig(config, character, clip), settings.seconds
    if rate := frame_rate(out, rig, settings.fps):
        clip = resample(character, clip, rate, seconds)
    elif seconds or rig:  # their frames are even
        clip = replay(character, clip, seconds or clip.seconds)
    return _written(out, clip, write_motion(out, character, clip, rig))


def _several(config: Config, count: int) -> str:
    path = config.find("motion_file")
    kind = "folder" if path.is_dir() else "dataset"
    return f"{path} is a {kind} of {count} clips, and a file holds one motion; name one of them"


def _written(out: Path, clip: Clip, named: dict[str, str]) -> Outcome:
    data = {"out": str(out), "frames": len(clip.poses), "seconds": round(clip.seconds, 6)}
    text = f"Wrote {out}: {len(clip.poses)} frames, {clip.seconds:.2f} s"
    text += "".join(f", as the {kind} {name!r}" for kind, name in named.items())
    return Outcome(text, data | named)
