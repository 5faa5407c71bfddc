import copy
import math

import numpy as np
import pytest
import torch

from env.spec import RunError
from learning import job
from learning.distributed.roles import Roles
from learning.distributed.transport import Group
from learning.param_server import ParameterServer
from learning.phases import Phase
from tests import toy


def column(notebook, name):
    return [row[name] for row in notebook.rows]


def same_weights(a, b, prefix=""):
    return all(torch.equal(a[name], b[name]) for name in a if name.startswith(prefix))


@pytest.mark.parametrize("optimizer", ["soap", "adam"])
def test_the_whole_trainer_solves_the_toy_task(optimizer):
    trainer, notebook = toy.train({"optimizer": optimizer})
    assert notebook.scores[0] < 0.5 < 0.95 < notebook.scores[-1]
    assert column(notebook, "Iteration") == list(range(24))
    assert notebook.rows[-1]["Normalized_Return"] == notebook.scores[-1]
    assert (trainer.ending, trainer.learners) == ("budget", set())
    shares = [value for name, value in notebook.rows[-1].items() if name.startswith("Time_")]
    assert sum(shares) == pytest.approx(1)


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_the_toy_task_is_solved_on_a_gpu():
    trainer, notebook = toy.train(run={"device": "cuda"})
    assert trainer.server.model.noise.is_cuda
    assert notebook.scores[-1] > 0.95


def test_init_fits_offset_scale_then_pretrain_moves_only_the_critic():
    agent = {"init_samples": 1024, "pretrain_iterations": 2}
    _, notebook = toy.train(agent, {"max_samples": 2560, "checkpoint_seconds": 0})
    assert column(notebook, "Stage") == [0, 0, 1, 1, 2]
    by_iteration = {c["counters"]["iteration"]: c["server"]["model"] for c in notebook.checkpoints}
    first, fitted, pretrained, trained = (by_iteration[index] for index in (0, 2, 4, 5))
    assert fitted["observation_norm.offset"].tolist() == pytest.approx([-500, -500], abs=10)
    assert same_weights(first, fitted, "critic")
    assert not same_weights(fitted, pretrained, "critic")
    assert same_weights(first, pretrained, "actor")
    assert not same_weights(pretrained, trained, "actor")
    assert same_weights(fitted, trained, "observation_norm")


def test_a_fixed_seed_repeats_and_another_differs():
    a, b, c = (toy.train(run={"max_samples": 3000}, seed=s)[0].server.model for s in (1, 1, 2))
    assert same_weights(a.state_dict(), b.state_dict())
    assert not same_weights(a.state_dict(), c.state_dict())


def test_a_run_stops_at_its_target():
    trainer, notebook = toy.train(run={"target_return": 0.9, "max_samples": 10**6})
    assert trainer.ending == "target"
    assert max(notebook.scores[:-1]) < 0.9 <= notebook.scores[-1]


def test_a_resumed_run_carries_on_its_counters_past_2_to_the_31():
    _, before = toy.train()
    checkpoint = before.checkpoints[-1]
    checkpoint["counters"]["samples"] += 2**31
    run = {"max_samples": checkpoint["counters"]["samples"] + 1024}
    _, after = toy.train(run=run, checkpoint=checkpoint)
    assert column(after, "Iteration") == [24, 25]
    assert column(after, "Samples") == [2**31 + 12800, 2**31 + 13312]
    assert column(after, "Stage") == [2, 2]
    assert after.rows[0]["Wall_Time"] > before.rows[-1]["Wall_Time"]
    assert after.rows[0]["Exp_Noise"] == pytest.approx(0.2, abs=1e-4)
    assert after.scores[0] > 0.95
    steps = [
        notebook.checkpoints[-1]["server"]["optimizers"]["actor"]["state"][0]["count"]
        for notebook in (before, after)
    ]
    assert steps[0] == 22 * 3 * 4
    assert steps[1] == 24 * 3 * 4


def test_a_run_ends_on_the_mean_of_its_last_weights_even_across_a_resume():
    run, name = {"max_samples": 4096, "checkpoint_seconds": 0}, "actor.0.weight"
    _, plain = toy.train(run=run)
    trainer, notebook = toy.train({"averaged_share": 0.5}, run)
    by_iteration = {c["counters"]["iteration"]: c["server"]["model"] for c in plain.checkpoints}
    fifth, sixth, seventh, eighth = (by_iteration[index][name] for index in (5, 6, 7, 8))
    ended = trainer.server.model.state_dict()[name]
    assert torch.allclose(ended, (fifth + sixth + seventh + eighth) / 4, atol=1e-6)
    assert not torch.allclose(ended, eighth, atol=1e-4)
    assert notebook.scores[-1] != plain.scores[-1]  # so it was the mean that was tested

    checkpoint = next(c for c in notebook.checkpoints if c["counters"]["iteration"] == 7)
    own, alone = (
        toy.train({"averaged_share": 0.5}, run, checkpoint=copy.deepcopy(checkpoint) | change)[0]
        for change in ({}, {"server": copy.deepcopy(checkpoint["server"]) | {"mean": None}})
    )
    expected = (fifth + sixth + seventh + alone.server.model.state_dict()[name]) / 4
    assert torch.allclose(own.server.model.state_dict()[name], expected, atol=1e-6)


