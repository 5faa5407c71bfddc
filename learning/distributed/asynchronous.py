"""Learners that never wait for one another, and the loop that serves them from rank 0."""

from collections.abc import Callable
from typing import Any

from env.spec import Array
from learning.distributed.transport import MpiGroup, Tag, wait_until
from learning.learner import Link
from learning.messages import Command, Report, Stats
from learning.networks.flat import FlatModel
from learning.timing import PhaseTimer
from learning.trainer import Trainer

_SERVER = 0
_REGISTER, _UNREGISTER = "register", "unregister"


class AsyncLink(Link):
    def __init__(self, flat: FlatModel, timer: PhaseTimer, world: MpiGroup) -> None:
        super().__init__(flat, timer)
        self._world = world

    def register(self) -> Command:
        return self._ask(_REGISTER)

    def report(self, report: Report) -> Command:
        return self._ask(report)

    def unregister(self) -> None:
        self._world.send(_UNREGISTER, _SERVER)

    def push(self) -> None:
        world = self._world
        with self._timer("wait"):
            world.wait(world.isend(self.flat.gradient.download(), _SERVER, Tag.GRADIENT))
            self._pull()

    def _ask(self, message: Report | str) -> Command:
        with self._timer("wait"):
            self._world.send(message, _SERVER)
            command: Command = self._world.receive(_SERVER)
            self._pull()
        return command

    def _pull(self) -> None:
        weights = self.flat.weights
        self._world.wait(self._world.irecv(weights.host, _SERVER, Tag.WEIGHTS))
        weights.upload()


def serve(
    world: MpiGroup,
    trainer: Trainer,
    learners: int,
    timer: PhaseTimer,
    rank_stats: Callable[[], Stats],
) -> None:
    """Answer each message in turn, until all `learners` have unregistered."""
    sending: dict[int, tuple[Any, Array]] = {}  # by learner; a slow one must not hold up the loop

    inbox = trainer.server.gradient

    def send_weights(learner: int) -> None:
        if learner in sending:
            world.wait(sending[learner][0])  # done, since the learner has spoken again
        weights = trainer.server.pull(learner).download().copy()
        sending[learner] = world.isend(weights, learner, Tag.WEIGHTS), weights

    while learners:
        with timer("wait"):
            learner, tag, _ = wait_until(world.poll)
        if tag is Tag.GRADIENT:
            with timer("update"):
                world.wait(world.irecv(inbox.host, learner, tag))
                inbox.upload()
                trainer.server.push(learner, inbox)
                send_weights(learner)
            continue
        message = world.receive(learner)
        if message == _UNREGISTER:
            world.wait(sending.pop(learner)[0])
            trainer.unregister(learner)
            learners -= 1
            continue
        if message == _REGISTER:
            trainer.register(learner)
        else:
            trainer.receive([message], rank_stats())
        world.send(trainer.direct(), learner)
        send_weights(learner)
