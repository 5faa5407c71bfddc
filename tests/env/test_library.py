"""Mirror images and variants, the draw of starts, and the observation of a policy for any clip."""

from dataclasses import replace

import numpy as np
import pytest

from env.batches import training_env
from env.character import kinematics
from env.character.roles import legs
from env.environment import CharacterEnv
from env.motion.augmentation import augmented, moved_onto
from env.motion.clips import Clip, Motions
from env.motion.mirror import mirrored
from env.motion.strides import restrided
from env.retarget.humanoid import Humanoid
from env.retarget.proportions import body_height, varied_body
from env.scene import Scene
from env.settings import PhysicsSettings
from env.tasks import make_task
from env.tasks.tracking import TrackingSettings
from kinemimic.config import presets
from tests.characters import odd_creature, random_states
from tests.tasks import next_wrenches


def other_side(name):
    return name.replace("left", "|").replace("right", "left").replace("|", "right")


def test_a_mirror_image_puts_each_body_where_the_other_sides_was(humanoid):
    poses = random_states(humanoid, 50, spread=1.0)[0]
    hand = humanoid.names.index("right_wrist")
    clip = Clip("any", np.ones(50), poses, False, fall_bodies=(0, hand))
    (image,) = mirrored(humanoid, [clip])
    twins = [humanoid.names.index(other_side(name)) for name in humanoid.names]
    own, seen = (kinematics.forward(humanoid, each.poses) for each in (clip, image))
    assert seen.body_positions == pytest.approx(own.body_positions[:, twins] * (1, 1, -1), abs=1e-6)
    assert seen.clearances == pytest.approx(own.clearances[:, twins], abs=1e-6)
    assert image.fall_bodies == (0, humanoid.names.index("left_wrist"))
    assert np.array_equal(mirrored(humanoid, [image])[0].poses, poses)


def test_a_lopsided_character_has_no_mirror_image():
    creature = odd_creature()
    assert mirrored(creature, [Clip("a", np.ones(2), random_states(creature, 2)[0], False)]) == ()


def test_clips_that_sometimes_fail_are_drawn_most_and_impossible_ones_least(humanoid, stock_clip):
    chances = np.array([0.0, 0.3, 1.0])
    keys = TrackingSettings(start_sampler="library", terminations=())
    task = make_task(Scene(humanoid, (stock_clip("kick"),) * 3, task=keys), 8, "train")
    rng, counts, firsts, reference = np.random.default_rng(0), np.zeros(3), 0, task.reference
    for _ in range(1500):
        task.start(np.arange(8), rng)
        clips, times = reference.clip_ids.copy(), reference.times.copy()
        assert (times >= 0).all() and (times <= reference.motions.seconds[0]).all()
        task.advance(reference.state, rng.random(8) < chances[clips])
        task.advance(reference.state, np.zeros(8, bool))  # as where a fall does not end the episode
        counts, firsts = counts + np.bincount(clips, minlength=3), firsts + (times == 0).sum()
    easy, hard, impossible = counts
    assert hard > 2 * easy > 8 * impossible > 0
    assert 0.1 < firsts / counts.sum() < 0.25


def env_of(humanoid, clips, mode, count=1):
    keys = presets.read("library")
    task = TrackingSettings(**{k: x for k, x in keys.items() if k in TrackingSettings.model_fields})
    scene = Scene(humanoid, tuple(clips), PhysicsSettings(engine="simd"), task=task)
    return CharacterEnv(scene, count, mode, 0)


def test_only_training_sees_the_mirror_images_and_variants(humanoid, stock_clip):
    for mode, drawn in ("train", 2 * 2 * 8), ("test", 2):  # clips, directions, copies
        env = env_of(humanoid, [stock_clip("walk"), stock_clip("punch")], mode, 1024)
        env.reset()
        reference = env.task.reference
        assert set(reference.clip_ids) == set(range(drawn))
        assert (reference.times <= reference.motions.seconds[reference.clip_ids]).all()


def test_only_training_has_varied_physics_and_pushes(humanoid, stock_clip):
    for mode in "train", "test":
        env = env_of(humanoid, [stock_clip("punch")], mode, 8)
        env.reset()
        wrenches = [next_wrenches(env.task) for _ in range(91)]  # the longest gap
        speeds = np.abs(wrenches)[..., :3].max(axis=(0, 2)) / 45 / 30  # kg, Hz
        assert 0 < speeds.min() <= speeds.max() <= 0.3 if mode == "train" else not speeds.any()
        assert len(set(env.engine.state.friction)) == (8 if mode == "train" else 1)


