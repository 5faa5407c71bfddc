"""The playback of a policy: a live simulation that can be disturbed."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from env.character import kinematics
from env.motion.clips import Clip
from env.rigs.base import RigFile
from env.spec import Array, Done, InputError, Step
from env.tasks import TASKS
from env.tasks.amp.getting_up import HeadingGetUp
from env.tasks.amp.steering import Steering
from env.tasks.amp.strike import Strike
from env.tasks.sequencer import ScriptStep
from env.tasks.tracking import Tracking
from kinemimic.evaluation.model_error import Predictions
from kinemimic.evaluation.path_error import PathError
from kinemimic.evaluation.pushes import Pushes
from kinemimic.evaluation.script import Script, sequencer_of
from kinemimic.evaluation.simulation import in_clip_axes, simulate
from kinemimic.policy.loader import POLICY_NAME
from kinemimic.policy.policy import Policy
from kinemimic.viewer import appearance
from kinemimic.viewer.appearance import level
from kinemimic.viewer.playback import Frame, Playback
from kinemimic.viewer.saving import History
from learning.agent import Agent
from learning.inference import Reply
from learning.rollout import Rollout

FALL_SECONDS = 1.0  # for which a fall is shown before the next episode
_PUSH_SHOWN_SECONDS = 0.8  # longer than it lasts, for the eye to find it


class Simulation(Playback):
    """Episodes from the clip's start, one after another.

    Physics runs up to a control step ahead, and frames blend its last two states, so that slow
    motion and any frame rate are smooth.
    """

    def __init__(
        self,
        policy: Policy,
        deterministic: bool,
        temperature: float,
        seed: int,
        script: Script | None = None,
        load_rig: Callable[[Clip | None], RigFile | None] = lambda _: None,
    ) -> None:
        """`load_rig` gives what a saved motion goes on, given the clip that it imitates."""
        self.policy, self.deterministic, self.temperature = policy, deterministic, temperature
        scene = policy.scene
        self.character, self.clips = scene.character, scene.clips
        self.step_seconds = 1 / scene.physics.control_rate
        self.script, self._load_rig = script or Script(), load_rig
        self._episodes = 0
        self._seed, self._rng = seed, np.random.default_rng([seed, 1])
        self._open(0)

    def choose(self, clip_id: int) -> None:
        """Track another of the clips."""
        self.close()
        self._open(clip_id)

    def _open(self, clip_id: int) -> None:
        scene, path = self.policy.scene, self.policy.path
        changes = self.script.acts or getattr(scene.task, "change_seconds", None)
        self.clip = None  # the one that every episode tracks, if there is one
        if issubclass(TASKS[scene.task.name], Tracking) and not changes:
            self.clip = scene.clips[clip_id]
            scene = in_clip_axes(scene.with_only(self.clip))
        self.env = env = self.script.open(scene, 1, self._seed)
        self.prop, self.ground = env.task.prop or self.prop, env.uneven_ground
        self.sequencer = sequencer_of(env)
        self.steering = env.task if isinstance(env.task, Steering) else None
        name = path.resolve().parent.name if path.name == POLICY_NAME else path.stem
        self.history = History(env, self.clip.name if self.clip else name, self.clip)
        self.falls = self.hits = 0
        self.outcome = ""  # of the last whole try at a clip that ends
        self.reset()

    def reset(self) -> None:
        self.env.engine.remove_box()
        first, self._episodes = self.env.reset(start_time=0.0), self._episodes + 1
        self._pushes = Pushes(self.env, self.script.pushes)
        self._predictions, events = Predictions(self.env), [self._pushes]
        self._rollout = Rollout(self.env, self.policy.inference, first, events, choose=self._choose)
        self._last_step = np.inf  # of this episode
        self._path = PathError(self.env) if self.clip and not self.clip.loops else None
        self._earlier = self._latest = self._snapshot({})
        self.history.begin(self._latest)
        self._lead = 0.0  # seconds by which `_latest` is ahead of what is shown

    def advance(self, seconds: float) -> Frame:
        lead = self._lead - seconds
        while lead < -1e-9:
            self.step()
            lead += self.step_seconds
        self._lead = lead
        return self._blend(1 - lead / self.step_seconds)

    def step(self) -> None:
        if self._rollout.steps >= self._last_step:
            self.reset()
            return
        rollout, inference = self._rollout, self.policy.inference
        if rollout.hidden.shape[1] != inference.recurrent_size:
            rollout.hidden = self.policy.new_hidden()
        rollout.inference, substeps = inference, list[Array]()  # another policy may have taken over
        self.env.engine.trace = substeps if self.figure else None  # a rig has a rate of its own
        step = rollout.step()
        if self._last_step == np.inf:
            self._note_ending(step)
            self._note_outcome(step)
        if self.env.engine.state.blown[0]:
            self.reset()
            return
        readings = {"reward": float(step.rewards[0])} | {
            name.removeprefix("reward_"): float(values[0])
            for name, values in step.metrics.items()
            if name.startswith("reward_")
        }
        with suppress(InputError):  # another trainer's ONNX file has no critic
            critic = inference.infer("critic", rollout.observations, rollout.hidden)
            readings["value"] = float(critic.means[0, 0])
        if self.policy.has_dynamics:
            self._predictions(rollout, step)
            if (expected := self._predictions.expected) is not None:
                readings["real"] = float(self._predictions.rewards[-1][0])
                readings["predicted"] = float(expected[0])
        self._earlier, self._latest, self._lead = self._latest, self._snapshot(readings), 0.0
        self.history.add(self._latest, substeps)

    def _choose(self, reply: Reply) -> Array:
        agent = Agent(self._rng, temperature=self.temperature)
        return reply.means if self.deterministic else agent.decide(reply).actions

    def _note_ending(self, step: Step) -> None:
        task, sequencer, has_failed = self.env.task, self.sequencer, step.done[0] == Done.FAILED
        self.falls += int(has_failed or (isinstance(task, HeadingGetUp) and task.has_toppled[0]))
        self.hits += int(isinstance(task, Strike) and step.metrics["targets_reached"][0])
        if has_failed:
            if not (sequencer and sequencer.gets_up):
                self._last_step = self._rollout.steps + round(FALL_SECONDS / self.step_seconds)
        elif step.done[0] != Done.RUNNING or (sequencer and sequencer.is_finished[0]):
            self._last_step = self._rollout.steps

    def _note_outcome(self, step: Step) -> None:
        if not (self._path and self.clip):
            return
        self._path.add()
        time = self._rollout.steps * self.step_seconds
        if step.done[0] == Done.FAILED:
            self.outcome, self._path = f"Not performed: it fell at {time:.2f} s", None
        elif time > self.clip.seconds - 1e-6:
            verdict = "Performed" if self._path.is_performed(False)[0] else "Not performed"
            joints, root = (self._path.figures()[f"{x}_error_cm"][0] for x in ("joint", "root"))
            errors = f"the joints were {joints:.1f} cm off, and the root {root:.0f} cm"
            self.outcome, self._path = f"{verdict}: {errors}", None

    def push(self, body: int, bearing: float, newtons: float) -> None:
        if newtons:
            self._pushes.push(body, bearing, newtons)

    def throw_box(self, body: int, bearing: float, speed: float) -> None:
        self._pushes.throw_box(body, bearing, speed)
        self._latest = replace(self._latest, prop_pose=self.env.engine.prop_pose())
        self._earlier = replace(self._earlier, prop_pose=None)

    def perform(self, clip: int) -> None:
        """Go over to one of the dataset's skills, and leave any sequence.

        A get-up begins a new episode, since no policy can choose the side that it falls on.
        """
        assert self.sequencer
        if self.sequencer.graph.is_get_up[clip]:
            self.sequencer.acts = (ScriptStep(clip),)
            self.reset()
        else:
            self.sequencer.ask(np.arange(1), clip)
        self.sequencer.acts = ()

    def sequence_seconds(self) -> float | None:
        if not self.script.acts:
            return None
        return simulate(self.policy, None, self._seed, self.script).clip.seconds

    def show_goal(self) -> None:
        """One that has just been set, without waiting for a step."""
        now = self._snapshot({})
        self._earlier, self._latest = (
            replace(each, marker=now.marker, marker_color=now.marker_color)
            for each in (self._earlier, self._latest)
        )

    def animation_file(self) -> tuple[str, bytes]:
        """As `History.file`."""
        return self.history.file(self._load_rig(self.clip))

    def close(self) -> None:
        self.env.close()

    def _snapshot(self, readings: dict[str, float]) -> Frame:
        env = self.env
        reference = marker = None
        if isinstance(env.task, Tracking):
            reference = env.task.reference.state.pose[0].copy()
            reference[1] += level(self.ground, reference[:3])
        if self.steering:
            marker = self.steering.markers(env.above_terrain)[0]
            marker[1] += level(self.ground, marker)
        is_hit = isinstance(env.task, Strike) and env.task.is_hit[0]
        return Frame(
            self._rollout.steps * self.step_seconds,
            env.state.pose[0].copy(),
            reference,
            env.engine.prop_pose(),
            readings,
            marker,
            marker_color=appearance.HIT if is_hit else appearance.MARKER,
        )

    def _blend(self, share: float) -> Frame:
        """`share` of the way from the earlier frame to the latest."""
        a, b = self._earlier, self._latest

        def between(start: Array, end: Array) -> Array:
            change = kinematics.difference(self.character, start[None], end[None])
            return kinematics.displace(self.character, start[None], share * change)[0]

        reference, box = b.reference_pose, b.prop_pose
        if reference is not None and a.reference_pose is not None:
            reference = between(a.reference_pose, reference)
        if box is not None and a.prop_pose is not None:
            same_side = np.copysign(1.0, box[3:] @ a.prop_pose[3:])  # q and -q are one rotation
            box = (1 - share) * a.prop_pose + share * np.append(box[:3], same_side * box[3:])
            box[3:] /= np.linalg.norm(box[3:])
        time = a.time + share * (b.time - a.time)
        marker = b.marker
        if marker is not None and a.marker is not None:
            marker = a.marker + share * (marker - a.marker)
        is_pushed = self._pushes.since_push < _PUSH_SHOWN_SECONDS
        push = self._pushes.last_push if is_pushed else None
        pose = between(a.pose, b.pose)
        return Frame(
            time, pose, reference, box, b.readings, marker, push, self._episodes, b.marker_color
        )
