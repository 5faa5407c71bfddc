import multiprocessing
from contextlib import closing

import numpy as np
import pytest

import kinemimic
from env import engines
from env.spec import RunError

WALK = {"motion_file": "data/motions/humanoid3d_walk.txt", "rand_seed": 0}


@pytest.mark.parametrize("engine", ["pybullet", "mujoco"])
def test_characters_move_alike_on_any_number_of_cores(engine):
    def play(cores):
        with engines.on_cores(cores), closing(kinemimic.make_env(9, engine=engine, **WALK)) as env:
            env.reset()
            env.push(np.array([0, 8]), 0, np.array([300.0, 0, 0]), 0.1)
            env.engine.throw_box(np.array([0.0, 3, 0]), np.zeros(3))
            for _ in range(3):
                env.step(np.zeros((9, 28)))
                env.reset(np.array([6]))
            return np.hstack([env.state.pose, env.context.state.props])

    np.testing.assert_allclose(play(2), play(1), atol=1e-4)


def test_a_process_that_dies_is_an_error_and_none_is_left_behind():
    before = set(multiprocessing.active_children())
    with engines.on_cores(2), closing(kinemimic.make_env(8, engine="pybullet", **WALK)) as env:
        env.reset()
        first, _ = set(multiprocessing.active_children()) - before
        first.kill()
        with pytest.raises(RunError, match="has ended"):
            env.step(np.zeros((8, 28)))
    assert set(multiprocessing.active_children()) == before
