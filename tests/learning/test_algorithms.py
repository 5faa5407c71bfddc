"""Each algorithm's losses against arithmetic done here, and each on a toy task."""

import json
import math

import numpy as np
import pytest
import torch
from scipy.stats import norm

from kinemimic.config.agent_file import read_agent_file
from learning.algorithms import ALGORITHMS
from learning.memory import PlaybackMemory, Segments
from learning.networks.layers import linear_layers
from learning.networks.model import Model
from learning.phases import Phase
from learning.rows import Flag, RowLayout
from learning.settings import AgentSettings
from tests import toy
from tests.processes import ROOT, program


def shipped(name, **changes):
    """The shipped agent, at the toy's sizes."""
    return read_agent_file(ROOT / f"data/agents/{name}.yaml").values | toy.AGENT | changes


CASES = {
    "awr": {"agent": shipped("awr", memory_size=2048)},
    "awr average": {
        "agent": shipped("awr", memory_size=2048, reward_mode="average"),
        "env": "Tethered",
    },
    "cacla": {"agent": shipped("cacla", memory_size=2048, target_interval=2)},
    "reinforce": {"agent": shipped("reinforce", actor_stepsize=1e-2)},
    "first order": {"agent": toy.FIRST_ORDER},
    "categorical": {"agent": {"value_bins": 24}},
    "bfloat16": {"run": {"precision": "bfloat16"}},
    "amp": {
        "agent": shipped("amp", discriminator_layers=[32], discriminator_stepsize=5e-3),
        "env": "Forgery",
    },
    # The shipped KL is shared among 28 actions. On two, it drives the step size too high.
    "world model": {
        "agent": shipped("world_model", pretrain_iterations=1, target_kl=0.1, **toy.SMALL_MODEL)
    },
    "recurrent": {"agent": shipped("ppo_recurrent", recurrent_size=8), "env": "Recall"},
}


@pytest.mark.parametrize("name", CASES)
def test_each_solves_a_toy_task_and_resumes(name):
    case = CASES[name]
    agent, run, kind = case.get("agent"), case.get("run", {}), toy.ENVS[case.get("env", "Drift")]
    _, first = toy.train(agent, run | {"max_samples": 16_384}, kind=kind)
    assert first.scores[0] < 0.6 < 0.9 < first.scores[-1]
    more = run | {"max_samples": 17_408}
    _, second = toy.train(agent, more, kind=kind, checkpoint=first.checkpoints[-1])
    assert [row["Iteration"] for row in second.rows] == [32, 33]
    assert second.scores[-1] > 0.9


def test_each_solves_it_on_two_ranks():
    def budgeted(case):
        is_off_policy = case.get("agent", {}).get("algorithm") in ("awr", "cacla")
        budget = {"max_samples": 16_384 if is_off_policy else 8192, "num_envs": 32}
        return case | {"run": case.get("run", {}) | budget}

    served = CASES["recurrent"] | {"run": {"inference": "server"}}
    planned = CASES["world model"] | {
        "run": {"inference": "server", "test_share": 1},
        "plans": True,
    }
    arranged = {
        f"first order, {key}": CASES["first order"] | {"run": {key: value}}
        for key, value in (("inference", "server"), ("param_server", "async"))
    }
    cases = CASES | arranged | {"recurrent, served": served, "planned, served": planned}
    work = json.dumps([budgeted(case) for case in cases.values()])
    done = program("tests.toy", work, ranks=2)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    uses = {column for row in results[-1]["rows"] for column in row if column.startswith("Use_")}
    assert uses == {"Use_Policy", "Use_Representation", "Use_Dynamics", "Use_Prediction"}
    scores = dict(zip(cases, (each["score"] for each in results), strict=True))
    assert min(scores.values()) > 0.9, str(scores)


def test_without_a_memory_the_cue_is_lost():
    _, notebook = toy.train(run={"max_samples": 16_384}, kind=toy.Recall)
    assert max(notebook.scores) < 0.65


def test_a_teacher_acts_until_training_starts_and_is_copied():
    def make_env(purpose, count):
        return toy.Shown(count) if purpose == "teach" else toy.Drift(count)

    agent, run = {"pretrain_iterations": 8}, {"max_samples": 9 * 512}
    _, notebook = toy.train(
        agent, run, make_env=make_env, phases=[Phase("teach", "untrained"), Phase("search")]
    )
    assert [row["Stage"] for row in notebook.rows] == [0] + [1] * 8
    assert notebook.scores[-1] > 0.95


class Losses(list):
    """An `Optimize` that only takes note."""

    def __call__(self, losses, samples):
        self.append({name: loss.item() for name, loss in losses.items()})

    def total(self, values):
        return values


# Three one-step episodes that end in a fall, so each return is (1 - discount) times its reward.
REWARDS, OFFSETS = np.array([0.2, 0.5, 1.0]), np.array([0.4, -0.8, 1.2])  # of the first action
RETURNS, DEVIATION = 0.5 * REWARDS, 0.8
LIKELIHOODS = (
    norm.logpdf(OFFSETS, 0, DEVIATION) + norm.logpdf(0, 0, DEVIATION) + math.log(2 * np.pi)
)


