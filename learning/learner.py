"""The learner: stores its actors' experience, and turns an algorithm's losses into gradients."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from learning.actor import Actors
from learning.algorithms.base import Algorithm, Metrics
from learning.episodes import Episodes
from learning.memory import PlaybackMemory
from learning.messages import Command, Order, Report, Stage, Stats
from learning.networks.device import download
from learning.networks.flat import FlatModel
from learning.normalizer import Moments
from learning.timing import PhaseTimer


class Link(ABC):
    """A learner's connection to the trainer and the parameter server.

    Each call that gives a command, and `push`, also leaves the newest weights in `flat`.
    """

    is_root = True  # of the learners that step together, the one that sends what all share

    def __init__(self, flat: FlatModel, timer: PhaseTimer) -> None:
        self.flat, self._timer = flat, timer

    @abstractmethod
    def register(self) -> Command: ...

    @abstractmethod
    def report(self, report: Report) -> Command: ...

    @abstractmethod
    def unregister(self) -> None: ...

    @abstractmethod
    def push(self) -> None:
        """Send `flat.gradient`."""

    def total(self, values: Any) -> Any:
        return values

    def __call__(self, losses: dict[str, Tensor], samples: int) -> None:
        """An algorithm's `Optimize`."""
        flat = self.flat
        flat.gradient.values.zero_()
        torch.autograd.backward(list(dict.fromkeys(losses.values())))  # groups may share a loss
        flat.sample_counts[:] = [samples * (group in losses) for group in flat.group_gradients]
        self.push()


class Learner:
    def __init__(
        self,
        link: Link,
        actors: Actors,
        memory: PlaybackMemory,
        algorithm: Algorithm,
        timer: PhaseTimer,
        rank_stats: Callable[[], Stats],
    ) -> None:
        self._link, self._actors, self._memory = link, actors, memory
        self._algorithm, self._timer, self._rank_stats = algorithm, timer, rank_stats

    def run(self) -> None:
        """Register, follow commands until one says to stop, and unregister."""
        command = self._link.register()
        while command.order is not Order.STOP:
            follow = self._iterate if command.order is Order.ITERATE else self._test
            command = self._link.report(follow(command))
        self._link.unregister()
        self._actors.close()

    def _iterate(self, command: Command) -> Report:
        version, refused_before = self._link.flat.version, self._memory.refused
        batches, stats = self._actors.collect(command)
        with self._timer("batch"):
            stored = sum(self._memory.add(segments) for segments in batches)
            episodes = self._memory.episodes(version)
            moments = self._moments(episodes) if command.wants_moments else None
        metrics: Metrics = {}
        with self._timer("update"):
            if command.stage is Stage.PRETRAIN:
                metrics = self._algorithm.pretrain(episodes, self._link)
            elif command.stage is Stage.TRAIN:
                metrics = self._algorithm.update(episodes, self._link)
            figures = {name: float(each) for name, each in metrics.items()}  # waits for the device
        counts = Stats({"samples": stored, "refused": self._memory.refused - refused_before})
        return Report(command, stats + counts + self._rank_stats(), figures, moments)

    def _moments(self, episodes: Episodes) -> Moments:
        observations = episodes.observations[:, self._memory.layout.observation]
        names = self._link.flat.model.architecture.fitted_groups
        groups = [download(self._algorithm.group(episodes, name)) for name in names]
        return Moments.of(np.hstack([download(observations), *groups]))

    def _test(self, command: Command) -> Report:
        score, stats = self._actors.test(command)
        weights = None
        # By now an asynchronous server may hold newer ones.
        if self._link.is_root:
            state = self._link.flat.model.state_dict()
            weights = {name: tensor.cpu().clone() for name, tensor in state.items()}
        return Report(command, stats + self._rank_stats(), score=score, tested_weights=weights)
