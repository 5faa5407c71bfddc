"""Batched inference for actors on other ranks. Each network has a batch of its own.

A request is float32: the network's number, then its rows, each ending with any recurrent state. A
reply is the weights' version (an int64 in two slots), the deviations, then its rows likewise. Its
tag tells the network, since the answers of two networks may overtake one another.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import torch

from env.spec import Array, log
from learning.actor import Actor
from learning.distributed.transport import MpiGroup, Tag, wait_until
from learning.inference import WITH_ACTIONS, Inference, ModelName, Reply, row_widths
from learning.local_inference import LocalInference
from learning.memory import Segments
from learning.messages import Command, Order, Stats
from learning.networks.architecture import Architecture
from learning.score import Score
from learning.timing import PhaseTimer

_MODELS: tuple[ModelName, ...] = get_args(ModelName)
_WARNING_SECONDS = 10.0
_UNDERUSED = 0.25  # share of the serving time in which the device works


class RemoteInference(Inference):
    """An actor's end of the server."""

    def __init__(self, world: MpiGroup, server: int, architecture: Architecture) -> None:
        self._world, self._server, self._shape = world, server, architecture
        self.recurrent_size = architecture.recurrent_size

    def infer(self, model: ModelName, observations: Array, hidden: Array | None = None) -> Reply:
        return self.submit(model, observations, hidden)()

    def submit(
        self, model: ModelName, observations: Array, hidden: Array | None = None
    ) -> Callable[[], Reply]:
        world, number = self._world, _MODELS.index(model)
        outputs = row_widths(self._shape, model)[1]
        head = 2 + (self._shape.action_size if model in WITH_ACTIONS else 1)
        inputs = self._inputs(observations, hidden).astype(np.float32)
        request = np.append(np.float32(number), inputs)
        answer = np.empty(head + len(inputs) * (outputs + self.recurrent_size), np.float32)
        receiving = world.irecv(answer, self._server, Tag.INFERRED + number)
        sending = world.isend(request, self._server, Tag.INFER)

        def collect() -> Reply:
            world.wait(sending)
            world.wait(receiving)
            version, deviations, rows = np.split(answer, [2, head])
            means, states = np.hsplit(rows.reshape(len(inputs), -1), [outputs])
            return Reply(means, deviations, int(version.view(np.int64)[0]), states)

        return collect


def act_for(
    world: MpiGroup, server: int, actor: Actor, timer: PhaseTimer, rank_stats: Callable[[], Stats]
) -> None:
    """The whole life of an actor rank."""
    while True:
        with timer("wait"):
            command: Command | None = world.receive(server)
        if command is None:
            actor.close()
            return
        work = actor.collect if command.order is Order.ITERATE else actor.test
        result, stats = work(command)
        with timer("wait"):
            world.send((result, stats + rank_stats()), server)


@dataclass(frozen=True)
class _Request:
    actor: int
    rows: slice
    arrived: float


