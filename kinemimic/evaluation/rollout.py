"""Motion to export: a policy's simulated motion, or a clip played for a given time."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from env.character import Character
from env.character_env import CharacterEnv
from env.formats.motion_file import MAX_FRAMES
from env.motion import Clip, Motions
from env.scene import Scene
from env.spec import Array, Done, InputError, RunError

if TYPE_CHECKING:
    from kinemimic.policy.policy import Policy

_LOOP_SECONDS = 10.0


@dataclass(frozen=True)
class Rollout:
    clip: Clip
    fell_at: float | None  # s


def in_clip_axes(scene: Scene) -> Scene:
    """The scene with its first clip only, and no random turn at the start."""
    clips = (replace(scene.clips[0], weight=1.0),)
    return replace(scene, clips=clips).with_task(enable_rand_rot_reset=False)


def simulate(policy: Policy, seconds: float | None, seed: int = 0) -> Rollout:
    """Mean actions from the clip's start: the first pose, then one per control step.

    The simulation goes on through a fall, so the length is always the one asked for.
    """
    scene = in_clip_axes(policy.scene)
    source, step_seconds = scene.clips[0], 1 / scene.physics.control_rate
    if seconds is None:
        seconds = max(_LOOP_SECONDS, source.seconds) if source.loops else source.seconds
    steps, fell_at = _count_steps(seconds, step_seconds), None
    with closing(CharacterEnv(scene, 1, "play", seed)) as env:
        observations, hidden = env.reset(start_time=0.0), policy.new_hidden()
        poses = [env.state.pose[0].copy()]
        for count in range(1, steps + 1):
            step = env.step(policy.act(observations, hidden))
            if env.engine.blown[0]:
                raise RunError(
                    f"the simulation blew up after {count * step_seconds:.2f} s; give fewer "
                    "--seconds, or more --num_update_substeps"
                )
            if fell_at is None and step.done[0] == Done.FAILED:
                fell_at = count * step_seconds
            observations = step.observations
            poses.append(env.state.pose[0].copy())
    return Rollout(_even_clip(source.name, np.array(poses), step_seconds), fell_at)


def replay(character: Character, clip: Clip, seconds: float) -> Clip:
    """The clip at about its own frame rate: cut short, repeated, or held at its end."""
    steps = _count_steps(seconds, float(np.median(clip.durations[:-1])))
    return _sample(character, clip, np.linspace(0, seconds, steps + 1), seconds / steps)


def resample(character: Character, clip: Clip, rate: float, seconds: float | None = None) -> Clip:
    """The clip, or `seconds` of it as in `replay`, at exactly `rate` frames a second.

    What is left after the last whole frame is dropped. But one cycle of a loop must close, so it
    is stretched to the nearest number of frames.
    """
    span, is_cycle = seconds or clip.seconds, clip.loops and not seconds
    if span * rate > MAX_FRAMES - 1:
        raise InputError(f"{span:g} s at --fps {rate:g} is past the limit of {MAX_FRAMES} frames")
    steps = max(round(span * rate) if is_cycle else int(span * rate + 0.01), 1)
    times = np.linspace(0, span, steps + 1) if is_cycle else np.arange(steps + 1) / rate
    even = _sample(character, replace(clip, loops=clip.loops and not is_cycle), times, 1 / rate)
    return replace(even, loops=is_cycle)


def _sample(character: Character, clip: Clip, times: Array, step_seconds: float) -> Clip:
    motions = Motions(character, [replace(clip, weight=1.0)])
    poses, _ = motions.sample(np.zeros(len(times), int), times)
    poses[:, [0, 2]] += clip.poses[0, [0, 2]]
    return _even_clip(clip.name, poses, step_seconds)


def _count_steps(seconds: float, step_seconds: float) -> int:
    if seconds / step_seconds > MAX_FRAMES - 1:
        raise InputError(f"--seconds {seconds:g} is past the limit of {MAX_FRAMES} frames")
    return max(round(seconds / step_seconds), 1)


def _even_clip(name: str, poses: Array, step_seconds: float) -> Clip:
    return Clip(name, np.full(len(poses), step_seconds), poses, loops=False)
