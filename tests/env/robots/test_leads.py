"""A robot's lead-in and lead-out, and how training starts and ends in them."""

from dataclasses import replace

import numpy as np
import pytest

import kinemimic
from env.character.kinematics import difference, forward
from env.environment import CharacterEnv
from env.math import rotation
from env.motion.clips import Clip, Motions
from env.motion.leads import leads, stance
from env.spec import Done
from tests.robots import HINGES, as_csv_rows, bowing


def striding(biped, seconds, speed, heading, loops=False):
    """Legs that swing once in 0.8 s, from the middle of a stride."""
    times = np.arange(round(30 * seconds) + 1) / 30
    poses, swing = np.tile(stance(biped), (len(times), 1)), np.cos(2 * np.pi * times / 0.8)
    poses[:, 8], poses[:, 13], poses[:, 3:7] = 0.3 * swing, -0.3 * swing, rotation.about_y(heading)
    poses[:, :3] += rotation.rotate(poses[:, 3:7], np.outer(times, (speed, 0, 0)))
    poses[:, :3] += 3, 0, -2
    poses[:, 1] -= forward(biped, poses).clearances.min(axis=1)
    return Clip("strides", np.full(len(times), 1 / 30), poses, loops)


def sampled(biped, clip, times, has_leads=True):
    motions = Motions(biped, [clip], [leads(biped, clip)] * has_leads)
    return motions.sample(np.zeros(len(times), int), times)


@pytest.mark.parametrize("seed", range(6))
def test_leads_join_the_stance_to_the_clip_smoothly_and_leave_the_clip_alone(biped, seed):
    rng, loops = np.random.default_rng(seed), seed % 3 == 0
    speed = rng.uniform(0.4, 2.5)
    clip = striding(biped, 0.8 if loops else rng.uniform(1.5, 4), speed, rng.uniform(-3, 3), loops)
    inside = np.linspace(0, 0.99 * clip.seconds * (1 + 2 * loops), 40)
    own, plain = (sampled(biped, clip, inside, each)[0] for each in (True, False))
    assert own == pytest.approx(plain, abs=1e-9)

    poses, velocities = sampled(biped, clip, np.arange(-6, clip.seconds + 6, 0.02))
    for end in [0] if loops else [0, -1]:
        assert poses[end, 7:] == pytest.approx(biped.default_angles)
        assert velocities[end] == pytest.approx(0, abs=1e-9)
        assert poses[end, 1] == pytest.approx(stance(biped)[1])
    steps = difference(biped, poses[:-1], poses[1:]) / 0.02
    assert np.abs(steps[:, 6:]).max() < 1.1 * 0.3 * 2 * np.pi / 0.8  # no faster than the clip
    assert np.abs(np.diff(steps[:, :3:2], axis=0)).max() / 0.02 < 3  # m/s^2
    assert np.abs(forward(biped, poses).clearances.min(axis=1)).max() < 0.005


def test_a_lead_in_takes_steps_at_the_clips_cadence(biped):
    clip = striding(biped, 3, 1.0, 0.0)
    hips = sampled(biped, clip, np.array([-0.8, -0.4, 0.0]))[0][:, 8]
    assert 0 < hips[0] < -hips[1] < hips[2] == pytest.approx(0.3)


def test_an_end_on_the_floor_has_no_lead(biped):
    clip = striding(biped, 2, 0.0, 0.0)
    clip.poses[-20:, 1], clip.poses[-20:, 3:7] = 0.1, rotation.from_rotvec(np.array([0, 0, 1.5]))
    before, after = leads(biped, clip)
    assert len(before.poses) > 30 and not len(after.poses)


def test_training_starts_at_rest_too_and_a_hold_is_never_a_success(biped_file, tmp_path):
    np.savetxt(tmp_path / "bow.csv", as_csv_rows(bowing(biped_file)), delimiter=",")
    keys = {"character_files": biped_file, "motion_file": tmp_path / "bow.csv", "engine": "simd"}
    env = kinemimic.make_env(256, rand_seed=0, **keys)
    env.reset()
    motions, times = env.scene.motions, env.task.reference.times
    assert 0.03 < np.mean(times == -motions.lead_ins[0]) < 0.2
    assert 0.15 < np.mean(times > motions.seconds[0]) < 0.45 and env.scene.task.hold_end_frame == 10

    brief = env.scene.with_task(hold_end_frame=0.1, events=())
    for scene, done in (brief, Done.TIMED_OUT), (brief.with_task(leads=False), Done.SUCCEEDED):
        env = CharacterEnv(replace(scene), 1, seed=0)
        env.reset(start_time=scene.motions.seconds[0] + scene.motions.lead_outs[0])
        assert [env.step(np.zeros((1, HINGES))).done[0] for _ in range(5)] == [0, 0, 0, 0, done]
