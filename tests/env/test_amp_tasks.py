"""AMP's get-up, strike and dribble, against DeepMimic's rules worked by hand."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from env.character import kinematics
from env.engines import is_installed
from env.environment import CharacterEnv
from env.scene import Scene
from env.settings import PhysicsSettings
from env.spec import Done, InputError
from env.tasks import TASKS

ONE, UP, DOWN = np.arange(1), np.zeros(1, bool), np.ones(1, bool)
GET_UP_CLIPS = ("walk", "getup_facedown", "getup_faceup")


@pytest.fixture
def make(humanoid, stock_clip):
    def make(name, mode="test", count=1, clips=("walk",), engine="simd", **keys):
        layouts = {"observation_layout": "body", "action_layout": "absolute"}
        settings = TASKS[name].Settings(scene=name, **layouts | keys)
        first, *others = map(stock_clip, clips)
        loaded = first, *(replace(clip, weight=0.0) for clip in others)
        scene = Scene(humanoid, loaded, PhysicsSettings(engine=engine), task=settings)
        env = CharacterEnv(scene, count, mode, seed=0)
        env.reset(start_time=0.0)
        return env

    return make


def standing(character, speed=0.0, height=0.9):
    pose, velocity = character.rest_pose()[None], np.zeros((1, character.dof_count))
    pose[0, 1], velocity[0, 0] = height, speed
    return kinematics.forward(character, pose, velocity)


def test_in_a_test_a_fall_starts_a_get_up_which_is_rewarded_for_height(make, humanoid):
    task = make("heading_amp_getup", clips=GET_UP_CLIPS).task
    low = standing(humanoid, height=0.25)
    assert task.fall_bodies().any() and task.observe(low, ONE)[0, -1] == 0
    outcome = task.advance(low, DOWN)
    assert not outcome.failed and not task.fall_bodies().any()
    assert outcome.rewards == pytest.approx(0.2 * 0.5 + 0.8 * low.body_positions[0, 2, 1] / 1.3)
    lefts = [task.observe(low, ONE)[0, -1]]
    while not task.fall_bodies().any():
        task.advance(low, UP)
        lefts.append(task.observe(low, ONE)[0, -1])
    assert lefts == pytest.approx(np.linspace(1, 0, 114), abs=0.01)  # the longer takes 3.77 s


@pytest.mark.parametrize("chance", [0.0, 1.0])
def test_in_training_a_fall_fails_and_the_next_episode_may_go_on_from_it(make, chance):
    keys = {"recover_episode_prob": chance, "knock_down_prob": 0.0}
    env = make("heading_amp_getup", "train", clips=GET_UP_CLIPS, **keys)
    while (done := env.step(env.spec.action_mean[None]).done[0]) == Done.RUNNING:
        pass
    fallen = env.state.pose[0].copy()
    assert done == Done.FAILED and env.reset()[0, -1] == chance
    assert np.allclose(env.state.pose[0, 3:], fallen[3:]) == bool(chance)


def test_a_knocked_episode_is_spared_its_first_fall_only(make, humanoid):
    task = make("heading_amp_getup", "train", clips=GET_UP_CLIPS, knock_down_prob=1.0).task
    assert [task.advance(standing(humanoid), DOWN).failed[0] for _ in range(2)] == [False, True]


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("heading_amp_getup", {}, "needs a dataset with both a get-up and a gait"),
        ("heading_amp_getup", {"getup_motion_ids": (3,)}, "the clips are 0 to 0"),
        ("heading_amp_getup", {"clips": GET_UP_CLIPS, "head_id": 15}, "--head_id 15"),
        ("strike_amp", {"strike_bodies": (8, 40)}, "--strike_bodies 40"),
    ],
)
def test_what_does_not_fit_is_named(make, name, keys, message):
    with pytest.raises(InputError, match=message):
        make(name, **keys)


def test_a_strike_must_be_near_and_fast_and_then_succeeds_after_its_time(make, humanoid):
    task, hand = (
        make("strike_amp", strike_bodies=(8,)).task,
        standing(humanoid).body_positions[0, 8],
    )
    task.points[:] = hand + np.array([0.15, 0, 0])
    toward = task.points[0, 0] / np.hypot(*task.points[0, ::2])
    assert task.observe(standing(humanoid), ONE)[0, -4:] == pytest.approx([*task.points[0], 0])
    slow = task.advance(standing(humanoid, 0.75 / toward), UP)
    assert slow.rewards == pytest.approx(0.3 + 0.3 * (0.2 * np.exp(-2 * 0.15**2) + 0.8 * 0.25))
    outcomes = [task.advance(standing(humanoid, 1.6 / toward), UP) for _ in range(62)]
    assert {each.rewards[0] for each in outcomes} == {1}
    assert sum(each.metrics["targets_reached"][0] for each in (slow, *outcomes)) == 1
    assert sum(each.metrics["targets_ended"][0] for each in (slow, *outcomes)) == 1
    assert not outcomes[58].succeeded and outcomes[61].succeeded


def test_a_far_target_rewards_walking_up_and_the_trunk_must_not_touch_it(make, humanoid):
    task, still = make("strike_amp", fail_tar_contact_bodies=(1,)).task, standing(humanoid)
    task.points[:] = 2.4, 1.3, 0
    task.advance(still, UP)
    outcome = task.advance(still, UP)
    assert outcome.rewards == pytest.approx(0.3 * (0.7 * np.exp(-1) + 0.3 * np.exp(-4)))
    task.points[:] = still.body_positions[0, 1] + (0.1, 0, 0)
    assert not outcome.failed and task.advance(still, UP).failed


def test_targets_are_drawn_near_and_ahead_or_anywhere(make):
    x, y, z = make("strike_amp", count=400, tar_far_prob=0.0).task.points.T
    assert np.abs(np.arctan2(z, x)).max() < 0.5 and y.min() > 1.2 and np.hypot(x, z).max() < 1.1
    x, _, z = make("strike_amp", count=400, tar_far_prob=1.0).task.points.T
    assert 0.4 < np.mean(x < 0) < 0.6 and 2.9 < np.hypot(x, z).max() < 3


def test_the_dribbles_reward_and_view(make, humanoid):
    task, still = make("dribble_amp").task, standing(humanoid)
    task.props[0, :3], task.points[:] = (1.0, 0.2, 0.0), (1, 0, 2)
    task.advance(still, UP)
    task.props[0, 2], task.props[0, 9] = 0.02, 0.6  # it has rolled toward the target
    seen = task.observe(still, ONE)[0, -18:]
    assert seen == pytest.approx([1, 0.2, 0.02, 0, 1, 0, 1, 0, 0, 0, 0, 0.6, 0, 0, 0, 0, 1, 1.98])
    reach = np.hypot(1 - still.com[0, 0], 0.02 - still.com[0, 2])
    wanted = 0.1 * np.exp(-1.5) + 0.1 * np.exp(-0.5 * reach**2) + 0.3 * np.exp(-(0.4**2))
    wanted += 0.5 * np.exp(-0.5 * np.hypot(1.98, 0.2))
    assert task.advance(still, UP).rewards == pytest.approx(wanted)
    task.points[:] = 1.2, 0, 0.2
    outcome = task.advance(still, UP)
    assert outcome.rewards == 1 and outcome.succeeded


@pytest.mark.parametrize(("mode", "share", "aim"), [("train", 0.4, (1, -0.9)), ("test", 0, (1, 0))])
def test_only_training_lines_the_ball_up_and_aims_behind_it(make, humanoid, mode, share, aim):
    task = make("dribble_amp", mode, count=400, min_tar_obj_dist=3).task
    is_near = np.hypot(*task.props[:, :3:2].T) < 2
    assert is_near.mean() == pytest.approx(share, abs=0.07)
    assert (task.props[is_near, 0] > 0.6).all()
    assert (task.points[is_near, 0] > task.props[is_near, 0]).all()
    task.props[0, :3], task.points[0] = (1.0, 0.2, 0.0), (1, 0, 2)
    assert task.aim(standing(humanoid), ONE)[0] == pytest.approx(np.arctan2(-aim[1], aim[0]))


@pytest.mark.parametrize("engine", ["pybullet", "mujoco", "simd"])
def test_each_character_kicks_its_own_ball_which_slows_down(make, engine):
    if not is_installed(engine):
        pytest.skip(f"{engine} is not installed")
    with closing(make("dribble_amp", count=18, engine=engine)) as env:
        balls, actions = env.task.props, np.tile(env.spec.action_mean, (18, 1))
        balls[:, :3], env.task.points[:] = (3, 0.2, 3), (5, 0, 3)
        balls[0, 7:] = 1, 0, 0, 0, 0, -5  # rolling along +X
        balls[17, :3], balls[17, 7] = (0.6, 0.9, 0), -5  # thrown at the pelvis
        for _ in range(6):
            env.step(actions)
        balls = env.task.props
        assert balls[0, 7] == pytest.approx(0.6**0.2, abs=0.02) and balls[17, 7] > -1
        assert balls[1:17, :3] == pytest.approx(np.tile((3, 0.2, 3), (16, 1)), abs=0.003)


def test_a_success_ends_the_episode_and_loses_no_steps(make):
    env = make("dribble_amp")
    env.task.points[:] = env.task.props[:, :3] * (1, 0, 1)
    step = env.step(env.spec.action_mean[None])
    assert (step.done[0], step.steps_left[0]) == (Done.SUCCEEDED, 0)
