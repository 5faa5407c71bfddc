"""How an episode of any task begins and ends: its ground, its time limit, and its verdict."""

import math

import numpy as np

from env import terrain
from env.character import kinematics as k
from env.character.kinematics import States
from env.math.random import exponential, uniform
from env.mdp.context import Context, provide, remember
from env.program import Call
from env.spec import Array, Done

_START_CLEARANCE = 1e-3  # m
_RUNNING, _FAILED, _SUCCEEDED, _TIMED_OUT = map(int, Done)


def beginning(c: Context) -> list[Call]:
    """For characters whose first state and `steps_to_finish` have been set."""
    physics, draws = c.scene.physics, list[Call]()
    if physics.is_uneven and c.mode == "train":
        slope, step = math.radians(physics.ground_slope), physics.ground_steps
        draws = c.bind(terrain.draw, slope=slope, step=step)
    is_exponential = c.scene.episode.timer_type == "exp"
    begin = c.bind(_begin, is_exponential=is_exponential, is_scored=c.mode == "test")
    return [*draws, *c.state.placing(), *begin, *c.state.placing()]


def ending(c: Context) -> list[Call]:
    """From `failed`, `succeeded` and `rewards` to `done`."""
    is_training = c.mode == "train"
    # A robot goes on standing, so the critic must not count the end of its hold as a success.
    finish = _TIMED_OUT if is_training and c.scene.has_leads else _SUCCEEDED
    ends_on_failure = c.scene.episode.enable_fall_end or not is_training
    return c.bind(_judge, ends_on_failure=ends_on_failure, finish=finish)


def _begin(
    env: int,
    state: States,
    pushes: Array,
    age: Array,
    seeds: Array,
    time_limits: Array,
    is_exponential: bool,
    is_scored: bool,
    step_seconds: float,
    steps_to_limit: Array,
    steps_to_finish: Array,
) -> None:
    lowest = math.inf
    for row in state.rows[env]:
        lowest = min(lowest, row[k.CLEARANCE])
    state.pose[env, 1] += max(_START_CLEARANCE - lowest, 0.0)
    pushes[env], age[env] = 0.0, 0.0

    shortest, seconds, mean = time_limits
    if is_exponential:
        seconds = min(shortest + mean * exponential(seeds, env), seconds)
    elif shortest < seconds:
        seconds = uniform(seeds, env, shortest, seconds)
    steps_to_limit[env] = np.ceil(seconds / step_seconds - 1e-6)
    if is_scored and steps_to_finish[env] < math.inf:  # a clip that ends is scored to its end
        steps_to_limit[env] = math.inf


def _judge(
    env: int,
    failed: Array,
    succeeded: Array,
    blown: Array,
    ends_on_failure: bool,
    finish: int,
    age: Array,
    steps_to_limit: Array,
    steps_to_finish: Array,
    rewards: Array,
    done: Array,
) -> None:
    age[env] += 1
    steps_to_limit[env] -= 1
    steps_to_finish[env] = 0 if succeeded[env] and not failed[env] else steps_to_finish[env] - 1
    rewards[env] = math.nan if blown[env] else 0.0 if failed[env] else rewards[env]
    if blown[env] or (failed[env] and ends_on_failure):
        done[env] = _FAILED
    elif steps_to_finish[env] <= 0:
        done[env] = finish
    else:
        done[env] = _TIMED_OUT if steps_to_limit[env] <= 0 else _RUNNING


provide(
    time_limits=lambda c: np.full(3, math.inf),  # s: the shortest, the longest, and a draw's mean
    succeeded=lambda c: np.zeros(c.count, bool),
    rewards=lambda c: np.zeros(c.count),
    done=lambda c: np.zeros(c.count, int),
)
remember(
    age=lambda c: c.batch(),  # steps
    steps_to_limit=lambda c: np.zeros(c.count),
    steps_to_finish=lambda c: np.zeros(c.count),
)
