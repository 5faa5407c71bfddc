"""The score of a sequence of skills."""

from contextlib import closing
from dataclasses import replace

import numpy as np

from env.spec import Array, Done, Step
from kinemimic.evaluation.performance import FIRST_STATE_SPREAD
from kinemimic.evaluation.scoring import FromStart, in_batches
from kinemimic.evaluation.script import Script, sequencer_of
from kinemimic.policy.policy import Policy
from learning.rollout import Rollout


def score_sequence(policy: Policy, script: Script, episodes: int, seed: int) -> FromStart:
    """As a clip's from its start: a fall ends an episode, and the steps left count 0."""
    batches = [_play(policy, script, *batch) for batch in in_batches(episodes, seed)]
    returns, falls = np.hstack(batches)
    times = np.sort(falls[np.isfinite(falls)]).round(2).tolist()
    return FromStart(float(returns.mean()), 1 - len(times) / episodes, times)


def _play(policy: Policy, script: Script, count: int, seed: int) -> Array:
    """(2, count) normalized returns, and the times of falls; NaN for none."""
    scene = policy.scene
    rewards, falls = np.zeros(count), np.full(count, np.nan)
    quiet = scene.episode.model_copy(update={"enable_rand_perturbs": False})
    with closing(script.open(replace(scene, episode=quiet), count, seed)) as env:
        sequencer, rate = sequencer_of(env), scene.physics.control_rate
        assert sequencer
        sequencer.gets_up = False  # so that every reference keeps the same time

        def add_up(rollout: Rollout, step: Step) -> None:
            is_up = rollout.playing & np.isnan(falls)
            rewards[is_up] += np.nan_to_num(step.rewards[is_up])
            falls[is_up & (step.done == Done.FAILED)] = rollout.steps / rate
            is_in_time = rollout.steps < script.most_seconds(scene) * rate
            rollout.playing &= ~sequencer.is_finished & is_in_time

        first = env.reset(None, 0.0, FIRST_STATE_SPREAD)
        (rollout := Rollout(env, policy.inference, first, metrics=[add_up])).run(endings=())
    return np.array([rewards / rollout.steps, falls])
