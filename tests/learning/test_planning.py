from dataclasses import replace

import numpy as np
import pytest

from learning.inference import Inference, Reply
from learning.local_inference import LocalInference
from learning.networks.architecture import Architecture
from learning.planning import Planner, predict_rewards
from tests import toy
from tests.learning.test_algorithms import shipped

SHAPE = Architecture(
    observation_size=2,
    action_size=2,
    actor_layers=(),
    critic_layers=(),
    activation="elu",
    discount=0.9,
)


class Known(Inference):
    """A point that actions move, under a policy that does nothing. It is wanted at the origin."""

    def __init__(self, counts="reward"):
        self.counts = counts

    def infer(self, model, rows, hidden=None):
        points = rows[:, :2] + (rows[:, 2:] if model == "dynamics" else 0)
        figures = dict.fromkeys(("reward", "survival", "value"), np.full(len(rows), 0.5))
        figures[self.counts] = np.exp(-np.square(points).sum(axis=1))
        columns = {
            "representation": [points],
            "dynamics": [points, figures["reward"], figures["survival"]],
            "prediction": [0 * points, figures["value"]],
        }[model]
        return Reply(np.column_stack(columns), np.ones(2), 0, self.blank(len(rows)))


@pytest.mark.parametrize("counts", ["reward", "survival", "value"])
def test_a_plan_heads_for_what_the_model_prefers(counts):
    points = np.array([[1.0, 0.0], [-0.7, 0.7], [0.0, -1.0]])
    actions = Planner(Known(counts), SHAPE).infer("policy", points).means
    cosines = np.vecdot(actions, -points) / np.linalg.norm(actions, axis=1)
    assert cosines.min() > 0.8


class Sloped(toy.Tethered):
    def step(self, actions):
        step = super().step(actions)
        return replace(step, rewards=0.5 + 0.4 * np.tanh(self.points[:, 0]))


@pytest.mark.parametrize("bins", [0, 32])
def test_a_learned_model_foresees_the_toys_rewards(bins):
    agent = shipped("world_model", **toy.SMALL_MODEL | {"model_epochs": 10, "reward_bins": bins})
    agent |= {"actor_stepsize": 1e-6, "target_kl": None}  # so that its data stay alike
    trainer, _ = toy.train(agent, {"max_samples": 4096, "test_episodes": 1}, kind=Sloped)
    inference, env = LocalInference(trainer.server.model), Sloped(100)
    first, rng = env.reset(), np.random.default_rng(0)
    observations, actions, rewards = first, [], []
    for _ in range(3):
        actions.append(inference.infer("policy", observations).means + rng.normal(0, 0.8, (100, 2)))
        step = env.step(actions[-1])
        observations = step.observations
        rewards.append(step.rewards)
    errors = predict_rewards(inference, first, np.array(actions)) - rewards[-1]
    assert np.abs(errors).mean() < 0.4 * np.abs(rewards[-1] - rewards[-1].mean()).mean()
