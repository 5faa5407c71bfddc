"""Batched inference for actors on other ranks.

A request is float32: the model's number, then a row per observation, which ends with its recurrent
state. A reply is the weights' version (an int64 in two slots), the deviations, then a row per
observation: its means and its next state.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import torch

from env.spec import Array, log
from learning.actor import Actor
from learning.distributed.transport import MpiGroup, Tag, wait_until
from learning.inference import Inference, LocalInference, ModelName, Reply
from learning.memory import Segments
from learning.messages import Directive, Order, Tally
from learning.networks.model import Architecture
from learning.score import Score
from learning.timing import PhaseTimer

_MODELS: tuple[ModelName, ...] = get_args(ModelName)
_WARNING_SECONDS = 10.0
_UNDERUSED = 0.25  # share of the serving time in which the device works


class RemoteInference(Inference):
    """An actor's end of the server."""

    def __init__(self, world: MpiGroup, server: int, architecture: Architecture) -> None:
        self._world, self._server, self._actions = world, server, architecture.action_size
        self.recurrent_size = architecture.recurrent_size

    def infer(self, model: ModelName, observations: Array, hidden: Array | None = None) -> Reply:
        return self.submit(model, observations, hidden)()

    def submit(
        self, model: ModelName, observations: Array, hidden: Array | None = None
    ) -> Callable[[], Reply]:
        world, outputs = self._world, self._actions if model == "policy" else 1
        inputs = self._inputs(observations, hidden).astype(np.float32)
        request = np.append(np.float32(_MODELS.index(model)), inputs)
        answer = np.empty(2 + outputs + len(inputs) * (outputs + self.recurrent_size), np.float32)
        receiving = world.irecv(answer, self._server, Tag.INFERRED)
        sending = world.isend(request, self._server, Tag.INFER)

        def collect() -> Reply:
            world.wait(sending)
            world.wait(receiving)
            version, deviations, rows = np.split(answer, [2, 2 + outputs])
            means, states = np.hsplit(rows.reshape(len(inputs), -1), [outputs])
            return Reply(means, deviations, int(version.view(np.int64)[0]), states)

        return collect


def act_for(
    world: MpiGroup, server: int, actor: Actor, timer: PhaseTimer, vitals: Callable[[], Tally]
) -> None:
    """The whole life of an actor rank."""
    while True:
        with timer("wait"):
            directive: Directive | None = world.receive(server)
        if directive is None:
            actor.close()
            return
        work = actor.collect if directive.order is Order.ITERATE else actor.test
        result, tally = work(directive)
        with timer("wait"):
            world.send((result, tally + vitals()), server)


@dataclass(frozen=True)
class _Request:
    actor: int
    rows: slice
    arrived: float


class InferenceServer:
    """A learner's `Actors`: sets its actor ranks to work, and answers them until they deliver.

    The learner changes the weights from the same thread, so never within a batch.
    """

    def __init__(
        self,
        world: MpiGroup,
        actors: Sequence[int],
        inference: LocalInference,
        timer: PhaseTimer,
        full_rows: int,
        largest_request: int,
        deadline: float,
    ) -> None:
        self._world, self._actors, self._inference, self._timer = world, actors, inference, timer
        self._full_rows, self._deadline = full_rows, deadline
        self._width = inference.model.architecture.observation_size + inference.recurrent_size
        self._on_gpu = inference.model.noise.is_cuda
        rows = full_rows + largest_request  # the last request may overfill it
        self._batch = torch.empty((rows, self._width), pin_memory=self._on_gpu).numpy()
        self._inbox = np.empty(1 + largest_request * self._width, np.float32)
        self._model: ModelName = "policy"
        self._waiting: list[_Request] = []
        self._replies: list[tuple[Any, Array]] = []  # still being sent
        self._sums = dict.fromkeys(("batches", "fill", "requests", "latency", "busy"), 0.0)
        self._warned_at = time.perf_counter()

    def collect(self, directive: Directive) -> tuple[list[Segments], Tally]:
        self._sums = dict.fromkeys(self._sums, 0.0)
        started = time.perf_counter()
        results, tally = self._serve(directive)
        self._sums["serving"] = time.perf_counter() - started
        self._warn_if_underused()
        served = Tally({f"inference_{name}": total for name, total in self._sums.items()})
        return [segments for result in results for segments in result], tally + served

    def test(self, directive: Directive) -> tuple[Score, Tally]:
        results, tally = self._serve(directive)
        return sum(results, Score()), tally

    def close(self) -> None:
        for actor in self._actors:
            self._world.send(None, actor)

    def _serve(self, directive: Directive) -> tuple[list[Any], Tally]:
        world = self._world
        for actor in self._actors:
            world.send(directive, actor)
        delivered: dict[int, tuple[Any, Tally]] = {}
        while len(delivered) < len(self._actors):
            with self._timer("wait"):
                message = wait_until(lambda: world.poll() or self._is_due(len(delivered)) or None)
            if isinstance(message, tuple):
                actor, tag, size = message
                if tag is Tag.INFER:
                    self._accept(actor, size // 4)
                else:
                    with self._timer("batch"):
                        delivered[actor] = world.receive(actor)
            if self._is_due(len(delivered)):
                self._run_batch()
        while self._replies:
            world.wait(self._replies.pop()[0])
        results, tallies = zip(*(delivered[actor] for actor in self._actors), strict=True)
        return list(results), sum(tallies, Tally())

    def _is_due(self, finished_actors: int) -> bool:
        """Whether the batch is full, every live actor waits, or the deadline has passed."""
        waiting = self._waiting
        return bool(waiting) and (
            waiting[-1].rows.stop >= self._full_rows
            or len({request.actor for request in waiting}) >= len(self._actors) - finished_actors
            or time.perf_counter() - waiting[0].arrived >= self._deadline
        )

    def _accept(self, actor: int, size: int) -> None:
        arrived, request = time.perf_counter(), self._inbox[:size]
        with self._timer("wait"):
            self._world.wait(self._world.irecv(request, actor, Tag.INFER))
        model, observations = _MODELS[int(request[0])], request[1:].reshape(-1, self._width)
        if model != self._model and self._waiting:
            self._run_batch()
        self._model = model
        start = self._waiting[-1].rows.stop if self._waiting else 0
        rows = slice(start, start + len(observations))
        self._batch[rows] = observations
        self._waiting.append(_Request(actor, rows, arrived))

    def _run_batch(self) -> None:
        with self._timer("infer"):
            started, rows = time.perf_counter(), self._waiting[-1].rows.stop
            reply = self._inference.answer(self._model, self._batch[:rows])
            finished = time.perf_counter()
            version = np.array([reply.version], np.int64).view(np.float32)
            self._replies = [each for each in self._replies if not each[0].Test()]
            outputs = np.hstack([reply.means, reply.hidden])
            for request in self._waiting:
                answer = np.hstack([version, reply.deviations, outputs[request.rows].ravel()])
                sending = self._world.isend(answer, request.actor, Tag.INFERRED)
                self._replies.append((sending, answer))
                self._sums["latency"] += finished - request.arrived
            self._sums["requests"] += len(self._waiting)
            self._sums["batches"] += 1
            self._sums["fill"] += min(rows / self._full_rows, 1.0)
            self._sums["busy"] += finished - started
            self._waiting.clear()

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
