"""The agent, which turns distributions into actions, and the collector of its experience."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from env.spec import Array, Done, Step
from learning.inference import Reply
from learning.memory import Segments
from learning.rows import Flag, RowLayout
from learning.settings import AgentSettings


@dataclass(frozen=True)
class Exploration:
    rate: float  # share of steps with noise
    noise: float  # the model's deviation, in normalized actions
    temperature: float  # the agent's factor on that deviation

    @classmethod
    def scheduled(cls, agent: AgentSettings, progress: float) -> Exploration:
        """Linear from the start values to the end values, as `progress` goes from 0 to 1."""
        rate, noise, temperature = (
            start + (end - start) * progress
            for start, end in (
                (agent.exploration_rate_start, agent.exploration_rate_end),
                (agent.noise_start, agent.noise_end),
                (agent.temperature_start, agent.temperature_end),
            )
        )
        return cls(rate, noise, temperature)


@dataclass(frozen=True)
class Decision:
    actions: Array  # (envs, actions)
    log_probabilities: Array  # (envs,) as `Model.log_probabilities`
    exploring: Array  # (envs,)
    temperature: float
    version: int
    hidden: Array  # (envs, recurrent size) the policy's state after it


class Agent:
    """Samples actions with a generator of its own."""

    def __init__(self, rng: np.random.Generator, rate: float = 1.0, temperature: float = 1.0):
        self.rng, self.rate, self.temperature = rng, rate, temperature

    def decide(self, reply: Reply) -> Decision:
        exploring = self.rng.random(len(reply.means)) < self.rate
        noise = self.rng.standard_normal(reply.means.shape, np.float32) * exploring[:, None]
        deviations = reply.deviations * self.temperature
        log_probabilities = -0.5 * np.square(noise).sum(axis=1) - np.log(deviations).sum()
        actions = reply.means + noise * deviations
        return Decision(
            actions, log_probabilities, exploring, self.temperature, reply.version, reply.hidden
        )


class Collector:
    """Records a fixed number of steps of a batch, then cuts them into segments."""

    def __init__(self, layout: RowLayout, num_envs: int, steps: int) -> None:
        self._layout = layout
        # Each step has a second row, kept only if a segment ends there.
        self._rows = np.zeros((num_envs, steps, 2, layout.width), np.float32)
        self._flags = np.full((num_envs, steps, 2), Flag.END, np.uint8)
        self._kept = np.ones((num_envs, steps, 2), bool)
        self._step = 0
        self._version = 0

    def record(
        self,
        observations: Array,
        groups: Mapping[str, Array],
        hidden: Array,
        decision: Decision,
        step: Step,
    ) -> None:
        """The first three are as the agent met them, before the step."""
        layout, now = self._layout, self._step
        if now == 0:
            self._version = decision.version
        row = self._rows[:, now, 0]
        row[:, layout.observation] = observations
        row[:, layout.hidden] = hidden
        is_taught = step.demonstration is not None
        row[:, layout.action] = step.demonstration if is_taught else decision.actions
        row[:, layout.reward] = step.rewards
        row[:, layout.log_probability] = decision.log_probabilities
        row[:, layout.temperature] = decision.temperature
        self._flags[:, now, 0] = (
            Flag.FAILED * (step.done == Done.FAILED)
            + Flag.SUCCEEDED * (step.done == Done.SUCCEEDED)
            + (Flag.TAUGHT if is_taught else Flag.EXPLORING * decision.exploring)
        )
        self._step += 1
        ends = (step.done != Done.RUNNING) | (self._step == self._rows.shape[1])
        self._kept[:, now, 1] = ends
        self._rows[ends, now, 1, layout.observation] = step.observations[ends]
        self._rows[ends, now, 1, layout.hidden] = decision.hidden[ends]
        for name, columns in layout.groups.items():
            row[:, columns] = groups[name]
            self._rows[ends, now, 1, columns] = step.groups[name][ends]

    def take(self) -> Segments:
        """Call once every step has been recorded; recording then starts over."""
        self._step = 0
        return Segments(self._rows[self._kept], self._flags[self._kept], self._version)
