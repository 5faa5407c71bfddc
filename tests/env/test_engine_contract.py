"""What every engine must do."""

from contextlib import ExitStack, closing

import numpy as np
import pytest

from env.character import kinematics
from env.character.model import Character
from env.engines import is_installed
from env.settings import PhysicsSettings
from tests.characters import odd_creature, random_states
from tests.engines import apply_force, make_engine

WEIGHTLESS = (0.0, 0.0, 0.0)


@pytest.fixture(params=["pybullet", "mujoco", "simd"])
def engine_name(request):
    if not is_installed(request.param):
        pytest.skip(f"{request.param} is not installed")
    return request.param


@pytest.fixture
def rounding(engine_name):
    """The relative error of one operation, where that is large enough to see."""
    return np.finfo(np.float32).eps if engine_name == "simd" else 0.0


@pytest.fixture
def build(engine_name):
    with ExitStack() as stack:

        def build(character, pose, velocity=None, **physics):
            settings = PhysicsSettings(**{"engine": engine_name} | physics)
            engine = stack.enter_context(closing(make_engine(character, settings, len(pose))))
            still = np.zeros((len(pose), character.dof_count))
            engine.state.write(np.arange(len(pose)), pose, still if velocity is None else velocity)
            return engine

        yield build


def standing(humanoid, height=0.885):
    pose = humanoid.rest_pose()[None]
    pose[:, 1] = height
    return pose


def state_of(engine):
    return kinematics.forward(engine.character, *engine.state.read())


def bodies_in_ground_contact(engine):
    """By the simulator's own contact list."""
    if engine.physics.engine == "pybullet":
        import pybullet

        points = pybullet.getContactPoints(
            engine.bodies[0], engine.floors[0], physicsClientId=engine.client
        )
        return {point[3] + 1 for point in points if point[9] > 0}
    if engine.physics.engine == "simd":
        pressed = np.flatnonzero(engine.impulses[0, ::3][: len(engine.model.points)])
        return set(engine.model.shapes["end_point"].searchsorted(pressed, side="right"))
    import mujoco

    data = engine.batch.get_data(0)
    mujoco.mj_forward(engine.model, data)
    bodies = engine.model.geom_bodyid[data.contact.geom[data.contact.geom[:, 0] == 0, 1]]
    return {int(engine.model.body(body).name) for body in bodies}


def test_a_free_body_falls_at_g(build, humanoid):
    pose = standing(humanoid, 10.0)
    engine = build(humanoid, pose)
    for _ in range(30):
        engine.step(pose)
    np.testing.assert_allclose(state_of(engine).com[0, 3:], [0, -9.8, 0], atol=1e-3)


def test_a_push_gives_its_impulse_for_one_step_to_one_character(build, humanoid):
    pose = np.repeat(standing(humanoid, 3.0), 3, axis=0)
    engine = build(humanoid, pose, gravity=WEIGHTLESS, num_sim_substeps=2)
    apply_force(engine, 0, 0, np.array([135.0, 0, 0]))
    apply_force(engine, 2, 1, np.array([0, 0, -270.0]))
    for _ in range(3):
        engine.step(pose)
    wanted = [[135 / 30 / 45, 0, 0], [0, 0, 0], [0, 0, -270 / 30 / 45]]
    np.testing.assert_allclose(state_of(engine).com[:, 3:], wanted, atol=2e-3)


def test_characters_of_a_large_batch_move_as_they_do_alone(build, humanoid):
    pose, velocity = random_states(humanoid, 37, spread=0.05)
    batch, picked = build(humanoid, pose[::-1]), [0, 16, 36]
    batch.state.write(np.arange(37)[::-1], pose[::-1], velocity[::-1])
    alone = build(humanoid, pose[picked], velocity[picked])
    apply_force(batch, 36, 2, np.array([50.0, 0, 0]))
    apply_force(alone, 2, 2, np.array([50.0, 0, 0]))
    for _ in range(3):
        batch.step(pose)
        alone.step(pose[picked])
    for ours, wanted in zip(batch.state.read(), alone.state.read(), strict=True):
        np.testing.assert_allclose(ours[picked], wanted, atol=1e-6)


