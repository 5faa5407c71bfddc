from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from env.character import kinematics
from env.environment import CharacterEnv
from env.math import rotation
from env.scene import Scene
from env.settings import EpisodeSettings
from env.spec import Done, InputError
from env.tasks import make_task
from env.tasks.tracking import TrackingSettings
from tests.characters import random_states
from tests.tasks import next_wrenches, task_on

ALL_BUT_FEET = tuple(body for body in range(15) if body not in (5, 11))
ONE = np.arange(1)


@pytest.fixture
def scene(humanoid, stock_clip):
    def scene(clip="walk", task=None, **episode):
        clips = (stock_clip(clip) if isinstance(clip, str) else clip,)
        episode = EpisodeSettings(**{"fall_contact_bodies": ALL_BUT_FEET} | episode)
        return Scene(humanoid, clips, episode=episode, task=TrackingSettings(**task or {}))

    return scene


@pytest.fixture
def build():
    with ExitStack() as stack:
        yield lambda *args: stack.enter_context(closing(CharacterEnv(*args, seed=0)))


def reward_by_the_book(character, state, reference):
    """One pair of states, joint by joint with scipy, from the formulas alone."""

    def turn(of, at):
        return Rotation.from_quat(of.pose[0, at : at + 4], scalar_first=True)

    def angle(at):
        return (turn(state, at).inv() * turn(reference, at)).magnitude()

    def reach(of, joint):
        forward = turn(of, 3).apply([1, 0, 0])
        unturn = Rotation.from_euler("y", -np.arctan2(-forward[2], forward[0]))
        x, _, z = unturn.apply(of.joint_positions[0, joint] - of.pose[0, :3])
        return np.array([x, of.joint_positions[0, joint, 1], z])

    def com_velocity(of):
        masses = [joint.body.mass for joint in character.joints]
        return np.average(of.body_velocities[0], axis=0, weights=masses)

    def square(x):
        return np.sum(np.square(x))

    moved, faster = (state.pose - reference.pose)[0], (state.velocity - reference.velocity)[0]
    pose, velocity, at, dof = angle(3) ** 2 / 4.8, square(faster[3:6]) / 4.8, 7, 6
    for joint in character.joints[1:]:
        error = angle(at) if joint.kind == "spherical" else moved[at : at + joint.pose_size]
        pose += joint.reward_weight / 4.8 * square(error)
        velocity += joint.reward_weight / 4.8 * square(faster[dof : dof + joint.dof_count])
        at, dof = at + joint.pose_size, dof + joint.dof_count
    ends = sum(square(reach(state, joint) - reach(reference, joint)) for joint in (5, 8, 11, 14))
    root = square(moved[:3]) + 0.1 * angle(3) ** 2
    root += 0.01 * square(faster[:3]) + 0.001 * square(faster[3:6])
    com = 0.1 * square(com_velocity(state) - com_velocity(reference))
    return np.exp([-2 * pose, -0.1 * velocity, -10 * ends, -5 * root, -10 * com])


@pytest.mark.parametrize("seed", range(5))
def test_the_reward_matches_the_formulas_term_for_term(humanoid, seed):
    pose, velocity = random_states(humanoid, 1, seed)
    noise = np.random.default_rng(seed).normal(0, 0.12, (2, 1, 34))
    task = task_on(humanoid, np.vstack([pose, kinematics.displace(humanoid, pose, velocity)]))
    reference = task.reference.at(ONE, 1 / 30)
    moved = kinematics.displace(humanoid, reference.pose, noise[0])
    state = kinematics.forward(humanoid, moved, reference.velocity + 5 * noise[1])
    outcome = task.advance(state, np.array([False]))
    wanted = reward_by_the_book(humanoid, state, reference)
    assert wanted.min() > 0.005
    np.testing.assert_allclose(np.hstack(list(outcome.metrics.values())[:5]), wanted, rtol=1e-5)
    assert outcome.rewards == pytest.approx(wanted @ [0.5, 0.05, 0.15, 0.2, 0.1], rel=1e-5)


def test_a_follower_scores_1_and_a_frozen_character_less_as_the_clock_runs(scene):
    follower, frozen = (make_task(scene("run"), 1, "test") for _ in range(2))
    for task in (follower, frozen):
        task.start(ONE, np.random.default_rng(0), time=0.0)
    statue = kinematics.forward(frozen.scene.character, frozen.reference.state.pose)
    for _ in range(30):
        ahead = follower.reference.at(ONE, 1 / 30)
        assert follower.advance(ahead, np.array([False])).rewards == pytest.approx(1)
        assert frozen.advance(statue, np.array([False])).rewards < 0.9
    assert follower.reference.times == pytest.approx(1.0)


