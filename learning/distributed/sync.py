"""Learners that step together, through collectives. The first of them hosts the trainer."""

from typing import Any, TypeVar

import numpy as np
from torch import Tensor

from learning.distributed.transport import Group
from learning.learner import Link
from learning.messages import Command, Report
from learning.networks.device import download, upload
from learning.networks.flat import FlatModel
from learning.param_server import OptimizerStates, ParameterServer
from learning.timing import PhaseTimer
from learning.trainer import Trainer

Message = TypeVar("Message")
_SEND_STATES = "send states"


class SyncLink(Link):
    """Gradients are summed, so the update is that of one learner with all the data.

    Each learner hosts a shard of the parameter server, so the optimizers' work is shared too.
    """

    def __init__(
        self,
        flat: FlatModel,
        timer: PhaseTimer,
        learners: Group,
        server: ParameterServer,  # the trainer's, or a copy of it
        trainer: Trainer | None,
    ) -> None:
        super().__init__(flat, timer)
        self._learners, self._server, self._trainer = learners, server, trainer
        self.is_root = trainer is not None
        if learners.size > 1:
            server.load_states(learners.broadcast(server.own_states()))
        self._bounds = server.keep_shard(learners.rank, learners.size)

    def register(self) -> Command:
        self._server.register(self._learners.rank)
        ranks = self._learners.gather(self._learners.rank)
        if self._trainer and ranks:
            self._server.other_shards = self._ask_for_states
            for rank in ranks:
                self._trainer.register(rank)
        return self._next_command()

    def report(self, report: Report) -> Command:
        with self._timer("wait"):
            reports = self._learners.gather(report)
        if self._trainer and reports:
            self._trainer.receive(reports)
        return self._next_command()

    def unregister(self) -> None:
        ranks = self._learners.gather(self._learners.rank)
        if self._trainer and ranks:
            for rank in ranks:
                self._trainer.unregister(rank)
        self._broadcast(None)  # the last save needs every shard

    def push(self) -> None:
        learners, gradient, weights = self._learners, self.flat.gradient, self._server.weights
        if learners.size > 1:
            with self._timer("wait"):
                learners.sum(gradient.download())
            gradient.upload()
        self._server.push(learners.rank, gradient)
        if learners.size > 1:
            with self._timer("wait"):
                learners.allgather_parts(weights.download(), self._bounds)
            weights.upload()
        self._pull()

    def total(self, values: Any) -> Any:
        is_tensor = isinstance(values, Tensor)
        if is_tensor and self._learners.size == 1:
            return values
        summed = np.array(download(values), np.float64, order="C")
        with self._timer("wait"):
            self._learners.sum(summed)
        return upload(summed, values.device, values.dtype) if is_tensor else summed

    def _next_command(self) -> Command:
        server, command = self._server, self._trainer.direct() if self._trainer else None
        with self._timer("wait"):
            command, stepsizes = self._broadcast((command, server.stepsizes()))
            if self._learners.size > 1:  # the trainer has set the noise, and maybe the offset-scale
                self._learners.broadcast_array(server.weights.download())
                server.weights.upload()
        for group, stepsize in stepsizes.items():
            server.set_stepsize(group, stepsize)
        self._pull()
        assert command is not None
        return command

    def _broadcast(self, message: Message) -> Message:
        """While the others wait for this, the first may ask for their shards, to save them."""
        while (heard := self._learners.broadcast(message)) == _SEND_STATES:
            self._learners.gather(self._server.own_states())
        return heard

    def _ask_for_states(self) -> list[OptimizerStates]:
        self._learners.broadcast(_SEND_STATES)
        return self._learners.gather(OptimizerStates()) or []

    def _pull(self) -> None:
        self.flat.weights.copy_from(self._server.pull(self._learners.rank))