def set_up(algorithm, values, exploring=(True,) * 3, spec=toy.SPEC, **settings):
    """The policy's mean is the spec's, and each critic gives its one of `values` everywhere."""
    agent = ALGORITHMS[algorithm].Settings(
        **{"discount": 0.5, "epochs": 1, "action_weight": 0, "noise_start": 0.4} | settings,
        critic_count=len(values),
    )
    model = Model.untrained(spec, agent, 0, **ALGORITHMS[algorithm].networks(spec, agent))
    for network, value in zip((model.actor, *model.critics), (0.0, *values), strict=True):
        torch.nn.init.zeros_(linear_layers(network)[-1].weight)
        torch.nn.init.constant_(linear_layers(network)[-1].bias, value)
    layout = RowLayout(spec)
    rows = np.zeros((3, 2, layout.width), np.float32)
    rows[:, 0, layout.action] = np.column_stack([3 + OFFSETS, np.full(3, 3.0)])
    rows[:, 0, layout.reward], rows[:, 0, layout.temperature] = REWARDS, 1
    flags = [(Flag.FAILED + Flag.EXPLORING * each, Flag.END) for each in exploring]
    memory = PlaybackMemory(layout, 100)
    memory.add(Segments(rows.reshape(6, -1), np.array(flags, np.uint8).ravel(), 0))
    return ALGORITHMS[algorithm](model, spec, agent, np.random.default_rng(0), 1, memory)


def first_losses(algorithm):
    algorithm.update(algorithm.memory.episodes(), losses := Losses())
    return losses[0]


def standardized(values):
    return (values - values.mean()) / values.std()


def test_reinforce_weighs_each_log_probability_by_its_advantage():
    assert first_losses(set_up("reinforce", [0.3])) == pytest.approx({
        "actor": -standardized(RETURNS) @ LIKELIHOODS,
        "critic": 0.5 * ((RETURNS - 0.3) ** 2).sum(),
    }, rel=1e-4)  # fmt: skip


