"""What a robot's training varies, and pays for, on behalf of real hardware."""

import mujoco
import numpy as np
import pytest

import kinemimic
from env.engines.state import KD
from env.environment import CharacterEnv
from tests.robots import HINGES, as_csv_rows, bowing, write_biped

STILL = np.zeros((1, HINGES))


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    model = write_biped(tmp_path_factory.mktemp("biped"))
    np.savetxt(model.parent / "bow.csv", as_csv_rows(bowing(model)), delimiter=",")
    keys = {"character_files": model, "motion_file": model.parent / "bow.csv", "engine": "simd"}
    return kinemimic.make_env(1, **keys).scene.with_task(events=(), terminations=())


def at_rest(scene, count=1, **keys):
    env = CharacterEnv(scene.with_task(**keys), count, seed=0)
    env.reset(start_time=-scene.motions.lead_ins[0])
    return env


def test_targets_stay_in_range_and_move_no_faster_than_the_motor(scene):
    env, rng, sent = at_rest(scene), np.random.default_rng(0), []
    for _ in range(20):
        env.step(rng.normal(0, 2, STILL.shape))
        sent.append(np.array(env.context["targets"][0, 7:]))
    low, high = scene.character.hinge_limits
    assert (sent >= low - 1e-6).all() and (sent <= high + 1e-6).all()
    assert np.abs(np.diff(sent, axis=0)).max() == pytest.approx(20 / 50, abs=1e-5)


def test_a_delay_of_two_steps_applies_the_targets_of_two_steps_ago(scene):
    env, applied = at_rest(scene, events=("action_delay=2",)), []
    env.context["delay"][:] = 2
    for step in range(5):
        env.step(0.1 * (step + 1) * np.eye(HINGES)[[10]])
        applied.append(float(env.context["targets"][0, 17]))
    assert applied == pytest.approx([0, 0, 0.1, 0.2, 0.3], abs=1e-5)


def test_an_encoders_offset_shifts_what_is_sensed_and_where_the_servo_goes(scene):
    env = at_rest(scene, 64, events=("encoder_offsets", "sensor_noise=0.0001"))
    step, offsets = env.step(STILL.repeat(64, axis=0)), np.array(env.context["offsets"][:, 6:])
    assert 0.009 < np.abs(offsets).max() <= 0.01
    assert (step.observations - step.groups["state"][:, : env.spec.observation_size])[
        :, :HINGES
    ] == pytest.approx(offsets, abs=1e-5)
    assert np.array(env.context["targets"][:, 17]) == pytest.approx(-offsets[:, 10], abs=1e-6)


def test_added_damping_does_not_pile_up_over_episodes(scene):
    env = at_rest(scene, 256, events=("joint_damping",))
    for _ in range(3):
        env.reset()
    factors = np.array(env.context["factors"][..., KD]).mean(axis=1)
    assert 2.6 < factors.max() < 2.9 and np.mean(factors < 1.05) == pytest.approx(0.27, abs=0.08)


def test_the_estimators_noise_has_beyondmimics_sizes(scene):
    noise = at_rest(scene, 256, events=("sensor_noise", "estimator_noise")).context["noise"]
    sizes = np.abs(np.array(noise)).max(axis=0)[:, [0, 3, 6]]
    assert sizes == pytest.approx(np.array([[0.25, 0.05, 0.01], [0.5, 0.2, 0.5]]), rel=0.03)


def test_a_shifted_centre_of_mass_loads_the_root_as_in_mujoco(scene):
    env = at_rest(scene, events=("centre_of_mass",))
    env.task.before_step()
    (x, y, z), torso = np.array(env.context["centre"][0]), scene.character.robot.torso
    model, torques = mujoco.MjModel.from_xml_string(scene.character.robot.mjcf), []
    for shift in 0, np.array([x, -z, y]):
        model.body("chest").ipos += shift
        data = mujoco.MjData(model)
        data.qpos[3:7] = np.cos(0.35), 0, 0, np.sin(0.35)  # the clip's heading
        mujoco.mj_forward(model, data)
        torques.append(-data.xmat[1].reshape(3, 3) @ data.qfrc_bias[3:6])
    a, b, c = np.array(env.context["wrenches"][0, torso, 3:])
    assert [a, -c, b] == pytest.approx(torques[1] - torques[0], abs=2e-3) and abs(a) > 0.01


def test_a_turning_push_spins_the_robot_without_moving_it(scene):
    env = at_rest(scene, 64, events=("turning_pushes",))
    pose, velocity = env.engine.state.read()
    pose[:, 1] += 1
    env.engine.state.write(np.arange(64), pose, velocity)
    env.context["waits"][:] = 0
    env.step(STILL.repeat(64, axis=0))
    assert np.abs(env.state.com[:, 3::2]).max() < 2e-3
    # The angular momentum over the mass, of a body whose radius of gyration is about 0.25 m.
    assert 0.5 < np.abs(env.state.spin[:, ::2]).max() / (0.52 * 0.25**2) < 1.5


def paid(scene, term, act, steps, drop=0.0):
    """The share of each step's reward that the term leaves."""
    rewards = []
    for terms in ("pose", term), ("pose",):
        env = at_rest(scene, rewards=terms)
        pose, velocity = env.engine.state.read()
        pose[:, 1] += drop
        env.engine.state.write(np.arange(1), pose, velocity)
        rewards.append([env.step(act).rewards[0] for _ in range(steps)])
    return np.divide(*rewards)


@pytest.mark.parametrize("term", ["impacts", "self_contact", "motor_limits"])
def test_standing_costs_nothing(scene, term):
    assert paid(scene, term, STILL, 15)[5:].min() > 0.999


def test_a_hard_landing_costs_more_than_its_steps_reward(scene):
    assert paid(scene, "impacts", STILL, 12, drop=0.2).min() < -1


def test_legs_pressed_together_cost_reward(scene):
    squeeze = 0.6 * (np.eye(HINGES)[[5]] - np.eye(HINGES)[[0]])
    assert paid(scene, "self_contact", squeeze, 20, drop=2).min() < 0.6
    assert paid(scene, "self_contact", -squeeze, 20, drop=2).min() == 1


def test_a_motor_near_its_limit_costs_reward(scene):
    assert paid(scene, "motor_limits", -3 * np.eye(HINGES)[[1, 6]].sum(0)[None], 8).min() < 0.8


def test_an_angles_error_costs_in_proportion(scene):
    shares = [paid(scene, "hinge_angles", -a * np.eye(HINGES)[[11]], 25)[-1] for a in (0.5, 1)]
    small, large = 1 / np.array(shares) - 1
    assert large - small == pytest.approx(8 * 0.5 / HINGES, rel=0.15)
