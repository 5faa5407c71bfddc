import numpy as np
import pytest
import torch
from scipy import stats

from learning.agent import Agent, Exploration
from learning.algorithms.ppo import log_ratio_bounds
from learning.inference import Inference, Reply
from learning.local_inference import LocalInference
from learning.networks.model import Model
from learning.networks.soap import Soap
from learning.normalizer import Moments
from learning.score import play_episodes
from learning.settings import AgentSettings
from tests.toy import SPEC, Drift


def test_moments_of_parts_give_the_offset_scale_of_the_whole():
    samples = np.random.default_rng(0).normal([5, -300, 1], [0.1, 20, 0], (900, 3))
    offset, scale = (Moments.of(samples[:100]) + Moments.of(samples[100:])).offset_scale()
    np.testing.assert_allclose(offset, -samples.mean(axis=0))
    np.testing.assert_allclose(1 / scale, [*samples.std(axis=0)[:2], 0.02])


def test_agent_and_model_agree_with_scipy_on_log_probabilities():
    model = Model.untrained(SPEC, AgentSettings(noise_start=0.3), seed=0)
    model.noise_shape.data[0] = 0.05
    reply = LocalInference(model).infer("policy", np.ones((50, 2), np.float32))
    assert stats.gmean(reply.deviations) == pytest.approx(0.3 * 2)
    decision = Agent(np.random.default_rng(0), temperature=1.5).decide(reply)
    densities = stats.norm.logpdf(decision.actions, reply.means, 1.5 * reply.deviations)
    wanted = densities.sum(axis=1) + np.log(2 * np.pi)
    means, actions = torch.tensor(reply.means), torch.tensor(decision.actions)
    models = model.log_probabilities(means, actions, torch.full((50,), 1.5)).detach()
    np.testing.assert_allclose(decision.log_probabilities, wanted, atol=1e-4)
    np.testing.assert_allclose(models, wanted, atol=1e-4)


def test_steps_that_do_not_explore_take_the_mean():
    reply = Reply(np.ones((4000, 2), np.float32), np.full(2, 0.5, np.float32), 0, None)
    decision = Agent(np.random.default_rng(0), rate=0.25, temperature=2.0).decide(reply)
    assert decision.exploring.mean() == pytest.approx(0.25, abs=0.02)
    assert (decision.actions[~decision.exploring] == 1).all()
    assert decision.actions[decision.exploring].std() == pytest.approx(1.0, abs=0.05)


def test_schedules_are_linear():
    agent = AgentSettings(
        exploration_rate_end=0.2, noise_start=0.3, noise_end=0.1, temperature_end=3
    )
    assert vars(Exploration.scheduled(agent, 0.25)) == pytest.approx(
        {"rate": 0.8, "noise": 0.25, "temperature": 1.5}
    )


def test_the_surrogate_stops_paying_past_the_clip_and_charges_up_to_a_cap():
    ratios, advantages = (
        torch.tensor([1.5, 1.5, 0.5, 0.5, 1.1, 50]),
        torch.tensor([2.0, -2, 2, -2, 2, -2]),
    )
    losses = -advantages * ratios.log().clamp(*log_ratio_bounds(advantages, 0.2)).exp()
    assert losses.tolist() == pytest.approx([-2.4, 3.0, -1.0, 1.6, -2.2, 8.0])


def steps_under_correlated_gradients(make_optimizer):
    """(steps, outputs, 16) along oblique directions over which gradients fall a hundredfold."""
    generator = torch.Generator().manual_seed(0)
    directions = torch.linalg.qr(torch.randn(16, 16, generator=generator)).Q
    weights = torch.zeros(8, 16, requires_grad=True)
    optimizer, path = make_optimizer([weights]), []
    for _ in range(600):
        weights.grad = (
            torch.randn(8, 16, generator=generator) * torch.logspace(0, -2, 16) @ directions
        )
        optimizer.step()
        path.append(weights.detach() @ directions.T)
    return torch.stack(path).diff(dim=0)


def test_soap_is_adam_until_it_has_a_basis_and_then_steps_evenly_in_every_direction():
    soap = steps_under_correlated_gradients(lambda weights: Soap(weights, 0.02, 0.9))
    adam = steps_under_correlated_gradients(lambda w: torch.optim.Adam(w, 0.02, (0.9, 0.99)))
    torch.testing.assert_close(soap[:8], adam[:8], atol=1e-5, rtol=0)
    soap_sizes, adam_sizes = (steps[300:].std(dim=(0, 1)) for steps in (soap, adam))
    assert soap_sizes.max() / soap_sizes.min() < 2
    assert adam_sizes.max() / adam_sizes.min() > 10


def test_the_score_counts_the_steps_lost_to_a_fall_as_0():
    class FixedStarts(Drift):
        def reset(self, ids=None):
            ids = np.arange(2) if ids is None else ids
            self.points[ids], self.ages[ids] = np.array([[0.0, 0], [1, 0]])[ids], 0
            return self._observe()[ids]

    class Idle(Inference):
        def infer(self, model, observations, hidden):
            return Reply(np.full((2, 2), 3.0), np.ones(2), 0, hidden)

    score = play_episodes(FixedStarts(2), Idle())
    faller = np.exp(-(np.array([1.3, 1.69, 2.197]) ** 2)).sum()
    assert score.normalized_return == pytest.approx((1 + faller / 20) / 2)
    assert (score.survival_rate, score.steps) == (0.5, 23)
