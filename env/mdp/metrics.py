"""Figures that a step reports beside its reward's terms."""

from env.character.kinematics import States
from env.math.lanes import Index, Lanes
from env.mdp.tracked import Errors
from env.spec import Array


def joint_error_cm(n: Index, errors: Errors) -> Lanes:
    return 100 * errors.joints[n]


def joint_error_rad(n: Index, state: States, reference: States, hinges: Array) -> Lanes:
    total = 0.0
    for column in hinges:
        total += abs(state.pose[n][column] - reference.pose[n][column])
    return total / len(hinges)


def speed_product(n: Index, state: States, reference: States) -> Lanes:
    """Its sum over that of `speed_square` is the speed along the reference's, over that one's."""
    return state.com[n][3] * reference.com[n][3] + state.com[n][5] * reference.com[n][5]


def speed_square(n: Index, reference: States) -> Lanes:
    return reference.com[n][3] * reference.com[n][3] + reference.com[n][5] * reference.com[n][5]
