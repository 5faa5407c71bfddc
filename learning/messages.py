"""What the trainer tells learners and actors, and what they report back."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import Any

from learning.agent import Exploration
from learning.normalizer import Moments
from learning.phases import FIRST_PHASE, Phase
from learning.score import Score, add_by_key


class Stage(IntEnum):
    INIT = 0  # fills the memory and fits offset-scale
    PRETRAIN = 1  # fits the critic before the policy moves
    TRAIN = 2


class Order(Enum):
    ITERATE = "iterate"
    TEST = "test"
    PROBE = "probe"
    STOP = "stop"


@dataclass(frozen=True)
class Command:
    order: Order
    stage: Stage
    exploration: Exploration
    samples: int = 0  # of the whole run so far
    progress: float = 0.0  # of the schedules, from 0 to 1
    phase: Phase = FIRST_PHASE  # in whose environment to act
    wants_moments: bool = False


@dataclass(frozen=True)
class Stats:
    """What some ranks did since they last reported. Stats add up."""

    sums: dict[str, float] = field(default_factory=dict)  # counts and totals, by name
    metric_sums: dict[str, float] = field(default_factory=dict)  # the environment's, over steps
    seconds: dict[str, dict[str, float]] = field(default_factory=dict)  # by role, then phase
    memory_mb: float = 0.0  # the largest of any rank
    signals: frozenset[str] = frozenset()
    random_states: dict[str, Any] = field(default_factory=dict)  # by owner

    def __getitem__(self, name: str) -> float:
        return self.sums.get(name, 0.0)

    def __add__(self, other: Stats) -> Stats:
        return Stats(
            add_by_key(self.sums, other.sums),
            add_by_key(self.metric_sums, other.metric_sums),
            {
                role: add_by_key(self.seconds.get(role, {}), other.seconds.get(role, {}))
                for role in self.seconds | other.seconds
            },
            max(self.memory_mb, other.memory_mb),
            self.signals | other.signals,
            self.random_states | other.random_states,
        )


@dataclass(frozen=True)
class Report:
    """A learner's answer to one command."""

    command: Command
    stats: Stats
    metrics: dict[str, float] = field(default_factory=dict)  # the algorithm's
    moments: Moments | None = None
    score: Score | None = None
    tested_weights: dict[str, Any] | None = None  # a state dict, from a test or a probe
