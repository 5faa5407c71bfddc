"""A tracking policy as the teacher of a style policy."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from env.environment import CharacterEnv
from env.math import rotation
from env.scene import Scene
from env.spec import Array, InputError, Step
from env.tasks import TASKS
from env.tasks.amp.steering import Heading, Steering
from env.tasks.amp.strike import Strike
from env.tasks.amp.style import Style
from env.tasks.clip_task import ClipTask
from env.tasks.tracking import Tracking
from kinemimic.policy.loader import open_policy
from kinemimic.policy.policy import Policy, compare_characters

_NOISE = 0.2  # rad, at most, on the teacher's actions: the pupil must see it recover too
_TURN_RATE = 0.6  # rad/s, at which the reference turns toward a goal


def load_teacher(path: Path, scene: Scene) -> Policy:
    """Refuses a teacher whose actions a policy in `scene` could not copy."""
    if not issubclass(TASKS[scene.task.name], Style):
        raise InputError("--teacher_file is for AMP's tasks; here, start from --model_files")
    if scene.task.action_layout not in ("absolute", "deepmimic"):
        raise InputError("--teacher_file needs --action_layout absolute or deepmimic")
    teacher = open_policy(path)
    own = teacher.scene
    faults = compare_characters(own.character, scene.character)
    if own.task.name != "imitate":
        faults.append(f"its scene is {own.task.name}, not imitate")
    if own.physics.control_rate != scene.physics.control_rate:
        faults.append(f"its --control_rate is {own.physics.control_rate:g}")
    if faults:
        raise InputError(f"--teacher_file {path} cannot teach here: {'; '.join(faults)}")
    return teacher


class TaughtEnv(CharacterEnv):
    """A style scene in which the teacher acts, whatever the agent decides. It does so on the
    scene's clips if it knows them all, and else on its own."""

    task: Style

    def __init__(self, scene: Scene, num_envs: int, teacher: Policy) -> None:
        syncs = teacher.scene.task.model_dump(include={"sync_char_root_pos", "sync_char_root_rot"})
        if not {clip.name for clip in scene.clips} < {clip.name for clip in teacher.scene.clips}:
            scene = replace(scene, clips=teacher.scene.clips)
        super().__init__(scene.with_task(**syncs), num_envs)
        self._teacher, self._hidden = teacher, teacher.new_hidden(num_envs)
        own = replace(teacher.scene, clips=scene.clips).with_task(change_seconds=None)
        self._tracking = Tracking(own, num_envs, "play")
        if isinstance(self.task, Strike):  # its goals suit the clip, and not the reverse
            self.task.shown_share = 1.0
        self._noises = np.linspace(_NOISE, 0.0, num_envs, endpoint=False)[:, None]

    def reset(
        self, ids: Array | None = None, start_time: float | None = None, spread: float = 0.0
    ) -> Array:
        self._hidden[slice(None) if ids is None else ids] = 0.0
        observations = super().reset(ids, start_time, spread)
        if len(self.scene.clips) > 1:  # past a clip's end it would teach standing still
            limits, finishes = self.context["steps_to_limit"], self.context["steps_to_finish"]
            limits[:] = np.minimum(limits, ClipTask.steps_to_finish(self.task, self._everyone))
            finishes[:] = np.inf
        return observations

    def step(self, actions: Array) -> Step:
        reference = self.task.reference
        if isinstance(self.task, Steering) and not isinstance(self.task, Strike):
            wanted = self.task.aim(self.state, reference.everyone)[0]
            turns = rotation.wrap_angle(wanted - rotation.heading(self.state.pose[:, 3:7]))
            angles = _TURN_RATE * reference.step_seconds * np.tanh(3 * turns)
            reference.turn(reference.everyone, angles, reference.state.pose)
        if isinstance(self.task, Heading) and len(self.scene.clips) > 1:  # a gait for each pace
            paces = np.linalg.norm(reference.state.com[:, 3::2], axis=1)
            self.task.speeds[:] = paces.clip(*self.task.settings.speed_range)
        tracking, state = self._tracking, self.above_terrain
        tracking.reference.follow(reference)
        with tracking.context.state.showing(reference.everyone, state):
            tracking.context.current = state
            own = self._teacher.act(tracking.observe(state, reference.everyone), self._hidden)
            targets = tracking.targets(own)
        shown = self.task.actions_for(targets)
        step = super().step(shown + self._noises * self.rng.standard_normal(shown.shape))
        return replace(step, demonstration=shown)
