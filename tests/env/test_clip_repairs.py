import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from env.character import kinematics
from env.math import rotation
from env.motion.repairs import repair
from kinemimic.config import resources
from tests.env.test_clip_checks import ON_THE_FLOOR, UPRIGHT

QUICK = settings(max_examples=60, derandomize=True, deadline=None, database=None)
HINGES = [19, 28, 33, 42]  # columns of a pose


@pytest.mark.parametrize("name", UPRIGHT + ON_THE_FLOOR)
def test_a_stock_clip_is_read_as_it_is(humanoid, stock_clip, name):
    content = json.loads(resources.find(f"data/motions/humanoid3d_{name}.txt").read_text())
    poses, columns = np.array(content["Frames"])[:, 1:], humanoid.quaternion_columns
    poses[:, columns] /= np.linalg.norm(poses[:, columns], axis=2, keepdims=True)
    assert np.array_equal(stock_clip(name).poses, poses)


@QUICK
@given(st.sampled_from(HINGES), st.lists(st.integers(-3, 3), min_size=39, max_size=39))
def test_whole_turns_of_a_hinge_are_the_same_pose(humanoid, stock_clip, column, turns):
    walk, turned = stock_clip("walk"), stock_clip("walk")
    turned.poses[:, column] += 2 * np.pi * np.array(turns)
    repaired, notices = repair(humanoid, turned)
    assert repaired.poses == pytest.approx(walk.poses, abs=1e-9)
    assert not notices


@QUICK
@given(st.integers(0, 8), st.integers(1, 35), st.integers(1, 3), st.sampled_from([1, 2, 3]))
def test_a_brief_flip_is_bridged_and_named(humanoid, stock_clip, which, frame, count, axis):
    walk, flipped = stock_clip("walk"), stock_clip("walk")
    place = np.ix_(range(frame, frame + count), humanoid.quaternion_columns[which])
    flipped.poses[place] = rotation.multiply(flipped.poses[place], np.eye(4)[axis])
    repaired, (notice,) = repair(humanoid, flipped)
    assert f"in frame {frame}," in notice
    errors = np.abs(kinematics.difference(humanoid, walk.poses, repaired.poses)).max(axis=1)
    assert errors.max() < 0.15 * count
    assert np.delete(errors, range(frame, frame + count)).max() < 1e-9


def test_a_sound_frame_between_two_flips_stays(humanoid, stock_clip):
    walk, flipped = stock_clip("walk"), stock_clip("walk")
    flipped.poses[[10, 12], 19] += 2.5
    repaired, (notice,) = repair(humanoid, flipped)
    assert "right_knee in frame 10, right_knee in frame 12," in notice
    assert repaired.poses == pytest.approx(walk.poses, abs=0.05)


def test_a_swing_between_sparse_key_frames_is_no_flip(humanoid, stock_clip):
    clip = replace(stock_clip("walk"), durations=np.full(39, 0.2))
    clip.poses[10, 19] -= 1.8
    repaired, notices = repair(humanoid, clip)
    assert np.array_equal(repaired.poses, clip.poses) and not notices
