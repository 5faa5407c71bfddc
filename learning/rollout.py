"""The one loop in which a policy is played: for a test, a measurement, an export or the viewer."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np

from env.spec import Array, Done, Step, VecEnv
from learning import signals

if TYPE_CHECKING:  # which imports torch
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

    def run(self, endings: Collection[Done] = _ENDINGS) -> bool:
        """Until none is playing; False if a signal to the trainer comes first. A character leaves
        at one of the `endings`, and is then put on its feet again, where it costs less."""
        while self.playing.any():
            if signals.stop_requested():
                return False
            if (ended := np.flatnonzero(np.isin(self.step().done, list(endings)))).size:
                self.playing[ended], self.hidden[ended] = False, 0.0
                self.observations[ended] = self.env.reset(ended)
        return True
