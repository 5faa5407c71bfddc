"""AMP's tasks."""

import numpy as np
import pytest

from env.character import kinematics
from env.math import rotation
from env.scene import Scene
from env.tasks import TASKS, make_task
from env.tasks.amp.motion_features import MotionFeatures
from env.tasks.amp.time_warp import TimeWarp
from tests.characters import random_states

ONE, STANDING = np.arange(1), np.zeros(1, bool)


@pytest.fixture
def started(humanoid, stock_clip):
    def started(name, mode="test", count=1, clip="walk", **keys):
        layouts = {"observation_layout": "body", "action_layout": "absolute"}
        settings = TASKS[name].Settings(scene=name, **layouts | keys)
        task = make_task(Scene(humanoid, (stock_clip(clip),), task=settings), count, mode)
        start = task.start(np.arange(count), np.random.default_rng(0), 0.0)
        return task, kinematics.forward(humanoid, *start)

    return started


def moved(character, state, shift=(0, 0, 0), turn=0.0):
    pose, velocity, about = state.pose.copy(), state.velocity.copy(), rotation.about_y(turn)
    pose[:, :3] = rotation.rotate(about, pose[:, :3]) + shift
    pose[:, 3:7] = rotation.multiply(about, pose[:, 3:7])
    for part in (velocity[:, :3], velocity[:, 3:6]):
        part[:] = rotation.rotate(about, part)
    return kinematics.forward(character, pose, velocity)


def warping_cost(a, b):
    table = np.full((len(a) + 1, len(b) + 1), np.inf)
    table[0, 0] = 0
    for i, j in np.ndindex(len(a), len(b)):
        distance = np.linalg.norm(a[i] - b[j], axis=1).mean()
        table[i + 1, j + 1] = distance + min(table[i, j], table[i + 1, j], table[i, j + 1])
    return table[-1, -1]


@pytest.mark.parametrize("seed", range(4))
def test_time_warping_equals_the_whole_table_at_every_step(seed):
    own, reference = np.random.default_rng(seed).normal(size=(2, 15, 2, 3, 3)).cumsum(axis=1)
    warp, totals, firsts = TimeWarp(2, 3, window=12), np.zeros(2), [0, 0]
    for now in range(15):
        if now == 5:
            warp.restart(np.array([1]))
            totals[1], firsts[1] = 0, now
        if now == 12:  # the window is full
            totals[0], firsts[0] = 0, now
        growth, means = warp.add(own[now], reference[now])
        totals += growth
        for n, first in enumerate(firsts):
            cost = warping_cost(own[first : now + 1, n], reference[first : now + 1, n])
            assert (totals[n], means[n]) == pytest.approx((cost, cost / (now + 1 - first)), 1e-5)


def test_the_clip_itself_scores_1_lagging_nearly_that_and_standing_still_does_not(
    started, humanoid
):
    scores = []
    for lag in (0.0, 0.1, None):
        task, _ = started("imitate_amp")
        for step in range(1, 200):
            time = 0.0 if lag is None else max(step / 30 - lag, 0.0)
            poses = task.scene.motions.sample(np.zeros(1, int), np.array([time]))
            verdict = task.advance(kinematics.forward(humanoid, *poses), STANDING)
        scores.append(verdict.rewards[0])
    assert scores[0] == pytest.approx(1, abs=1e-5)
    assert scores[1] > 0.97 > 0.7 > scores[2]


def test_the_clips_own_steps_are_the_discriminators_examples(started):
    class Midway:
        def random(self, count):
            return np.full(count, 0.5)

    task, _ = started("imitate_amp")
    task.start(ONE, np.random.default_rng(0), task.scene.clips[0].seconds / 2 - 1 / 30)
    state = task.reference.at(ONE, 1 / 30)
    task.advance(state, STANDING)
    styles = task.observe_groups(state, ONE)["style"]
    assert styles.shape == (1, task.spec.groups["style"].size) == (1, 226 - 2 * 8)
    np.testing.assert_allclose(styles, task.spec.groups["style"].sample(1, Midway()), atol=1e-5)


@pytest.mark.parametrize("turn", [np.pi / 2, np.pi, -2.0])
def test_what_policy_and_discriminator_see_does_not_depend_on_place_or_heading(
    started, humanoid, turn
):
    task, _ = started("imitate_amp", count=4)
    pair = [kinematics.forward(humanoid, *random_states(humanoid, 4, seed)) for seed in (0, 1)]
    turned = [moved(humanoid, state, (3, 0, -2), turn) for state in pair]
    local, world = (MotionFeatures(task.scene.motions, 1 / 30, flag) for flag in (True, False))
    np.testing.assert_allclose(local(*turned), local(*pair), atol=1e-5)
    assert not np.allclose(world(*turned), world(*pair), atol=0.1)
    ids = np.arange(4)
    np.testing.assert_allclose(task.observe(turned[0], ids), task.observe(pair[0], ids), atol=1e-5)


