"""One rank's part of a training job: builds the objects of its roles, and runs them."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import psutil
import torch

from env.spec import EnvSpec, InputError
from learning import signals
from learning.actor import Actor, Actors, Batches, MakeEnv, Workload
from learning.algorithms import ALGORITHMS
from learning.distributed import asynchronous
from learning.distributed.inference_server import InferenceServer, RemoteInference, act_for
from learning.distributed.roles import Roles, assign_roles
from learning.distributed.sync import SyncLink
from learning.distributed.transport import Group, MpiGroup
from learning.inference import Inference
from learning.learner import Learner, Link
from learning.local_inference import LocalInference
from learning.log_row import SERVER_ROLE
from learning.memory import PlaybackMemory
from learning.messages import Order, Stats
from learning.networks.flat import FlatModel
from learning.networks.model import Model
from learning.param_server import ParameterServer
from learning.phases import FIRST_PHASE, Phase
from learning.planning import Planner
from learning.rows import RowLayout
from learning.settings import AgentSettings, RunSettings
from learning.timing import PhaseTimer
from learning.trainer import Output, Trainer

_BFLOAT16_WIDTH = 128  # narrower layers are too small a part of a run's time to gain from it
_PROBE_EPISODES = 128
_LANES = 16  # the most that the vectorized engine steps at once


@dataclass(frozen=True)
class Job:
    """The same on every rank."""

    make_env: MakeEnv
    spec: EnvSpec
    model: Model  # the first weights
    agent: AgentSettings
    run: RunSettings
    seed: int
    phases: Sequence[Phase] = (FIRST_PHASE,)
    keeps_offset_scale: bool = False  # the model's is already fitted
    plans: bool = False  # tests look ahead through the model's dynamics


def usable_gpus(run: RunSettings) -> int:
    """How many GPUs this rank's host offers the run."""
    if run.device == "cuda" and not torch.cuda.is_available():
        raise InputError(
            f"--device cuda: torch {torch.__version__} finds no CUDA device; "
            "use --device cpu, or install a CUDA build of torch on a machine with a GPU"
        )
    # Under local inference every rank would open the GPU for batches too small to gain from it.
    is_wanted = run.device == "cuda" or (run.device == "auto" and run.inference == "server")
    return torch.cuda.device_count() if is_wanted else 0


def agree_on_roles(world: Group, run: RunSettings, gpus: int) -> Roles:
    host = world.same_host().broadcast(world.rank)
    hosts, gpu_counts = zip(*world.share((host, gpus)), strict=True)
    return assign_roles(hosts, gpu_counts, run)


def device_of(roles: Roles, rank: int) -> torch.device:
    gpu = roles.gpus.get(rank)
    return torch.device("cpu") if gpu is None else torch.device("cuda", gpu)


def device_name(world: Group, roles: Roles) -> str:
    """Of the first learner's device. Only its owner asks CUDA: other hosts may have no GPU."""
    device = device_of(roles, world.rank)
    own = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
    return world.share(own)[min(roles.actors)]


def check_memory(job: Job, world: Group, roles: Roles) -> None:
    """Refuse playback memories that this host, or a learner's GPU, could not hold once full."""
    device, place = device_of(roles, world.rank), "on this host"
    places = world.same_host().share(world.rank in roles.actors and str(device))
    learners_here, total = places.count(str(device)), psutil.virtual_memory().total
    if device.type == "cuda":
        total, place = torch.cuda.get_device_properties(device).total_memory, f"on {device}"
    width = RowLayout(job.spec, job.agent.recurrent_size).width
    steps = {"memory_size": job.agent.memory_size, "batch_size": 2 * job.agent.batch_size}
    key = max(steps, key=steps.__getitem__)
    needed = 4 * width * steps[key] * learners_here / len(roles.actors)
    if needed > total:
        raise InputError(
            f"--{key} {getattr(job.agent, key)} needs {needed / 2**30:.0f} GB of playback memory "
            f"{place}, which has {total / 2**30:.0f} GB; lower it"
        )


def learns_in_bfloat16(agent: AgentSettings, run: RunSettings, device: torch.device) -> bool:
    if run.precision != "auto":
        return run.precision == "bfloat16"
    is_wide = max((*agent.actor_layers, *agent.critic_layers, 0)) >= _BFLOAT16_WIDTH
    has_it = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)  # a private name
    return device.type == "cpu" and is_wide and has_it()


