"""The time of one policy call, in the caller's process and through a server. Runs on two ranks."""

import json
import time

import numpy as np

from kinemimic.training.setup import Setup
from learning import job
from learning.agent import Exploration
from learning.distributed import transport
from learning.distributed.inference_server import InferenceServer, RemoteInference
from learning.inference import Inference
from learning.local_inference import LocalInference
from learning.messages import Command, Order, Stage, Stats
from learning.timing import PhaseTimer

_BATCH_SIZES = (1, 16, 64, 256, 1024)
_CALLS = 200


def measure(setup: Setup) -> None:
    world = transport.connect()
    assert isinstance(world, transport.MpiGroup)
    if world.rank == 0:
        has_gpu = job.usable_gpus(setup.run.model_copy(update={"inference": "server"}))
        local = LocalInference(setup.model.to("cuda" if has_gpu else "cpu"))
        server = InferenceServer(world, [1], local, PhaseTimer(), max(_BATCH_SIZES), 0.0)
        server.collect(Command(Order.ITERATE, Stage.TRAIN, Exploration(1, 1, 1)))
        return
    world.receive(0)
    ways = {
        "local_us": LocalInference(setup.model),
        "server_us": RemoteInference(world, 0, setup.model.architecture),
    }
    rows = [
        {"batch": size}
        | {
            name: _microseconds(way, size, setup.spec.observation_size)
            for name, way in ways.items()
        }
        for size in _BATCH_SIZES
    ]
    world.send(([], Stats()), 0)
    print(f"result {json.dumps(rows)}", flush=True)


def _microseconds(inference: Inference, rows: int, width: int) -> float:
    observations = np.random.default_rng(0).standard_normal((rows, width), np.float32)
    moments = []
    for _ in range(_CALLS):
        inference.infer("policy", observations)
        moments.append(time.perf_counter())
    return 1e6 * float(np.median(np.diff(moments)))
