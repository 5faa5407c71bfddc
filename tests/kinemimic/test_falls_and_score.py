"""Which contacts are falls, and the one set of rules by which a clip is scored."""

import json
import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import kinemimic
from kinemimic.cli import main
from kinemimic.config import resources
from kinemimic.evaluation import score_rules
from kinemimic.policy.loader import read_file
from kinemimic.policy.stored_scene import restore_scene
from tests.configs import build_scene, from_words
from tests.policies import write_policy
from tests.processes import ROOT, TINY
from tests.test_shipped import POLICIES

pytestmark = pytest.mark.usefixtures("unplotted")

HUMANOID = "--character_files data/characters/humanoid3d.txt"
ALL_BUT_FEET = [body for body in range(15) if body not in (5, 11)]
ALL_BUT_ENDS = [body for body in ALL_BUT_FEET if body not in (8, 14)]


def clip(name):
    return f"data/motions/humanoid3d_{name}.txt"


def run_json(capsys, *words):
    assert main([*map(str, words), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.fixture
def fall_bodies(tmp_path):
    def of(in_file, typed):
        (tmp_path / "args.txt").write_text(f"--scene imitate {in_file}")
        words = ["--arg_file", str(tmp_path / "args.txt"), *typed.split()]
        return np.flatnonzero(build_scene(from_words(words)).fall_bodies).tolist()

    return of


@pytest.mark.parametrize(
    ("keys", "wanted"),
    [
        ("", ALL_BUT_ENDS),
        ("--enable_char_contact_fall true", ALL_BUT_ENDS),
        ("--fall_contact_bodies none", ALL_BUT_ENDS),
        (HUMANOID, [0, 1, 2]),
        (f"{HUMANOID} --fall_contact_bodies 2", [2]),
        ("--enable_char_contact_fall false", []),
    ],
)
def test_the_same_keys_give_the_same_falls_wherever_they_stand(fall_bodies, keys, wanted):
    motion = f"--motion_file {clip('cartwheel')}"
    both = f"{motion} {keys}"
    for places in (both, ""), ("", both), (keys, motion), (motion, keys), (both, motion):
        assert fall_bodies(*places) == wanted, places


def test_a_characters_marks_give_way_to_a_clip_that_lies_on_them(fall_bodies):
    keys = f"--motion_file {clip('roll')} {HUMANOID}"
    assert fall_bodies(keys, "") == fall_bodies("", keys) == []


def test_an_arg_files_falls_are_for_its_own_clip_only(fall_bodies, tmp_path):
    in_file = f"--motion_file {clip('walk')} --fall_contact_bodies 2 {HUMANOID}"
    assert fall_bodies(in_file, f"--motion_file {clip('cartwheel')}") == ALL_BUT_ENDS
    copy = shutil.copy(resources.find(clip("walk")), tmp_path)
    assert fall_bodies(in_file, f"--motion_file {copy}") == [2]


@pytest.fixture
def dataset(tmp_path):
    motions = [{"File": clip(name)} for name in ("walk", "getup_faceup")]
    (tmp_path / "both.txt").write_text(json.dumps({"Motions": motions}))
    return tmp_path / "both.txt"


def test_in_a_dataset_each_clip_has_its_own_falls(dataset):
    with closing(
        kinemimic.make_env(16, "test", motion_file=dataset, engine="simd", rand_seed=0)
    ) as env:
        env.reset()
        steps = [env.step(np.zeros((16, 28))).done for _ in range(120)]
    walks = env.task.reference.clip_ids == 0
    assert 0 < walks.sum() < 16
    assert (np.array(steps) == kinemimic.Done.FAILED).any(axis=0).tolist() == walks.tolist()
    stored = restore_scene("a.pt", env.scene.to_dict()).fall_bodies_by_clip
    assert [np.flatnonzero(each).tolist() for each in stored] == [ALL_BUT_FEET, []]


def test_a_run_on_a_dataset_resumes_by_its_first_command(dataset, tmp_path):
    words = [*TINY, "--motion_file", str(dataset), "--output_path", str(tmp_path), "--resume"]
    for samples in "256", "512":
        assert main([*words, "--max_samples", samples]) == 0
    scene = kinemimic.load_policy(tmp_path).scene
    assert scene.fall_bodies_by_clip.sum(axis=1).tolist() == [13, 0]
    typed = kinemimic.load_policy(tmp_path, fall_contact_bodies=2, enable_char_contact_fall=True)
    assert typed.scene.fall_bodies_by_clip.sum(axis=1).tolist() == [1, 1]


@pytest.mark.parametrize("path", POLICIES, ids=lambda path: path.stem)
def test_the_shipped_policies_were_trained_by_the_scores_rules(path):
    assert score_rules.departures(kinemimic.load_policy(path).scene) == []


def test_a_policys_own_rules_do_not_reach_its_score(tmp_path, capsys):
    words = ["--enable_char_contact_fall", "false", "--sync_char_root_rot", "true"]
    run = ["--engine", "simd", "--max_samples", "1", "--output_path", str(tmp_path)]
    assert main([*TINY, *words, *run]) == 0
    assert "tests use --enable_char_contact_fall false" in capsys.readouterr().err
    score = ["eval", "--model_files", tmp_path, "--episodes", 2, "--engine", "simd"]
    departures = ["--enable_char_contact_fall false", "--sync_char_root_rot true"]

    result = run_json(capsys, *score)
    assert (result["survival_rate"], result["departures"]) == (0, [])
    assert result["own_rules"]["survival_rate"] == 1
    assert result["own_rules"]["departures"] == departures
    asked = run_json(capsys, *score, *words)
    assert (asked["survival_rate"], asked["departures"], asked["own_rules"]) == (
        1,
        departures,
        None,
    )
    assert asked["normalized_return"] == result["own_rules"]["normalized_return"]
    assert main(list(map(str, score))) == 0
    assert f"trained with {' '.join(departures)}" in capsys.readouterr().out


def test_the_untrained_return_is_what_a_network_of_zeros_scores(tmp_path, capsys):
    shipped = ROOT / "data/policies/humanoid3d_getup_faceup.pt"
    file = read_file(shipped)
    for weight, bias in file.weights.layers("actor"):
        weight[:], bias[:] = 0, 0
    write_policy(tmp_path / "zeros.pt", replace(file, training={}))
    trained, zeros = (
        run_json(capsys, "eval", "--model_files", path, "--episodes", 4)
        for path in (shipped, tmp_path / "zeros.pt")
    )
    assert trained["untrained_return"] == pytest.approx(zeros["normalized_return"])
    assert 0.3 < trained["untrained_return"] < trained["normalized_return"] - 0.15
