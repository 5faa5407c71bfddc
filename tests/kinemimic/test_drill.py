"""The drill's scene."""

import pytest

from kinemimic.config.runs import make_setup
from tests.configs import from_words

WALK = "args/train_humanoid3d_walk_args.txt"


def plan(*words, arg_file=WALK):
    return make_setup(from_words(["--arg_file", arg_file, *words]))


def test_the_drill_widens_the_users_limits_on_simd_and_leaves_the_runs_scene_alone():
    own = plan("--stray_speed", "0.5", "--stray_angle", "none", "--time_lim_min", "1")
    scene = own.make_env("drill", 1).scene
    assert own.engines.has_drill and scene.physics.engine == "simd"
    assert (scene.task.stray_speed, scene.task.stray_angle) == (1.5, None)
    assert (scene.episode.time_lim_min, scene.episode.time_lim_max) == (1, 3)
    assert (own.scene.task.stray_speed, own.scene.episode.time_lim_max) == (0.5, 6)


@pytest.mark.parametrize("aid", ["--helping_share", "--hard_start_share"])
def test_there_is_no_drill_without_its_aids(aid):
    assert not plan(aid, "0").engines.has_drill


def test_nor_in_a_style_scene():
    assert not plan(arg_file="args/train_amp_humanoid3d_walk_args.txt").engines.has_drill
