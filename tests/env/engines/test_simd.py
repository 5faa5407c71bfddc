"""Our own engine against MuJoCo and against mechanics. The contract tests cover it too."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from env import terrain
from env.character import kinematics
from env.character.model import Body, Character, Joint
from env.engines.simd import block
from env.formats.character_file import read_character
from env.math.lanes import WIDTH
from env.settings import PhysicsSettings
from env.spec import InputError
from tests.characters import random_states
from tests.engines import apply_force, make_engine

G = 9.8
ONE_SUBSTEP = {"control_rate": 240, "num_update_substeps": 4}


def started(character, pose, velocity=None, engine="simd", **physics):
    made = make_engine(character, PhysicsSettings(engine=engine, **physics), len(pose))
    still = np.zeros((len(pose), character.dof_count))
    made.state.write(np.arange(len(pose)), pose, still if velocity is None else velocity)
    return made


def run(engine, targets, steps):
    for _ in range(steps):
        engine.step(targets)
    return kinematics.forward(engine.character, *engine.state.read())


def random_tree(seed):
    """Any branching, order, joints and frames. Its bodies meet only the ground."""
    rng = np.random.default_rng(seed)

    def placement(reach):
        turn = Rotation.random(None, rng).as_quat(scalar_first=True)
        return {"offset": rng.uniform(-reach, reach, 3).tolist(), "rotation": turn.tolist()}

    def part(index):
        body = Body(
            shape=rng.choice(["sphere", "capsule", "box", "cylinder"]).item(),
            size=rng.uniform(0.08, 0.3, 3).tolist(),
            mass=rng.uniform(0.5, 6),
            collision_group=index + 1,
            **placement(0.1),
        )
        if index == 0:
            return Joint(name="root", kind="root", parent=-1, body=body)
        return Joint(
            name=f"part{index}",
            kind=rng.choice(["spherical", "revolute", "fixed"], p=[0.4, 0.45, 0.15]).item(),
            parent=int(rng.integers(max(index - 4, 0), index)),
            body=body,
            kp=rng.uniform(20, 300),
            kd=rng.uniform(1, 20),
            torque_limit=rng.uniform(5, 60),
            **placement(0.3),
        )

    return Character(joints=tuple(part(index) for index in range(rng.integers(3, 20))))


def solid(shape="box", size=(0.4, 0.1, 0.3), mass=2.0):
    return Character(
        joints=(
            Joint(name="a", kind="root", parent=-1, body=Body(shape=shape, size=size, mass=mass)),
        )
    )


def resting(character, count=1, turn=(1.0, 0.0, 0.0, 0.0)):
    pose = np.tile(character.rest_pose(), (count, 1))
    pose[:, 3:7] = turn
    pose[:, 1] -= kinematics.forward(character, pose).clearances.min(axis=1)
    return pose


@pytest.mark.parametrize("as_a_robot", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_accelerations_are_mujocos_on_random_trees_and_states(seed, as_a_robot):
    """A robot has hinges on any axis, with armature, under plain PD."""
    mujoco = pytest.importorskip("mujoco")
    tree, rng = random_tree(seed), np.random.default_rng(seed)
    pose, velocity = random_states(tree, 5, seed, spread=1.0, height=9.0)
    ours, theirs = (
        started(tree, pose, 2 * velocity, name, **ONE_SUBSTEP) for name in ("simd", "mujoco")
    )
    theirs.take_changes()
    model, bodies, columns = theirs.model, theirs._body_ids, theirs._dof_columns
    if as_a_robot:
        ours.pd_horizon = 0.0
        for link, joint, body in zip(ours.model.links, tree.joints, bodies, strict=True):
            if joint.kind == "revolute":
                link["axis"] = Rotation.random(None, rng).apply([1, 0, 0])
                link["armature"] = rng.uniform(0, 0.1)
                model.jnt_axis[model.body_jntadr[body]] = link["axis"]
                model.dof_armature[model.body_dofadr[body]] = link["armature"]
    body, force = rng.integers(len(bodies)), rng.normal(0, 50, 3)
    for env in range(5):
        apply_force(ours, env, body, force)
    ours.step(random_states(tree, 5, seed + 1)[0])

    for env, found in enumerate((ours.state.read()[1] - 2 * velocity) * 240):
        data = mujoco.MjData(model)
        data.qpos, data.qvel = theirs._qpos[env], theirs._qvel[env]
        data.qfrc_applied[columns], data.xfrc_applied[bodies[body], :3] = ours.torques[env], force
        mujoco.mj_forward(model, data)
        wanted = data.qacc[columns]
        wanted[3:6] = Rotation.from_quat(pose[env, 3:7], scalar_first=True).apply(wanted[3:6])
        np.testing.assert_allclose(found, wanted, atol=1e-3 * np.abs(wanted).max())


def test_plain_pd_is_the_spring_and_the_damper(humanoid):
    pose, velocity = random_states(humanoid, 3, spread=0.1)
    targets = kinematics.displace(humanoid, pose, change := 0.02 * velocity[::-1])
    engine = started(humanoid, pose, 0.1 * velocity, **ONE_SUBSTEP)
    engine.pd_horizon = 0.0
    engine.step(targets)
    kp, kd = (humanoid.links[name][humanoid.dof_joints] for name in ("kp", "kd"))
    np.testing.assert_allclose(engine.torques, kp * change - kd * 0.1 * velocity, atol=1e-3)


def test_free_flight_keeps_momentum_to_first_order_in_the_step(humanoid):
    """Limbs flail, and hit one another and their limits, for half a second."""
    pose, velocity = random_states(humanoid, 16, spread=0.2, height=20.0)
    targets = random_states(humanoid, 16, seed=1, spread=0.8)[0]
    before, drifts = kinematics.forward(humanoid, pose, velocity), []
    for substeps in (1, 8):
        after = run(started(humanoid, pose, velocity, num_sim_substeps=substeps), targets, 15)
        linear = after.com[:, 3:] - before.com[:, 3:] - (0, -G / 2, 0)
        # The median, since on every engine one of them whirls a forearm at 70 rad/s.
        drifts.append([np.median(np.abs(each)) for each in (linear, after.spin - before.spin)])
    assert np.less(drifts[0], (0.02, 0.005)).all()  # m/s, and m^2/s
    assert np.less(drifts[1], np.divide(drifts[0], 5)).all()


def test_a_block_slides_as_far_as_its_own_lanes_friction_allows_in_any_direction():
    frictions, angles = np.array([0.2, 0.5, 0.81, 1.1]), np.radians([0, 30, 135, 260])
    ways = np.column_stack([np.cos(angles), np.zeros(4), np.sin(angles)])
    pose = resting(solid(), 4)
    engine = started(solid(), pose, np.hstack([3 * ways, np.zeros((4, 3))]))
    engine.state.friction[:] = frictions
    state = run(engine, pose, 60)
    wanted = 3**2 / (2 * frictions * G) - 3 / 240 / 2  # a step moves at its final speed
    np.testing.assert_allclose(state.pose[:, :3] - pose[:, :3], wanted[:, None] * ways, atol=3e-3)
    assert np.abs(state.velocity).max() < 1e-3


def test_a_block_holds_on_a_slope_below_the_angle_of_friction_and_slides_above_it():
    angles = np.radians([20.0, 35.0])  # friction 0.5 holds up to 26.6 degrees
    turns = Rotation.from_euler("z", angles[:, None])
    normals = turns.apply([0, 1, 0])
    pose = np.hstack([0.05 * normals, turns.as_quat(scalar_first=True)])
    pose[:, :3] += turns.apply([300, 0, 0])
    engine = started(solid(), pose, friction=0.5)
    engine.state.grounds[:, terrain.SLOPE] = angles
    speeds = np.linalg.norm(run(engine, pose, 30).velocity[:, :3], axis=1)
    assert speeds == pytest.approx([0, G * (np.sin(angles[1]) - 0.5 * np.cos(angles[1]))], abs=5e-3)


@pytest.mark.parametrize(("shape", "share"), [("sphere", 5 / 7), ("cylinder", 2 / 3)])
def test_a_round_body_that_skids_ends_up_rolling_at_the_textbooks_speed(shape, share):
    body = solid(shape, (0.2, 0.3, 0.2))
    pose = resting(body, turn=Rotation.from_euler("x", 90, degrees=True).as_quat(scalar_first=True))
    state = run(started(body, pose, np.array([[2.0, 0, 0, 0, 0, 0]])), pose, 20)
    np.testing.assert_allclose(state.velocity[0], [2 * share, 0, 0, 0, 0, -20 * share], atol=0.02)


@pytest.mark.parametrize("shape", ["box", "sphere", "capsule", "cylinder"])
@pytest.mark.parametrize("mass", [0.1, 500.0])
def test_a_dropped_body_rests_on_the_floor_and_not_in_it(shape, mass):
    body = solid(shape, mass=mass)
    pose = resting(body, 6, Rotation.random(6, 0).as_quat(scalar_first=True))
    pose[:, 1] += 0.3
    state = run(started(body, pose), pose, 90)
    assert np.abs(state.clearances).max() < 5e-4


def test_with_late_contacts_a_quick_box_sinks_as_deep_as_on_pybullet():
    pose, depths = resting(solid(), 4), []
    pose[:, 1] += [0.003, 0.006, 0.009, 0.016]
    for keys in {"engine": "pybullet"}, {"late_contacts": True}, {}:
        engine = started(
            solid(), pose, np.tile([0, -3.0, 0, 0, 0, 0], (4, 1)), **keys, **ONE_SUBSTEP
        )
        depths.append(-np.min([run(engine, pose, 1).clearances[:, 0] for _ in range(4)], axis=0))
    assert depths[1] == pytest.approx(depths[0], abs=5e-4) and depths[1].min() > 0.003
    assert depths[2].max() < 5e-4


def test_a_humanoid_sinks_less_than_two_millimetres_standing_or_fallen(humanoid):
    pose = resting(humanoid)
    engine = started(humanoid, pose)
    assert abs(run(engine, pose, 10).clearances.min()) < 2e-3
    apply_force(engine, 0, 1, np.array([3000.0, 0, 0]))
    fallen = run(engine, pose, 120)
    assert fallen.pose[0, 1] < 0.3
    assert abs(fallen.clearances.min()) < 2e-3


def test_a_lanes_factors_give_the_character_with_those_masses_and_gains(humanoid):
    factors = np.random.default_rng(0).uniform(0.6, 1.5, (15, block.FACTORS))
    changed = Character(
        joints=tuple(
            joint.model_copy(
                update={
                    "body": joint.body.model_copy(update={"mass": mass * joint.body.mass}),
                    "kp": kp * joint.kp,
                    "kd": kd * joint.kd,
                }
            )
            for joint, (mass, kp, kd) in zip(humanoid.joints, factors.tolist(), strict=True)
        )
    )
    pose, velocity = (np.repeat(each, 2, axis=0) for each in random_states(humanoid, 1, spread=0.1))
    targets = np.repeat(random_states(humanoid, 1, seed=1, spread=0.1)[0], 2, axis=0)
    engine = started(humanoid, pose, velocity)
    engine.state.factors[1] = factors
    found, wanted = run(engine, targets, 3), run(started(changed, pose, velocity), targets, 3)
    np.testing.assert_allclose(found.pose[1], wanted.pose[1], atol=1e-4)
    assert np.abs(found.pose[0] - wanted.pose[0]).max() > 0.01


@pytest.mark.parametrize("count", [1, 2, WIDTH - 1, WIDTH, WIDTH + 1, 3 * WIDTH + 5])
@pytest.mark.parametrize("neighbours", ["tumbling", "not finite", "too fast"])
def test_a_lane_gives_the_same_bits_in_any_batch_whatever_its_neighbours_do(
    humanoid, count, neighbours
):
    """Each falls to the floor in a tangle, with contacts that the others lack."""
    own, own_velocity = random_states(humanoid, 1, seed=99, spread=0.5, height=1.2)
    own_target = random_states(humanoid, 1, seed=98, spread=1.0)[0]
    wanted = run(started(humanoid, own, own_velocity), own_target, 25)
    assert wanted.clearances.min() < 1e-3

    pose, velocity = random_states(humanoid, count, spread=0.5, height=1.0)
    targets, place = random_states(humanoid, count, seed=1, spread=1.0)[0], count * 2 // 3
    if neighbours != "tumbling":
        velocity[:, 8] = np.nan if neighbours == "not finite" else 1e20
    pose[place], velocity[place], targets[place] = own[0], own_velocity[0], own_target[0]
    engine = started(humanoid, pose, velocity)
    engine.step(targets)
    assert engine.state.blown.sum() == (0 if neighbours == "tumbling" else count - 1)
    found = run(engine, targets, 24)
    assert np.array_equal(found.pose[place], wanted.pose[0])
    assert np.array_equal(found.velocity[place], wanted.velocity[0])


def test_a_foot_stops_on_the_other_shin_where_pybullets_does(humanoid):
    """A box against a capsule, which is the engine's least exact pair of shapes."""
    pose, change = resting(humanoid), np.zeros((1, 34))
    pose[0, 1] = 3.0
    change[0, humanoid.links["dof_start"][[3, 4]]] = 0.35, -0.8  # right hip inward, knee bent
    change[0, humanoid.links["dof_start"][3] + 2] = 0.35
    targets = kinematics.displace(humanoid, pose, change)
    ends = []
    for name in ("simd", "pybullet"):
        engine = started(humanoid, pose, engine=name, gravity=(0, 0, 0))
        ends.append(run(engine, targets, 20))
        engine.close()
    short = kinematics.difference(humanoid, targets, ends[1].pose)[0, 6:]
    assert np.abs(short).max() > 0.08  # they are in each other's way
    np.testing.assert_allclose(ends[0].body_positions, ends[1].body_positions, atol=0.01)


def test_the_dog_stands_as_it_does_on_pybullet(corpus):
    data = corpus / "deepmimic/data"
    dog = read_character(data / "characters/dog3d.txt", data / "controllers/dog3d_ctrl.txt")
    pose, ends = resting(dog), []
    for name in ("simd", "pybullet"):
        engine = started(dog, pose, engine=name)
        ends.append(run(engine, pose, 8).body_positions)
        engine.close()
    np.testing.assert_allclose(*ends, atol=0.01)


def test_a_cylinder_that_meets_other_bodies_is_refused_by_name(humanoid):
    joints = list(humanoid.joints)
    shin = joints[4].body.model_copy(update={"shape": "cylinder"})
    joints[4] = joints[4].model_copy(update={"body": shin})
    with pytest.raises(InputError, match="right_knee is a cylinder that can collide with root"):
        make_engine(Character(joints=tuple(joints)), PhysicsSettings(engine="simd"), 1)
