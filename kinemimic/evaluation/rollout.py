"""Motion to export: a policy's simulated motion, or a clip played for a given time."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from env.character.model import Character
from env.engines.base import THROWN_BOX
from env.environment import CharacterEnv
from env.formats.gltf import Prop
from env.formats.motion_file import MAX_FRAMES
from env.motion.clips import Clip, Motions
from env.scene import Scene
from env.spec import Array, Done, InputError, RunError
from env.tasks import Imitate
from kinemimic.evaluation.assist import Assist, Assistance
from kinemimic.evaluation.direction import Direction, sequencer_of
from kinemimic.evaluation.disturbances import Disturbances
from kinemimic.evaluation.path_error import PathError

if TYPE_CHECKING:
    from kinemimic.policy.policy import Policy

_LOOP_SECONDS = 10.0
_MARK_STEPS = 15  # between the states that an assisted run can go back to


@dataclass(frozen=True)
class Rollout:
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
    direction: Direction | None = None,
    is_assisted: bool = False,
    rate: float | None = None,
) -> Rollout:
    """Mean actions from the clip's start: the first pose, then one per control step, or `rate`
    a second. A rate above the control rate shows the physics' own substeps.

    The simulation goes on through a fall, so the length is always the one asked for. With no
    length, a sequence lasts until it is finished.
    """
    direction = direction or Direction()
    scene = in_clip_axes(policy.scene)
    source, step_seconds = scene.clips[0], 1 / scene.physics.control_rate
    usual = max(_LOOP_SECONDS, source.seconds) if source.loops else source.seconds
    steps = _count_steps(seconds or direction.most_seconds(scene) or usual, step_seconds)
    with closing(direction.open(scene, 1, seed)) as env:
        run, assist = _Run(env, policy, direction), Assist(env, steps)
        if rate and rate > scene.physics.control_rate:
            env.engine.trace = run.trace
        marks, fell = [run.mark()] if is_assisted else [], None
        while (step := len(run.poses) - 1) < steps:
            assist.apply(step)
            has_fallen = run.step()
            needs_help = is_assisted and fell is None and (has_fallen or assist.has_strayed())
            if needs_help and (back := assist.reinforce(step)) is not None:
                marks = [mark for mark in marks if mark.step <= back]
                run.rewind(marks[-1])
                continue
            if has_fallen and fell is None:
                fell = step + 1
            if is_assisted and step % _MARK_STEPS == 0 and not run.has_flying_box:
                marks.append(run.mark())
            if seconds is None and (sequencer := sequencer_of(env)) and sequencer.is_finished[0]:
                break
    name = "sequence" if direction.acts else source.name
    clip = even_clip(name, np.array(run.poses), step_seconds)
    prop = moving_prop(env, clip, run.boxes)
    if trace := run.trace:
        clip = even_clip(name, np.vstack([run.poses[0], *trace]), clip.seconds / len(trace))
    errors = {key: each.item() for key, each in run.path.figures().items()} if run.path else {}
    if run.path:
        is_whole = source.loops or clip.seconds > source.seconds - step_seconds
        errors["performed"] = is_whole and run.path.is_performed(fell is not None).item()
    return Rollout(
        resample(scene.character, clip, rate) if rate else clip,
        fell and fell * step_seconds,
        prop,
        assist.report(),
        env.uneven_ground,
        errors,
    )


def moving_prop(env: CharacterEnv, clip: Clip, poses: Sequence[Array]) -> Prop | None:
    """`poses` are (7,) at each of the clip's frames, and NaN until the first throw."""
    name, body = ("ball", env.task.prop) if env.task.prop else ("box", THROWN_BOX)
    return Prop(name, body, clip.times, np.array(poses)) if np.isfinite(poses[-1][0]) else None


class _Mark(NamedTuple):
    """All that is needed to go on from a step."""

    step: int
    saved: dict[str, Any]


class _Run:
    """One character's frames, as they are simulated."""

    def __init__(self, env: CharacterEnv, policy: Policy, direction: Direction) -> None:
        self._env, self._policy = env, policy
        self._observations, self._hidden = env.reset(start_time=0.0), policy.new_hidden()
        self._disturbances = Disturbances(env, direction.cues)
        self.trace: list[Array] = []  # (1, pose) after each substep, if the engine is given it
        self.path = PathError(env) if isinstance(env.task, Imitate) else None
        self.poses, ball = [env.state.pose[0].copy()], env.engine.prop_pose()
        self.boxes = [np.full(7, np.nan) if ball is None else ball]

    @property
    def has_flying_box(self) -> bool:
        return len(self.boxes) > 1 and np.abs(self.boxes[-1] - self.boxes[-2]).max() > 1e-4

    def step(self) -> bool:
        """Whether the character has fallen."""
        env = self._env
        self._disturbances.apply(len(self.poses) - 1)
        step = env.step(self._policy.act(self._observations, self._hidden))
        if env.engine.blown[0]:
            seconds = len(self.poses) / env.scene.physics.control_rate
            raise RunError(
                f"the simulation blew up after {seconds:.2f} s; give fewer --seconds, or more "
                "--num_update_substeps"
            )
        if self.path:
            self.path.add()
        self._observations, box = step.observations, env.engine.prop_pose()
        self.poses.append(env.state.pose[0].copy())
        self.boxes.append(self.boxes[-1] if box is None else box)
        return bool(step.done[0] == Done.FAILED)

    def mark(self) -> _Mark:
        keys = "_observations", "_hidden", "_disturbances", "path"
        own = {key: vars(self)[key] for key in keys}
        return _Mark(len(self.poses) - 1, self._copy({"run": own, "env": vars(self._env)}))

    def rewind(self, mark: _Mark) -> None:
        """A box that had come to rest stays in the frames, but is no longer simulated."""
        env, saved = self._env, self._copy(mark.saved)
        vars(self).update(saved["run"])
        vars(env).update(saved["env"])
        env.engine.remove_box()
        env.engine.write(np.arange(1), env.state.pose, env.state.velocity)
        if trace := self.trace:
            del trace[mark.step * len(trace) // (len(self.poses) - 1) :]
        del self.poses[mark.step + 1 :], self.boxes[mark.step + 1 :]

    def _copy(self, parts: dict[str, Any]) -> dict[str, Any]:
        """Deeply, but for the simulator and what never changes."""
        env, scene, sequencer = self._env, self._env.task.scene, sequencer_of(self._env)
        shared = env, env.engine, env.scene, scene, scene.motions, scene.character
        return copy.deepcopy(parts, {id(x): x for x in (*shared, sequencer and sequencer.graph)})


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
