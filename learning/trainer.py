"""The trainer: registers learners, and decides stages, schedules, tests, saves and the end."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Protocol

import torch

from env.spec import RunError, log
from learning import log_row, signals
from learning.agent import Exploration
from learning.messages import Command, Order, Report, Stage, Stats
from learning.normalizer import Moments
from learning.param_server import ParameterServer
from learning.phases import Phase
from learning.schedule import EvalRecord, Schedule
from learning.score import EpisodeSpan, Score
from learning.settings import AgentSettings, RunSettings

_MAX_EMPTY_ITERATIONS = 3
_STEPS_BACK, _STEP_BACK = 6, 0.1  # at most, after hardening; each one's share of the way


class Output(Protocol):
    """Where a run's results go."""

    def write_row(self, row: dict[str, float], progress: float) -> None: ...

    def offer_policy(self, weights: Mapping[str, Any], record: dict[str, Any]) -> None:
        """Keep these weights if no others are as good. `record` has their test's scores, their
        probe's return, or both."""

    def note_spans(self, spans: Sequence[EpisodeSpan], samples: int) -> None:
        """Those of a probe or a test."""

    def save_numbered(self, weights: Mapping[str, Any], iteration: int, samples: int) -> None: ...

    def save_checkpoint(self, state: Mapping[str, Any]) -> None: ...


@dataclass
class Counters:
    """Everything about a run's course that a checkpoint carries on from."""

    iteration: int = 0  # the number of those finished
    samples: int = 0
    seconds: float = 0.0
    stage: int = Stage.INIT.value
    pretrained_iterations: int = 0
    refused_samples: int = 0
    test_seconds: float = 0.0  # that a test takes
    tested_at: int = -1  # in samples
    least_return: float = 0.0  # of the probe that ends hardening
    steps_back: int = 0  # that are left to reach it
    test_columns: dict[str, float] = field(default_factory=dict)
    random_states: dict[str, Any] = field(default_factory=dict)