@pytest.mark.parametrize("degrees", [90, 180])
@pytest.mark.parametrize("name", ["walk", "backflip"])
def test_turning_everything_and_negating_quaternions_changes_nothing(
    humanoid, scene, stock_clip, name, degrees
):
    def judge(clip, turn):
        task = make_task(scene(clip), 8, "test")
        pose, velocity = task.start(np.arange(8), np.random.default_rng(0))
        error = np.random.default_rng(1).normal(0, 0.1, (2, 8, 34))
        for part in (slice(0, 3), slice(3, 6)):
            error[:, :, part] = rotation.rotate(turn, error[:, :, part])
        pose = kinematics.displace(humanoid, pose, error[0])
        state = kinematics.forward(humanoid, pose, velocity + error[1])
        return task.advance(state, np.zeros(8, bool)).rewards, task.observe(state, np.arange(8))

    clip, turn = stock_clip(name), rotation.about_y(np.radians(degrees))
    poses = clip.poses.copy()
    poses[:, :3] = rotation.rotate(turn, poses[:, :3])
    poses[:, 3:7] = rotation.multiply(turn, poses[:, 3:7])
    poses[:, humanoid.quaternion_columns] *= -1
    plain = judge(clip, rotation.about_y(np.array(0.0)))
    for turned, wanted in zip(judge(replace(clip, poses=poses), turn), plain, strict=True):
        np.testing.assert_allclose(turned, wanted, atol=1e-5)


@pytest.mark.parametrize("sync_rotation", [False, True])
def test_the_reference_joins_the_character_at_the_wrap_and_not_before(scene, sync_rotation):
    task = make_task(scene(task={"sync_char_root_rot": sync_rotation}), 1, "test")
    pose, _ = task.start(ONE, np.random.default_rng(0), task.scene.clips[0].seconds - 0.05)
    pose[0, :7] = 3, 0.7, -2, *rotation.about_y(np.array(1.0))
    state, reference = kinematics.forward(task.scene.character, pose), task.reference
    task.advance(state, np.array([False]))
    assert abs(reference.state.pose[0, 0]) < 0.1
    task.advance(state, np.array([False]))
    np.testing.assert_allclose(reference.state.pose[0, :3], [3, 0.85, -2], atol=0.01)
    assert rotation.heading(reference.state.pose[0, 3:7]) == pytest.approx(
        float(sync_rotation), abs=0.05
    )


def test_a_clip_under_the_floor_starts_lifted_and_is_not_launched(scene, stock_clip, build):
    walk = stock_clip("walk")
    env = build(scene(replace(walk, poses=walk.poses - 0.1 * (np.arange(43) == 1))), 39, "train")
    for index, time in enumerate(walk.times):
        env.reset(np.array([index]), start_time=time)
    np.testing.assert_allclose(env.state.clearances.min(axis=1), 1e-3, atol=1e-6)
    rising = env.state.com[:, 4].copy()
    env.step(np.zeros((39, 28)))
    assert (env.state.com[:, 4] - rising).max() < 0.3


def play_out(env, action=0.0):
    """The steps of environment 0, up to its episode's end."""
    env.reset(start_time=0.0)
    steps = []
    while not steps or steps[-1].done[0] == Done.RUNNING:
        steps.append(env.step(np.full((1, 28), action)))
    return steps


def test_a_fall_fails_with_reward_0_and_says_how_many_steps_were_lost(scene, build):
    env = build(scene(), 1, "test")
    steps = play_out(env)
    assert (steps[-1].done[0], steps[-1].rewards[0]) == (Done.FAILED, 0)
    assert len(steps) + steps[-1].steps_left[0] == 600
    assert env.engine.state.touched[0, ALL_BUT_FEET].any()
    assert steps[0].rewards[0] > 0.9


def test_straying_ends_only_training_episodes_and_shaping_never_reaches_the_score(scene, build):
    harsh = {"stray_angle": 0.1, "balance_weight": 1.0}
    lenient = {"stray_angle": None, "stray_distance": None, "stray_speed": None}
    tests = [play_out(build(scene(task=task), 1, "test")) for task in (harsh, lenient)]
    assert [step.rewards[0] for step in tests[0]] == [step.rewards[0] for step in tests[1]]
    assert len(play_out(build(scene(task=harsh), 1, "train"))) < len(tests[0]) / 2
    plain = play_out(
        build(
            scene(task=lenient | {"balance_weight": 0, "start_offset": 0, "planting_weight": 0}),
            1,
            "train",
        )
    )
    assert [step.rewards[0] for step in plain] == [step.rewards[0] for step in tests[0]]


def test_the_limb_error_is_the_worst_joints_however_the_root_is_turned(humanoid):
    rest, change = humanoid.rest_pose()[None], np.zeros((1, humanoid.dof_count))
    change[0, :6] = 1, 2, 3, 0.4, -1.0, 0.7
    change[0, humanoid.links["dof_start"][3] + 2] = np.pi / 3  # the right leg, straight
    task, moved = task_on(humanoid, rest[[0, 0]]), kinematics.displace(humanoid, rest, change)
    task.advance(kinematics.forward(humanoid, moved), np.array([False]))
    errors = task.context["errors"]
    assert errors.limb[0] == pytest.approx(0.421546 + 0.40987)  # an equilateral triangle
    assert errors.path[0] == pytest.approx(10**0.5)


