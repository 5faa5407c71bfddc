import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from env.character import kinematics
from env.mdp.actions import ACTIONS
from env.mdp.layouts import LAYOUTS
from tests.characters import odd_creature, random_states
from tests.tasks import task_on


def turn(quaternion):
    return Rotation.from_quat(quaternion, scalar_first=True)


@pytest.mark.parametrize("name", [name for name in LAYOUTS if name.startswith("deepmimic")])
def test_observations_match_a_body_by_body_calculation(name):
    character = odd_creature()
    state = kinematics.forward(character, *random_states(character, 3))
    task = task_on(character, state.pose, count=3, loops=True, observation_layout=name)
    task.reference.times[:] = 2.5
    for n, observed in enumerate(task.observe(state, np.arange(3))):
        x, _, z = turn(state.pose[n, 3:7]).apply([1, 0, 0])
        heading = Rotation.from_euler("y", np.arctan2(-z, x)).inv()
        poses, speeds = [0.25] * ("phase" in name) + [state.pose[n, 1]], []
        for body, centre in enumerate(state.body_positions[n]):
            in_world = body == 0 and "_pos" in name
            poses += [*(centre if in_world else heading.apply(centre - state.pose[n, :3]))]
            frame = Rotation.identity() if body == 0 and "_rot" in name else heading
            own = frame * turn(state.body_rotations[n, body])
            if "legacy" in name:
                poses += [*own.as_quat(canonical=True, scalar_first=True)]
            else:
                poses += [*own.as_matrix()[:, 1], *own.as_matrix()[:, 0]]
            speeds += [*frame.apply(state.body_velocities[n, body])]
            speeds += [*frame.apply(state.angular_velocities[n, body])]
        np.testing.assert_allclose(observed, poses + speeds, atol=1e-5)


def test_current_actions_are_capped_rotation_vectors_and_angles(humanoid):
    task = task_on(humanoid, humanoid.rest_pose()[None][[0, 0]], action_layout="deepmimic")
    actions = np.zeros((1, 28))
    actions[0, :6], actions[0, 9] = (0.3, -0.2, 0.1, 0, 8, 0), -0.7  # chest, neck; right knee
    targets = task.targets(actions)[0]
    assert turn(targets[7:11]).as_rotvec() == pytest.approx([0.3, -0.2, 0.1])
    assert turn(targets[11:15]).magnitude() == pytest.approx(0, abs=1e-6)  # one full turn
    assert targets[19] == pytest.approx(-0.7)
    ranges = ACTIONS["deepmimic"].ranges(humanoid)
    assert ranges[:, 0] == pytest.approx([0, np.pi, -2 * np.pi, 2 * np.pi])
    assert ranges[:, 9] == pytest.approx([-1.57, 6.28, -7.85, 4.71])


def test_legacy_actions_are_an_angle_then_an_axis_of_any_length(humanoid):
    task = task_on(humanoid, humanoid.rest_pose()[None][[0, 0]], action_layout="deepmimic_legacy")
    actions = np.zeros((1, 36))
    actions[0, :4], actions[0, 4], actions[0, 12] = (0.5, 0, 3, 4), 1.0, -0.7
    targets = task.targets(actions)[0]
    assert turn(targets[7:11]).as_rotvec() == pytest.approx([0, 0.3, 0.4])
    assert targets[11:15] == pytest.approx([1, 0, 0, 0])  # an axis of no length
    assert targets[19] == pytest.approx(-0.7)
    assert task.spec.action_mean[[0, 1, 2, 3, 12]] == pytest.approx([0, 0, 0, 0.2, -1.57])