class _Batch:
    """The requests that wait for one network."""

    def __init__(self, width: int, is_pinned: bool) -> None:
        self.waiting: list[_Request] = []
        self._rows, self._is_pinned = np.empty((0, width), np.float32), is_pinned

    @property
    def rows(self) -> Array:
        return self._rows[: self.waiting[-1].rows.stop if self.waiting else 0]

    def add(self, actor: int, numbers: Array, arrived: float) -> None:
        kept, width = self.rows, self._rows.shape[1]
        place = slice(len(kept), len(kept) + len(numbers) // width)
        if place.stop > len(self._rows):
            self._rows = torch.empty((2 * place.stop, width), pin_memory=self._is_pinned).numpy()
            self._rows[: len(kept)] = kept
        self._rows[place] = numbers.reshape(-1, width)
        self.waiting.append(_Request(actor, place, arrived))


class InferenceServer:
    """A learner's `Actors`: sets its actor ranks to work, and answers them until they deliver.

    The learner changes all the networks' weights at once and from the same thread, so never within
    a batch.
    """

    def __init__(
        self,
        world: MpiGroup,
        actors: Sequence[int],
        inference: LocalInference,
        timer: PhaseTimer,
        full_rows: int,
        deadline: float,
    ) -> None:
        self._world, self._actors, self._inference, self._timer = world, actors, inference, timer
        self._full_rows, self._deadline = full_rows, deadline
        self._on_gpu, shape = inference.model.noise.is_cuda, inference.model.architecture
        self._batches = {
            model: _Batch(row_widths(shape, model)[0] + shape.recurrent_size, self._on_gpu)
            for model in _MODELS
        }
        self._replies: list[tuple[Any, Array]] = []  # still being sent
        self._sums: dict[str, float] = defaultdict(float)
        self._warned_at = time.perf_counter()

    def collect(self, command: Command) -> tuple[list[Segments], Stats]:
        results, stats = self._serve(command)
        self._warn_if_underused()
        return [segments for result in results for segments in result], stats

    def test(self, command: Command) -> tuple[Score, Stats]:
        results, stats = self._serve(command)
        return sum(results, Score()), stats

    def close(self) -> None:
        for actor in self._actors:
            self._world.send(None, actor)

    def _serve(self, command: Command) -> tuple[list[Any], Stats]:
        world, started = self._world, time.perf_counter()
        self._sums.clear()
        for actor in self._actors:
            world.send(command, actor)
        delivered: dict[int, tuple[Any, Stats]] = {}
        while len(delivered) < len(self._actors):
            with self._timer("wait"):
                message = wait_until(lambda: world.poll() or self._due(len(delivered)) or None)
            if isinstance(message, tuple):
                actor, tag, size = message
                if tag is Tag.INFER:
                    self._accept(actor, size // 4)
                else:
                    with self._timer("batch"):
                        delivered[actor] = world.receive(actor)
            for model in self._due(len(delivered)):
                self._run_batch(model)
        while self._replies:
            world.wait(self._replies.pop()[0])
        results, stats = zip(*(delivered[actor] for actor in self._actors), strict=True)
        self._sums["serving"] = time.perf_counter() - started
        served = Stats({f"inference_{name}": total for name, total in self._sums.items()})
        return list(results), sum(stats, served)

    def _due(self, finished_actors: int) -> list[ModelName]:
        """Each batch that is full or past its deadline; all, once every live actor waits."""
        batches = {model: batch for model, batch in self._batches.items() if batch.waiting}
        actors = {request.actor for batch in batches.values() for request in batch.waiting}
        return [
            model
            for model, batch in batches.items()
            if len(actors) >= len(self._actors) - finished_actors
            or len(batch.rows) >= self._full_rows
            or time.perf_counter() - batch.waiting[0].arrived >= self._deadline
        ]

    def _accept(self, actor: int, size: int) -> None:
        arrived, request = time.perf_counter(), np.empty(size, np.float32)
        with self._timer("wait"):
            self._world.wait(self._world.irecv(request, actor, Tag.INFER))
        self._batches[_MODELS[int(request[0])]].add(actor, request[1:], arrived)

    def _run_batch(self, model: ModelName) -> None:
        batch, tag = self._batches[model], Tag.INFERRED + _MODELS.index(model)
        with self._timer("infer"):
            started = time.perf_counter()
            reply = self._inference.answer(model, batch.rows)
            finished = time.perf_counter()
            version = np.array([reply.version], np.int64).view(np.float32)
            self._replies = [each for each in self._replies if not each[0].Test()]
            outputs = np.hstack([reply.means, reply.hidden])
            for request in batch.waiting:
                answer = np.hstack([version, reply.deviations, outputs[request.rows].ravel()])
                self._replies.append((self._world.isend(answer, request.actor, tag), answer))
                self._sums["latency"] += finished - request.arrived
            self._sums["requests"] += len(batch.waiting)
            fill = min(len(batch.rows) / self._full_rows, 1.0)
            for name, amount in ("batches", 1), ("fill", fill), ("busy", finished - started):
                self._sums[name] += amount
                self._sums[f"{name}_{model}"] += amount
            batch.waiting.clear()

    def _warn_if_underused(self) -> None:
        use, now = self._sums["busy"] / self._sums["serving"], time.perf_counter()
        if use < _UNDERUSED and now - self._warned_at >= _WARNING_SECONDS:
            self._warned_at = now
            remedy = "" if self._on_gpu else ", or use --inference local, which is faster on a CPU"
            log.warning(
                "the inference server's device worked %.0f%% of the time; give it more actors "
                "with --num_workers%s",
                100 * use,
                remedy,
            )
