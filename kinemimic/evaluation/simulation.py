"""Motion to export: a policy's simulated motion, or a clip played for a given time."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from env.character.model import Character
from env.engines.base import THROWN_BOX
from env.environment import CharacterEnv
from env.formats.gltf import Prop
from env.formats.motion_file import MAX_FRAMES
from env.motion.clips import Clip, Motions
from env.scene import Scene
from env.spec import Array, Done, InputError, RunError, Step
from env.tasks import Tracking
from kinemimic.evaluation.assist import Assist, Assistance
from kinemimic.evaluation.path_error import PathError
from kinemimic.evaluation.pushes import Pushes
from kinemimic.evaluation.script import Script, sequencer_of
from learning.rollout import Rollout

if TYPE_CHECKING:
    from kinemimic.policy.policy import Policy
    from learning.inference import Reply

_LOOP_SECONDS = 10.0


class Controls(NamedTuple):
    """What a search found. Where its actions end, the policy's follow."""

    velocity: Array | None = None  # (dofs,) of the first state, in place of the clip's
    actions: Array = np.zeros(0)  # (steps, actions)
    strengths: Array = np.zeros(0)  # (steps,) of the assistive force
    felled_at: int | None = None  # the steps after which a push has it falling


@dataclass(frozen=True)
class Simulated:
    clip: Clip
    fell_at: float | None  # s, of the first fall
    prop: Prop | None  # the task's ball, or a box if one was thrown
    assistance: list[Assistance]
    ground: Array | None  # if it is uneven
    errors: dict[str, float]  # of a tracked clip: the figures of `PathError`, and `performed`


def in_clip_axes(scene: Scene) -> Scene:
    """The scene that starts on its first clip, with no random turn. A task may need the rest."""
    first, *others = scene.clips
    clips = replace(first, weight=1.0), *(replace(c, weight=0.0) for c in others)
    return replace(scene, clips=clips).with_task(enable_rand_rot_reset=False)


def simulate(
    policy: Policy,
    seconds: float | None,
    seed: int = 0,
    script: Script | None = None,
    controls: Controls = Controls(),  # noqa: B008
    rate: float | None = None,
) -> Simulated:
    """From the clip's start: the first pose, then one per control step, or `rate` a second. A
    rate above the control rate shows the physics' own substeps.

    The simulation goes on through a fall, so the length is always the one asked for. One that has
    been pushed over goes limp, unless it can get up. With no length, a sequence lasts until it is
    finished.
    """
    script = script or Script()
    scene = in_clip_axes(policy.scene)
    source, step_seconds = scene.clips[0], 1 / scene.physics.control_rate
    steps, fell = count_steps(scene, seconds, script), None
    first_push = min((push.time for push in script.pushes), default=np.inf)

    def choose(reply: Reply) -> Array:
        recorded = controls.actions[run.steps : run.steps + 1]
        return recorded if len(recorded) else reply.means

    with closing(script.open(scene, 1, seed)) as env:
        assist, frames = Assist(env, controls.strengths), _Frames(env, controls)
        sequencer = sequencer_of(env)
        events = assist, Pushes(env, script.pushes)
        run = Rollout(env, policy.inference, frames.first, events, [frames.add], choose)
        stays_down = isinstance(env.task, Tracking) and not (sequencer and sequencer.gets_up)
        if rate and rate > scene.physics.control_rate:
            env.engine.trace = frames.trace
        while run.steps < steps:
            has_fallen = run.step().done[0] == Done.FAILED or run.steps == controls.felled_at
            if has_fallen and fell is None:
                fell = run.steps
                if stays_down and first_push < fell * step_seconds:
                    env.go_limp()
            if seconds is None and sequencer and sequencer.is_finished[0]:
                break
    name = "sequence" if script.acts else source.name
    clip = even_clip(name, np.array(frames.poses), step_seconds)
    prop = moving_prop(env, clip, frames.boxes)
    if trace := frames.trace:
        clip = even_clip(name, np.vstack([frames.poses[0], *trace]), clip.seconds / len(trace))
    errors = (
        {key: each.item() for key, each in frames.path.figures().items()} if frames.path else {}
    )
    if frames.path:
        is_whole = source.loops or clip.seconds > source.seconds - step_seconds
        errors["performed"] = is_whole and frames.path.is_performed(fell is not None).item()
    return Simulated(
        resample(scene.character, clip, rate) if rate else clip,
        fell and fell * step_seconds,
        prop,
        assist.report(),
        env.uneven_ground,
        errors,
    )


def count_steps(scene: Scene, seconds: float | None, script: Script) -> int:
    clip = scene.clips[0]
    usual = max(_LOOP_SECONDS, clip.seconds) if clip.loops else clip.seconds
    seconds = seconds or script.most_seconds(scene) or usual
    return _count_steps(seconds, 1 / scene.physics.control_rate)


def moving_prop(env: CharacterEnv, clip: Clip, poses: Sequence[Array]) -> Prop | None:
    """`poses` are (7,) at each of the clip's frames, and NaN until the first throw."""
    name, body = ("ball", env.task.prop) if env.task.prop else ("box", THROWN_BOX)
    return Prop(name, body, clip.times, np.array(poses)) if np.isfinite(poses[-1][0]) else None


class _Frames:
    """One character's, as they are simulated from the clip's start."""

    def __init__(self, env: CharacterEnv, controls: Controls) -> None:
        self._env, self.first = env, env.reset(start_time=0.0)
        if controls.velocity is not None:
            self.first = env.set_velocities(controls.velocity)
        self.trace: list[Array] = []  # (1, pose) after each substep, if the engine is given it
        self.path = PathError(env) if isinstance(env.task, Tracking) else None
        self.poses, ball = [env.state.pose[0]], env.engine.prop_pose()
        self.boxes = [np.full(7, np.nan) if ball is None else ball]

    def add(self, rollout: Rollout, _: Step) -> None:
        env, box = self._env, self._env.engine.prop_pose()
        if env.engine.state.blown[0]:
            raise RunError(
                f"the simulation blew up after {rollout.steps / env.scene.physics.control_rate:.2f}"
                " s; give fewer --seconds, or more --num_update_substeps"
            )
        if self.path:
            self.path.add()
        self.poses.append(env.state.pose[0])
        self.boxes.append(self.boxes[-1] if box is None else box)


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
    return even_clip(clip.name, poses, step_seconds)


def _count_steps(seconds: float, step_seconds: float) -> int:
    if seconds / step_seconds > MAX_FRAMES - 1:
        raise InputError(f"--seconds {seconds:g} is past the limit of {MAX_FRAMES} frames")
    return max(round(seconds / step_seconds), 1)


def even_clip(name: str, poses: Array, step_seconds: float) -> Clip:
    return Clip(name, np.full(len(poses), step_seconds), poses, loops=False)
