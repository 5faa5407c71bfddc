from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import kinemimic

ID = "kinemimic.gym:Kinemimic-v0"
WALK = {"motion_file": "data/motions/humanoid3d_walk.txt"}


@pytest.mark.filterwarnings("ignore:.*Box (action|observation) space")
@pytest.mark.parametrize("engine", ["pybullet", "mujoco"])
def test_passes_gymnasiums_checker(engine):
    pytest.importorskip(engine)
    with closing(gymnasium.make(ID, engine=engine)) as env:
        check_env(env.unwrapped, skip_render_check=engine == "mujoco")


def test_renders_the_character_as_it_moves():
    with closing(gymnasium.make(ID, render_mode="rgb_array")) as env:
        env.reset(seed=0)
        before = env.render()
        env.step(np.ones(28, np.float32))
        assert (before.shape, before.dtype) == ((360, 480, 3), np.uint8)
        assert (before != env.render()).any()


def test_trajectories_are_the_trainers_and_ended_episodes_restart_next_step():
    vector, own = gymnasium.make_vec(ID, 3, **WALK), kinemimic.make_env(3, rand_seed=5, **WALK)
    rng, ended, restarts = np.random.default_rng(0), np.zeros(3, bool), 0
    with closing(vector), closing(own):
        np.testing.assert_array_equal(vector.reset(seed=5)[0], own.reset())
        for _ in range(40):
            actions = rng.normal(0, 0.5, (3, 28))
            observations, rewards, terminated, truncated, _ = vector.step(actions)
            step = own.step(actions)
            if ended.any():
                step.observations[ended] = own.reset(np.flatnonzero(ended))
            np.testing.assert_array_equal(observations, step.observations)
            np.testing.assert_array_equal(rewards, step.rewards * ~ended)
            restarts, ended = restarts + ended.sum(), (step.done != 0) & ~ended
            np.testing.assert_array_equal(terminated | truncated, ended)
    assert restarts


def test_a_time_limit_truncates_and_a_blow_up_terminates_without_nan():
    with closing(gymnasium.make(ID, time_lim_min=0.05, time_lim_max=0.05).unwrapped) as env:
        env.reset(seed=0)
        assert [env.step(np.zeros(28))[2:4] for _ in range(2)] == [(False, False), (False, True)]
        env.reset()
        observation, reward, terminated, _, info = env.step(np.full(28, np.nan))
        assert (reward, terminated, info["blew_up"]) == (0, True, True)
        assert np.isfinite([*observation, *info.values()]).all()
        with pytest.raises(ValueError, match="expected 28 numbers"):
            env.step(np.zeros(1))
