"""The search for one good performance. Where all copies are lost, it goes back and tries harder,
then trains on that passage, and only then lets a force help."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from env.environment import CharacterEnv
from env.retarget.tracks import spans
from env.spec import Array
from kinemimic.evaluation.assist import Assist
from kinemimic.evaluation.pushes import Pushes
from kinemimic.evaluation.script import Script, sequencer_of
from kinemimic.evaluation.simulation import Controls, count_steps, in_clip_axes
from kinemimic.performing import practice
from kinemimic.performing.copies import Copies
from learning.rollout import Event

if TYPE_CHECKING:
    from kinemimic.policy.policy import Policy

Remedy = Literal["search", "training", "force"]
Progress = Callable[[float, str], None]  # is told the share that is done, and what goes on


class _Try(NamedTuple):
    remedy: Remedy | None
    noise: float  # a factor
    before: float  # s before the loss at which it starts
    strength: float = 0.0  # of the force
    trains: bool = False  # else it is a try of the policy that acts there


_TRIES = (
    _Try(None, 1.0, 0.0),
    *(_Try("search", *each) for each in ((1.5, 1.0), (2.5, 1.0), (2.5, 2.0))),
    *[_Try("training", 1.0, 2.0, trains=True), _Try("training", 2.0, 1.0)] * 2,
    *(_Try("force", 1.0, *each) for each in ((1.0, 0.5), (1.5, 1), (2, 2), (2, 4), (4, 4))),
)
_AFTER_SECONDS, _FADE_SECONDS = 0.5, 0.3  # for which a try lasts past the loss; the force's end
_COPIES, _NOISE = 128, 0.12  # the noise is in rad, or in a robot's spans
_RESAMPLING_SECONDS, _SAVE_SECONDS = 0.1, 0.3
# A copy is lost with its root so far above or below the reference's, so turned, or so far away.
_FALLING_M, _FALLING_ANGLE, _STRAY_M = 0.3, 1.2, 0.5
_POOR_PATH_M, _POOR_JOINTS_M = 0.3, 0.09  # errors that are worth another try, though no force
_SAME_TROUBLE_SECONDS = 1.5  # after the force, in which a loss is not trained against again
_RECOVERY_SECONDS = 3.0  # after a push or a throw, in which a fall is blamed on it


@dataclass(frozen=True)
class Passage:
    """One that needed more than the first search."""

    start: float  # s
    end: float
    remedy: Remedy


def search(
    policy: Policy,
    seconds: float | None = None,
    seed: int = 0,
    script: Script | None = None,
    may_be_felled: bool = False,
    progress: Progress = lambda *_: None,
) -> tuple[Controls, list[Passage]]:
    """For `simulate` to replay, given the same arguments. If it `may_be_felled`, nothing but the
    search saves it from a push. Only simd is quick enough for more than one copy."""
    scene, script = in_clip_axes(policy.scene), script or Script()
    count = _COPIES if scene.physics.engine == "simd" else 1
    with closing(script.open(scene, count, seed)) as env:
        steps = count_steps(scene, seconds, script)
        found = _Search(policy, env, steps, seed, script, may_be_felled, progress)
        return found.run(stops_with_the_sequence=seconds is None), found.passages()


class _Search:
    def __init__(
        self,
        policy: Policy,
        env: CharacterEnv,
        steps: int,
        seed: int,
        script: Script,
        may_be_felled: bool,
        progress: Progress,
    ) -> None:
        self._policy, self._env, self._seed, self._progress = policy, env, seed, progress
        self._rate, self._may_be_felled = env.scene.physics.control_rate, may_be_felled
        self._pushes = sorted(self._steps(push.time) for push in script.pushes)
        # For each step: which of the tries it is on, and who acts.
        self._tries, self._actors = np.zeros(steps, int), [policy] * steps
        self._assist = Assist(env, np.zeros(steps))
        events: list[Event] = [self._assist, Pushes(env, script.pushes)]
        self._copies = Copies(env, policy.inference, events, seed)
        self._saves = [self._copies.save()]

    def run(self, stops_with_the_sequence: bool) -> Controls:
        copies, run, felled_at = self._copies, self._copies.rollout, None
        sequencer = sequencer_of(self._env) if stops_with_the_sequence else None
        period = max(self._steps(_RESAMPLING_SECONDS), 1)
        while (step := run.steps) < len(self._tries):
            self._progress(step / len(self._tries), "searching")
            run.inference = self._actors[step].inference
            is_up = ~copies.step(_NOISE * _TRIES[self._tries[step]].noise)
            is_falling, has_strayed = self._faults(step)
            if not copies.keep(is_up & ~is_falling & ~has_strayed):
                if self._try_again(step):
                    continue
                if self._push_before(step) is not None and not copies.keep(is_up & ~is_falling):
                    felled_at = run.steps
                if felled_at or not copies.keep(is_up):
                    break
            if sequencer and sequencer.is_finished[copies.best]:
                break
            if run.steps % period == 0 and run.steps < len(self._tries):
                copies.resample()
                if run.steps - self._saves[-1].steps >= self._steps(_SAVE_SECONDS):
                    self._saves.append(copies.save())
        # Another engine cannot be put back exactly, so there the policy acts again.
        velocity, actions = copies.history()
        actions = actions[: None if self._env.num_envs > 1 else 0]
        return Controls(velocity, actions, self._assist.strengths, felled_at)

    def passages(self) -> list[Passage]:
        """A policy that was trained for a passage also acts there under any force."""
        masks: dict[Remedy, list[bool]] = {
            "search": [_TRIES[each].remedy == "search" for each in self._tries],
            "training": [each is not self._policy for each in self._actors],
            "force": [each > 0 for each in self._assist.strengths],
        }
        steps = self._copies.rollout.steps
        found = [
            Passage(round(span.start / self._rate, 2), round(span.stop / self._rate, 2), remedy)
            for remedy, mask in masks.items()
            for span in spans(np.array(mask[:steps]))
        ]
        return sorted(found, key=lambda each: each.start)

    def _steps(self, seconds: float) -> int:
        return round(seconds * self._rate)

    def _faults(self, step: int) -> tuple[Array, Array]:
        """(copies,) which are as good as fallen, also where any body may touch the ground; and
        which have strayed. A loop has no path to keep to, nor has one that was pushed."""
        context, errors = self._env.context, self._copies.errors
        reference, is_tracking = context["tracked"], ~context["is_down"]
        is_pushed = any(push <= step for push in self._pushes)
        path = errors.path * ~(reference.motions.loops[reference.clip_ids] | is_pushed)
        has_strayed = path > _STRAY_M
        remedy = _TRIES[self._next_try(step) or 0].remedy
        if remedy in ("search", "training") and self._push_before(step) is None:
            has_strayed = (path > _POOR_PATH_M) | (self._copies.joint_errors > _POOR_JOINTS_M)
        is_falling = (errors.height > _FALLING_M) | (errors.angle > _FALLING_ANGLE)
        return is_falling & is_tracking, has_strayed & is_tracking

    def _push_before(self, step: int) -> int | None:
        """The step of the one that may fell it at this step."""
        recent = (x for x in self._pushes if 0 <= step - x < self._steps(_RECOVERY_SECONDS))
        return max(recent, default=None) if self._may_be_felled else None

    def _next_try(self, step: int) -> int | None:
        allowed = {"search"} if self._env.num_envs > 1 else set()
        if self._push_before(step) is None:
            since = max(step - self._steps(_SAME_TROUBLE_SECONDS), 0)
            is_new = not self._assist.strengths[since : step + 1].any()
            allowed |= {"force", *["training"] * (is_new and practice.is_possible(self._policy))}
        later = range(self._tries[step] + 1, len(_TRIES))
        return next((index for index in later if _TRIES[index].remedy in allowed), None)

    def _try_again(self, lost: int) -> bool:
        """Go back, under the next remedy. False if there is none."""
        if (index := self._next_try(lost)) is None:
            return False
        # Going back past a push, it would learn to brace for what it cannot know of.
        chosen, earliest = _TRIES[index], self._push_before(lost) or 0
        first = max(lost - self._steps(chosen.before), earliest)
        end = min(lost + self._steps(_AFTER_SECONDS) + 1, len(self._tries))
        if chosen.trains:
            end = min(lost + self._steps(practice.AHEAD_SECONDS), len(self._tries))
            span = first / self._rate, end / self._rate
            self._progress(lost / len(self._tries), "training on {:.1f} to {:.1f} s".format(*span))
            trained = practice.train(self._actors[lost], *span, self._seed)
            self._actors[first:end] = [trained] * (end - first)
        steps, strengths = np.arange(first, end), self._assist.strengths
        fade = np.where(steps <= lost, 1.0, (end - steps) / self._steps(_FADE_SECONDS)).clip(max=1)
        strengths[steps] = np.maximum(strengths[steps], chosen.strength * fade)
        self._tries[steps] = np.maximum(self._tries[steps], index)
        while self._saves[-1].steps > first:
            self._saves.pop()
        self._copies.restore(self._saves[-1])
        return True
