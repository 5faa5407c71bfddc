"""Learners that step together, through collectives. The first of them hosts the trainer."""

from __future__ import annotations

import numpy as np

from env.spec import Array
from learning.distributed.transport import Group
from learning.flat import FlatModel
from learning.learner import Link
from learning.messages import Directive, Report
from learning.timing import PhaseTimer
from learning.trainer import Trainer


class SyncLink(Link):
    """Gradients are summed, so the update is that of one learner with all the data."""

    def __init__(
        self, flat: FlatModel, timer: PhaseTimer, learners: Group, trainer: Trainer | None
    ) -> None:
        super().__init__(flat, timer)
        self._learners, self._trainer = learners, trainer
        self.is_spokesman = trainer is not None

    def register(self) -> Directive:
        ranks = self._learners.gather(self._learners.rank)
        if self._trainer and ranks:
            for rank in ranks:
                self._trainer.register(rank)
        return self._next_directive()

    def report(self, report: Report) -> Directive:
        with self._timer("wait"):
            reports = self._learners.gather(report)
        if self._trainer and reports:
            self._trainer.receive(reports)
        return self._next_directive()

    def unregister(self) -> None:
        ranks = self._learners.gather(self._learners.rank)
        if self._trainer and ranks:
            for rank in ranks:
                self._trainer.unregister(rank)

    def push(self) -> None:
        gradient = self.flat.gradient
        if self._learners.size > 1:
            with self._timer("wait"):
                self._learners.sum_on_first(gradient.download())
            gradient.upload()
        if self._trainer:
            self._trainer.server.push(0, gradient.values)
        self._pull()

    def total(self, values: Array) -> Array:
        summed = np.array(values, np.float64, order="C")
        if self._learners.size > 1:
            with self._timer("wait"):
                self._learners.sum_on_first(summed)
                self._learners.copy_from_first(summed)
        return summed

    def _next_directive(self) -> Directive:
        directive = self._trainer.direct() if self._trainer else None
        with self._timer("wait"):
            directive = self._learners.broadcast(directive)
        assert directive is not None
        self._pull()
        return directive

    def _pull(self) -> None:
        weights = self.flat.weights
        if self._trainer:
            weights.values.copy_(self._trainer.server.pull(0).values)
        if self._learners.size > 1:
            with self._timer("wait"):
                self._learners.copy_from_first(weights.download())
            weights.upload()
