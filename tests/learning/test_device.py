"""Where numbers live, on torch's meta device: it refuses to be read, or mixed with the CPU."""

import copy

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from kinemimic.config.agent_file import read_agent_file
from learning import local_inference
from learning.actor import Actor, Batches, Workload
from learning.agent import Exploration
from learning.algorithms import ALGORITHMS
from learning.distributed.sync import SyncLink
from learning.distributed.transport import Group
from learning.inference import row_widths
from learning.local_inference import LocalInference
from learning.memory import PlaybackMemory
from learning.messages import Command, Order, Stage
from learning.networks.flat import FlatModel
from learning.networks.model import Model
from learning.param_server import ParameterServer
from learning.rows import RowLayout
from learning.timing import PhaseTimer
from tests import toy
from tests.processes import ROOT

META = torch.device("meta")


class Uploads(TorchDispatchMode):
    """Notes the size of each copy from the host."""

    def __init__(self):
        super().__init__()
        self.sizes = []

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **keywords or {})
        if (
            function.__name__.startswith(("to.", "_to_copy."))
            and arguments[0].is_cpu
            and result.is_meta
        ):
            self.sizes.append(tuple(result.shape))
        return result


def untrained(name, **keys):
    values = read_agent_file(ROOT / f"data/agents/{name}.yaml").values | toy.AGENT | keys
    kind = ALGORITHMS[values["algorithm"]]
    agent, spec = kind.Settings(**values), toy.Forgery.spec
    return kind, agent, Model.untrained(spec, agent, 0, **kind.networks(spec, agent))


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("ppo", {}),
        ("ppo", {"value_bins": 16, "optimizer": "momentum", "action_bound_weight": 1}),
        ("ppo_recurrent", {}),
        ("first_order", {}),
        ("amp", {}),
        ("awr", {"reward_mode": "average"}),
        ("cacla", {}),
        ("reinforce", {}),
        ("world_model", {"reward_bins": 16, "imagination_steps": 2, "model_epochs": 1}),
    ],
)
def test_an_update_never_reads_the_device_nor_sends_it_observations_again(name, keys):
    kind, agent, model = untrained(name, epochs=1, **keys)
    rng, timer, spec = np.random.default_rng(0), PhaseTimer(), toy.Forgery.spec
    work = Workload({"search": Batches([5], 3)}, {}, (0,))
    actor = Actor(lambda _, count: toy.Forgery(count), LocalInference(model), work, rng, timer)
    (segments,), _ = actor.collect(Command(Order.ITERATE, Stage.TRAIN, Exploration(1, 1, 1)))
    layout = RowLayout(spec, agent.recurrent_size)
    memory = PlaybackMemory(layout, 100, META)
    with Uploads() as uploads:
        memory.add(segments)
    assert uploads.sizes == [(len(segments.rows),), segments.rows.shape]

    flat, server = FlatModel(copy.deepcopy(model).to(META)), ParameterServer(model.to(META), agent)
    link = SyncLink(flat, timer, Group(), server, None)
    server.register(0)
    algorithm = kind(flat.model, spec, agent, rng, 1, memory)
    with Uploads() as uploads:
        metrics = {**algorithm.pretrain(memory.episodes(), link)}
        metrics |= algorithm.update(memory.episodes(), link)
    assert server.updates >= 2 and flat.version == server.updates
    assert all(each.is_meta for each in metrics.values())
    # AMP sends samples of its clips, which are as wide as this toy's observations.
    assert uploads.sizes.count((15, layout.inputs.stop)) == 2 * (name == "amp")


@pytest.mark.parametrize(
    ("agent", "network"),
    [("ppo_recurrent", "policy"), ("ppo_recurrent", "critic")]
    + [("world_model", name) for name in ("representation", "dynamics", "prediction")],
)
def test_a_call_is_one_transfer_each_way(agent, network, monkeypatch):
    model, downloads = untrained(agent)[2].to(META), []

    def download(values):
        downloads.append(values.shape[1])
        return np.zeros(values.shape, np.float32)

    monkeypatch.setattr(local_inference, "download", download)
    local, (inputs, outputs) = (
        LocalInference(model, lambda: 7),
        row_widths(model.architecture, network),
    )
    with Uploads() as uploads:
        replies = [local.infer(network, np.zeros((3, inputs))) for _ in range(2)]
    assert [size for size in uploads.sizes if len(size) == 2] == [
        (3, inputs + local.recurrent_size)
    ] * 2
    width = outputs + local.recurrent_size
    assert downloads == [width + 2, width]  # the deviations come once a version
    assert replies[1].means.shape == (3, outputs)
