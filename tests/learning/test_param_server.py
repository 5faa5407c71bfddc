import copy

import numpy as np
import pytest
import torch

from env.spec import RunError
from learning.distributed.roles import assign_roles
from learning.networks.flat import FlatModel
from learning.networks.model import Model
from learning.param_server import ParameterServer
from learning.settings import AgentSettings, RunSettings
from tests.toy import SPEC

PLAIN = {"optimizer": "momentum", "actor_momentum": 0, "max_gradient_norm": None}


def server_and_gradient(max_staleness=None, **agent):
    settings = AgentSettings(
        actor_layers=(3,), critic_layers=(3,), actor_stepsize=0.1, **PLAIN | agent
    )
    model = Model.untrained(SPEC, settings, 0)
    flat = FlatModel(copy.deepcopy(model))
    flat.group_gradients["actor"].fill_(8.0)
    flat.sample_counts[0] = 4
    server = ParameterServer(model, settings, max_staleness)
    server.register(1)
    server.register(2)
    return server, flat


def test_a_push_steps_on_the_mean_gradient_with_decay_and_only_its_own_group():
    server, flat = server_and_gradient(actor_weight_decay=0.5, critic_weight_decay=0.5)
    server.push(1, flat.gradient)
    before, after = flat.model, server.model
    torch.testing.assert_close(after.actor[0].weight, 0.95 * before.actor[0].weight - 0.2)
    torch.testing.assert_close(after.actor[0].bias, before.actor[0].bias - 0.2)
    assert torch.equal(after.critic[0].weight, before.critic[0].weight)


def test_gradients_are_clipped_by_norm():
    server, flat = server_and_gradient(max_gradient_norm=0.5)
    server.push(1, flat.gradient)
    assert (server.pull(1).values - flat.weights.values).norm() == pytest.approx(0.05)


def test_a_gradient_past_the_staleness_limit_is_refused_and_counted():
    server, flat = server_and_gradient(max_staleness=1)
    server.push(1, flat.gradient)
    server.push(2, flat.gradient)  # one update old
    weights = server.pull(1).values.clone()
    server.push(2, flat.gradient)  # two
    assert (server.updates, server.stale) == (2, 1)
    assert torch.equal(server.pull(2).values, weights)
    server.unregister(1)
    server.push(2, flat.gradient)
    assert server.updates == 3


def test_nan_gradients_change_nothing_and_a_long_run_of_them_stops_the_job():
    server, flat = server_and_gradient()
    flat.gradient.values[3] = np.nan
    with pytest.raises(RunError, match="actor_stepsize"):
        for _ in range(100):
            server.push(1, flat.gradient)
    assert server.refused == 64
    assert torch.equal(server.pull(1).values, flat.weights.values)


def test_weights_and_offset_scale_travel_together_under_one_version():
    server, flat = server_and_gradient()
    server.load_state_dict(server.state_dict() | {"counts": [2**33, 0, 0, 0]})
    server.set_offset_scale(np.array([1.0, 2.0]), np.array([3.0, 4.0]))
    flat.weights.copy_from(server.pull(1))
    assert flat.version == 2**33 + 1
    assert flat.model.observation_norm(torch.ones(2)).tolist() == [6, 12]


@pytest.mark.parametrize(
    ("kl", "factor"), [(0.01, 1.2), (0.121, 1 / 1.1), (9, 1 / 1.44), (np.nan, 1)]
)
def test_the_step_size_follows_the_kl(kl, factor):
    server, _ = server_and_gradient()
    server.follow_kl(kl, 0.1)
    assert server.stepsize("actor") == pytest.approx(0.1 * factor)


def test_each_gpu_gets_a_server_with_actors_from_its_own_host():
    roles = assign_roles([0] * 6 + [6] * 4, [2] * 6 + [1] * 4, RunSettings(inference="server"))
    assert roles.actors == {0: [2, 4], 1: [3, 5], 6: [7, 8, 9]}
    assert roles.gpus == {0: 0, 1: 1, 6: 0}


def test_every_rank_of_any_cluster_has_exactly_one_role():
    rng = np.random.default_rng(0)
    for _ in range(400):
        hosts = rng.integers(0, 4, rng.integers(1, 12))
        gpus = rng.integers(0, 4, 4)[hosts]
        run = RunSettings(
            inference=rng.choice(["local", "server"]).item(),
            param_server=rng.choice(["sync", "async"]).item(),
        )
        roles = assign_roles(hosts.tolist(), gpus.tolist(), run)
        assert all(roles.actors.values())
        assert len(set(roles.acting_ranks)) == len(roles.acting_ranks)
        assert {0, *roles.actors, *roles.acting_ranks} == set(range(len(hosts)))
        assert 0 in roles.actors or (run.param_server == "async" and 0 not in roles.acting_ranks)
