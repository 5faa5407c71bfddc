from contextlib import closing

import numpy as np
import pybullet
import pytest
from scipy.spatial.transform import Rotation

from env.character import kinematics
from env.engines.bullet import STOREY_HEIGHT
from env.settings import PhysicsSettings
from tests.characters import odd_creature, random_states
from tests.engines import make_engine


@pytest.fixture(params=["humanoid", "creature"])
def character(request, humanoid):
    return humanoid if request.param == "humanoid" else odd_creature()


def test_the_humanoid_has_the_published_figures(humanoid):
    assert humanoid.links["mass"].sum() == 45
    assert (humanoid.dof_count, humanoid.pose_size) == (34, 43)
    assert humanoid.end_effectors.tolist() == [5, 8, 11, 14]
    assert sum(joint.reward_weight for joint in humanoid.joints) == pytest.approx(4.8)


def test_links_are_where_pybullet_puts_them(character):
    pose, velocity = random_states(character, 4, spread=0.8)
    ours = kinematics.forward(character, pose, velocity)
    with closing(make_engine(character, PhysicsSettings(), 4)) as engine:
        engine.state.write(np.arange(4), pose, velocity)
        engine.take_changes()
        for env, body in enumerate(engine.bodies):
            lift = [0, env * STOREY_HEIGHT, 0]
            for j in range(1, len(character.joints)):
                centre, _, _, _, joint, xyzw, linear, angular = pybullet.getLinkState(
                    body, j - 1, 1, 1, engine.client
                )
                np.testing.assert_allclose(ours.body_positions[env, j] + lift, centre, atol=1e-6)
                np.testing.assert_allclose(ours.joint_positions[env, j] + lift, joint, atol=1e-4)
                np.testing.assert_allclose(ours.body_velocities[env, j], linear, atol=1e-6)
                np.testing.assert_allclose(ours.angular_velocities[env, j], angular, atol=1e-6)
                turn = Rotation.from_quat(ours.joint_rotations[env, j], scalar_first=True)
                assert turn.approx_equal(Rotation.from_quat(xyzw), atol=1e-5)
            for j in range(len(character.joints)):
                nearest = pybullet.getClosestPoints(
                    body, engine.floors[env], 20, j - 1, physicsClientId=engine.client
                )
                distance = min(point[8] for point in nearest)
                assert ours.clearances[env, j] == pytest.approx(distance, abs=2e-3)


def test_displace_undoes_difference(character):
    start, end = (random_states(character, 50, seed, spread=1.0)[0] for seed in (1, 2))
    moved = kinematics.displace(character, start, kinematics.difference(character, start, end))
    np.testing.assert_allclose(
        kinematics.forward(character, moved).body_positions,
        kinematics.forward(character, end).body_positions,
        atol=1e-9,
    )


def test_the_centre_of_mass_moves_at_its_velocity(character):
    pose, velocity = random_states(character, 20)
    now = kinematics.forward(character, pose, velocity)
    later = kinematics.forward(character, kinematics.displace(character, pose, 1e-6 * velocity))
    np.testing.assert_allclose((later.com - now.com)[:, :3] / 1e-6, now.com[:, 3:], atol=1e-4)


def test_a_pose_of_the_wrong_size_never_reaches_a_kernel(humanoid):
    with pytest.raises(ValueError, match="shape"):
        kinematics.forward(humanoid, np.zeros((2, 10)))
