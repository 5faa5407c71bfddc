"""Uneven ground: its shape, and that every engine and the task agree on it."""

from contextlib import closing

import numba
import numpy as np
import pytest
import trimesh

import kinemimic
from env import terrain
from env.character import kinematics
from env.character.model import Body
from env.character.roles import roles
from env.engines import is_installed
from env.environment import CharacterEnv
from env.formats.meshes import ground_mesh
from env.program import Call, Program
from env.scene import Scene
from env.settings import PhysicsSettings
from env.spec import InputError
from env.tasks.tracking import TrackingSettings
from tests.engines import make_engine
from tests.processes import ROOT
from tests.tasks import task_on

BLOCK = Body(shape="box", size=(0.2, 0.1, 0.2), mass=2.0)


@pytest.fixture(params=["pybullet", "mujoco", "simd"])
def engine_name(request):
    if not is_installed(request.param):
        pytest.skip(f"{request.param} is not installed")
    return request.param


def drawn(count, is_varied=False, **keys):
    grounds = terrain.as_given(PhysicsSettings(**keys), count)
    seeds = np.random.SeedSequence(0).generate_state(count, np.uint64)
    slope, step = grounds[0, :2]
    Program(count, [Call(terrain.draw, grounds, seeds, slope, step)]).run()
    if not is_varied:
        grounds[:, :2] = slope, step
    return grounds


@numba.njit
def heights_at(grounds, points):
    found = np.empty(points.shape[:2])
    for n, m in np.ndindex(found.shape):
        found[n, m] = terrain.height(grounds[n], points[n, m, 0], points[n, m, 1])
    return found


def test_tiles_are_a_metre_wide_and_their_steps_reach_but_never_pass_the_limit():
    grounds = drawn(3, ground_steps=0.1)
    xs = np.arange(-20, 20, 0.25) + 0.125
    points = np.stack(np.meshgrid(xs, xs, indexing="ij"), axis=2).reshape(1, -1, 2)
    for heights in heights_at(grounds, points.repeat(3, axis=0)).reshape(3, 160, 160):
        assert heights[80, 80] == pytest.approx(0)
        for steps in (np.diff(heights, axis=0), np.diff(heights, axis=1).T):
            assert not np.delete(steps, np.s_[1::4], axis=0).any()
            edges = np.abs(steps[1::4])
            assert 0.099 < edges.max() <= 0.1 and 0.037 < edges.mean() < 0.044  # 4 / pi^2 of it


def test_the_pattern_of_a_release_never_changes():
    grounds, tiles = np.array([[0, 1.0, 0, 0]]), np.array([[[1, 0], [-3, 7], [250, -9]]])
    assert terrain.tile_heights(grounds, tiles)[0] == pytest.approx(
        [-0.0952, 0.6014, 0.1924], abs=1e-4
    )


def test_training_meets_gentler_ground_both_ways_and_often_all_of_it():
    slopes, steps = drawn(2000, True, ground_slope=10, ground_steps=0.1)[:, :2].T
    assert np.degrees([slopes.min(), slopes.max()]) == pytest.approx([-10, 10])
    assert steps.min() >= 0 and steps.max() == 0.1 and 0.2 < np.mean(steps == 0.1) < 0.4


def test_the_mesh_is_the_ground_that_heights_give():
    row = drawn(1, ground_slope=-20, ground_steps=0.1)[0]
    vertices, triangles, normals, _ = ground_mesh(row, np.zeros((1, 3)), 2)
    tops = trimesh.Trimesh(vertices, triangles, process=False).triangles_center
    tops = tops[normals[triangles[:, 0], 1] > 0.9]
    assert len(tops) == 2 * 25
    assert heights_at(row[None], tops[None, :, ::2])[0] == pytest.approx(tops[:, 1])


