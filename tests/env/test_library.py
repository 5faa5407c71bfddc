"""Mirror images and variants, the draw of starts, and the observation of a policy for any clip."""

from dataclasses import replace

import numpy as np
import pytest

from env import kinematics
from env.character_env import CharacterEnv
from env.mirror import mirrored
from env.motion import Clip, Motions
from env.scene import Scene
from env.settings import PhysicsSettings
from env.tasks.augmentation import augmented
from env.tasks.curriculum import Curriculum
from env.tasks.imitate import ImitateSettings
from tests.characters import odd_creature, random_states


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
    curriculum = Curriculum(Motions(humanoid, [stock_clip("kick")] * 3), 8)
    rng, counts, firsts = np.random.default_rng(0), np.zeros(3), 0
    for _ in range(1500):
        clips, times = curriculum.draw(np.arange(8), rng)
        assert (times >= 0).all() and (times <= stock_clip("kick").seconds).all()
        curriculum.note(rng.random(8) < chances[clips])
        curriculum.note(np.zeros(8, bool))  # as where a fall does not end the episode
        counts, firsts = counts + np.bincount(clips, minlength=3), firsts + (times == 0).sum()
    easy, hard, impossible = counts
    assert hard > 2 * easy > 8 * impossible > 0
    assert 0.1 < firsts / counts.sum() < 0.25


def env_of(humanoid, clips, mode, count=1):
    task = ImitateSettings(observation_layout="general", library=True)
    scene = Scene(humanoid, tuple(clips), PhysicsSettings(engine="simd"), task=task)
    return CharacterEnv(scene, count, mode, 0)


def test_only_training_sees_the_mirror_images_and_variants(humanoid, stock_clip):
    for mode, drawn in ("train", 16), ("test", 2):
        env = env_of(humanoid, [stock_clip("kick"), stock_clip("punch")], mode, 256)
        env.reset()
        reference = env.task.reference
        assert set(reference.clip_ids) == set(range(drawn))
        assert (reference.times <= reference.motions.seconds[reference.clip_ids]).all()


def test_a_variant_has_another_pace_and_posture_but_the_same_steps(humanoid, stock_clip):
    walk, crawl = stock_clip("walk"), stock_clip("crawl")
    clips, own = augmented(humanoid, (walk, crawl)), kinematics.forward(humanoid, walk.poses)
    ankles = [humanoid.names.index(f"{side}_ankle") for side in ("right", "left")]
    assert [clip.name.split(",")[0] for clip in clips] == [walk.name, crawl.name] * 8
    for walked, crawled in zip(clips[4::4], clips[5::4], strict=True):
        moves = kinematics.forward(humanoid, walked.poses).joint_positions - own.joint_positions
        assert (np.abs(moves[:, ankles]).max(axis=(0, 1)) < (0.015, 0.015, 0.07)).all()
        assert 0.02 < np.abs(moves).max() < 0.4
        assert 0 < abs(np.log(walked.seconds / walk.seconds)) < 0.15
        assert np.array_equal(crawled.poses, crawl.poses) and crawled.seconds != crawl.seconds


def test_a_large_library_gets_no_variants(humanoid):
    clip = Clip("long", np.ones(200_000), np.tile(humanoid.rest_pose(), (200_000, 1)), False)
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
