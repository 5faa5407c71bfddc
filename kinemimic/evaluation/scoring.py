"""The score, by rules that do not depend on how a policy was trained."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from env.environment import CharacterEnv
from env.scene import Scene
from env.spec import Array
from env.tasks import TASKS, HeadingGetUp, Tracking, make_task
from kinemimic.evaluation import by_clip, score_rules
from kinemimic.evaluation.getting_up import recovery_times
from kinemimic.evaluation.model_error import reward_errors
from kinemimic.evaluation.performance import FIRST_STATE_SPREAD, Watch
from kinemimic.policy.policy import Policy
from learning.inference import Inference, ModelName, Reply
from learning.networks.weights import Weights
from learning.score import Score, play_episodes

_EPISODES_AT_ONCE, _MODEL_EPISODES = 64, 8
_STANDING_SECONDS = 3.0


@dataclass(frozen=True)
class FromStart:
    """Whole performances of a clip that does not loop, or of a sequence."""

    normalized_return: float | None
    survival_rate: float
    falls_at: list[float]  # seconds from the start, in order


@dataclass(frozen=True)
class Evaluation:
    normalized_return: float  # mean over episodes of the reward sum over the largest possible
    survival_rate: float  # share of episodes without a fall
    episodes: int
    joint_error_cm: float  # mean over joints and steps played, relative to the root
    reward_terms: dict[str, float]  # each in [0, 1]; means over the steps played
    engine: str
    # AMP's tasks give these in place of the joint error and the reward's terms.
    time_warped_error_cm: float | None = None  # mean over joints and steps played
    heading_error_degrees: float | None = None  # of the centre of mass's travel; mean over steps
    targets_reached: float | None = None  # share of those whose time ran out, or that saw a fall
    untrained_return: float | None = None  # of a network whose outputs are all 0
    departures: list[str] = field(default_factory=list)  # of this score, by the keys given
    # Where the policy stores other rules: their `departures`, and its two scores under them.
    own_rules: dict[str, Any] | None = None
    # Of a policy with learned dynamics: its `model`'s error five steps ahead, and `no_change`'s.
    reward_errors: dict[str, float] | None = None
    # The rest are of tracking. Slide and jerk are over the steps that the score played.
    from_start: FromStart | None = None
    # A robot's, under its controller: from rest in its stance; and how far it then moves at most,
    # in the 20 s after its clip's end.
    from_stance: FromStart | None = None
    hold_drift_cm: float | None = None
    # For clips that end: the share of episodes with no fall until 3 s after that. A robot's is the
    # share of those from its stance that stay in place for the 20 s.
    standing_rate: float | None = None
    foot_slide_cm_per_s: float | None = None
    clip_foot_slide_cm_per_s: float | None = None
    jerk_ratio: float | None = None  # the joints' root-mean-square jerk over the reference's
    # A robot's, over those steps too.
    joint_error_rad: float | None = None  # the mean size of its angles' errors
    speed_ratio: float | None = None  # of its travel along the reference's, over that one's
    # With get-ups and a heading: the share of falls after which it is on its way within 6 s.
    get_up_rate: float | None = None
    # Of whole performances, to their end or fall: see `PathError`.
    performed_rate: float | None = None
    root_error_cm: float | None = None
    end_error_cm: float | None = None
    yaw_error_degrees: float | None = None
    clips: list[by_clip.ClipRow] | None = None


class _Untrained(Inference):
    def __init__(self, scene: Scene) -> None:
        self._action = make_task(scene, 1, "test").spec.action_mean

    def infer(self, model: ModelName, observations: Array, hidden: Array | None = None) -> Reply:
        count = len(observations)
        return Reply(np.tile(self._action, (count, 1)), 0 * self._action, 0, self.blank(count))


def under_the_rules(policy: Policy) -> Policy:
    return replace(policy, scene=score_rules.apply(policy.scene, policy.given_keys))


def in_batches(episodes: int, seed: int) -> list[tuple[int, int]]:
    """The size and the seed of each."""
    firsts = range(0, episodes, _EPISODES_AT_ONCE)
    return [(min(episodes - first, _EPISODES_AT_ONCE), seed + first) for first in firsts]


def evaluate(policy: Policy, episodes: int, seed: int, each_clip: bool = False) -> Evaluation:
    """With `each_clip`, the episodes are so many whole performances of every clip."""
    batches = in_batches(episodes, seed)

    def play(
        scene: Scene,
        watch: Watch | None = None,
        is_whole: bool = False,  # from the start, in first states that differ slightly
        hold_steps: int = 0,
        inference: Inference = policy.inference,
    ) -> Score:
        total = Score()
        for count, own_seed in batches:
            with closing(CharacterEnv(scene, count, "test", own_seed)) as env:
                first = env.reset(None, 0.0, FIRST_STATE_SPREAD) if is_whole else env.reset()
                metrics = [watch.begin(env)] if watch else []
                total += play_episodes(env, inference, metrics, first, hold_steps)
        return total

    scene, more = under_the_rules(policy).scene, dict[str, Any]()
    task = TASKS[scene.task.name]
    if issubclass(task, Tracking):
        is_robot = len(scene.clips) == 1 and not each_clip and policy.suits_a_controller
        total, more = _track(scene, play, each_clip, is_held=not (each_clip or is_robot))
        if is_robot and policy.weights:
            more |= _from_stance(scene, policy.weights, episodes, seed)
    else:
        total = play(scene)
    if not each_clip:
        more["untrained_return"] = play(scene, inference=_Untrained(scene)).normalized_return
    departures = score_rules.departures(scene)
    if (stored := score_rules.departures(policy.scene)) != departures:
        own = play(policy.scene)
        more["own_rules"] = {
            "departures": stored,
            "normalized_return": own.normalized_return,
            "survival_rate": own.survival_rate,
        }
    if issubclass(task, HeadingGetUp):
        times = np.hstack([recovery_times(policy, scene, *batch) for batch in batches])
        more["get_up_rate"] = float(np.isfinite(times).mean()) if times.size else None
    if policy.has_dynamics:
        count = min(episodes, _MODEL_EPISODES)
        more["reward_errors"] = reward_errors(replace(policy, scene=scene), count, seed)
    metrics = total.metrics
    if metrics.get("targets_ended"):
        more["targets_reached"] = metrics["targets_reached"] / metrics["targets_ended"]
    if metrics.get("speed_square"):
        more["speed_ratio"] = metrics["speed_product"] / metrics["speed_square"]
    return Evaluation(
        total.normalized_return,
        total.survival_rate,
        total.episodes,
        metrics.get("joint_error_cm", float("nan")),
        {k.removeprefix("reward_"): v for k, v in metrics.items() if k.startswith("reward_")},
        policy.scene.physics.engine,
        time_warped_error_cm=metrics.get("warped_error_cm"),
        heading_error_degrees=metrics.get("heading_error_degrees"),
        joint_error_rad=metrics.get("joint_error_rad"),
        departures=departures,
        **more,
    )


def _from_stance(scene: Scene, weights: Weights, episodes: int, seed: int) -> dict[str, Any]:
    from kinemimic.evaluation import controller  # which imports onnx

    count = min(episodes, controller.TRIES)
    tries = controller.Controller(scene, weights).play(count, seed)
    falls = sorted(round(each.fell_at, 2) for each in tries if each.fell_at is not None)
    more: dict[str, Any] = {"from_stance": FromStart(None, controller.finish_rate(tries), falls)}
    if drifts := [each.drift_cm for each in tries if each.drift_cm is not None]:
        more["hold_drift_cm"] = max(drifts)
    if not scene.clips[0].loops:
        more["standing_rate"] = sum(each.has_stood for each in tries) / count
    return more


def _track(
    scene: Scene, play: Callable[..., Score], each_clip: bool, is_held: bool
) -> tuple[Score, dict[str, Any]]:
    """The score of a tracking task, and those fields of `Evaluation` that only it has."""
    watch, loops, more = Watch(scene), scene.motions.loops, dict[str, Any]()
    if each_clip:
        total, more["clips"] = Score(), []
        for clip in scene.clips:
            alone, first = scene.with_only(clip), len(watch.batches)
            total += (score := play(alone, watch, is_whole=True))
            more["clips"].append(by_clip.row(clip, score, watch.errors(first)))
    else:
        held = (_STANDING_SECONDS + scene.motions.lead_outs.max()) * (is_held and not loops.any())
        total = play(scene, watch, hold_steps=round(held * scene.physics.control_rate))
    whole, whole_watch = total, watch  # a loop is whole from any phase
    if not (each_clip or loops.all()):
        whole = play(scene, whole_watch := Watch(scene), is_whole=True)
    if not loops.any():
        falls = sorted(round(each.end, 2) for each in whole.spans if each.fell)
        more["from_start"] = FromStart(whole.normalized_return, whole.survival_rate, falls)
        if is_held:
            more["standing_rate"] = total.stood / total.episodes
    return total, more | whole_watch.errors() | {
        "foot_slide_cm_per_s": watch.own.slide_cm_per_s,
        "clip_foot_slide_cm_per_s": watch.reference.slide_cm_per_s,
        "jerk_ratio": watch.jerk_ratio,
    }
