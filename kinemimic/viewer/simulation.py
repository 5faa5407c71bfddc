"""The playback of a policy: a live simulation that can be disturbed."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from env import kinematics, rotation
from env.character_env import CharacterEnv
from env.spec import Array, Done, InputError
from env.tasks.imitate import Imitate
from env.tasks.steering import Steering
from kinemimic.evaluation.foresight import Foresight, training_rewards
from kinemimic.policy.policy import Policy
from kinemimic.viewer.playback import Frame, Playback
from learning.agent import Agent

PUSH_SECONDS = 0.2
FALL_SECONDS = 1.0  # for which a fall is shown before the next episode
_PUSH_SHOWN_SECONDS = 0.8  # longer than it lasts, for the eye to find it
_THROW_DISTANCE = 2.5  # m


class Simulation(Playback):
    """Episodes from the clip's start, one after another.

    Physics runs up to a control step ahead, and frames blend its last two states, so that slow
    motion and any frame rate are smooth.
    """

    def __init__(self, policy: Policy, deterministic: bool, temperature: float, seed: int) -> None:
        self.policy, self.deterministic, self.temperature = policy, deterministic, temperature
        scene = policy.scene
        self.character, self.clips = scene.character, scene.clips
        self.step_seconds = 1 / scene.physics.control_rate
        self.env = CharacterEnv(scene, 1, "play", seed)
        self.steering = self.env.task if isinstance(self.env.task, Steering) else None
        self.falls = self._episodes = 0
        self._rng = np.random.default_rng([seed, 1])
        self.reset()

    def reset(self) -> None:
        self.env.engine.remove_box()
        self._observations = self.env.reset(start_time=0.0)
        self._hidden, self._foresight = self.policy.new_hidden(), Foresight()
        self._steps, self._episodes = 0, self._episodes + 1
        self._last_step = np.inf  # of this episode
        self._push, self._push_seconds = (0, np.zeros(3)), -np.inf  # body and force; time left
        self._earlier = self._latest = self._snapshot({})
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
        if self._push_seconds > 1e-9:
            body, force = self._push
            share = min(self._push_seconds / self.step_seconds, 1.0)
            self.env.engine.apply_force(0, body, share * force)
        self._push_seconds -= self.step_seconds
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

        has_ended = self._last_step < np.inf
        if step.done[0] == Done.FAILED and not has_ended:
            self.falls += 1
            self._last_step = self._steps + round(FALL_SECONDS / self.step_seconds)
        elif step.done[0] != Done.RUNNING and not has_ended:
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

    def push(self, body: int, bearing: float, newtons: float) -> None:
        """Push for `PUSH_SECONDS` from `bearing`: radians to the left of the character's front."""
        self._push, self._push_seconds = (body, -newtons * self._toward(bearing)), PUSH_SECONDS

    def throw_box(self, body: int, bearing: float, speed: float) -> None:
        """Throw from `bearing` at where a body is going to be, closing in at `speed` m/s."""
        state, outward = self.env.state, self._toward(bearing)
        start = state.body_positions[0, body] + _THROW_DISTANCE * outward
        start[1] = max(start[1], 0.2)  # clear of the floor
        flight = _THROW_DISTANCE / speed
        travel = state.com[0, 3:] * (1.0, 0.0, 1.0)
        lob = -0.5 * flight * np.array(self.policy.scene.physics.gravity)
        self.env.engine.throw_box(start, travel - speed * outward + lob)
        self._latest = replace(self._latest, box_pose=self.env.engine.box_pose())
        self._earlier = replace(self._earlier, box_pose=None)

    def close(self) -> None:
        self.env.close()

    def _toward(self, bearing: float) -> Array:
        angle = rotation.heading(self.env.state.pose[0, 3:7]) + bearing
        return np.array([np.cos(angle), 0.0, -np.sin(angle)])

    def _snapshot(self, readings: dict[str, float]) -> Frame:
        env = self.env
        reference = env.task.reference.state.pose[0] if isinstance(env.task, Imitate) else None
        return Frame(
            self._steps * self.step_seconds,
            env.state.pose[0].copy(),
            None if reference is None else reference.copy(),
            env.engine.box_pose(),
            readings,
            self.steering.markers(env.state)[0] if self.steering else None,
        )

    def _blend(self, share: float) -> Frame:
        """`share` of the way from the earlier frame to the latest."""
        a, b = self._earlier, self._latest

        def between(start: Array, end: Array) -> Array:
            change = kinematics.difference(self.character, start[None], end[None])
            return kinematics.displace(self.character, start[None], share * change)[0]

        reference, box = b.reference_pose, b.box_pose
        if reference is not None and a.reference_pose is not None:
            reference = between(a.reference_pose, reference)
        if box is not None and a.box_pose is not None:
            same_side = np.copysign(1.0, box[3:] @ a.box_pose[3:])  # q and -q are one rotation
            box = (1 - share) * a.box_pose + share * np.append(box[:3], same_side * box[3:])
            box[3:] /= np.linalg.norm(box[3:])
        time = a.time + share * (b.time - a.time)
        marker = b.marker
        if marker is not None and a.marker is not None:
            marker = a.marker + share * (marker - a.marker)
        push = self._push if PUSH_SECONDS - self._push_seconds < _PUSH_SHOWN_SECONDS else None
        pose = between(a.pose, b.pose)
        return Frame(time, pose, reference, box, b.readings, marker, push, self._episodes)
