"""The score, by rules that do not depend on how a policy was trained."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass

from env.character_env import CharacterEnv
from kinemimic.policies import Policy
from learning.evaluation import Score, score

_EPISODES_AT_ONCE = 64


@dataclass(frozen=True)
class Evaluation:
    normalized_return: float  # mean over episodes of the reward sum over the largest possible
    survival_rate: float  # share of episodes without a fall
    episodes: int
    joint_error_cm: float  # mean over joints and steps played, relative to the root
    reward_terms: dict[str, float]  # each in [0, 1]; means over the steps played
    engine: str
    # AMP's scenes give these in place of the joint error and the reward's terms.
    time_warped_error_cm: float | None = None  # mean over joints and steps played
    heading_error_degrees: float | None = None  # of the centre of mass's travel; mean over steps
    targets_reached: float | None = None  # share of those whose time ran out, or that saw a fall


def evaluate(policy: Policy, episodes: int, seed: int) -> Evaluation:
    total = Score()
    for first in range(0, episodes, _EPISODES_AT_ONCE):
        count = min(episodes - first, _EPISODES_AT_ONCE)
        with closing(CharacterEnv(policy.scene, count, "test", seed + first)) as env:
            total += score(env, policy.inference)
    metrics, targets = total.metrics, total.metric_sums.get("targets_ended")
    return Evaluation(
        total.normalized_return,
        total.survival_rate,
        total.episodes,
        metrics.get("joint_error_cm", float("nan")),
        {k.removeprefix("reward_"): v for k, v in metrics.items() if k.startswith("reward_")},
        policy.scene.physics.engine,
        metrics.get("warped_error_cm"),
        metrics.get("heading_error_degrees"),
        total.metric_sums["targets_reached"] / targets if targets else None,
    )