def test_the_level_is_continuous_and_is_a_tiles_height_at_its_middle():
    row, xs = drawn(1, ground_steps=0.1), np.arange(0, 500) / 100
    levels = terrain.levels(row.repeat(500, axis=0), np.outer(xs, (1, 0, 0)))
    assert np.abs(np.diff(levels)).max() <= 0.1 / 60 + 1e-9
    middles = np.outer(xs[::100], (1, 0))[None]
    assert levels[::100] == pytest.approx(heights_at(row, middles)[0])


def with_blocks(character, grounds, states, **physics):
    """An engine whose characters hang far above their blocks."""
    engine = make_engine(character, PhysicsSettings(**physics), len(grounds))
    engine.state.grounds[:], pose = grounds, np.tile(character.rest_pose(), (len(grounds), 1))
    engine.set_prop(BLOCK)
    engine.state.props[:] = states
    for _ in range(30):
        pose[:, :3] = engine.state.props[:, :3] + (0, 5, 0)
        engine.state.write(np.arange(len(pose)), pose, np.zeros((len(pose), character.dof_count)))
        engine.step(pose)
    engine.close()
    return engine.state.props


def test_a_block_rests_on_its_tile(humanoid, engine_name):
    grounds, states = drawn(18, ground_steps=0.2), np.zeros((18, 13))
    states[:, :4] = np.column_stack([np.arange(18) - 9.2, [0.3] * 18, [2.1] * 18, [1] * 18])
    ends = with_blocks(humanoid, grounds, states, engine=engine_name, ground_steps=0.2)
    heights = heights_at(grounds, states[:, None, 0:3:2])[:, 0]
    assert ends[:, 1] == pytest.approx(heights + 0.05, abs=0.003) and np.ptp(heights) > 0.2


def test_a_block_slides_down_a_slope_as_friction_lets_it(humanoid, engine_name):
    keys = {"ground_slope": 30, "friction": 0.3}
    grounds, states = drawn(1, **keys), np.zeros((1, 13))
    states[0, :7] = -0.025, 0.0433, 0, *terrain.turns(grounds)[0]
    end = with_blocks(humanoid, grounds, states, engine=engine_name, **keys)[0]
    way = 0.5 * 9.8 * (0.5 - 0.3 * np.cos(np.pi / 6)) * np.array([np.cos(np.pi / 6), 0.5])
    assert states[0, :2] - end[:2] == pytest.approx(way, rel=0.06)


@pytest.mark.parametrize("way", [(1, 0), (-1, 0), (0, 1), (0, -1)])
def test_the_side_of_a_step_stops_a_block(humanoid, engine_name, way):
    grounds = drawn(40, ground_steps=0.3)
    rises = terrain.tile_heights(grounds, np.tile(way, (40, 1, 1)))[:, 0]
    states = np.array([[0, 0.05, 0, 1, 0, 0, 0, way[0], 0, way[1], 0, 0, 0]], float)
    keys = {"engine": engine_name, "ground_steps": 0.3, "friction": 0.0}
    end = with_blocks(humanoid, grounds[[rises.argmax()]], states, **keys)[0]
    assert 0.1 < end[:3:2] @ way < 0.41 and end[1] == pytest.approx(0.05, abs=0.01)


def test_a_steps_edge_bears_a_block_that_is_mostly_on_it(humanoid, engine_name):
    grounds, states = drawn(40, ground_steps=0.1), np.zeros((1, 13))
    rises = terrain.tile_heights(grounds, np.tile((1, 0), (40, 1, 1)))[:, 0]
    states[0, :4] = 0.56, rises.max() + 0.05, 0, 1
    keys = {"engine": engine_name, "ground_steps": 0.1}
    end = with_blocks(humanoid, grounds[[rises.argmax()]], states, **keys)[0]
    assert end[:7] == pytest.approx(states[0, :7], abs=0.01)


