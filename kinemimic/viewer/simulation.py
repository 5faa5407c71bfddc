"""The playback of a policy: a live simulation that can be disturbed."""

from collections import deque
from contextlib import suppress
from dataclasses import replace

import numpy as np

from env import kinematics
from env.disturbances import Disturbances
from env.formats.gltf import Prop
from env.motion import Clip
from env.spec import Array, Done, InputError
from env.tasks.imitate import Imitate
from env.tasks.steering import Steering
from kinemimic.evaluation.direction import Direction, sequencer_of
from kinemimic.evaluation.foresight import Foresight, training_rewards
from kinemimic.evaluation.rollout import moving_prop, simulate
from kinemimic.policy.policy import Policy
from kinemimic.viewer.appearance import level
from kinemimic.viewer.playback import Frame, Playback
from learning.agent import Agent

FALL_SECONDS = 1.0  # for which a fall is shown before the next episode
_PUSH_SHOWN_SECONDS = 0.8  # longer than it lasts, for the eye to find it
_REACTION_SECONDS = 2.0  # that someone takes to reach for the button
_SAVED_SECONDS = 60.0  # the most of an episode that is kept to be saved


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
        direction: Direction | None = None,
    ) -> None:
        self.policy, self.deterministic, self.temperature = policy, deterministic, temperature
        scene = policy.scene
        self.character, self.clips = scene.character, scene.clips
        self.step_seconds = 1 / scene.physics.control_rate
        self.direction = direction or Direction()
        self.env = self.direction.open(scene, 1, seed)
        self.prop, self.ground = self.env.task.prop or self.prop, self.env.uneven_ground
        self.sequencer = sequencer_of(self.env)
        self._frames: deque[Frame] = deque()
        self.steering = self.env.task if isinstance(self.env.task, Steering) else None
        self.falls = self._episodes = 0
        self._seed, self._rng = seed, np.random.default_rng([seed, 1])
        self.reset()

    def reset(self) -> None:
        self.env.engine.remove_box()
        self._observations = self.env.reset(start_time=0.0)
        self._hidden, self._foresight = self.policy.new_hidden(), Foresight()
        self._steps, self._episodes = 0, self._episodes + 1
        self._last_step = np.inf  # of this episode
        self._disturbances = Disturbances(self.env, self.direction.cues)
        self._earlier = self._latest = self._snapshot({})
        self._frames_before = self._frames
        self._frames = deque([self._latest], round(_SAVED_SECONDS / self.step_seconds) + 1)
        self._lead = 0.0  # seconds by which `_latest` is ahead of what is shown

    def advance(self, seconds: float) -> Frame:
        lead = self._lead - seconds
        while lead < -1e-9:
            self.step()
            lead += self.step_seconds
        self._lead = lead
        return self._blend(1 - lead / self.step_seconds)

    def step(self) -> None:
        if self._steps >= self._last_step:
            self.reset()
            return
        self._disturbances.apply(self._steps)
        inference = self.policy.inference
        if self._hidden.shape[1] != inference.recurrent_size:  # another policy has taken over
            self._hidden = self.policy.new_hidden()
        reply = inference.infer("policy", self._observations, self._hidden)
        agent = Agent(self._rng, temperature=self.temperature)
        actions = reply.means if self.deterministic else agent.decide(reply).actions
        expected = None
        if self.policy.has_dynamics:
            expected = self._foresight.expect(inference, self._observations, actions)
        step = self.env.step(actions)
        self._observations, self._hidden = step.observations, reply.hidden
        self._steps += 1

        has_ended, sequencer = self._last_step < np.inf, self.sequencer
        is_finished = sequencer and sequencer.is_finished[0]
        if step.done[0] == Done.FAILED and not has_ended:
            self.falls += 1
            if not (sequencer and sequencer.gets_up):
                self._last_step = self._steps + round(FALL_SECONDS / self.step_seconds)
        elif (step.done[0] != Done.RUNNING or is_finished) and not has_ended:
            self._last_step = self._steps
        if self.env.engine.blown[0]:
            self.reset()
            return
        readings = {"reward": float(step.rewards[0])} | {
            name.removeprefix("reward_"): float(values[0])
            for name, values in step.metrics.items()
            if name.startswith("reward_")
        }
        with suppress(InputError):  # another trainer's ONNX file has no critic
            critic = inference.infer("critic", self._observations, self._hidden)
            readings["value"] = float(critic.means[0, 0])
        if expected is not None:
            readings["real"] = float(training_rewards(self.env, step)[0])
            readings["predicted"] = float(expected[0])
        self._earlier, self._latest, self._lead = self._latest, self._snapshot(readings), 0.0
        self._frames.append(self._latest)

    def push(self, body: int, bearing: float, newtons: float) -> None:
        self._disturbances.push(body, bearing, newtons)

    def throw_box(self, body: int, bearing: float, speed: float) -> None:
        self._disturbances.throw_box(body, bearing, speed)
        self._latest = replace(self._latest, prop_pose=self.env.engine.prop_pose())
        self._earlier = replace(self._earlier, prop_pose=None)

    def perform(self, clip: int) -> None:
        """Go over to one of the dataset's skills, and leave any sequence."""
        if self.sequencer:
            self.sequencer.acts = ()
            self.sequencer.ask(np.arange(1), clip)

    def sequence_seconds(self) -> float | None:
        if not self.direction.acts:
            return None
        return simulate(self.policy, None, self._seed, self.direction).clip.seconds

    def motion(self) -> tuple[Clip, Prop | None, Array | None] | None:
        """What just happened: this episode, or the last if this one has hardly begun."""
        is_new = len(self._frames) * self.step_seconds < _REACTION_SECONDS
        frames = self._frames_before if is_new and self._frames_before else self._frames
        if len(frames) < 2:
            return None
        durations, poses = np.full(len(frames), self.step_seconds), [each.pose for each in frames]
        clip = Clip(self.clips[0].name, durations, np.array(poses), loops=False)
        boxes = [np.full(7, np.nan) if f.prop_pose is None else f.prop_pose for f in frames]
        return clip, moving_prop(self.env, clip, boxes), self.ground

    def close(self) -> None:
        self.env.close()

    def _snapshot(self, readings: dict[str, float]) -> Frame:
        env = self.env
        reference = marker = None
        if isinstance(env.task, Imitate):
            reference = env.task.reference.state.pose[0].copy()
            reference[1] += level(self.ground, reference[:3])
        if self.steering:
            marker = self.steering.markers(env.levelled)[0]
            marker[1] += level(self.ground, marker)
        return Frame(
            self._steps * self.step_seconds,
            env.state.pose[0].copy(),
            reference,
            env.engine.prop_pose(),
            readings,
            marker,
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
        is_pushed = self._disturbances.since_push < _PUSH_SHOWN_SECONDS
        push = self._disturbances.last_push if is_pushed else None
        pose = between(a.pose, b.pose)
        return Frame(time, pose, reference, box, b.readings, marker, push, self._episodes)
