"""The backward walk against autograd and finite differences, and a model that blows up."""

import numpy as np
import pytest
import torch

from env.spec import Done, EnvSpec, RunError, Step, VecEnv
from learning.actor import Actor, Batches, Workload
from learning.agent import Exploration
from learning.algorithms import first_order
from learning.algorithms.dynamics_model import DynamicsModel
from learning.algorithms.first_order import FirstOrder, FirstOrderSettings
from learning.local_inference import LocalInference
from learning.memory import PlaybackMemory
from learning.messages import Command, Order, Stage
from learning.networks.layers import initialize
from learning.networks.model import Model
from learning.rows import RowLayout
from learning.timing import PhaseTimer
from tests import toy

STEPS, DISCOUNT = 6, 0.9


class Swing(VecEnv):
    """A pendulum that is to follow a clock: its angle, its speed, and the exogenous time."""

    spec = EnvSpec(
        "swing", 3, "torque", np.ones(1), np.full(1, 2.0), np.full(1, -9.0), np.full(1, 9.0),
        exogenous=(2,),
    )  # fmt: skip

    def __init__(self, num_envs, endings=()):
        self.num_envs, self.rng = num_envs, np.random.default_rng(0)
        self.states, self.endings = np.zeros((num_envs, 3)), dict(endings)
        self.ages = np.zeros(num_envs, int)

    def reset(self, ids=None):
        ids = np.arange(self.num_envs) if ids is None else ids
        self.states[ids], self.ages[ids] = self.rng.uniform(-1, 1, (len(ids), 3)), 0
        return self.states[ids].astype(np.float32)

    def step(self, actions):
        self.states, rewards = swing(self.states, actions)
        self.ages += 1
        done = np.where(self.ages >= STEPS, Done.TIMED_OUT, Done.RUNNING)
        for env, (age, ending) in self.endings.items():
            done[env] = ending if self.ages[env] == age else done[env]
        return Step(self.states.astype(np.float32), rewards, done, STEPS - self.ages)


def swing(states, actions):
    angle, speed, time = states.T
    speed = speed + 0.2 * (actions[:, 0] - 1 - 2 * np.sin(angle))
    angle = angle + 0.2 * speed
    return np.column_stack([angle, speed, time + 0.1]), np.exp(-0.5 * (angle - 0.3 * time) ** 2)


def learner(env, **keys):
    """With networks that are far from linear, and offset-scale that is far from doing nothing."""
    sizes = dict.fromkeys(("actor_layers", "critic_layers", "dynamics_layers"), (32, 32))
    agent = FirstOrderSettings(
        **FirstOrderSettings.defaults | sizes | {"discount": DISCOUNT} | keys
    )
    model = Model.untrained(env.spec, agent, 0, **FirstOrder.networks(env.spec, agent))
    generator, rng = torch.Generator().manual_seed(1), np.random.default_rng(2)
    for name in ("actor", "critic", "dynamics", "shortcut"):
        initialize(model.network(name), 0.4, generator)
    work = Workload({"search": Batches([env.num_envs], STEPS)}, {}, (0,))
    actor = Actor(lambda *_: env, LocalInference(model), work, rng, PhaseTimer())
    model.observation_norm.set(np.array([0.1, -0.2, 0.3]), np.array([1.5, 0.7, 2.0]))
    (segments,), _ = actor.collect(Command(Order.ITERATE, Stage.TRAIN, Exploration(1, 1, 1)))
    memory = PlaybackMemory(RowLayout(env.spec), 2 * STEPS * env.num_envs)
    memory.add(segments)
    algorithm, episodes = FirstOrder(model, env.spec, agent, rng, 1, memory), memory.episodes()
    for name in ("dynamics_inputs", "dynamics_outputs"):
        values = algorithm.group(episodes, name)
        model.norm(name).set(-values.mean(dim=0), 1 / values.std(dim=0))
    return algorithm, episodes


def by_raw_action(algorithm, episodes):
    features, _, slopes = algorithm.values_and_slopes(episodes)
    examples = algorithm.dynamics.examples(episodes)
    gradients = algorithm.walk_back(episodes, examples, features, slopes)
    return (gradients.by_action * algorithm.model.action_norm.scale).numpy()


