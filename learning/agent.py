"""The agent, which turns distributions into actions, and the collector of its experience."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from env.spec import Array, Done, Step, Trajectory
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
        rows = np.zeros((num_envs, steps, 2, layout.width), np.float32)
        done = np.zeros((num_envs, steps), np.int8)
        self.trajectory = Trajectory(rows, done, layout.action.start, layout.reward)
        self._flags = np.full((num_envs, steps, 2), Flag.END, np.uint8)
        self._step = self._version = 0
        self._totals = np.zeros((2, num_envs))  # of the episodes under way: rewards, and steps

    def decided(self, decision: Decision, steps: int | slice = slice(None)) -> None:
        """Its rows are by environment, and then by step."""
        layout, rows = self._layout, self.trajectory.rows[:, steps, 0]
        if self._step == 0:
            self._version = decision.version
        rows[..., layout.action] = decision.actions.reshape(*rows.shape[:-1], -1)
        rows[..., layout.log_probability] = decision.log_probabilities.reshape(rows.shape[:-1])
        rows[..., layout.temperature] = decision.temperature
        self._flags[:, steps, 0] = Flag.EXPLORING * decision.exploring.reshape(rows.shape[:-1])

    def record(
        self,
        observations: Array,
        groups: Mapping[str, Array],
        hidden: Array,
        decision: Decision,
        step: Step,
    ) -> None:
        """The first three are as the agent met them, before the step."""
        layout, now, (rows, done, *_) = self._layout, self._step, self.trajectory
        self.decided(decision, now)
        row, self._step = rows[:, now, 0], now + 1
        row[:, layout.observation], row[:, layout.hidden] = observations, hidden
        row[:, layout.reward], done[:, now] = step.rewards, step.done
        if step.demonstration is not None:
            row[:, layout.action], self._flags[:, now, 0] = step.demonstration, Flag.TAUGHT
        ends = (step.done != Done.RUNNING) | (self._step == rows.shape[1])
        rows[ends, now, 1, layout.observation] = step.observations[ends]
        rows[ends, now, 1, layout.hidden] = decision.hidden[ends]
        for name, columns in layout.groups.items():
            row[:, columns] = groups[name]
            rows[ends, now, 1, columns] = step.groups[name][ends]

    def take(self) -> tuple[Segments, dict[str, float]]:
        """Once every step has been recorded; with sums for the log. Recording then starts over."""
        (rows, done, *_), flags, self._step = self.trajectory, self._flags, 0
        ended, failed = done != Done.RUNNING, done == Done.FAILED
        flags[..., 0] += (Flag.FAILED * failed + Flag.SUCCEEDED * (done == Done.SUCCEEDED)).astype(
            "B"
        )
        kept = np.stack([np.ones_like(ended), ended], axis=2)
        kept[:, -1] = True
        rewards = np.nan_to_num(rows[:, :, 0, self._layout.reward], posinf=0.0, neginf=0.0)
        gains = np.array([rewards, np.ones_like(rewards)], float)
        goes_on = ~np.logical_or.accumulate(ended[:, ::-1], axis=1)[:, ::-1]  # past its last end
        left = self._totals * goes_on[:, 0] + (gains * goes_on).sum(axis=2)
        (reward, steps), self._totals = (self._totals + gains.sum(axis=2) - left).sum(axis=1), left
        sums = {"steps": done.size, "reward": gains[0].sum(), "episodes": ended.sum()}
        sums |= {"falls": failed.sum(), "episode_reward": reward, "episode_steps": steps}
        segments = Segments(rows[kept], flags[kept], self._version)
        return segments, {name: float(each) for name, each in sums.items()}
