"""Slide and jerk, as training minds them and as `eval` measures them, on motions made by hand."""

import numpy as np
import pytest

from env.character import kinematics
from kinemimic.evaluation.motion_quality import MotionQuality
from tests.takes import standing
from tests.tasks import task_on

TIMES = np.arange(60) / 30
ONLY_FEET = {"rewards": ("pose", "foot_slip")}


def states(humanoid, poses):
    return [kinematics.forward(humanoid, pose[None]) for pose in poses]


def measured(humanoid, poses):
    quality = MotionQuality(humanoid, 1 / 30)
    for state in states(humanoid, poses):
        quality.add(state, np.array([True]))
    return quality


def last_cost(humanoid, poses, wanted):
    """In m/s of slide, at the last step: from the reward, which is divided by 1 + that."""
    task = task_on(humanoid, wanted, "train", seconds=1 / 30, planting_weight=1, **ONLY_FEET)
    for task.context["age"][0], state in enumerate(states(humanoid, poses[1:])):
        outcome = task.advance(state, np.array([False]))
    return outcome.metrics["reward_pose"][0] / outcome.rewards[0] - 1


@pytest.mark.parametrize(("height", "speed"), [(0.0, 0.5), (0.02, 0.0)])
def test_feet_slide_only_on_the_floor(humanoid, height, speed):
    poses = standing(humanoid)
    poses[:, :3] += np.outer(TIMES, (0.3, 0, -0.4)) + np.array([0, height, 0])
    assert measured(humanoid, poses).slide_cm_per_s == pytest.approx(100 * speed)
    lifted = 0.2 * 2 * (height / 0.06) ** 2
    assert last_cost(humanoid, poses, standing(humanoid)) == pytest.approx(2 * speed + lifted, 2e-3)
    assert last_cost(humanoid, poses, poses) == pytest.approx(0, abs=1e-5)


def test_a_foot_left_on_the_floor_is_a_wrong_contact(humanoid):
    raised = standing(humanoid, 2)
    raised[:, 19] = -1.5  # the right knee
    assert last_cost(humanoid, standing(humanoid, 2), raised) == pytest.approx(0.2, abs=0.004)


def test_jerk_is_the_third_derivative(humanoid):
    poses = standing(humanoid)
    poses[:, 19] = -(TIMES**3) / 3
    assert measured(humanoid, poses).jerk == pytest.approx(2 / np.sqrt(28))