def return_through_the_model(algorithm, episodes, row, nudge):
    """The lambda-return from `row` on. Its values are the real ones, and its slopes the model's."""
    model, mix = algorithm.model, algorithm.settings.gradient_lambda
    states, nexts, actions = map(torch.as_tensor, (
        episodes.states, episodes.next_states, episodes.actions
    ))  # fmt: skip

    def onward(row, state, nudge):
        mean = model.mean_actions(state[None])[0]
        action = actions[row] + mean - mean.detach() + nudge
        inputs = model.norm("dynamics_inputs")(torch.cat([state, action]))
        outputs = model.network("dynamics")(inputs) + model.network("shortcut")(inputs)
        *changes, reward = model.norm("dynamics_outputs").invert(outputs)
        guess = state[:2] + 0.1 * torch.stack(changes)
        state = nexts[row] + torch.cat([guess - guess.detach(), torch.zeros(1)])
        ahead = model.values(state[None])[0] * (not episodes.is_terminal[row])
        if (following := episodes.successors[row]) != row:
            ahead = (1 - mix) * ahead + mix * onward(following, state, 0.0)
        return (1 - DISCOUNT) * reward * (not episodes.failed[row]) + DISCOUNT * ahead

    return onward(row, states[row], nudge)


@pytest.fixture
def unclipped(monkeypatch):
    monkeypatch.setattr(first_order, "_MOST_GROWTH", 1e9)


@pytest.mark.parametrize("mix", [0.0, 0.6, 1.0])
def test_the_walk_is_autograds_through_the_model(mix, unclipped):
    endings = {0: (2, Done.FAILED), 1: (4, Done.SUCCEEDED), 2: (3, Done.TIMED_OUT)}
    algorithm, episodes = learner(Swing(5, endings), gradient_lambda=mix)
    assert len(set(episodes.lengths)) > 2 and episodes.failed.any()
    expected = []
    for row in range(len(episodes)):
        nudge = torch.zeros(1, requires_grad=True)
        total = return_through_the_model(algorithm, episodes, row, nudge)
        expected.append(torch.autograd.grad(total, nudge)[0].numpy())
    assert by_raw_action(algorithm, episodes) == pytest.approx(np.array(expected), abs=1e-6)
    assert np.abs(expected).mean() > 1e-3


def test_with_a_fitted_model_it_is_the_real_systems_finite_difference(unclipped):
    algorithm, episodes = learner(Swing(128), gradient_lambda=1.0)
    model, examples = algorithm.model, algorithm.dynamics.examples(episodes)
    groups = model.parameter_groups()
    fit = torch.optim.LBFGS(groups["dynamics"] + groups["shortcut"], max_iter=300, history_size=20,
                            line_search_fn="strong_wolfe")  # fmt: skip

    def loss():
        fit.zero_grad()
        total = algorithm.dynamics.losses(examples)["dynamics"]
        total.backward()
        return total.detach()

    fit.step(loss)

    @torch.no_grad()
    def of(network, states):
        return network(torch.as_tensor(states, dtype=torch.float32)).numpy()

    def real_return(nudge):
        """Of whole episodes, with the same noise, when the first action is nudged."""
        rows, total = np.arange(128), 0.0
        states = episodes.states[rows].astype(float)
        for step in range(STEPS):
            noise = episodes.actions[rows] - of(model.mean_actions, episodes.states[rows])
            states, rewards = swing(
                states, of(model.mean_actions, states) + noise + nudge * (not step)
            )
            total, rows = (
                total + DISCOUNT**step * (1 - DISCOUNT) * rewards,
                episodes.successors[rows],
            )
        return total + DISCOUNT**STEPS * of(model.values, states)

    real = (real_return(0.01) - real_return(-0.01)) / 0.02
    errors = by_raw_action(algorithm, episodes)[:128, 0] - real
    assert np.linalg.norm(errors) < 0.05 * np.linalg.norm(real)


def blow_up(monkeypatch, iterations):
    """The model's guesses and slopes are huge in those iterations of the TRAIN stage."""
    calls, linearize = [], DynamicsModel.linearize

    def spoiled(self, examples, reward_scale):
        calls.append(1)
        factor = 1e4 if len(calls) in iterations else 1.0
        return linearize(self, examples._replace(inputs=examples.inputs * factor), reward_scale)

    monkeypatch.setattr(DynamicsModel, "linearize", spoiled)


def test_the_policy_waits_for_a_model_that_has_blown_up(monkeypatch):
    blow_up(monkeypatch, range(3, 9))
    _, notebook = toy.train(toy.FIRST_ORDER)
    rows = [row for row in notebook.rows if row["Stage"] == Stage.TRAIN]
    assert [row["Model_Error"] > 1.5 for row in rows[:10]] == [n in range(2, 8) for n in range(10)]
    assert max(row["KL"] for row in rows[3:8]) < 0.01 * rows[1]["KL"]
    assert notebook.scores[-1] > 0.9


def test_a_model_that_stays_blown_up_ends_the_run_with_its_policy_saved(monkeypatch):
    blow_up(monkeypatch, range(15, 1000))
    notebook = toy.Notebook()
    with pytest.raises(RunError, match="dynamics model blew up"):
        toy.train(toy.FIRST_ORDER, {"max_samples": 50_000, "test_share": 1}, notebook=notebook)
    assert notebook.scores[-1] > 0.9
