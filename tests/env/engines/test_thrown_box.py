from contextlib import closing

import numpy as np
import pytest

from env.character import kinematics
from env.engines import is_installed
from env.engines.base import THROWN_BOX
from env.settings import PhysicsSettings
from tests.engines import apply_force, make_engine


@pytest.fixture(params=["pybullet", "mujoco", "simd"])
def name(request):
    if not is_installed(request.param):
        pytest.skip(f"{request.param} is not installed")
    return request.param


def standing(character, height, **physics):
    engine = make_engine(character, PhysicsSettings(**physics), 1)
    pose = character.rest_pose()[None]
    pose[0, 1] = height
    engine.state.write(np.array([0]), pose, np.zeros((1, character.dof_count)))
    return closing(engine), pose


def test_a_box_flies_a_parabola_and_comes_to_rest_on_the_floor(humanoid, name):
    closer, pose = standing(humanoid, 0.9, engine=name)
    with closer as engine:
        assert engine.prop_pose() is None
        engine.throw_box(np.array([4.0, 1.0, 0.0]), np.array([1.0, 2.0, 0.0]))
        for _ in range(12):
            engine.step(pose)
        wanted = (4.4, 1 + 2 * 0.4 - 4.9 * 0.4**2, 0, 1, 0, 0, 0)
        assert engine.prop_pose() == pytest.approx(wanted, abs=0.02)
        for _ in range(48):
            engine.step(pose)
        assert engine.prop_pose()[1] == pytest.approx(0.11, abs=0.005)
        engine.remove_box()
        assert engine.prop_pose() is None


def test_a_box_gives_the_character_the_momentum_that_it_loses(humanoid, name):
    closer, pose = standing(humanoid, 3.0, engine=name, gravity=(0, 0, 0))
    with closer as engine:
        engine.throw_box(np.array([-1.0, 3.1, 0.0]), np.array([6.0, 0.0, 0.0]))
        for _ in range(10):
            before = engine.prop_pose()[0]
            engine.step(pose)
        lost = THROWN_BOX.mass * (6.0 - 30 * (engine.prop_pose()[0] - before))
        speed = kinematics.forward(humanoid, *engine.state.read()).com[0, 3]
        assert lost > 10
        assert speed * humanoid.links["mass"].sum() == pytest.approx(lost, rel=0.05)


def test_a_box_that_misses_leaves_the_character_as_it_was(humanoid, name):
    ends = []
    for throws in (False, True):
        closer, pose = standing(humanoid, 3.0, engine=name)
        with closer as engine:
            apply_force(engine, 0, 1, np.array([300.0, 0.0, 0.0]))
            for step in range(6):
                engine.step(pose)
                if throws and step in (1, 2):
                    engine.throw_box(np.array([5.0, 1.0, 0.0]), np.zeros(3))
                if throws and step == 4:
                    engine.remove_box()
            ends.append(engine.state.read()[0])
    assert ends[1] == pytest.approx(ends[0], abs=1e-6)
