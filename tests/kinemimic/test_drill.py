"""The drill's scene, and the choice of the policy that is saved."""

from contextlib import closing

import pytest

from kinemimic.config.runs import make_setup
from kinemimic.training.run_folder import RunFolder
from learning.models.policy_file import read_policy
from learning.score import Score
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


def test_a_probe_counts_toward_the_saved_policy_only_against_another_probe(tmp_path):
    own = plan("--output_path", str(tmp_path))
    offers = [(0.88, 0.79), (0.87, 0.84), (0.70, 0.90), (0.86, None), (0.89, None)]
    saved = []
    with closing(RunFolder(own.run)) as folder, closing(folder.open(own, None)) as recorder:
        for number, (tested, probed) in enumerate(offers):
            score = Score(1, 1, 1, tested, tested)
            recorder.offer_policy(own.model.state_dict(), score, number, 0.0, probed, False)
            saved.append(read_policy(recorder.policy_path).training["samples"])
    assert saved == [0, 1, 1, 1, 4]


def test_a_library_saves_its_latest_policy_whatever_the_test_drew(tmp_path):
    own = plan("--output_path", str(tmp_path), "--library", "true")
    with closing(RunFolder(own.run)) as folder, closing(folder.open(own, None)) as recorder:
        for number, tested in enumerate((0.9, 0.8)):
            score = Score(1, 1, 1, tested, tested)
            recorder.offer_policy(own.model.state_dict(), score, number, 0.0, None, False)
        assert read_policy(recorder.policy_path).training["samples"] == 1