def test_a_torque_on_the_root_is_in_world_axes(build, humanoid):
    pose = random_states(humanoid, 1, spread=0.05)[0]
    engine = build(humanoid, pose, gravity=WEIGHTLESS)
    engine.state.wrenches[0, 0, 3:] = 27.0, 0, -13.5
    for _ in range(2):
        engine.step(pose)
    np.testing.assert_allclose(state_of(engine).spin[0], [0.02, 0, -0.01], atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_joints_settle_on_their_targets(build, seed):
    creature = odd_creature(seed)
    start, targets = (random_states(creature, 2, each)[0] for each in (1, 2))
    engine = build(creature, start, gravity=WEIGHTLESS)
    for _ in range(45):
        engine.step(targets)
    assert (
        np.abs(kinematics.difference(creature, targets, engine.state.read()[0])[:, 6:]).max() < 0.01
    )


@pytest.mark.parametrize("seed", range(3))
def test_torques_solve_the_stable_pd_equation(build, rounding, seed):
    """Stable PD's torque is the PD torque at the velocity that the simulator then reaches."""
    creature = odd_creature(seed)
    pose, velocity = random_states(creature, 3, seed)
    targets = random_states(creature, 3, seed + 10)[0]
    engine = build(creature, pose, 2 * velocity, control_rate=240, num_update_substeps=4)
    engine.step(targets)
    ahead = kinematics.displace(creature, pose, 2 * velocity / 240)
    errors = kinematics.difference(creature, ahead, targets)
    wanted = 200 * errors - 20 * engine.state.read()[1]
    np.testing.assert_allclose(engine.torques[:, 6:], wanted[:, 6:], atol=1e-4 + 3e4 * rounding)


@pytest.mark.parametrize("mode", ["norm", "axis"])
def test_torque_limits_hold_and_are_reached(build, rounding, humanoid, mode):
    weak = [joint.model_copy(update={"torque_limit": 0.05}) for joint in humanoid.joints]
    character = Character(joints=tuple(weak))
    pose, targets = standing(humanoid, 3.0), random_states(humanoid, 1, spread=1.0)[0]
    engine = build(character, pose, gravity=WEIGHTLESS, torque_limit_mode=mode)
    engine.step(targets)
    chest = engine.torques[0, 6:9]
    assert np.linalg.norm(chest, 2 if mode == "norm" else np.inf) == pytest.approx(0.05)
    assert np.abs(engine.torques).max() <= 0.05 + 1e-12 + 0.05 * rounding
    # With the real limits the chest is a third of the way there by now.
    assert (
        np.abs(kinematics.difference(humanoid, pose, engine.state.read()[0])[0, 6:9]).max() < 0.01
    )


def test_a_knee_stops_at_its_limit(build, humanoid):
    pose = standing(humanoid, 3.0)
    targets, knee = pose.copy(), humanoid.links["pose_start"][4]
    targets[0, knee] = 0.5
    engine = build(humanoid, pose, gravity=WEIGHTLESS)
    for _ in range(20):
        engine.step(targets)
    assert abs(engine.state.read()[0][0, knee]) < 0.05


def test_legs_do_not_pass_through_each_other(build, humanoid):
    pose = standing(humanoid, 3.0)
    change = np.zeros((1, 34))
    change[0, humanoid.links["dof_start"][[3, 9]]] = 0.2, -0.2  # both hips inward
    targets = kinematics.displace(humanoid, pose, change)
    assert np.diff(kinematics.forward(humanoid, targets).body_positions[0, [10, 4], 2]) < 0
    engine = build(humanoid, pose, gravity=WEIGHTLESS)
    for _ in range(15):
        engine.step(targets)
    assert np.diff(state_of(engine).body_positions[0, [10, 4], 2]) > 0.07


def test_touching_agrees_with_the_simulators_contacts_through_a_fall(build, humanoid):
    pose = standing(humanoid)
    velocity = np.zeros((1, 34))
    velocity[0, 0] = 1.0
    engine = build(humanoid, pose, velocity)
    real, ours = set(), set()
    for step in range(75):
        engine.step(pose)
        ours |= set(np.flatnonzero(engine.state.touched[0]))
        real |= bodies_in_ground_contact(engine)
        if step == 3:
            assert ours == {5, 11}
    assert len(real) > 4
    assert real <= ours
    assert set(np.flatnonzero(engine.state.touched[0])) >= bodies_in_ground_contact(engine)
    assert state_of(engine).clearances.min() > -0.01


def test_a_knee_on_the_floor_touches_though_its_centre_is_high(build, humanoid):
    pose = standing(humanoid)
    pose[0, humanoid.links["pose_start"][[4, 10]]] = -2.3
    pose[0, 1] -= kinematics.forward(humanoid, pose).clearances.min() - 0.005
    engine = build(humanoid, pose)
    for _ in range(3):
        engine.step(pose)
    assert state_of(engine).body_positions[0, 4, 1] > 0.1
    assert (
        set(np.flatnonzero(engine.state.touched[0])) >= bodies_in_ground_contact(engine) >= {4, 10}
    )


def test_the_floor_is_there_far_from_the_origin(build, humanoid):
    pose = standing(humanoid)
    pose[0, [0, 2]] = 900, -700
    engine = build(humanoid, pose)
    for _ in range(10):
        engine.step(pose)
    assert engine.state.read()[0][0, 1] == pytest.approx(0.88, abs=0.02)


@pytest.mark.parametrize("poison", ["target", "velocity"])
def test_a_blow_up_is_flagged_and_costs_the_others_nothing(build, humanoid, poison):
    pose = np.repeat(standing(humanoid), 2, axis=0)
    velocity, targets = np.zeros((2, 34)), pose.copy()
    clean = build(humanoid, pose)
    (targets if poison == "target" else velocity)[0, 8] = np.nan
    engine = build(humanoid, pose, velocity)
    engine.step(targets)
    clean.step(pose)
    assert engine.state.blown.tolist() == [True, False]
    # Not to the last bit: Bullet solves contacts in an order that its whole world decides.
    np.testing.assert_allclose(engine.state.read()[0][1], clean.state.read()[0][1], atol=1e-3)

    engine.state.write(np.array([0]), pose[:1], np.zeros((1, 34)))
    engine.step(pose)
    assert not engine.state.blown.any()
    np.testing.assert_allclose(engine.state.read()[0][0], clean.state.read()[0][0], atol=1e-3)


def test_a_traced_step_gives_each_update_and_ends_where_a_plain_one_does(build, humanoid):
    pose = standing(humanoid)
    plain, traced = build(humanoid, pose), build(humanoid, pose)
    traced.trace = []
    for engine in (plain, traced) * 2:
        apply_force(engine, 0, 1, np.array([200.0, 0, 0]))
        engine.step(pose)
    assert len(traced.trace) == 2 * traced.pd_steps > 2
    assert (np.diff([each[0, 0] for each in traced.trace][2:]) > 0).all()
    assert (traced.trace[-1] == traced.state.read()[0]).all() and (
        traced.state.touched == plain.state.touched
    ).all()
    np.testing.assert_allclose(traced.state.read()[0], plain.state.read()[0], atol=1e-4)
