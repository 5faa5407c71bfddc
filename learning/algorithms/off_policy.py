"""What AWR and CACLA share: weighted regression on actions replayed from the playback memory."""

import copy
from abc import abstractmethod
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from env.spec import Fixed
from learning.algorithms.base import Algorithm, Metrics, Optimize, moments
from learning.episodes import Episodes
from learning.networks.model import Model
from learning.settings import AgentSettings

_AVERAGE_REWARD_STEP = 0.1  # per replayed batch


class OffPolicySettings(AgentSettings):
    target_interval: int = Field(1, ge=1)
    """Iterations between refreshes of the critics' frozen copies."""
    reward_mode: Fixed[Literal["discounted", "average"]] = "discounted"
    """Discount the rewards, or subtract their running average."""

    @property
    def is_discounted(self) -> bool:
        return self.reward_mode == "discounted"


class OffPolicy(Algorithm):
    """Returns come from a frozen copy of the critics. Only steps that explored teach the actor.

    The copy and the average reward are not in a checkpoint; they start afresh from its critics.
    """

    Settings = OffPolicySettings
    settings: OffPolicySettings
    _iterations = 0
    _average_reward: Any = None

    @abstractmethod
    def weights(self, errors: Tensor, optimize: Optimize) -> Tensor:
        """(n,) how much to imitate each action, given (critics, n) returns less values."""

    def pretrain(self, episodes: Episodes, optimize: Optimize) -> Metrics:
        self._refresh()
        return super().pretrain(episodes, optimize)

    def update(self, episodes: Episodes, optimize: Optimize) -> Metrics:
        if self._iterations % self.settings.target_interval == 0:
            self._refresh()
        self._iterations += 1
        for _ in range(self.settings.epochs):
            metrics = self._learn(self.memory.sample(len(episodes), self.rng), optimize)
        return metrics

    @torch.no_grad()
    def returns_and_values(self, episodes: Episodes, observations: Tensor) -> tuple[Tensor, Tensor]:
        """The values are (critics, steps)."""
        settings, is_average = self.settings, not self.settings.is_discounted
        values = self._frozen.values_by_critic(observations)
        final_values = self._frozen.values(self.tensor(episodes.final_observations))
        if not is_average:
            values, final_values = values.clamp(0, 1), final_values.clamp(0, 1)
        returns = episodes.returns(
            values.mean(dim=0),
            final_values,
            settings.discount,
            settings.td_lambda,
            settings.success_value,
            self._follow_average(episodes) if is_average else None,
        )
        return returns, values

    def _learn(self, replay: Episodes, optimize: Optimize) -> Metrics:
        observations, actions = self.tensor(replay.observations), self.tensor(replay.actions)
        temperatures = self.tensor(replay.temperatures)
        returns, values = self.returns_and_values(replay, observations)
        weights = self.weights(returns - values, optimize) * self.tensor(replay.exploring)
        weights /= moments(weights, optimize)[0].clamp(min=1e-6)
        sums = self.tensor(np.zeros(2))
        for rows, means in self.policy_minibatches(replay, observations):
            likelihoods = self.model.log_probabilities(means, actions[rows], temperatures[rows])
            actor_loss = (self.action_penalties(means) - weights[rows] * likelihoods).sum()
            critic_loss = self.critic_loss(observations[rows], returns[rows])
            optimize({"actor": actor_loss, "critic": critic_loss}, len(rows))
            sums += torch.stack([actor_loss, critic_loss]).detach()
        losses = sums / max(len(replay), 1)
        mean, deviation = moments(returns - values.mean(dim=0), optimize)
        names = "Actor_Loss", "Critic_Loss", "Adv_Mean", "Adv_Std"
        return dict(zip(names, (*losses, mean, deviation), strict=True))

    @cached_property
    def _frozen(self) -> Model:
        return copy.deepcopy(self.model)

    def _refresh(self) -> None:
        self._frozen.load_state_dict(self.model.state_dict())

    def _follow_average(self, episodes: Episodes) -> Any:
        if len(episodes):
            mean = episodes.average_reward(self.settings.discount, self.settings.success_value)
            before = mean if self._average_reward is None else self._average_reward
            self._average_reward = before + _AVERAGE_REWARD_STEP * (mean - before)
        return 0.0 if self._average_reward is None else self._average_reward