@pytest.mark.parametrize("clip", [0.2, 1.5])
def test_ppos_gradient_is_that_of_its_loss_written_plainly(clip):
    ppo = set_up("ppo", [0.3], ratio_clip=clip, action_weight=0.1, smoothness=0.7)
    model, layout, rng = ppo.model, ppo.memory.layout, np.random.default_rng(1)
    for each in model.parameters():
        each.data += torch.tensor(rng.normal(0, 0.05, each.shape))
    rows = rng.normal(size=(200, layout.width)).astype(np.float32)
    rows[:, layout.action] += 3
    rows[:, layout.temperature], rows[:, layout.log_probability] = 1.3, rng.normal(-1, 1, 200)
    ppo.memory = PlaybackMemory(layout, 200)
    ppo.memory.add(Segments(rows, np.array([Flag.EXPLORING] * 199 + [Flag.END], np.uint8), 0))
    episodes, parameters, found = ppo.memory.episodes(), model.parameter_groups()["actor"], []

    class Gradients(Losses):
        def __call__(self, losses, samples):
            found.extend(torch.autograd.grad(losses["actor"], parameters))

    ppo.update(episodes, Gradients())

    observations, actions = map(torch.tensor, (episodes.observations, episodes.actions))
    errors = torch.sub(*ppo.returns_and_values(episodes, observations))
    advantages = ((errors - errors.mean()) / errors.std(correction=0)).clamp(-4, 4)
    means = model.mean_actions(observations)
    gaussian = torch.distributions.Normal(means, 1.3 * model.deviations())
    likelihoods = gaussian.log_prob(actions).sum(dim=1) + math.log(2 * np.pi)
    ratios = (likelihoods - torch.tensor(episodes.log_probabilities)).clamp(-10, math.log(4)).exp()
    gain = torch.minimum(ratios * advantages, ratios.clamp(1 - clip, 1 + clip) * advantages).sum()
    sizes, some = model.action_norm(means), np.random.default_rng(0).permutation(199)[: 199 // 4]
    roughness = (sizes[episodes.successors[some]] - sizes[some]).square().sum()
    loss = 0.1 * sizes.square().sum() + 0.7 * 4 * roughness - gain
    for own, right in zip(found, torch.autograd.grad(loss, parameters), strict=True):
        assert (own - right).norm() < 1e-4 * right.norm()


def test_awr_weighs_by_the_capped_exponential_advantage():
    weights = np.minimum(np.exp(standardized(RETURNS) / 0.3), 20)
    assert weights[2] == 20
    loss = first_losses(set_up("awr", [0.3], awr_temperature=0.3))["actor"]
    assert loss == pytest.approx(-weights @ LIKELIHOODS / weights.mean(), rel=1e-4)


@pytest.mark.parametrize(
    ("values", "exploring", "kept"),
    [([0.2, 0.2], [1, 1, 1], [1, 2]), ([0.0, 0.3], [1, 1, 1], [2]), ([0.2, 0.2], [1, 1, 0], [1])],
)
def test_cacla_copies_the_explored_actions_that_beat_every_critic(values, exploring, kept):
    assert first_losses(set_up("cacla", values, exploring)) == pytest.approx({
        "actor": -3 * LIKELIHOODS[kept].mean(),
        "critic": np.mean([0.5 * ((RETURNS - value) ** 2).sum() for value in values]),
    }, rel=1e-4)  # fmt: skip


def test_the_average_reward_is_subtracted():
    loss = first_losses(set_up("awr", [0.0], reward_mode="average"))["critic"]
    average = REWARDS.mean() / 3  # each step ends in a fall, which is two more steps of nothing
    returns = RETURNS - 0.5 * average - average
    assert returns.mean() == pytest.approx(0, abs=1e-6)  # else the values would drift
    assert loss == pytest.approx(0.5 * (returns**2).sum(), rel=1e-4)


def test_the_frozen_critics_are_refreshed_at_their_interval():
    algorithm, seen = set_up("cacla", [0.0], target_interval=3), []
    for _ in range(7):
        seen.append(
            RETURNS.mean() - algorithm.update(algorithm.memory.episodes(), Losses())["Adv_Mean"]
        )
        linear_layers(algorithm.model.critic)[-1].bias.data += 0.1
    assert seen == pytest.approx([0, 0, 0, 0.3, 0.3, 0.3, 0.6], abs=1e-6)


def test_the_discriminators_loss_and_reward():
    settings = {"discriminator_layers": [1], "activation": "relu", "style_reward_scale": 2}
    amp = set_up("amp", [0.0], spec=toy.Forgery.spec, **settings)
    amp.model.style_norm.set(np.zeros(2), np.full(2, 0.5))
    first, last = linear_layers(amp.model.discriminator)
    first.weight.data[:], last.weight.data[:], last.bias.data[:] = torch.tensor([3, 4]), 0.2, -1
    # So D(x) = 0.2 relu(1.5 x0 + 2 x1) - 1, with slope 0.2 (3, 4) in its normalized inputs.
    expert, agent = torch.tensor([[4.0, 1.0], [-1.0, 0.0]]), torch.tensor([[2.0, 0.0], [4.0, 2.0]])
    scores = 0.25 * (0.4**2 + 2**2 + 0.6**2 + 2**2)  # D is 0.6, -1 and -0.4, 1
    loss = scores + 10 * 0.5 + 2 * 0.05 * 0.5 * 0.2**2
    assert amp.discriminator_terms(expert, agent).tolist() == pytest.approx([loss, 0.5, 1, 1])
    assert amp.style_rewards(torch.cat([expert, agent])).tolist() == pytest.approx(
        [1.92, 0, 1.02, 2]
    )


@pytest.mark.parametrize("value", [0.0, 0.013, 0.5, 0.97, 1.0])
def test_a_categorical_critic_that_fits_its_target_gives_that_value(value):
    support = Model.untrained(toy.SPEC, AgentSettings(value_bins=17), 0).support
    shares = norm.pdf(np.linspace(-0.3, 1.3, 17), value, 0.075)
    shares /= shares.sum()
    logits = torch.tensor(np.log(shares + 1e-30), dtype=torch.float32)[None]
    logits -= support.logits(0 * logits)
    logits -= logits.mean()  # at location 0, these outputs give those logits
    assert support.values(logits).item() == pytest.approx(value, abs=1e-4)
    entropy = -shares @ np.log(shares + 1e-30)
    loss = support.cross_entropies(logits, torch.tensor([value]))
    assert loss.item() == pytest.approx(entropy, abs=1e-4)


def test_packed_recurrent_actions_equal_those_taken_step_by_step():
    agent = AgentSettings(recurrent_size=5, actor_output_scale=1.0)
    model, layout, rng = (
        Model.untrained(toy.SPEC, agent, 0),
        RowLayout(toy.SPEC, 5),
        np.random.default_rng(0),
    )
    memory = PlaybackMemory(layout, 100)
    for length in (3, 7, 1, 4, 7):
        rows = rng.normal(size=(length + 1, layout.width)).astype(np.float32)
        state = torch.tensor(rows[:1, layout.hidden])  # the later rows' stored states are noise
        for row in rows:
            inputs = torch.hstack([torch.tensor(row[None, layout.observation]), state])
            means, state = (each.detach() for each in model.act(inputs))
            row[layout.action] = means[0].numpy()
        memory.add(Segments(rows, np.array([0] * length + [Flag.END], np.uint8), 0))
    episodes, ppo = memory.episodes(), ALGORITHMS["ppo"](model, toy.SPEC, agent, rng, 6, memory)
    parts = list(ppo.policy_minibatches(episodes, torch.tensor(episodes.observations)))
    assert sorted(row for rows, _ in parts for row in rows.tolist()) == list(range(22))
    for rows, means in parts:
        np.testing.assert_allclose(means.detach(), episodes.actions[rows.numpy()], atol=1e-5)