class Trainer:
    """Does no waiting and no messaging: its links hand it reports and ask it for commands."""

    def __init__(
        self,
        server: ParameterServer,
        agent: AgentSettings,
        run: RunSettings,
        output: Output,
        started: float,
        phases: Sequence[Phase],
        keeps_offset_scale: bool,
    ) -> None:
        """`started` is the `time.monotonic()` from which this part of the run counts."""
        self.server, self._agent, self._run, self._output = server, agent, run, output
        self._started, self._keeps_offset_scale = started, keeps_offset_scale
        self.counters, self.schedule = Counters(), Schedule(agent, run, phases)
        self.learners: set[int] = set()
        self.total = Stats()  # of this part of the run
        self.ending: str | None = None  # "budget", "target", "converged", "stalled" or a signal
        self._moments: Moments | None = None
        self._stats, self._reports = Stats(), list[Report]()  # of the open iteration
        self._held_row: dict[str, float] | None = None  # waits for its test
        self._is_scoring = False  # a test or a probe is under way
        self._iteration_started = self._saved_at = time.monotonic()
        self._save_requested = self._warned_of_gradients = self._ordered_last_test = False
        self._has_checkpoint = False
        self._empty_iterations = 0

    def register(self, learner: int) -> None:
        self.learners.add(learner)
        self.server.register(learner)

    def unregister(self, learner: int) -> None:
        """The others go on. When the last has left, the run is saved."""
        self.learners.remove(learner)
        self.server.unregister(learner)
        if not self.learners:
            if self._reports:
                self._close_iteration()
            self._write_row()
            self.save()

    def direct(self) -> Command:
        """What the next free learner, or all the learners that step together, are to do."""
        counters, stage = self.counters, Stage(self.counters.stage)
        if self.ending is None and self._is_budget_spent() and counters.iteration:
            self.ending = "budget"
            if self.server.take_mean():
                counters.tested_at = -1
        order = Order.STOP if self.ending else Order.ITERATE
        if scoring := self._scoring_due():
            order, self._is_scoring = scoring, True
        if order is Order.TEST:
            counters.tested_at, self._ordered_last_test = counters.samples, bool(self.ending)
        progress = self._schedule_progress()
        exploration = Exploration.scheduled(
            self._agent, self.schedule.exploration_progress(progress)
        )
        if order is Order.ITERATE:
            self.server.set_noise(exploration.noise)
        is_fitting = stage is Stage.INIT or counters.samples < self._agent.normalizer_samples
        phase = self.schedule.phase(self.progress(), stage is not Stage.TRAIN)
        return Command(order, stage, exploration, counters.samples, progress, phase, is_fitting)

    def receive(self, reports: Sequence[Report], own: Stats | None = None) -> None:
        """Take the answers to one command, and the stats of a rank that only serves."""
        stats = sum((report.stats for report in reports), own or Stats())
        self._stats += stats
        self.total += stats
        self.counters.random_states |= stats.random_states
        self._save_requested |= bool(stats.signals)
        if stopping := stats.signals & signals.STOPPING:
            self.ending = min(stopping)
        if reports[0].command.order is not Order.ITERATE:
            self._record_score(reports)
            return
        self._reports += reports
        if len(self._reports) >= len(self.learners):
            self._close_iteration()

    def progress(self) -> float:
        samples = self.counters.samples + self._stats["samples"]
        return self.schedule.progress(samples, self.seconds(), self.counters.test_seconds)

    def seconds(self) -> float:
        return time.monotonic() - self._started

    def save(self) -> None:
        if not all(torch.isfinite(each).all() for each in self.server.model.state_dict().values()):
            raise RunError(
                "the weights are no longer finite, and were not saved; lower --actor_stepsize "
                "and --critic_stepsize, then --resume true"
            )
        self.counters.seconds = self.seconds()
        moments = self._moments
        self._output.save_checkpoint({
            "counters": asdict(self.counters),
            "schedule": asdict(self.schedule.state),
            "server": self.server.state_dict(),
            "moments": moments and [moments.count, moments.sums.tolist(), moments.squares.tolist()],
            "keeps_offset_scale": self._keeps_offset_scale,
        })  # fmt: skip
        self._saved_at, self._save_requested = time.monotonic(), False
        self._has_checkpoint = True

    def restore(self, state: Mapping[str, Any]) -> None:
        self.counters = Counters(**state["counters"])
        self.schedule.restore(state["schedule"])
        self._started -= self.counters.seconds
        self.server.load_state_dict(state["server"])
        self._keeps_offset_scale = state["keeps_offset_scale"]
        if state["moments"]:
            self._moments = Moments.from_lists(*state["moments"])
        self._has_checkpoint, test = True, self.counters.test_columns
        if self.schedule.meets_target(
            test.get("Normalized_Return", math.nan), test.get("Survival_Rate", math.nan)
        ):
            log.info("The run's last test meets --target_return; raise that to train further")
            self.ending = "target"

    def _schedule_progress(self) -> float:
        by_samples = self.counters.samples / (self._agent.schedule_samples or math.inf)
        return min(max(self.progress(), by_samples), 1.0)

    def _is_budget_spent(self) -> bool:
        return self.schedule.has_budget and self.progress() >= 1

    def _scoring_due(self) -> Order | None:
        counters, schedule = self.counters, self.schedule
        if self._is_scoring or counters.tested_at == counters.samples:
            return None
        if self.ending:
            return Order.TEST if self.ending == "budget" and not self._ordered_last_test else None
        if counters.stage != Stage.TRAIN:
            return None
        if schedule.wants_probe(counters.samples, self.progress()):
            return Order.PROBE
        return Order.TEST if schedule.wants_test(counters.samples, self.progress()) else None

    def _close_iteration(self) -> None:
        self._write_row()
        counters, stats, reports = self.counters, self._stats, self._reports
        self._stats, self._reports = Stats(), []
        counters.samples += int(stats["samples"])
        ends_schedules = self.schedule.advance(stats["samples"])
        counters.refused_samples += int(stats["refused"])
        self._check_health(stats)
        metrics = log_row.mean_metrics(reports)
        target_kl = self._follow_schedules(metrics.get("KL", math.nan))
        now = time.monotonic()
        self._held_row = {
            "Iteration": counters.iteration,
            "Wall_Time": self.seconds() / 3600,
            "Samples": counters.samples,
            "Train_Return": log_row.ratio(stats["episode_reward"], stats["episodes"]),
            **log_row.test_columns(None, 0),
            "Samples_Per_Second": stats["samples"] / (now - self._iteration_started),
            **log_row.command_columns(reports[-1].command, self.schedule.phases),
            **dict.fromkeys(log_row.UPDATE_COLUMNS, math.nan),
            "Critic_Stepsize": self.server.stepsize("critic"),
            "Actor_Stepsize": self.server.stepsize("actor"),
            "Target_KL": target_kl,
            "Refused_Samples": counters.refused_samples,
            "Refused_Updates": self.server.refused,
            "Stale_Updates": self.server.stale,
            "Learners": len(reports),
            **log_row.experience_columns(stats),
            **metrics,
        }
        self._iteration_started = now
        counters.iteration += 1
        self._advance_stage(reports)
        is_under_way = self.schedule.has_budget or ends_schedules or self.progress() < 1
        if is_under_way and self.progress() > 1 - self._agent.averaged_share:
            self.server.add_to_mean()
        else:  # a resumed run's budget may have grown
            self.server.forget_mean()
        if ends_schedules:
            self.server.take_mean()
        if self._run.int_output_path and counters.iteration % self._run.int_output_iters == 0:
            weights = self.server.model.state_dict()
            self._output.save_numbered(weights, counters.iteration, counters.samples)
        if not self._is_budget_spent() and not self._scoring_due():
            self._write_row()

    def _check_health(self, stats: Stats) -> None:
        counters = self.counters
        if stats["refused"] and counters.refused_samples == stats["refused"]:
            log.warning(
                "a simulation blew up: it was reset and its steps refused. The log's "
                "Refused_Samples counts them; if they mount up, raise --num_update_substeps"
            )
        self.server.check_refusals()
        if self.server.refused and not self._warned_of_gradients:
            self._warned_of_gradients = True
            log.warning("a NaN gradient was refused; the log's Refused_Updates counts them")
        self._empty_iterations = 0 if stats["samples"] else self._empty_iterations + 1
        if self._empty_iterations >= _MAX_EMPTY_ITERATIONS:
            raise RunError(
                f"every episode of {_MAX_EMPTY_ITERATIONS} iterations blew up, so there is nothing "
                "to learn from; check the clip with inspect, or raise --num_update_substeps"
            )

    def _follow_schedules(self, kl: float) -> float:
        """Set the step sizes of the next iteration, and return its target KL."""
        agent = self._agent
        share = 1 + (agent.final_stepsize_share - 1) * self._schedule_progress()
        self.server.set_stepsize("critic", agent.critic_stepsize * share)
        if agent.target_kl is None:
            self.server.set_stepsize("actor", agent.actor_stepsize * share)
            return math.nan
        self.server.follow_kl(kl, agent.target_kl * share)
        return agent.target_kl * share

    def _advance_stage(self, reports: Sequence[Report]) -> None:
        counters, agent = self.counters, self._agent
        fresh = [report.moments for report in reports if report.moments and report.moments.count]
        if counters.stage != Stage.INIT and counters.samples >= agent.normalizer_samples:
            fresh = []  # a slow learner's, which would pull the inputs from under the policy
        for moments in fresh:
            self._moments = self._moments + moments if self._moments else moments
        if counters.samples < agent.init_samples:
            return
        if fresh and self._moments:
            self.server.set_offset_scale(*self._moments.offset_scale(), self._keeps_offset_scale)
        if any(report.command.stage is Stage.PRETRAIN for report in reports):
            counters.pretrained_iterations += 1
        is_pretrained = counters.pretrained_iterations >= agent.pretrain_iterations
        if counters.stage != Stage.TRAIN:
            counters.stage = (Stage.TRAIN if is_pretrained else Stage.PRETRAIN).value

    def _record_score(self, reports: Sequence[Report]) -> None:
        command, self._is_scoring = reports[0].command, False
        score = sum((report.score for report in reports if report.score), Score())
        if command.order is Order.PROBE and not self.ending and self._steps_back(score):
            return  # and so it is probed again
        entered = list(self.schedule.state.entered)
        if score.spans:
            self._output.note_spans(score.spans, command.samples)
        if command.order is Order.TEST:
            self._record_test(score, reports)
        elif not self.ending:  # else a signal may have cut it short
            self.counters.test_columns |= log_row.probe_columns(score, command.samples)
            self._offer_policy(reports, probe_return=score.normalized_return)
            self.schedule.record_probe(score, command.samples, self.progress())
        if self.schedule.state.entered != entered:
            log.info("%s", (phase := self.schedule.phase(self.progress())).notice)
            cost, probes = self._agent.hardening_cost, self.schedule.state.probes
            if cost and phase.when == "holds" and probes and not self.schedule.has_budget:
                self.server.set_anchor()
                least = EvalRecord(*probes[-1]).normalized_return - cost
                self.counters.least_return, self.counters.steps_back = least, _STEPS_BACK + 1
        # The last row waits for what other learners still report.
        if not self.ending and not self._scoring_due():
            self._write_row()

    def _steps_back(self, probe: Score) -> bool:
        """At the end of hardening, toward its first weights: once, and then while it costs more
        than the algorithm allows. If that never helps enough, all but the first step are undone."""
        counters = self.counters
        if not counters.steps_back or self.schedule.has_budget or self.progress() < 1:
            return False
        if counters.steps_back <= _STEPS_BACK and probe.normalized_return >= counters.least_return:
            counters.steps_back = 0
            return False
        counters.steps_back -= 1
        undoing = 1 - (1 - _STEP_BACK) ** (1 - _STEPS_BACK)
        self.server.move_to_anchor(_STEP_BACK if counters.steps_back else undoing)
        return True

    def _record_test(self, score: Score, reports: Sequence[Report]) -> None:
        counters, samples, schedule = self.counters, reports[0].command.samples, self.schedule
        if score.episodes < self._run.test_episodes:  # a signal cut it short
            counters.tested_at = -1
            return
        counters.test_columns |= log_row.test_columns(score, samples)
        record = {
            "normalized_return": score.normalized_return,
            "survival_rate": score.survival_rate,
        }
        if (probed := schedule.probe_beside_test()) is not None:
            record["probe_return"] = probed
        self._offer_policy(reports, **record)
        self.ending = schedule.record_test(score, samples, self.progress()) or self.ending
        counters.test_seconds = score.full_seconds
        self._save_requested |= not self._has_checkpoint

    def _offer_policy(self, reports: Sequence[Report], **scores: float) -> None:
        weights = next(report.tested_weights for report in reports if report.tested_weights)
        record = {"samples": reports[0].command.samples, "minutes": self.seconds() / 60, **scores}
        if self.schedule.is_hardened(self.progress()):
            record["is_hardened"] = True
        self._output.offer_policy(weights, record)

    def _write_row(self) -> None:
        """Write the held row, if any. Checkpoints follow rows, so the log never lags one."""
        row, self._held_row = self._held_row, None
        if row is None:
            return
        row |= self.counters.test_columns
        self._output.write_row(row, self.schedule.share_done(row["Samples"], self.progress()))
        is_due = time.monotonic() - self._saved_at >= self._run.checkpoint_seconds
        if (is_due or self._save_requested) and not self.ending:
            self.save()
