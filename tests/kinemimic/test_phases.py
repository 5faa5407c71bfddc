"""The phases that a run lists, and their scenes."""

import pytest

from env.spec import InputError
from kinemimic.config.runs import make_setup
from tests.configs import from_words

WALK = "args/train_humanoid3d_walk_args.txt"


def plan(*words, arg_file=WALK):
    return make_setup(from_words(["--arg_file", arg_file, *words]))


def has_drill(setup):
    return any(phase.when == "falls" for phase in setup.phases)


def test_the_drill_widens_the_users_limits_on_simd_and_leaves_the_runs_scene_alone():
    own = plan("--stray_speed", "0.5", "--stray_angle", "none", "--time_lim_min", "1")
    scene = own.make_env("drill", 1).scene
    assert has_drill(own) and scene.physics.engine == "simd"
    assert (scene.task.stray_speed, scene.task.stray_angle) == (1.5, None)
    assert (scene.episode.time_lim_min, scene.episode.time_lim_max) == (1, 3)
    assert (own.scene.task.stray_speed, own.scene.episode.time_lim_max) == (0.5, 6)


@pytest.mark.parametrize("aid", ["--helping_share", "--hard_start_share"])
def test_there_is_no_drill_without_its_aids(aid):
    assert not has_drill(plan(aid, "0"))


def test_nor_in_a_style_scene():
    assert not has_drill(plan(arg_file="args/train_amp_humanoid3d_walk_args.txt"))


def test_a_run_has_only_the_phases_that_it_lists():
    assert [phase.name for phase in plan("--phases", "search", "hardening").phases] == [
        *("search", "hardening")
    ]


@pytest.mark.parametrize("names", ["drill", "hardening search", "search polish"])
def test_phases_that_cannot_make_a_run_are_refused(names):
    with pytest.raises(InputError, match="--phases"):
        plan("--phases", *names.split())


def test_hardening_adds_to_the_users_terms_and_scales_with_sturdiness():
    own = plan("--events", "+action_delay", "--sturdiness", "2")
    task = own.make_env("hardening", 1).scene.task
    assert task.events == (*own.scene.task.events, "adaptive_pushes", "physics=0.6")
    assert own.make_env("hardening", 1).spec.groups == own.spec.groups
