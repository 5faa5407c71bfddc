"""Checks that run on several ranks, after the toy's cases."""

import copy
import time

import numpy as np
import torch

from env.spec import EnvSpec
from learning import log_row
from learning.agent import Exploration
from learning.algorithms.ppo import Ppo
from learning.algorithms.world_model import WorldModelAgent
from learning.distributed import transport
from learning.distributed.inference_server import InferenceServer, RemoteInference
from learning.distributed.sync import SyncLink
from learning.inference import row_widths
from learning.local_inference import LocalInference
from learning.memory import PlaybackMemory, Segments
from learning.messages import Command, Order, Stage, Stats
from learning.networks.flat import FlatModel
from learning.networks.model import Model
from learning.param_server import ParameterServer
from learning.phases import FIRST_PHASE
from learning.rows import Flag, RowLayout
from learning.settings import AgentSettings, RunSettings
from learning.timing import PhaseTimer
from learning.trainer import Trainer
from tests import toy

# The humanoid's sizes: small messages hide deadlocks.
SPEC = EnvSpec("x", 139, "x", np.zeros(28), np.ones(28), -np.ones(28), np.ones(28))
LAYOUT = RowLayout(SPEC)


def after_an_update(group, parts, optimizer, checkpoint=None):
    """The change of the weights, and on the first rank the checkpoint that follows."""
    steps = {"actor_stepsize": 1e-3, "critic_stepsize": 1e-2, "epochs": 3}
    agent = Ppo.Settings(optimizer=optimizer, **steps)
    model = Model.untrained(SPEC, agent, 0)
    memory = PlaybackMemory(LAYOUT, 1000)
    for part in parts:
        rng, length = np.random.default_rng(part), 60 + 70 * part
        rows = rng.normal(0, 0.2, (length, LAYOUT.width)).astype(np.float32)
        rows[:, LAYOUT.reward] = rng.random(length) * (1 + part)
        rows[:, LAYOUT.temperature] = 1
        rows[:, LAYOUT.log_probability] = -0.5 * np.square(rows[:, LAYOUT.action] / 0.2).sum(1) + 45
        flags = np.array([Flag.EXPLORING] * (length - 1) + [Flag.END], np.uint8)
        memory.add(Segments(rows, flags, 0))
    trainer, notebook, server = None, toy.Notebook(), ParameterServer(copy.deepcopy(model), agent)
    if group.rank == 0:
        budget = RunSettings(max_samples=10_000)  # one in minutes would move the noise by the clock
        trainer = Trainer(server, agent, budget, notebook, time.monotonic(), [FIRST_PHASE], False)
        if checkpoint:
            trainer.restore(checkpoint)
    flat = FlatModel(model)
    link = SyncLink(flat, PhaseTimer(), group, server, trainer)
    link.register()
    before = flat.weights.values.clone()
    Ppo(model, SPEC, agent, np.random.default_rng(group.rank), 1, memory).update(
        memory.episodes(), link
    )
    link.unregister()
    return (flat.weights.values - before), trainer and notebook.checkpoints[-1]


def sync_update_equals_one_ranks(world):
    """Also after a resume, which needs the momentum of every rank's shard."""
    together = alone = None, None
    for _ in range(2):
        together = after_an_update(world, [world.rank], "momentum", together[1])
        alone = after_an_update(transport.Group(), range(world.size), "momentum", alone[1])
        assert alone[0].abs().max() > 1e-4
        torch.testing.assert_close(together[0], alone[0], rtol=1e-3, atol=1e-6)


def a_checkpoint_holds_every_shard_of_soap(world):
    together = after_an_update(world, [world.rank], "soap")[1]
    alone = after_an_update(transport.Group(), range(world.size), "soap")[1]
    for group in ("actor", "critic") if together else ():
        found, wanted = (each["server"]["optimizers"][group]["state"] for each in (together, alone))
        assert found.keys() == wanted.keys()
        for index, state in wanted.items():
            assert (found[index]["mean"] - state["mean"]).norm() < 0.05 * state["mean"].norm()


def server_replies_equal_local_inference(world):
    agent = AgentSettings(actor_output_scale=0.3, recurrent_size=16)
    replies_equal(
        world, [Model.untrained(SPEC, agent, n) for n in (0, 1)], ["policy"] * 2 + ["critic"]
    )


def each_of_a_world_models_networks_is_served(world):
    agent = WorldModelAgent.Settings(actor_output_scale=0.3)
    networks = WorldModelAgent.networks(SPEC, agent)
    models = [Model.untrained(SPEC, agent, seed, **networks) for seed in (0, 1)]
    replies_equal(world, models, ["representation", "dynamics", "prediction"])


def replies_equal(world, models, names):
    """The weights are swapped after every batch, so a reply that mixed two would equal neither."""
    shape = models[0].architecture
    for model, mean in zip(models, (5.0, 4.0), strict=True):
        model.observation_norm.set(np.full(139, -mean), np.full(139, 10.0))
    if world.rank == 0:
        flat = FlatModel(copy.deepcopy(models[0]))

        class SwapsAfterEachBatch(LocalInference):
            def answer(self, model, rows):
                reply = super().answer(model, rows)
                flat.version += 1
                flat.model.load_state_dict(models[flat.version % 2].state_dict())
                return reply

        inference = SwapsAfterEachBatch(flat.model, lambda: flat.version)
        server = InferenceServer(world, range(1, world.size), inference, PhaseTimer(), 80, 0.01)
        command = Command(Order.ITERATE, Stage.TRAIN, Exploration(1, 1, 1))
        _, stats = server.collect(command)
        assert stats["inference_batches"] < stats["inference_requests"] == 80 * (world.size - 1)
        columns = log_row.experience_columns(stats)
        uses = [columns[f"Use_{name.title()}"] for name in set(names)]
        assert min(uses) > 0 and np.isclose(sum(uses), columns["Device_Use"])
        return
    world.receive(0)
    remote, rng, parities = (
        RemoteInference(world, 0, models[0].architecture),
        np.random.default_rng(world.rank),
        set(),
    )
    for _ in range(40):
        asked = [
            (
                name,
                rng.normal(5, 0.1, (rows, row_widths(shape, name)[0])),
                rng.uniform(-1, 1, (rows, shape.recurrent_size)),
            )
            for name, rows in zip(rng.choice(names, 2), rng.integers(1, 65, 2), strict=True)
        ]
        in_flight = [remote.submit(*request) for request in asked]
        for request, collect in zip(asked, in_flight, strict=True):
            reply = collect()
            wanted = LocalInference(models[reply.version % 2]).infer(*request)
            np.testing.assert_allclose(reply.means, wanted.means, atol=1e-5)
            np.testing.assert_allclose(reply.hidden, wanted.hidden, atol=1e-5)
            np.testing.assert_array_equal(reply.deviations, wanted.deviations)
            parities.add(reply.version % 2)
    assert parities == {0, 1}
    world.send(([], Stats()), 0)


def waiting_does_not_burn_a_core(world):
    world.share(None)
    started = time.process_time()
    if world.rank == 0:
        time.sleep(1)
    world.share(None)
    assert time.process_time() - started < 0.5


def main(toy_cases, *checks):
    toy.main(toy_cases)
    for name in checks:
        globals()[name](transport.connect())
        transport.connect().share(None)
        if transport.connect().rank == 0:
            print("passed", name)
