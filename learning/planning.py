"""Looking ahead through a learned model, by whatever answers its three networks."""

from dataclasses import replace

import numpy as np

from env.spec import Array
from learning.inference import Inference, ModelName, Reply
from learning.networks.architecture import Architecture

_STEPS, _SEQUENCES, _BEST = 4, 64, 8
_SPREAD = 0.07  # rad; each joint's is in proportion to the policy's own noise


class Planner(Inference):
    """Tries sequences of actions around the policy's, and acts on the mean of the best.

    A sequence is the policy's own actions plus one offset throughout, and its worth is its rewards
    and the value that it ends in. The offsets are drawn once, so a plan repeats.
    """

    def __init__(self, inference: Inference, shape: Architecture) -> None:
        self._inference, self._discount = inference, shape.discount or 0.0
        half = np.random.default_rng(0).standard_normal((_SEQUENCES // 2, shape.action_size))
        self._offsets = np.vstack([half, -half]).astype(np.float32)

    def infer(self, model: ModelName, observations: Array, hidden: Array | None = None) -> Reply:
        ask, (count, size) = self._inference.infer, self._offsets.shape
        if model != "policy":
            return ask(model, observations, hidden)
        latents = ask("representation", observations).means
        own = ask("prediction", latents)
        offsets = self._offsets * own.deviations * (_SPREAD / np.exp(np.log(own.deviations).mean()))
        latents, predicted = latents.repeat(count, axis=0), own.means.repeat(count, axis=0)
        returns, weights = np.zeros(len(latents)), np.ones(len(latents))
        for _ in range(_STEPS):
            actions = predicted[:, :size] + np.tile(offsets, (len(observations), 1))
            outcome = ask("dynamics", np.hstack([latents, actions])).means
            latents, rewards, survivals = outcome[:, :-2], outcome[:, -2], outcome[:, -1]
            returns += weights * survivals * (1 - self._discount) * rewards
            weights *= survivals * self._discount
            predicted = ask("prediction", latents).means
        returns += weights * predicted[:, -1]
        best = np.argsort(-returns.reshape(-1, count), axis=1)[:, :_BEST]
        return replace(own, means=own.means[:, :size] + offsets[best].mean(axis=1))


def predict_rewards(inference: Inference, observations: Array, actions: Array) -> Array:
    """(n,) the reward of the last of (steps, n, actions), taken in turn from `observations`."""
    latents = inference.infer("representation", observations).means
    for step in actions:
        outcome = inference.infer("dynamics", np.hstack([latents, step])).means
        latents = outcome[:, :-2]
    return outcome[:, -2]
