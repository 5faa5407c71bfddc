"""Slide and jerk, as training minds them and as `eval` measures them, on motions made by hand."""

import numpy as np
import pytest

from env.character import kinematics
from env.mdp.foot_slip import Footwork
from kinemimic.evaluation.cleanness import Cleanness
from tests.takes import standing

TIMES = np.arange(60) / 30


def states(humanoid, poses):
    return [kinematics.forward(humanoid, pose[None]) for pose in poses]


def measured(humanoid, poses):
    cleanness = Cleanness(humanoid, 1 / 30)
    for state in states(humanoid, poses):
        cleanness.add(state, np.array([True]))
    return cleanness


def last_blemishes(humanoid, poses, wanted):
    footwork = Footwork(humanoid, 1, 1 / 30)
    both = zip(states(humanoid, poses), states(humanoid, wanted), strict=True)
    return [footwork.blemishes(*each) for each in both][-1]


@pytest.mark.parametrize(("height", "speed"), [(0.0, 0.5), (0.02, 0.0)])
def test_feet_slide_only_on_the_floor(humanoid, height, speed):
    poses = standing(humanoid)
    poses[:, :3] += np.outer(TIMES, (0.3, 0, -0.4)) + np.array([0, height, 0])
    assert measured(humanoid, poses).slide_cm_per_s == pytest.approx(100 * speed)
    assert last_blemishes(humanoid, poses, standing(humanoid)).slip == pytest.approx(2 * speed)
    assert last_blemishes(humanoid, poses, poses).slip == 0


def test_a_foot_left_on_the_floor_is_a_wrong_contact(humanoid):
    raised = standing(humanoid, 2)
    raised[:, 19] = -1.5  # the right knee
    found = last_blemishes(humanoid, standing(humanoid, 2), raised)
    assert found.contact == pytest.approx(1, abs=0.02)


def test_jerk_is_the_third_derivative(humanoid):
    poses = standing(humanoid)
    poses[:, 19] = -(TIMES**3) / 3
    assert measured(humanoid, poses).jerk == pytest.approx(2 / np.sqrt(28))