@pytest.mark.parametrize(("progress", "factor"), [(0.1, 1.0), (0.35, 1.5), (0.9, 2.0)])
def test_leaving_the_path_costs_reward_once_planting_sets_in(scene, progress, factor):
    rewards = []
    for weight in (0, 2):
        task = make_task(scene(task={"path_weight": weight, "planting_weight": 0}), 1, "train")
        task.anneal(progress)
        state = task.reference.at(ONE, 1 / 30).move(np.array([[0.3, 0, 0.4]]))
        rewards.append(task.advance(state, np.array([False])).rewards[0])
    assert rewards[0] / rewards[1] == pytest.approx(factor)


def test_a_clip_that_does_not_loop_succeeds_at_its_end(scene, build):
    steps = play_out(build(scene("kick", enable_char_contact_fall=False), 1, "test"))
    assert (len(steps), steps[-1].done[0]) == (46, Done.SUCCEEDED)  # 1.533 s


def test_time_limits_anneal_by_the_fourth_power(scene, build):
    limits = {"time_lim_min": 0.1, "time_lim_max": 0.1, "anneal_samples": 1000}
    env = build(scene(**limits, time_end_lim_min=1.7, time_end_lim_max=1.7), 1, "train")
    assert [step.done[0] for step in play_out(env)] == [Done.RUNNING] * 2 + [Done.TIMED_OUT]
    env.anneal(500)
    assert len(play_out(env)) == 6  # 0.1 + 1.6 / 16 seconds


def test_random_pushes_act_in_training_and_never_in_a_test(scene, build):
    def ending(mode, **episode):
        env = build(scene(**episode), 1, mode)
        env.reset(start_time=0.0)
        for _ in range(5):
            env.step(np.zeros((1, 28)))
        return env.state.com[0]

    pushes = {"enable_rand_perturbs": True, "perturb_time_min": 0.05, "perturb_time_max": 0.05}
    assert np.array_equal(ending("test", **pushes), ending("test"))
    assert np.abs(ending("train", **pushes) - ending("train")).max() > 0.02


@pytest.mark.parametrize(("seconds", "repeats"), [(1.2, 0.5), (2.6, 0.0)])
def test_hard_starts_come_before_failures_or_where_early_ones_began(scene, seconds, repeats):
    task, ids = make_task(scene("spin", {"hard_start_share": 1.0}), 200, "train"), np.arange(200)
    task.start(ids, rng := np.random.default_rng(0), time=1.0)
    task.reference.times += seconds - 1 / 30
    task.advance(task.reference.state, np.ones(200, bool))
    task.start(ids, rng)
    is_repeat = abs(task.reference.times - 1.0) <= 1 / 60
    run_ups = 1.0 + seconds - task.reference.times[~is_repeat]
    assert is_repeat.mean() == pytest.approx(repeats, abs=0.1)
    assert 0.2 <= run_ups.min() < 0.3 < 0.9 < run_ups.max() <= 1.0


@pytest.mark.parametrize(
    ("mode", "progress", "helped"),
    [("train", 0.1, True), ("train", 0.6, False), ("test", 0.1, False)],
)
def test_help_comes_only_before_failures_early_in_training(scene, mode, progress, helped):
    task, ids, rng = make_task(scene("spin"), 50, mode), np.arange(50), np.random.default_rng(0)

    def lift_at(time):
        pose, velocity = task.start(ids, rng, time)
        velocity[:, 1] -= 0.5
        task.context.state.write(ids, pose, velocity)
        return next_wrenches(task)[0, 1]

    task.anneal(progress)
    assert lift_at(2.0) == 0
    for step in range(30):
        task.advance(task.reference.at(ids, 1 / 30), np.full(50, step == 29))
    assert (lift_at(2.6) > 0, lift_at(1.0), lift_at(3.5)) == (helped, 0, 0)
    for _ in range(3):  # passes without a failure
        task.start(ids, rng, 2.4)
        for _ in range(12):
            task.advance(task.reference.at(ids, 1 / 30), np.zeros(50, bool))
    assert lift_at(2.6) == 0


@pytest.mark.parametrize(
    ("name", "mode", "early"),
    [("kick", "train", 0.5), ("kick", "test", 0.25), ("walk", "train", 0.25)],
)
def test_starts_are_uniform_but_in_training_on_a_clip_that_ends(scene, name, mode, early):
    task, ids = make_task(scene(name, {"start_offset": 0}), 4000, mode), np.arange(4000)
    task.start(ids, np.random.default_rng(0))
    assert np.mean(task.reference.phases(ids) < 0.25) == pytest.approx(early, abs=0.03)


def test_a_nan_action_fails_its_episode_with_a_nan_reward(scene, build):
    step = play_out(build(scene(), 1, "train"), np.nan)[0]
    assert step.done[0] == Done.FAILED
    assert np.isnan(step.rewards[0])


def test_a_body_that_the_character_lacks_is_refused(scene):
    with pytest.raises(InputError, match="fall_contact_bodies 15"):
        scene(fall_contact_bodies=(15,))
