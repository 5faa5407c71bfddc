"""A run's pace: how far its schedules are, when it is scored, its phase, and when it is done.

A *test* is the score on the judge, and a run ends on a tested policy. Where training runs on a far
faster engine, a *probe* is a short score there, which steers the run between its few tests.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

from learning.phases import Phase, When
from learning.score import Score
from learning.settings import AgentSettings, RunSettings

_MIN_ITERATIONS_BETWEEN_SCORES = 10
_PROBE_COST = 0.75  # of a probe's step, in training samples

# Without a budget, the schedules span `search_samples` until the skill is found. What is left
# of them then takes the agent's `refining` times as long as the search did, and at least
# `_MIN_REFINING` or a sixth of `search_samples`, whichever is less.
_MIN_REFINING = 1_000_000
_FOUND_SURVIVAL, _FOUND_RETURN = 0.8, 0.6  # where nothing is a fall, the return must tell
_HELD_SURVIVAL, _STURDY_SURVIVAL = 0.95, 0.99
# A sturdy skill is done once its weights are averaged: more steps only bring their noise back.
# Any other goes on until the last share of the run has gained less than `_MIN_GAIN`: the longer
# window, unless it holds, or has had a phase for its falls.
_SHORT_WINDOW, _LONG_WINDOW, _MIN_GAIN = 0.15, 0.25, 0.005
_HARDENED = 0.9  # share of the schedules of a phase for a skill that holds, after which it counts

# A sim-to-sim gap: the test is this far under the same episodes on the engine that trains. Other
# starts would differ by more than the engines do. One fall in a small test is chance.
_REWARD_LAG, _SURVIVAL_LAG = 0.03, 0.2
_CARRY_OVER_PATIENCE = 3  # tests without a gain
# Where it lags, a budget's last part goes to the judge, whose samples take far longer.
_PRETRAIN_SHARE_OF_SAMPLES, _PRETRAIN_SHARE_OF_TIME = 0.98, 0.7


class EvalRecord(NamedTuple):
    samples: float
    normalized_return: float
    survival_rate: float
    step_reward: float


@dataclass
class ScheduleState:
    """Plain types, for a checkpoint."""

    progress: float = 0.0  # of a run without a budget
    span: float | None = None  # the samples that all of it would take, once the skill is found
    entered: list[str] = field(default_factory=list)  # the phases after the first, in their order
    required: list[str] = field(default_factory=list)  # those that ever were
    next_probe: int = 0  # in samples
    next_test: int = 0
    wants_test: bool = False  # a probe has asked for one
    lags: bool = False  # the judge did, at its last test beside a probe
    probes: list[list[float]] = field(default_factory=list)  # each an `EvalRecord`
    tests: list[list[float]] = field(default_factory=list)  # likewise, since the probes ended


class Schedule:
    """Decides from samples and scores alone, never the clock, unless the budget is in minutes."""

    def __init__(self, agent: AgentSettings, run: RunSettings, phases: Sequence[Phase]) -> None:
        self._agent, self._run, self.phases = agent, run, phases
        self.has_budget = bool(run.max_samples or run.max_minutes)
        self.restore({})

    def restore(self, stored: Mapping[str, Any]) -> None:
        self.state = state = ScheduleState(**stored)
        state.required = [p.name for p in self.phases if p.is_required or p.name in state.required]

    def progress(self, samples: float, seconds: float, test_seconds: float) -> float:
        """From 0 to 1: the share of the budget spent, with time kept back for the last test."""
        run, shares = self._run, [0.0 if self.has_budget else self.state.progress]
        if run.max_samples:
            shares.append(samples / run.max_samples)
        if run.max_minutes:
            budget = 60 * run.max_minutes
            shares.append(seconds / max(budget - test_seconds, budget / 2))
        return min(max(shares), 1.0)

    def share_done(self, samples: float, progress: float) -> float:
        """Of the whole run, as far as that can be foreseen. NaN until the skill is found."""
        if self.has_budget:
            return progress
        following = self._next("holds")
        left = (1 - progress) * (self.state.span or math.nan) + (
            following.samples if following else 0
        )
        return samples / (samples + left)

    def advance(self, samples: float) -> bool:
        """Whether that ends the schedules of a run without a budget. It is then scored at once."""
        state, before = self.state, self.state.progress
        state.progress = min(before + samples / (state.span or self._run.search_samples), 1.0)
        if self.has_budget or not before < state.progress == 1:
            return False
        state.next_probe = state.next_test = 0
        return True

    def phase(self, progress: float, is_untrained: bool = False) -> Phase:
        if is_untrained and self.phases[0].when == "untrained":
            return self.phases[0]
        share, lags = self._run.pretrain_share, self.has_budget and self.state.lags
        if share is None and lags:
            share = _PRETRAIN_SHARE_OF_TIME if self._run.max_minutes else _PRETRAIN_SHARE_OF_SAMPLES
        is_late = share is not None and progress >= share
        return (self._next("lags") if is_late else None) or self._entered()[-1]

    def exploration_progress(self, progress: float) -> float:
        return progress * min(phase.exploration for phase in self._entered())

    def is_hardened(self, progress: float) -> bool:
        return self._has_entered("holds") and progress >= _HARDENED

    def is_probed(self, progress: float) -> bool:
        phase = self.phase(progress)
        return phase.is_vectorized and phase.when != "lags"

    def wants_probe(self, samples: int, progress: float) -> bool:
        state = self.state
        return self.is_probed(progress) and not state.wants_test and samples >= state.next_probe

    def wants_test(self, samples: int, progress: float) -> bool:
        state = self.state
        return state.wants_test if self.is_probed(progress) else samples >= state.next_test

    def probe_beside_test(self) -> float | None:
        """The return of the probe that asked for this test, and so was of the same weights."""
        return (
            EvalRecord(*self.state.probes[-1]).normalized_return if self.state.wants_test else None
        )

    def record_probe(self, score: Score, samples: int, progress: float) -> None:
        state = self.state
        state.next_probe = samples + self._spacing(score.steps * _PROBE_COST)
        state.probes.append(list(_record(score, samples)))
        is_just_found = self._note_if_found(score, samples)  # and so worth saving, to be watched
        following = self._next_by_probe(score, samples, progress)
        if following:  # what is there so far is worth saving too
            self._enter(following)
        state.wants_test = (
            samples >= state.next_test
            or is_just_found
            or following is not None
            or self.meets_target(score.normalized_return, score.survival_rate)
            or self._ending(state.probes) is not None
        )

    def record_test(self, score: Score, samples: int, progress: float) -> str | None:
        """The run's ending, if this test brings one."""
        state, phase, record = self.state, self.phase(progress), _record(score, samples)
        is_probed, was_wanted, state.wants_test = self.is_probed(progress), state.wants_test, False
        steps = score.steps + score.steps_lost * is_probed  # the next may well play them all
        state.next_test = samples + self._spacing(phase.test_cost * steps)
        if self.meets_target(record.normalized_return, record.survival_rate):
            return "target"
        if is_probed:
            if not was_wanted:  # the last of a budget, with no probe beside it
                return None
            last, ending = self._next("lags"), self._ending(state.probes)
            state.lags = last is not None and self._lags(score)
            if ending == "converged" and (following := self._next("holds")):
                self._enter(following)
                return None
            if not (ending and last and state.lags):
                return ending
            self._enter(last)
            state.next_test = samples + self._spacing(steps)
        state.tests.append(list(record))
        if not self._has_entered("lags"):
            self._note_if_found(score, samples)
            return self._ending(state.tests)
        if not self._lags(score):
            return self._ending(state.probes)
        returns = [EvalRecord(*each).normalized_return for each in state.tests]
        is_stuck = len(returns) - 1 - returns.index(max(returns)) >= _CARRY_OVER_PATIENCE
        return "stalled" if is_stuck else None

    def meets_target(self, normalized_return: float, survival_rate: float) -> bool:
        run = self._run
        return (
            run.target_return is not None
            and normalized_return >= run.target_return
            and survival_rate >= run.target_survival
        )

    def _spacing(self, cost: float) -> int:
        least = _MIN_ITERATIONS_BETWEEN_SCORES * self._agent.batch_size
        return max(int(cost / self._run.test_share), least)

    def _note_if_found(self, score: Score, samples: int) -> bool:
        state = self.state
        if self.has_budget or state.span or not _is_found(score):
            return False
        left, search = max(1 - state.progress, 1e-9), self._run.search_samples
        rest = max(self._agent.refining * samples, min(_MIN_REFINING, search / 6))
        state.span = min(rest / left, search)
        return True

    def _entered(self) -> list[Phase]:
        first = next(phase for phase in self.phases if phase.when == "start")
        return [first, *(phase for phase in self.phases if phase.name in self.state.entered)]

    def _has_entered(self, when: When) -> bool:
        return any(phase.when == when for phase in self._entered())

    def _next(self, when: When) -> Phase | None:
        """The first such that is listed after the present one."""
        later = self.phases[self.phases.index(self._entered()[-1]) + 1 :]
        return next((phase for phase in later if phase.when == when), None)

    def _enter(self, phase: Phase) -> None:
        self.state.entered.append(phase.name)
        if phase.samples and not self.has_budget:
            self.state.progress, self.state.span = 0.0, phase.samples

    def _next_by_probe(self, score: Score, samples: int, progress: float) -> Phase | None:
        """A phase for a skill that holds costs tracking and time, so under a budget it needs the
        room of a run with none, unless it is required."""
        state, run, holds = self.state, self._run, _survival(self.state.probes) >= _HELD_SURVIVAL
        if not self.has_budget:
            return self._next("falls") if state.span and state.progress >= 1 and not holds else None
        phase = self._next("holds") if holds and _is_found(score) else None
        has_room = samples * (1 - progress) >= run.search_samples * progress
        is_wanted = phase and phase.name in state.required
        return phase if is_wanted or (has_room and run.target_return is None) else None

    def _lags(self, test: Score) -> bool:
        """A shaky skill falls more in a test just because that is longer, so under a budget, where
        the judge's samples take the place of many others, it must hold first."""
        same, least = test.pretraining, _HELD_SURVIVAL if self.has_budget else _FOUND_SURVIVAL
        if not (same and same.episodes) or EvalRecord(*self.state.probes[-1]).survival_rate < least:
            return False
        return (
            test.step_reward < same.step_reward - _REWARD_LAG
            or test.survival_rate < same.survival_rate - _SURVIVAL_LAG
        )

    def _ending(self, history: list[list[float]]) -> str | None:
        """Whether a run without a budget is done, and with its skill or without."""
        if self.has_budget or self.state.progress < 1:
            return None
        records, survival = [EvalRecord(*each) for each in history], _survival(history)
        has_target, is_found = self._run.target_return is not None, self.state.span is not None
        is_sturdy = is_found and records[-1].survival_rate >= _STURDY_SURVIVAL
        if is_sturdy and self._agent.averaged_share and not has_target:
            return "converged"
        holds = is_found and survival >= _HELD_SURVIVAL
        is_content = (holds or self._has_entered("falls")) and not has_target
        since = records[-1].samples * (1 - (_SHORT_WINDOW if is_content else _LONG_WINDOW))
        before = max((m.normalized_return for m in records if m.samples <= since), default=-1.0)
        latest = max(m.normalized_return for m in records if m.samples > since)
        if latest >= before + _MIN_GAIN and not self._has_entered("holds"):
            return None
        return "converged" if holds and not has_target else "stalled"


def _is_found(score: Score) -> bool:
    return score.survival_rate >= _FOUND_SURVIVAL and score.normalized_return >= _FOUND_RETURN


def _survival(history: list[list[float]]) -> float:
    return fmean(EvalRecord(*each).survival_rate for each in history[-2:])


def _record(score: Score, samples: int) -> EvalRecord:
    return EvalRecord(samples, score.normalized_return, score.survival_rate, score.step_reward)
