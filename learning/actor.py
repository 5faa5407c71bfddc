"""The actor: steps environments under an agent, and tests the policy."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Protocol

import numpy as np

from env.spec import Array, Done, Perceptron, Step, VecEnv
from learning.agent import Agent, Collector
from learning.inference import Inference, Reply
from learning.memory import Segments
from learning.messages import Command, Order, Stats
from learning.rows import RowLayout
from learning.score import Score, add_by_key, play_episodes
from learning.timing import PhaseTimer

# Takes the name of a phase, or "test", "pretraining_test" or "probe"; and a number of environments.
MakeEnv = Callable[[str, int], VecEnv]


class Actors(Protocol):
    """A learner's source of experience: one actor in its process, or several on other ranks."""

    def collect(self, command: Command) -> tuple[list[Segments], Stats]: ...

    def test(self, command: Command) -> tuple[Score, Stats]: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Batches:
    sizes: Sequence[int]  # environments in each; with two, one simulates while one infers
    steps: int  # per iteration


@dataclass(frozen=True)
class Workload:
    batches: Mapping[str, Batches]  # by phase
    episodes: Mapping[Order, int]  # of a test, and of a probe
    test_seed: Sequence[int]  # every test plays the same starts, so that tests compare fairly
    measures_gap: bool = False  # a test's episodes are also played on the engine that trains


class _EnvBatch:
    """One batch of environments, with its episodes in progress."""

    def __init__(self, env: VecEnv, steps: int, hidden: Array) -> None:
        self.env, self.hidden = env, hidden
        self.collector = Collector(RowLayout(env.spec, hidden.shape[1]), env.num_envs, steps)
        self.observations = env.reset()
        self.groups = env.observe_groups(np.arange(env.num_envs))


class Actor:
    def __init__(
        self,
        make_env: MakeEnv,
        inference: Inference,
        workload: Workload,
        rng: np.random.Generator,
        timer: PhaseTimer,
        tested: Inference | None = None,  # if tests are to act otherwise than exploration does
    ) -> None:
        self._make_env, self._inference, self._workload = make_env, inference, workload
        self._agent, self._timer, self._tested = Agent(rng), timer, tested or inference
        self._parts: list[_EnvBatch] = []
        self._phase: str | None = None
        self._test_envs: dict[str, VecEnv] = {}

    def collect(self, command: Command) -> tuple[list[Segments], Stats]:
        """Take one iteration's steps. Episodes carry on from one call to the next."""
        steps, (first, *others) = self._prepare(command).steps, self._parts
        is_compiled = first.env.can_roll_out and not others
        with self._timer("infer"):
            policy = self._inference.perceptron() if is_compiled else None
        metrics = self._roll_out(first, *policy) if policy else self._step(steps)
        with self._timer("batch"):
            segments, sums = zip(*(part.collector.take() for part in self._parts), strict=True)
            return list(segments), Stats(reduce(add_by_key, sums), metrics)

    def test(self, command: Command) -> tuple[Score, Stats]:
        order, episodes = command.order, self._workload.episodes[command.order]
        if not episodes:
            return Score(), Stats()
        with self._timer("test"):
            score = self._play(order.value, episodes)
            if order is Order.TEST and self._workload.measures_gap:
                score = replace(score, pretraining=self._play("pretraining_test", episodes))
            return score, Stats()

    def close(self) -> None:
        self._close_parts()
        for env in self._test_envs.values():
            env.close()

    def _play(self, purpose: str, episodes: int) -> Score:
        if purpose not in self._test_envs:
            self._test_envs[purpose] = self._make_env(purpose, episodes)
        env = self._test_envs[purpose]
        env.rng = np.random.default_rng(self._workload.test_seed)
        return play_episodes(env, self._tested)

    def _ask(self, part: _EnvBatch) -> Callable[[], Reply]:
        return self._inference.submit("policy", part.observations, part.hidden)

    def _roll_out(self, part: _EnvBatch, policy: Perceptron, about_zero: Reply) -> dict[str, float]:
        """The environment adds the policy's mean actions to the agent's noise."""
        trajectory = part.collector.trajectory
        with self._timer("infer"):
            means = np.broadcast_to(
                about_zero.means, (trajectory.done.size, len(about_zero.means[0]))
            )
            part.collector.decided(self._agent.decide(replace(about_zero, means=means)))
        with self._timer("observe"):
            totals = part.env.roll_out(policy, trajectory)
        for name, seconds in totals.seconds.items():
            self._timer.rebook(seconds, "observe", name)
        return totals.metrics

    def _step(self, steps: int) -> dict[str, float]:
        """Returns the sums of the environments' metrics."""
        timer, parts, metrics = self._timer, self._parts, defaultdict(list)
        with timer("infer"):
            replies = [self._ask(part) for part in parts]
        for steps_left in reversed(range(steps)):
            for index, part in enumerate(parts):
                with timer("infer"):
                    decision = self._agent.decide(replies[index]())
                with timer("observe"):
                    step = part.env.step(decision.actions)
                timer.rebook(step.engine_seconds, "observe", "simulate")
                with timer("batch"):
                    part.collector.record(
                        part.observations, part.groups, part.hidden, decision, step
                    )
                    for name, values in step.metrics.items():
                        metrics[name].append(values)
                with timer("observe"):
                    part.hidden = decision.hidden
                    _carry_on(part, step)
                if steps_left:
                    with timer("infer"):
                        replies[index] = self._ask(part)
        return {name: float(np.nansum(np.hstack(each))) for name, each in metrics.items()}

    def _prepare(self, command: Command) -> Batches:
        name = command.phase.name
        batches = self._workload.batches[name]
        if name != self._phase:
            self._close_parts()
            self._phase = name
            for count in batches.sizes:
                env = self._make_env(name, count)
                env.rng = self._agent.rng
                env.anneal(command.samples, command.progress)
                self._parts.append(_EnvBatch(env, batches.steps, self._inference.blank(count)))
        for part in self._parts:
            part.env.anneal(command.samples, command.progress)
        self._agent.rate = command.exploration.rate
        self._agent.temperature = command.exploration.temperature
        return batches

    def _close_parts(self) -> None:
        while self._parts:
            self._parts.pop().env.close()


def _carry_on(part: _EnvBatch, step: Step) -> None:
    """Restart the episodes that the step ended."""
    part.observations, part.groups = step.observations, step.groups
    if (ended := np.flatnonzero(step.done != Done.RUNNING)).size:
        part.observations[ended], part.hidden[ended] = part.env.reset(ended), 0.0
        for name, values in part.env.observe_groups(ended).items():
            part.groups[name][ended] = values
