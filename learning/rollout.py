"""The one loop in which a policy is played: for a test, a measurement, an export or the viewer."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

import numpy as np

from env.spec import Array, Done, Step, VecEnv
from learning import signals
from learning.inference import Inference, Reply

Event = Callable[["Rollout"], None]  # before each step
Metric = Callable[["Rollout", Step], None]  # after it; it may take characters out of `playing`
_ENDINGS = Done.FAILED, Done.SUCCEEDED, Done.TIMED_OUT


class Rollout:
    """A batch under a policy, from a reset or from the `observations` of one."""

    def __init__(
        self,
        env: VecEnv,
        inference: Inference,
        observations: Array | None = None,
        events: Sequence[Event] = (),
        metrics: Sequence[Metric] = (),
        choose: Callable[[Reply], Array] = lambda reply: reply.means,
    ) -> None:
        self.env, self.inference, self._choose = env, inference, choose
        self._events, self._metrics = events, metrics
        self.observations = env.reset() if observations is None else observations
        self.hidden = inference.blank(env.num_envs)
        self.playing, self.steps = np.ones(env.num_envs, bool), 0
        self.stood = ~self.playing

    def step(self) -> Step:
        for event in self._events:
            event(self)
        reply = self.inference.infer("policy", self.observations, self.hidden)
        self.met, self.actions = self.observations, self._choose(reply)
        step = self.env.step(self.actions)
        self.observations, self.hidden = step.observations, reply.hidden
        self.steps += 1
        for metric in self._metrics:
            metric(self, step)
        return step

    def run(self, endings: Collection[Done] = _ENDINGS, hold_steps: int = 0) -> bool:
        """Until none is playing; False if a signal to the trainer comes first. A character leaves
        at one of the `endings`, and is then put on its feet again, where it costs less. One that
        succeeds first goes on for `hold_steps`, and has `stood` if it does not fall in those."""
        left = np.zeros(self.env.num_envs, int)
        while self.playing.any() or left.any():
            if signals.stop_requested():
                return False
            done = self.step().done
            self.stood |= (left == 1) & (done != Done.FAILED)
            left = (left - 1).clip(0) * (done != Done.FAILED)
            left[self.playing & (done == Done.SUCCEEDED)] = hold_steps
            self.playing &= ~(has_ended := np.isin(done, list(endings)))
            if (ids := np.flatnonzero(has_ended & (left == 0))).size:
                self.observations[ids], self.hidden[ids] = self.env.reset(ids), 0.0
        return True
