"""Scaling, on advantages whose size in each state is known."""

import numpy as np
import pytest
import torch

from learning.algorithms.advantage_scaling import scale_by_state
from learning.networks.layers import linear_layers
from learning.networks.model import Architecture, Model


class Alone:
    def total(self, values):
        return values


def leveled(advantages, features, counted=None):
    counted = np.ones(len(advantages), bool) if counted is None else counted
    tensors = (torch.tensor(each, dtype=torch.float32) for each in (advantages, features))
    return scale_by_state(*tensors, torch.tensor(counted).float(), Alone()).numpy()


def two_states(sizes, count=4000):
    """Advantages of the given size in each state, a feature that tells which, and the states."""
    rng = np.random.default_rng(0)
    states = np.arange(count) % 2
    features = np.column_stack([4.0 * states - 2, rng.normal(size=(count, 200))])
    return np.take(sizes, states) * rng.choice([-1.0, 1.0], count), features, states


def test_states_come_out_level_and_signs_stay():
    advantages, features, _ = two_states([0.5, 2.0])
    np.testing.assert_allclose(leveled(advantages, features), np.sign(advantages), atol=0.02)


def test_a_state_where_nothing_matters_is_not_blown_up():
    advantages, features, states = two_states([0.001, 2.0])
    sizes = np.abs(leveled(advantages, features))
    assert sizes[states == 0].mean() / sizes[states == 1].mean() == pytest.approx(1 / 300, rel=0.01)


def test_steps_that_did_not_explore_have_no_say():
    advantages, features, _ = two_states([0.5, 2.0])
    counted = np.arange(len(advantages)) >= 1000
    spoiled = np.where(counted, advantages, 50.0)
    alone = leveled(advantages[counted], features[counted])
    np.testing.assert_allclose(leveled(spoiled, features, counted)[counted], alone, atol=1e-5)


@pytest.mark.parametrize("count", [0, 5])
def test_no_advantage_at_all_stays_none(count):
    assert leveled(np.zeros(count), np.ones((count, 3))).tolist() == [0.0] * count


@pytest.mark.parametrize("more", [{}, {"gated": True, "goal_size": 2}, {"critic_layers": ()}])
def test_the_critics_features_give_its_value(more):
    sizes = {"observation_size": 5, "action_size": 2, "actor_layers": (4,), "critic_layers": (6, 3)}
    model, inputs = Model(Architecture(activation="elu", **sizes | more)), torch.rand(7, 5)
    with model.critic_features() as features:
        values = model.values(inputs)
    torch.testing.assert_close(linear_layers(model.critic)[-1](features[0])[:, 0], values)