def test_with_no_budget_the_schedules_end_on_the_mean():
    run, name = (
        {"max_samples": None, "search_samples": 4096, "checkpoint_seconds": 0},
        "actor.0.weight",
    )
    plain, averaged = (
        {c["counters"]["iteration"]: c["server"]["model"][name] for c in notebook.checkpoints}
        for _, notebook in (toy.train({"averaged_share": share}, run) for share in (0, 0.5))
    )
    assert torch.equal(averaged[7], plain[7])
    assert torch.allclose(averaged[8], sum(plain[n] for n in (5, 6, 7, 8)) / 4, atol=1e-6)


def test_hardening_goes_back_toward_its_first_weights_while_it_costs_too_much(monkeypatch):
    phases = Phase("search", is_vectorized=True), Phase("push", "holds", 4096, is_vectorized=True)
    run = {"max_samples": None, "search_samples": 30_000, "checkpoint_seconds": 0}

    def train(cost, checkpoint=None):
        monkeypatch.setattr("learning.settings.AgentSettings.hardening_cost", cost)
        _, notebook = toy.train({"averaged_share": 0.2}, run, phases=phases, checkpoint=checkpoint)
        return [each for each in notebook.checkpoints if each["schedule"]["entered"]]

    def weights(checkpoint):
        return checkpoint["server"]["model"]["actor.0.weight"]

    plain = train(None)
    first, last = weights(plain[0]), weights(plain[-1])
    assert not torch.allclose(first, last, atol=1e-4)
    assert torch.allclose(weights(train(1.0)[-1]), first.lerp(last, 0.9), atol=1e-6)
    moves, move = [], ParameterServer.move_to_anchor
    monkeypatch.setattr(ParameterServer, "move_to_anchor", lambda *x: moves.append(x) or move(*x))
    unmet = train(-1.0)
    assert len(moves) == 7 and torch.allclose(weights(unmet[-1]), first.lerp(last, 0.9), atol=1e-5)
    free, held = (train(-1.0, copy.deepcopy(each[2]))[-1] for each in (plain, unmet))  # resumed
    assert torch.allclose(weights(held), first.lerp(weights(free), 0.9), atol=1e-5)


def test_the_pretraining_environment_serves_its_share_and_never_a_test():
    purposes = []

    def make_env(purpose, count):
        purposes.append(purpose)
        return toy.Drift(count)

    run = {"max_samples": 5120, "pretrain_share": 0.6}
    phases = Phase("search", is_pretraining=True), Phase("transfer", "lags")
    _, notebook = toy.train(run=run, make_env=make_env, phases=phases)
    assert column(notebook, "Phase_Transfer") == [0] * 6 + [1] * 4
    assert column(notebook, "Pretrain_Engine") == [1] * 6 + [0] * 4
    assert purposes == ["search", "test", "transfer"]


class BlowsUp(toy.Drift):
    def __init__(self, count, broken):
        super().__init__(count)
        self.broken = broken

    def step(self, actions):
        step = super().step(actions)
        step.rewards[: self.broken] = math.nan
        return step


def test_one_broken_environment_is_counted_and_the_rest_learn():
    def make_env(purpose, count):
        return BlowsUp(count, broken=purpose != "test")

    _, notebook = toy.train(make_env=make_env)
    assert np.diff(column(notebook, "Refused_Samples")).tolist() == [32] * (len(notebook.rows) - 1)
    assert notebook.scores[-1] > 0.95


def test_a_run_with_only_broken_episodes_stops_with_an_error():
    with pytest.raises(RunError, match="blew up"):
        toy.train(make_env=lambda purpose, count: BlowsUp(count, broken=count))


def test_a_diverging_run_stops_and_never_saves_bad_weights():
    notebook = toy.Notebook()
    agent = {"optimizer": "momentum", "critic_stepsize": 1e6, "max_gradient_norm": None}
    with pytest.raises(RunError, match="critic_stepsize"):
        toy.train(agent, {"checkpoint_seconds": 0}, notebook=notebook)
    saved = [each for c in notebook.checkpoints for each in c["server"]["model"].values()]
    assert saved
    assert all(torch.isfinite(each).all() for each in saved)


@pytest.mark.parametrize("optimizer", ["soap", "adam", "momentum"])
def test_the_noises_shape_is_learned_only_if_asked(optimizer):
    for is_learned in (True, False):
        agent = {"learn_noise_shape": is_learned, "optimizer": optimizer}
        trainer, _ = toy.train(agent, {"max_samples": 2560})
        assert trainer.server.model.noise_shape.any() == is_learned


def test_only_the_owner_of_a_gpu_asks_for_its_name(monkeypatch):
    class SecondRank(Group):
        rank = 1

        def share(self, value):
            return ["a card", value]

    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: f"card {device.index}")
    roles = Roles(actors={0: [1]}, gpus={0: 2})
    assert job.device_name(Group(), roles) == "card 2"
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: pytest.fail("it has no GPU"))
    assert job.device_name(SecondRank(), roles) == "a card"
