"""The score of a policy."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from env.spec import Array, Done, Step, VecEnv
from learning.inference import Inference
from learning.rollout import Metric, Rollout


class EpisodeSpan(NamedTuple):
    """The part of a clip that one episode played. Time counts on past the clip's end."""

    clip: int
    start: float  # s
    end: float
    fell: bool


@dataclass(frozen=True)
class Score:
    """Sums over episodes, which add up across ranks."""

    episodes: int = 0
    survivals: int = 0
    steps: int = 0
    reward_sum: float = 0.0
    normalized_sum: float = 0.0
    metric_sums: dict[str, float] = field(default_factory=dict)  # over the steps played
    steps_lost: int = 0  # to falls
    full_seconds: float = field(default=0.0, compare=False)  # that it would take without falls
    spans: tuple[EpisodeSpan, ...] = ()  # of episodes that follow a clip
    stood: int = 0  # episodes with no fall until some steps after their clip's end
    pretraining: Score | None = None  # of the same episodes, on the engine that trains

    @property
    def normalized_return(self) -> float:
        """The mean of an episode's reward sum over the largest possible one."""
        return self.normalized_sum / self.episodes

    @property
    def survival_rate(self) -> float:
        return self.survivals / self.episodes

    @property
    def mean_return(self) -> float:
        return self.reward_sum / self.episodes

    @property
    def step_reward(self) -> float:
        """The mean over the steps played, which a chance fall hardly moves."""
        return self.reward_sum / self.steps

    @property
    def metrics(self) -> dict[str, float]:
        return {name: total / self.steps for name, total in self.metric_sums.items()}

    def __add__(self, other: Score) -> Score:
        own, others = self.pretraining, other.pretraining
        return Score(
            self.episodes + other.episodes,
            self.survivals + other.survivals,
            self.steps + other.steps,
            self.reward_sum + other.reward_sum,
            self.normalized_sum + other.normalized_sum,
            add_by_key(self.metric_sums, other.metric_sums),
            self.steps_lost + other.steps_lost,
            max(self.full_seconds, other.full_seconds),
            self.spans + other.spans,
            self.stood + other.stood,
            own + others if own and others else own or others,
        )


def add_by_key(a: dict[str, float], b: dict[str, float]) -> dict[str, float]:
    return {key: a.get(key, 0.0) + b.get(key, 0.0) for key in a | b}


def play_episodes(
    env: VecEnv,
    inference: Inference,
    metrics: Sequence[Metric] = (),
    observations: Array | None = None,
    hold_steps: int = 0,  # as in `Rollout.run`
) -> Score:
    """Play one episode in each environment, from these `observations` or from a reset. Steps lost
    to a fall count 0. If a signal cuts the episodes short, the score is of no episodes."""
    rewards, steps, steps_lost = np.zeros((3, env.num_envs))
    survived, sums, spans = np.zeros(env.num_envs, bool), dict[str, Array](), list[EpisodeSpan]()

    def count(rollout: Rollout, step: Step) -> None:
        playing = rollout.playing
        is_counted, ended = (
            playing & np.isfinite(step.rewards),
            playing & (step.done != Done.RUNNING),
        )
        steps[playing] += 1
        rewards[is_counted] += step.rewards[is_counted]
        for name, values in step.metrics.items():
            sums[name] = sums.get(name, 0.0) + np.where(is_counted, values, 0.0)
        survived[ended], steps_lost[ended] = step.done[ended] != Done.FAILED, step.steps_left[ended]
        if ended.any() and firsts is not None and (lasts := env.motion_times()) is not None:
            for n in np.flatnonzero(ended):
                (_, start), (clip, end) = firsts[n].tolist(), lasts[n].tolist()
                spans.append(EpisodeSpan(int(clip), start, end, not survived[n]))

    rollout = Rollout(env, inference, observations, metrics=[count, *metrics])
    firsts, started = env.motion_times(), time.perf_counter()
    if not rollout.run(hold_steps=hold_steps):
        return Score()
    return Score(
        env.num_envs,
        int(survived.sum()),
        int(steps.sum()),
        float(rewards.sum()),
        float((rewards / (steps + steps_lost)).sum()),
        {name: float(each.sum()) for name, each in sums.items()},
        int(steps_lost.sum()),
        (time.perf_counter() - started) * float((steps + steps_lost).max() / steps.max()),
        tuple(spans),
        int(rollout.stood.sum()),
    )