def test_a_variant_has_another_pace_and_if_on_foot_another_pose(humanoid, stock_clip):
    walk, crawl = stock_clip("walk"), stock_clip("crawl")
    sets = augmented(humanoid, (walk, crawl))
    names = [[clip.name.split(",")[0] for clip in each] for each in sets]
    assert names == [[walk.name, crawl.name, walk.name]] * 8
    own = kinematics.forward(humanoid, sets[0][0].poses)
    for walked, crawled, _ in sets[2::2]:
        varied = kinematics.forward(humanoid, walked.poses)
        assert 0.02 < np.abs(varied.joint_positions - own.joint_positions).max() < 0.6
        assert varied.clearances.min(axis=1) == pytest.approx(own.clearances.min(axis=1), abs=0.03)
        assert 0.7 < walk.seconds / walked.seconds < 1.15 and walked.seconds != walk.seconds
        assert np.array_equal(crawled.poses, sets[0][1].poses) and crawled.seconds != crawl.seconds


def test_a_backward_clip_shows_each_moment_as_long_before_its_end(humanoid, stock_clip):
    poses = stock_clip("walk").poses[:30]
    clip = Clip("uneven", np.random.default_rng(0).uniform(0.025, 0.05, 30), poses, False)
    motions, times = Motions(humanoid, augmented(humanoid, (clip,))[0]), np.linspace(0.01, 0.9, 9)
    there = Motions(humanoid, [clip]).sample(np.zeros(9, int), clip.seconds - times)[0]
    back = motions.sample(np.ones(9, int), times)[0]
    assert back[:, 3:] == pytest.approx(there[:, 3:], abs=1e-6)
    assert back[:, :3] - back[0, :3] == pytest.approx(there[:, :3] - there[0, :3])


@pytest.mark.parametrize("name", ["walk", "run", "kick"])
def test_other_strides_move_the_planted_feet_as_the_floor_moves(humanoid, stock_clip, name):
    clip, found, rng = stock_clip(name), legs(humanoid), np.random.default_rng(0)
    own, ankles = kinematics.forward(humanoid, clip.poses), found[:, 2]
    assert restrided(humanoid, found, clip, np.eye(2), 1.0) == pytest.approx(clip.poses, abs=1e-6)
    is_down = own.clearances[:, ankles] < 0.02
    for ground in np.eye(2) + rng.uniform(-0.25, 0.25, (5, 2, 2)):
        moved = kinematics.forward(humanoid, restrided(humanoid, found, clip, ground, 1.0))
        wanted = own.joint_positions[:, ankles]
        wanted[..., ::2] = np.einsum("ij,...j", ground, wanted[..., ::2])
        misses = np.linalg.norm(moved.joint_positions[:, ankles] - wanted, axis=2)[is_down]
        assert np.median(misses) < 1e-9 and misses.max() < 0.02  # a straight leg falls short
        flat = np.vecdot(moved.joint_rotations[:, ankles], own.joint_rotations[:, ankles])
        assert np.abs(flat) == pytest.approx(1)
        knees = moved.pose[:, humanoid.links["pose_start"][found[:, 1]]]
        assert knees.max() < 0.05  # they never bend backward


def test_a_smaller_lift_lowers_only_the_swinging_foot(humanoid, stock_clip):
    clip, found = stock_clip("walk"), legs(humanoid)
    own, low = (
        kinematics.forward(humanoid, poses).clearances[:, found[:, 2]]
        for poses in (clip.poses, restrided(humanoid, found, clip, np.eye(2), 0.6))
    )
    assert low[own < 0.002] == pytest.approx(own[own < 0.002], abs=0.001)
    assert 0.55 < low.max() / own.max() < 0.8


def test_a_lean_moves_the_body_forward_of_its_feet(humanoid, stock_clip):
    clip, found = stock_clip("walk"), legs(humanoid)  # which faces along x
    own, leaning = (
        kinematics.forward(humanoid, poses).joint_positions
        for poses in (clip.poses, restrided(humanoid, found, clip, np.eye(2), 1.0, 0.04))
    )
    assert (leaning - own)[:, 0, 0] == pytest.approx(0.04, abs=0.001)
    assert np.abs(leaning - own)[:, found[:, 2]].mean() < 0.001


def test_a_large_library_gets_no_variants(humanoid):
    clip = Clip("long", np.ones(400_000), np.tile(humanoid.rest_pose(), (400_000, 1)), False)
    assert len(augmented(humanoid, (clip,))) == 2


def test_a_moment_looks_the_same_wherever_it_lies_in_its_clip(humanoid, stock_clip):
    whole = stock_clip("kick")
    cut = replace(whole, poses=whole.poses[9:], durations=whole.durations[9:])
    seen = env_of(humanoid, [whole], "test").reset(start_time=whole.times[9] + 0.11)
    assert env_of(humanoid, [cut], "test").reset(start_time=0.11) == pytest.approx(seen, abs=1e-5)
    knee = humanoid.links[humanoid.names.index("right_knee")]
    now, soon = (
        np.interp(whole.times[9] + time, whole.times, whole.poses[:, knee["pose_start"]])
        for time in (0.11, 0.21)
    )
    angles = seen[0, -56:].reshape(2, 28)[:, knee["dof_start"] - 6]
    assert angles == pytest.approx([now, soon - now], abs=1e-5)