def test_absolute_actions_give_back_their_targets(started, humanoid):
    task, _ = started("imitate_amp")
    poses = task.scene.clips[0].poses
    targets = np.vstack([task.targets(each[None]) for each in task.actions_for(poses)])
    change = kinematics.difference(humanoid, poses, targets)
    np.testing.assert_allclose(change[:, 6:], 0, atol=1e-6)


@pytest.mark.parametrize(
    ("velocity", "forgiving", "reward", "degrees"),
    [
        ((0, 0, -1), False, 1, 0),
        ((0.6, 0, -0.6), False, np.exp(-2 * 0.4**2), 45),
        ((0, 0, -1.5), False, np.exp(-2 * 0.5**2), 0),
        ((0, 0, -1.5), True, 1, 0),
        ((0, 0, 0.2), False, 0, 180),
    ],
)
def test_the_heading_reward(started, humanoid, velocity, forgiving, reward, degrees):
    task, state = started("heading_amp", vel_reward_scale=2, enable_min_tar_vel=forgiving)
    task.headings[:] = np.pi / 2  # toward -Z, the character's left
    assert task.observe(state, ONE)[0, -3:] == pytest.approx([0, -1, 1], abs=0.1)
    verdict = task.advance(moved(humanoid, state, np.array(velocity) / 30), STANDING)
    measured = verdict.rewards[0], verdict.metrics["heading_error_degrees"][0]
    assert measured == pytest.approx((reward, degrees), abs=1e-6)


@pytest.mark.parametrize(
    ("distance", "speed", "reward"),
    [
        (2.0, 0.5, 0.6 * np.exp(-0.5 * 4) + 0.4 * np.exp(-4 * 0.25)),
        (2.0, -0.1, 0.6 * np.exp(-0.5 * 4)),
        (0.4, -0.1, 0.6 * np.exp(-0.5 * 0.16) + 0.4),
    ],
)
def test_the_target_reward(started, humanoid, distance, speed, reward):
    task, state = started("target_amp", pos_reward_scale=0.5, tar_fail_dist=1.9)
    task.points[:] = 0, 0, distance + speed / 30
    state = moved(humanoid, state, (0, 0, speed / 30))
    assert task.observe(state, ONE)[0, -3:] == pytest.approx([0, 1, distance], abs=0.1)
    verdict = task.advance(state, STANDING)
    assert (verdict.rewards[0], verdict.failed[0]) == (pytest.approx(reward), distance > 1.9)


def test_a_character_that_stays_put_reaches_just_the_targets_that_land_on_it(started):
    times = {"rand_target_time_min": 0.09, "rand_target_time_max": 0.09}
    task, state = started("target_amp", "train", 200, max_target_dist=2, **times)
    metrics = [task.advance(state, np.zeros(200, bool)).metrics for _ in range(30)]
    ended, reached = (sum(m[f"targets_{n}"].sum() for m in metrics) for n in ("ended", "reached"))
    assert ended == 200 * 10
    assert reached / ended == pytest.approx(0.5 / 2, abs=0.03)


def test_headings_wander_and_a_commanded_one_stays(started):
    times = {"rand_target_time_min": 0.01, "rand_target_time_max": 0.01}
    task, state = started("heading_amp", "train", 1000, sharp_turn_prob=0, tar_speed_max=3, **times)
    assert not task.headings.any()
    assert task.speeds.mean() == pytest.approx(2, abs=0.1)
    for _ in range(4):
        task.advance(state, np.zeros(1000, bool))
    assert task.headings.std() == pytest.approx(0.15 * 4**0.5, rel=0.1)
    task.is_commanded, task.headings[:] = True, 1.0
    task.advance(state, np.zeros(1000, bool))
    task.start(ONE, np.random.default_rng(0))
    assert (task.headings == 1).all()


def test_the_end_of_a_clip_ends_its_test_but_not_training(started):
    task, _ = started("imitate_amp", "train", clip="getup_faceup")
    assert task.steps_to_finish(ONE) == [np.inf]
    clip = task.scene.clips[0]
    task, _ = started("imitate_amp", "test", clip="getup_faceup")
    assert task.steps_to_finish(ONE) == [np.ceil(30 * clip.seconds - 1e-6)]
