"""The score of a sequence of skills."""

from contextlib import closing
from dataclasses import replace

import numpy as np

from env.spec import Array, Done
from kinemimic.evaluation.direction import Direction, sequencer_of
from kinemimic.evaluation.performance import FIRST_STATE_SPREAD
from kinemimic.evaluation.scoring import EPISODES_AT_ONCE, FromStart
from kinemimic.policy.policy import Policy


def score_sequence(policy: Policy, direction: Direction, episodes: int, seed: int) -> FromStart:
    """As a clip's from its start: a fall ends an episode, and the steps left count 0."""
    batches = [
        _play(policy, direction, min(episodes - first, EPISODES_AT_ONCE), seed + first)
        for first in range(0, episodes, EPISODES_AT_ONCE)
    ]
    returns, falls = np.hstack(batches)
    times = np.sort(falls[np.isfinite(falls)]).round(2).tolist()
    return FromStart(float(returns.mean()), 1 - len(times) / episodes, times)


def _play(policy: Policy, direction: Direction, count: int, seed: int) -> Array:
    """(2, count) normalized returns, and the times of falls; NaN for none."""
    scene = policy.scene
    rewards, falls = np.zeros(count), np.full(count, np.nan)
    quiet = scene.episode.model_copy(update={"enable_rand_perturbs": False})
    with closing(direction.open(replace(scene, episode=quiet), count, seed)) as env:
        sequencer, steps, rate = sequencer_of(env), 0, scene.physics.control_rate
        assert sequencer
        sequencer.gets_up = False  # so that every reference keeps the same time
        observations, hidden = env.reset(None, 0.0, FIRST_STATE_SPREAD), policy.new_hidden(count)
        while not sequencer.is_finished.all() and steps < direction.most_seconds(scene) * rate:
            is_playing = np.isnan(falls) & ~sequencer.is_finished
            step, steps = env.step(policy.act(observations, hidden)), steps + 1
            rewards += np.where(is_playing, np.nan_to_num(step.rewards), 0.0)
            falls[is_playing & (step.done == Done.FAILED)] = steps / rate
            observations = step.observations
    return np.array([rewards / steps, falls])
