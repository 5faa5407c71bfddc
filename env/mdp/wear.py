"""Reward terms for what wears a real robot: motors near their limits, impacts and self-contact."""

import numpy as np

from env.character import kinematics as k
from env.character.kinematics import States
from env.math.lanes import Index, Lanes, where_less
from env.mdp.context import Context, provide, remember
from env.mdp.terms import reward
from env.spec import Array

# Each cost adds to the 1 by which the reward is divided.
_FREE_SHARE, _MOTOR_COST = 0.7, 2.0  # of a motor's limit; of each whole limit beyond that
_FREE_LOAD, _LOAD_COST = 2.4, 1.0  # body weights on the ground; of each one beyond that
# In steps' rewards. Were it only one, the cheapest way down would be the fastest.
_MOST_IMPACT = 5.0
# A foot may come down at so many m/s, plus its height over these seconds; or as the clip's does.
_FREE_DESCENT, _DESCENT_SECONDS, _DESCENT_COST = 0.3, 0.2, 1.5
_CONTACT_COST = 5.0  # of a body weight between its own links
_GRAVITY = 9.81


@reward()
def motor_limits(n: Index, reward: Array, state: States, targets: Array, servos: Array) -> Lanes:
    excess = 0.0
    for hinge in range(len(servos)):
        (kp, kd, most_torque, most_speed), speed = servos[hinge], state.velocity[n][6 + hinge]
        torque = kp * (targets[n][7 + hinge] - state.pose[n][7 + hinge]) - kd * speed
        excess += max(abs(torque) / most_torque - _FREE_SHARE, 0.0)
        excess += max(abs(speed) / most_speed - _FREE_SHARE, 0.0)
    return reward[n] / (1 + _MOTOR_COST * excess)


@reward()
def impacts(
    n: Index,
    reward: Array,
    state: States,
    reference: States,
    feet: Array,
    last_rise: Array,
    age: Array,
    step_seconds: float,
) -> Lanes:
    """For the ground's force, which is what changed the centre of mass's velocity. That is one
    step's spike and hard to foresee, so a foot also pays for coming down fast."""
    load = 1 + (state.com[n][4] - last_rise[n]) / (_GRAVITY * step_seconds)
    last_rise[n] = state.com[n][4]
    cost = _LOAD_COST * where_less(0.0, age[n], max(load - _FREE_LOAD, 0.0), 0.0)
    for foot in feet:
        row = state.rows[n][foot]
        free = _FREE_DESCENT + max(row[k.CLEARANCE], 0.0) / _DESCENT_SECONDS
        free = max(free, -reference.rows[n][foot, k.BODY_VELOCITY + 1])
        excess = max(-row[k.BODY_VELOCITY + 1] - free, 0.0)
        cost += _DESCENT_COST * excess * excess
    return reward[n] * (1 - min(cost, _MOST_IMPACT))


@reward()
def self_contact(n: Index, reward: Array, pressed: Array, mass: float) -> Lanes:
    return reward[n] / (1 + _CONTACT_COST * pressed[n] / (mass * _GRAVITY))


def _servos(c: Context) -> Array:
    """(hinges, 4)"""
    hinges = c.character.hinges
    return np.array([(j.kp, j.kd, j.torque_limit or np.inf, j.speed_limit) for j in hinges])


provide(servos=_servos)
remember(last_rise=lambda c: c.batch())  # m/s of the centre of mass, upward
