from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp

from env.motion.clips import Clip, Motions
from tests.characters import random_states


def sample(character, clip, *times):
    return Motions(character, [clip]).sample(np.zeros(len(times), int), np.array(times, float))


@pytest.fixture
def clip(humanoid):
    poses = random_states(humanoid, 4, height=1.0)[0]
    return Clip("uneven", np.array([0.1, 0.3, 0.2, 9.0]), poses, loops=False)


def test_poses_are_interpolated_as_scipy_does(humanoid, clip):
    times = np.linspace(0, 0.6, 13)
    pose, _ = sample(humanoid, clip, *times)
    assert clip.seconds == pytest.approx(0.6)
    for columns in humanoid.quaternion_columns:
        keys = Rotation.from_quat(clip.poses[:, columns], scalar_first=True)
        wanted = Slerp([0, 0.1, 0.4, 0.6], keys)(times)
        assert Rotation.from_quat(pose[:, columns], scalar_first=True).approx_equal(wanted).all()
    xs = np.interp(times, [0, 0.1, 0.4, 0.6], clip.poses[:, 0] - clip.poses[0, 0])
    np.testing.assert_allclose(pose[:, 0], xs, atol=1e-12)


def test_velocities_are_forward_differences_in_world_and_child_axes(humanoid, clip):
    velocity = sample(humanoid, clip, 0.1)[1][0]
    root, chest = (
        Rotation.from_quat(clip.poses[1:3, at : at + 4], scalar_first=True) for at in (3, 7)
    )
    np.testing.assert_allclose(velocity[:3], (clip.poses[2, :3] - clip.poses[1, :3]) / 0.3)
    np.testing.assert_allclose(velocity[3:6], (root[1] * root[0].inv()).as_rotvec() / 0.3)
    np.testing.assert_allclose(velocity[6:9], (chest[0].inv() * chest[1]).as_rotvec() / 0.3)


def test_a_clip_that_does_not_loop_holds_its_end_at_rest(humanoid, clip):
    pose, velocity = sample(humanoid, clip, 0.6 - 1e-9, 5.0)
    np.testing.assert_allclose(pose[0], pose[1], atol=1e-6)
    assert velocity[0].any()
    assert not velocity[1].any()


def test_only_horizontal_travel_adds_up_over_cycles(humanoid, stock_clip):
    walk = stock_clip("walk")
    poses = walk.poses.copy()
    poses[-1, 1] = poses[0, 1] - 0.05
    pose, _ = sample(humanoid, replace(walk, poses=poses), 0.2, 0.2 + 50 * walk.seconds)
    travel = 50 * (poses[-1, :3] - poses[0, :3]) * [1, 0, 1]
    np.testing.assert_allclose(pose[1, :3] - pose[0, :3], travel, atol=1e-9)


def test_clips_in_a_set_sample_as_they_do_alone(humanoid, stock_clip, clip):
    clips = [stock_clip("walk"), clip, stock_clip("kick")]
    together = Motions(humanoid, clips)
    for index, each in enumerate(clips):
        times = [-0.1, 0.0, 0.37, each.seconds, 7.3]
        found = together.sample(np.full(len(times), index), np.array(times))
        for ours, alone in zip(found, sample(humanoid, each, *times), strict=True):
            np.testing.assert_allclose(ours, alone, atol=1e-9)