@pytest.mark.parametrize("slope", [-25, 25])
def test_only_what_is_on_the_slope_touches_it(humanoid, engine_name, slope):
    physics = PhysicsSettings(engine=engine_name, ground_slope=slope)
    with closing(make_engine(humanoid, physics, 1)) as engine:
        pose, angle = humanoid.rest_pose()[None], np.radians(slope)
        up = np.array([-np.sin(angle), np.cos(angle), 0])
        pose[0, :3] = (30, 30 * np.tan(angle), 0) + kinematics.standing_height(humanoid) * up
        pose[0, 3:7] = terrain.turns(engine.state.grounds)[0]
        engine.state.write(np.arange(1), pose, np.zeros((1, humanoid.dof_count)))
        engine.step(pose)
        assert np.flatnonzero(engine.state.touched[0]).tolist() == [5, 11]


def test_the_reference_is_carried_up_the_slope(humanoid, stock_clip):
    physics = PhysicsSettings(engine="simd", ground_slope=10)
    env = CharacterEnv(
        Scene(humanoid, (stock_clip("walk"),), physics, task=TrackingSettings()), 1, "play"
    )
    env.reset(start_time=0.0)
    rewards = []
    for _ in range(120):  # a character that is put on the reference, as high as the slope is there
        wanted = env.task.reference.state
        pose = wanted.pose.copy()
        pose[:, 1] += pose[:, 0] * np.tan(np.radians(10)) + 0.06
        env.engine.state.write(np.arange(1), pose, wanted.velocity)
        rewards.append(env.step(np.zeros((1, 28))).metrics["reward_root"][0])
    assert env.state.pose[0, 1] > 1.4 and min(rewards) > 0.9


def test_the_policy_sees_the_slope_from_its_own_heading(humanoid, stock_clip):
    pose = np.tile(humanoid.rest_pose(), (3, 1))
    pose[:, 1], pose[1, 3:7], pose[2, 3:7] = 0.9, (0, 0, 1, 0), (0.5**0.5, 0, 0.5**0.5, 0)
    task = task_on(humanoid, pose, count=3, observation_layout="height_scan")
    task.grounds[:] = drawn(3, ground_slope=45)
    seen = task.observe(kinematics.forward(humanoid, pose), np.arange(3))
    leg = kinematics.standing_height(humanoid)  # the 18th point is 1.25 ahead, and 0.13 right
    assert seen[:, 17] == pytest.approx(leg * np.array([1.25, -1.25, 0.13]), abs=1e-6)
    scene = Scene(humanoid, (stock_clip("walk"),), task=TrackingSettings(observe_ground=True))
    sizes = [
        CharacterEnv(each.on_engine("simd"), 1).reset().shape[1]
        for each in (scene, scene.with_task(observe_ground=False))
    ]
    assert sizes[0] - sizes[1] == seen.shape[1] == 32


def test_steps_higher_than_the_legs_are_refused(humanoid, stock_clip):
    with pytest.raises(InputError, match=r"higher than the character's legs, of 0\.88 m"):
        Scene(humanoid, (stock_clip("walk"),), PhysicsSettings(ground_steps=0.9))


@pytest.mark.parametrize("name", ["simd", "mujoco"])
@pytest.mark.parametrize("keys", [{"ground_slope": 8}, {"ground_steps": 0.2}])
def test_a_robot_stands_on_uneven_ground(name, keys):
    path = ROOT / "tests/stored/version_2/policies/robot.pt"
    scene = kinemimic.load_policy(path, engine=name, friction=1.0, **keys).scene
    with closing(make_engine(scene.character, scene.physics, 2)) as engine:
        pose, grounds = np.tile(scene.clips[0].poses[0], (2, 1)), engine.state.grounds
        pose[:, :3:2] = (1.0, 0.0), (-3.0, 7.0)
        pose[:, 1] += 0.02 + heights_at(grounds, pose[:, None, :3:2])[:, 0]
        engine.state.write(np.arange(2), pose, np.zeros((2, scene.character.dof_count)))
        for _ in range(12):
            engine.step(pose)
        feet, state = roles(scene.character).feet, engine.state.kinematics()
        assert np.ptp(pose[:, 1]) > 0.05 and engine.state.touched[:, feet].any(axis=1).all()
        assert state.clearances[:, feet].min(axis=1) == pytest.approx(0, abs=0.01)