@pytest.mark.parametrize("share", [0.0, 0.5, 1.0])
def test_a_clip_on_another_body_takes_the_same_steps_at_its_size(humanoid, stock_clip, share):
    body = varied_body(Humanoid(humanoid), share, np.random.default_rng(round(10 * share)))
    clip, ankles = stock_clip("walk"), legs(humanoid)[:, 2]
    own = kinematics.forward(humanoid, clip.poses)
    seen = kinematics.forward(body, moved_onto(humanoid, clip, body).poses)
    ratio = Humanoid(body).leg_length / Humanoid(humanoid).leg_length
    assert body_height(Humanoid(body)) == pytest.approx(1.25 + 0.7 * share, abs=0.005)
    steps = seen.joint_positions[:, ankles, ::2], ratio * own.joint_positions[:, ankles, ::2]
    assert steps[0] == pytest.approx(steps[1], abs=0.015)
    assert seen.clearances[:, ankles] == pytest.approx(ratio * own.clearances[:, ankles], abs=0.015)


def test_bodies_of_many_shapes_step_as_one_batch(humanoid, stock_clip):
    task = TrackingSettings(library=True, start_sampler="library", events=("body_shapes",))
    scene = Scene(humanoid, (stock_clip("walk"),), PhysicsSettings(engine="simd"), task=task)
    joined, twin = training_env(scene, 64), training_env(scene, 64)
    heights = [body_height(Humanoid(part.scene.character)) for part in joined.parts]
    assert heights == pytest.approx([1.62, 1.25, 1.6, 1.95], abs=0.01)
    joined.rng, twin.rng = np.random.default_rng(0), np.random.default_rng(0)
    assert np.array_equal(joined.reset(), np.vstack([part.reset() for part in twin.parts]))
    actions = np.random.default_rng(0).normal(0, 0.1, (64, 28))
    step, own = joined.step(actions), twin.parts[2].step(actions[32:48])
    assert np.array_equal(step.observations[32:48], own.observations)
    assert np.array_equal(step.metrics["joint_error_cm"][32:48], own.metrics["joint_error_cm"])
    joined.reset(np.array([3, 33]))
    ages = np.hstack([part.context["age"] for part in joined.parts])
    assert np.flatnonzero(ages == 0).tolist() == [3, 33]
    assert isinstance(training_env(scene.with_task(events=()), 64), CharacterEnv)


def test_a_librarys_shaping_goes_by_the_joints_errors(humanoid, stock_clip):
    def rewards(*more):
        task = TrackingSettings(rewards=("pose", *more), events=(), terminations=())
        scene = Scene(humanoid, (stock_clip("walk"),), PhysicsSettings(engine="simd"), task=task)
        env, errors, rng = CharacterEnv(scene, 1), [], np.random.default_rng(0)
        env.reset(start_time=0.0)
        for _ in range(4):
            step = env.step(rng.normal(0, 0.2, (1, 28)))
            errors.append(
                kinematics.difference(humanoid, env.task.reference.state.pose, env.state.pose)
            )
        return step.rewards[0], step.metrics["joint_error_cm"][0], np.vstack(errors)[1:, 6:]

    plain, centimetres, errors = rewards()
    bend = np.sqrt(np.mean(np.diff(errors, 2, axis=0) ** 2))
    assert rewards("joint_positions")[0] == pytest.approx(plain / (1 + centimetres / 10), 1e-4)
    assert rewards("fourth_root")[0] == pytest.approx(plain**0.25, 1e-4)
    assert rewards("joint_accelerations")[0] == pytest.approx(plain / (1 + 8 * bend), 1e-3)


def test_an_episode_ends_once_its_joints_are_16_cm_off(humanoid, stock_clip):
    task = TrackingSettings(terminations=("joint_error",), events=())
    scene = Scene(humanoid, (stock_clip("crawl"),), PhysicsSettings(engine="simd"), task=task)
    env = CharacterEnv(scene, 64)
    env.reset(start_time=0.0)
    actions = np.outer(np.linspace(0, 2, 64), np.random.default_rng(0).normal(size=28))
    env.task.fall_bodies = lambda: np.zeros((64, 15), bool)
    step = [env.step(actions) for _ in range(5)][-1]
    is_off = step.metrics["joint_error_cm"] > 16
    assert 0 < is_off.sum() < 64 and np.array_equal(step.done == 1, is_off)