def envs_per_actor(agent: AgentSettings, run: RunSettings, actors: int, is_vectorized: bool) -> int:
    """More share the Python's cost per step; fewer give longer segments, and so better returns."""
    share = agent.batch_size // actors
    if is_vectorized:
        return run.num_envs or _LANES * min(max(share // agent.segment_steps // _LANES, 1), 32)
    return run.num_envs or min(max(share // 32, 8), 64)


def run(
    job: Job,
    world: Group,
    roles: Roles,
    output: Output | None,
    started: float,
    checkpoint: Mapping[str, Any] | None = None,
) -> Trainer | None:
    """Play this rank's roles until the run has ended. Rank 0 has `output`, and gets the trainer."""
    trainer = None
    if output:
        trainer = Trainer(
            _parameter_server(job, device_of(roles, 0)),
            job.agent,
            job.run,
            output,
            started,
            job.phases,
            job.keeps_offset_scale,
        )
        if checkpoint:
            trainer.restore(checkpoint)
        elif not job.run.overwrite:  # an old run stays until the first test
            trainer.save()  # so that a run killed at once can be resumed like any other
    _Rank(job, world, roles, trainer).run()
    return trainer


def _parameter_server(job: Job, device: torch.device) -> ParameterServer:
    return ParameterServer(_model_on(job, device), job.agent, job.run.max_staleness)


def _model_on(job: Job, device: torch.device) -> Model:
    model = copy.deepcopy(job.model).to(device)
    if learns_in_bfloat16(job.agent, job.run, device):
        model.learn_in_bfloat16()
    return model


class _Rank:
    """`trainer` is given on rank 0 alone."""

    def __init__(self, job: Job, world: Group, roles: Roles, trainer: Trainer | None) -> None:
        self._job, self._world, self._roles, self._trainer = job, world, roles, trainer
        self._timer = PhaseTimer()
        self._process = psutil.Process()
        saved = trainer and (trainer.counters.iteration, trainer.counters.random_states)
        iteration, states = world.broadcast(saved) or (0, {})
        self._rng = self._restore_generator(iteration, states)
        actors = len(roles.acting_ranks)
        self._share = math.ceil(job.agent.batch_size / actors)  # samples of an iteration
        self._envs = {  # by phase
            phase.name: envs_per_actor(job.agent, job.run, actors, phase.is_vectorized)
            for phase in job.phases
        }

    def run(self) -> None:
        """Return when the run has ended and been saved."""
        world, roles, rank = self._world, self._roles, self._world.rank
        steps_together = rank in roles.actors and not roles.is_async
        learners = world.split(0 if steps_together else None)
        if rank in roles.actors:
            self._learn(learners)
        elif self._trainer:
            assert isinstance(world, MpiGroup)
            rank_stats = lambda: self._rank_stats(SERVER_ROLE)  # noqa: E731
            asynchronous.serve(world, self._trainer, len(roles.actors), self._timer, rank_stats)
        else:
            assert isinstance(world, MpiGroup)
            server = roles.learner_of(rank)
            actor = self._actor(RemoteInference(world, server, self._job.model.architecture), 2)
            act_for(world, server, actor, self._timer, lambda: self._rank_stats("actor"))

    def _learn(self, learners: Group) -> None:
        job, world, roles, timer = self._job, self._world, self._roles, self._timer
        device = device_of(roles, world.rank)
        if device.type == "cuda":
            torch.cuda.set_device(device)  # else pinning memory would also open GPU 0
        flat = FlatModel(_model_on(job, device))
        flat.model.noise_shape.requires_grad_(job.agent.learn_noise_shape)
        inference = LocalInference(flat.model, lambda: flat.version)
        own_actors = roles.actors[world.rank]
        actors: Actors
        if own_actors == [world.rank]:
            role, actors = "actor and learner", self._actor(inference, parts=1)
        else:
            role, actors = "inference server and learner", self._server(inference)

        counts = self._envs.values()
        own_samples = len(own_actors) * max(n * math.ceil(self._share / n) for n in counts)
        link: Link
        if roles.is_async:
            assert isinstance(world, MpiGroup)
            link, samples_per_epoch = asynchronous.AsyncLink(flat, timer, world), own_samples
        else:
            trainer = self._trainer
            server = trainer.server if trainer else _parameter_server(job, device)
            link = SyncLink(flat, timer, learners, server, trainer)
            samples_per_epoch = job.agent.batch_size
        minibatches = max(round(samples_per_epoch / job.agent.minibatch_size), 1)
        # At worst every step ends a segment, and so takes a second row.
        capacity = max(job.agent.memory_size // len(roles.actors), 2 * own_samples)
        kind, layout = (
            ALGORITHMS[job.agent.algorithm],
            RowLayout(job.spec, inference.recurrent_size),
        )
        memory = PlaybackMemory(layout, capacity, device)
        algorithm = kind(flat.model, job.spec, job.agent, self._rng, minibatches, memory)
        Learner(link, actors, memory, algorithm, timer, lambda: self._rank_stats(role)).run()

    def _actor(self, inference: Inference, parts: int) -> Actor:
        job, roles, rank = self._job, self._roles, self._world.rank
        testers = roles.actors[roles.learner_of(rank)] if roles.is_async else roles.acting_ranks
        place = testers.index(rank)
        batches = {
            name: Batches([n for n in _split(envs, parts) if n], math.ceil(self._share / envs))
            for name, envs in self._envs.items()
        }
        episodes = {Order.TEST: job.run.test_episodes, Order.PROBE: _PROBE_EPISODES}
        workload = Workload(
            batches,
            {order: _split(count, len(testers))[place] for order, count in episodes.items()},
            test_seed=(job.seed, place),
            measures_gap=any(each.is_vectorized and each.is_pretraining for each in job.phases),
        )
        tested = Planner(inference, job.model.architecture) if job.plans else None
        return Actor(job.make_env, inference, workload, self._rng, self._timer, tested)

    def _server(self, inference: LocalInference) -> InferenceServer:
        world, run = self._world, self._job.run
        assert isinstance(world, MpiGroup)
        actors, half = self._roles.actors[world.rank], math.ceil(max(self._envs.values()) / 2)
        return InferenceServer(
            world,
            actors,
            inference,
            self._timer,
            full_rows=run.inference_batch or half * len(actors),
            deadline=run.inference_deadline_us / 1e6,
        )

    def _restore_generator(self, iteration: int, states: Mapping[str, Any]) -> np.random.Generator:
        rng = np.random.default_rng((self._job.seed, self._world.rank, iteration, 1))
        if state := states.get(str(self._world.rank)):
            rng.bit_generator.state = state
        return rng

    def _rank_stats(self, role: str) -> Stats:
        return Stats(
            seconds={role: self._timer.take()},
            memory_mb=self._process.memory_info().rss / 2**20,
            signals=signals.take(),
            random_states={str(self._world.rank): self._rng.bit_generator.state},
        )


def _split(total: int, parts: int) -> list[int]:
    return [total // parts + (index < total % parts) for index in range(parts)]
