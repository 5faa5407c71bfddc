"""The actor: steps environments under an agent, and tests the policy."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from env.spec import Array, Done, Step, VecEnv
from learning import signals
from learning.agent import Agent, Collector
from learning.inference import Inference, Reply
from learning.memory import Segments
from learning.messages import Directive, Order, Stage, Tally
from learning.rows import RowLayout
from learning.score import Score, play_episodes
from learning.timing import PhaseTimer

Purpose = Literal["train", "pretrain", "drill", "harden", "teach", "test", "probe"]
MakeEnv = Callable[[Purpose, int], VecEnv]  # takes the number of environments


class Actors(Protocol):
    """A learner's source of experience: one actor in its process, or several on other ranks."""

    def collect(self, directive: Directive) -> tuple[list[Segments], Tally]: ...

    def test(self, directive: Directive) -> tuple[Score, Tally]: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Batches:
    sizes: Sequence[int]  # environments in each; with two, one simulates while one infers
    steps: int  # per iteration


@dataclass(frozen=True)
class Workload:
    training: Batches
    pretraining: Batches
    episodes: Mapping[Order, int]  # of a test, and of a probe
    test_seed: Sequence[int]  # every test plays the same starts, so that tests compare fairly
    has_teacher: bool = False  # who acts until the TRAIN stage


class _EnvBatch:
    """One batch of environments, with its episodes in progress."""

    def __init__(self, env: VecEnv, steps: int, hidden: Array) -> None:
        self.env, self.hidden = env, hidden
        self.collector = Collector(RowLayout(env.spec, hidden.shape[1]), env.num_envs, steps)
        self.observations = env.reset()
        self.groups = env.observe_groups(np.arange(env.num_envs))
        self.returns, self.lengths = np.zeros((2, env.num_envs))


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
        self._purpose: Purpose | None = None
        self._test_envs: dict[Order, VecEnv] = {}

    def collect(self, directive: Directive) -> tuple[list[Segments], Tally]:
        """Take one iteration's steps. Episodes carry on from one call to the next."""
        batches = self._prepare(directive)
        timer, parts, steps = self._timer, self._parts, batches.steps
        sums: dict[str, float] = defaultdict(float)
        metrics: dict[str, list[Array]] = defaultdict(list)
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
                    _carry_on(part, step, sums)
                if steps_left:
                    with timer("infer"):
                        replies[index] = self._ask(part)
        with timer("batch"):
            sums["steps"] = steps * sum(batches.sizes)
            totals = {name: float(np.nansum(np.hstack(each))) for name, each in metrics.items()}
            return [part.collector.take() for part in parts], Tally(dict(sums), totals)

    def test(self, directive: Directive) -> tuple[Score, Tally]:
        order, episodes = directive.order, self._workload.episodes[directive.order]
        if not episodes:
            return Score(), Tally()
        with self._timer("test"):
            if order not in self._test_envs:
                purpose: Purpose = "probe" if order is Order.PROBE else "test"
                self._test_envs[order] = self._make_env(purpose, episodes)
            env = self._test_envs[order]
            env.rng = np.random.default_rng(self._workload.test_seed)
            return play_episodes(env, self._tested, signals.stop_requested), Tally()

    def close(self) -> None:
        self._close_parts()
        for env in self._test_envs.values():
            env.close()

    def _ask(self, part: _EnvBatch) -> Callable[[], Reply]:
        return self._inference.submit("policy", part.observations, part.hidden)

    def _prepare(self, directive: Directive) -> Batches:
        batches = self._workload.pretraining if directive.pretraining else self._workload.training
        purpose: Purpose = "pretrain" if directive.pretraining else "train"
        if self._workload.has_teacher and directive.stage is not Stage.TRAIN:
            purpose = "teach"
        elif directive.hardening:
            purpose = "harden"
        elif directive.drilling:
            purpose = "drill"
        if purpose != self._purpose:
            self._close_parts()
            self._purpose = purpose
            for count in batches.sizes:
                env = self._make_env(purpose, count)
                env.rng = self._agent.rng
                env.anneal(directive.samples, directive.progress)
                self._parts.append(_EnvBatch(env, batches.steps, self._inference.blank(count)))
        for part in self._parts:
            part.env.anneal(directive.samples, directive.progress)
        self._agent.rate = directive.exploration.rate
        self._agent.temperature = directive.exploration.temperature
        return batches

    def _close_parts(self) -> None:
        while self._parts:
            self._parts.pop().env.close()


def _carry_on(part: _EnvBatch, step: Step, sums: dict[str, float]) -> None:
    """Count the step, and restart the episodes that it ended."""
    rewards = np.where(np.isfinite(step.rewards), step.rewards, 0.0)
    sums["reward"] += float(rewards.sum())
    part.returns += rewards
    part.lengths += 1
    part.observations, part.groups = step.observations, step.groups
    ended = np.flatnonzero(step.done != Done.RUNNING)
    if len(ended):
        sums["episodes"] += len(ended)
        sums["falls"] += int(np.count_nonzero(step.done == Done.FAILED))
        sums["episode_reward"] += float(part.returns[ended].sum())
        sums["episode_steps"] += float(part.lengths[ended].sum())
        part.returns[ended] = part.lengths[ended] = part.hidden[ended] = 0.0
        part.observations[ended] = part.env.reset(ended)
        for name, values in part.env.observe_groups(ended).items():
            part.groups[name][ended] = values
