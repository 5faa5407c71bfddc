"""A folder of takes, from training on it to a run that starts from the result."""

import json
import shutil

import numpy as np
import pytest

import kinemimic
from env.retarget import importer
from env.spec import InputError
from kinemimic.cli import main
from kinemimic.config import resources
from kinemimic.config.runs import make_setup
from learning.models.policy_file import PolicyFile
from tests.configs import from_keys, read_motion
from tests.deepmimic_files import write_json
from tests.policies import write_policy
from tests.processes import TINY
from tests.takes import play, write_take

pytestmark = pytest.mark.usefixtures("unplotted")

WALK = "data/motions/humanoid3d_walk.txt"
HUMANOID = "data/characters/humanoid3d.txt"


def run(capsys, *words):
    assert main([*map(str, words), "--json"]) == 0, capsys.readouterr().err
    return json.loads(capsys.readouterr().out)


@pytest.fixture
def imports(monkeypatch):
    names, real = [], importer.import_take
    monkeypatch.setattr(
        importer, "import_take", lambda path, *rest: names.append(path.name) or real(path, *rest)
    )
    return names


def test_a_take_is_imported_once_until_it_changes(tmp_path, humanoid, stock_clip, imports):
    for name in ("kick", "punch"):
        write_take(tmp_path / f"{name}.bvh", humanoid, play(humanoid, stock_clip(name), 0.7))
    first, again = read_motion(tmp_path, humanoid), read_motion(tmp_path, humanoid)
    assert sorted(imports) == ["kick.bvh", "punch.bvh"]
    assert [clip.name for clip in again] == ["kick", "punch"]
    assert np.array_equal(first[1].poses, again[1].poses) and first[1].source == again[1].source
    write_take(tmp_path / "kick.bvh", humanoid, play(humanoid, stock_clip("kick"), 0.5))
    assert read_motion(tmp_path, humanoid)[0].seconds == pytest.approx(0.5, abs=0.02)
    assert imports[2:] == ["kick.bvh"]


def test_a_take_that_cannot_be_read_is_named_skipped_and_counted(
    tmp_path, humanoid, stock_clip, monkeypatch
):
    (tmp_path / "README.txt").write_text("Recorded on Tuesday")
    (tmp_path / "torn.bvh").write_text("HIERARCHY\nROOT Hips\n{")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "README.txt"))  # where no cache can be
    with pytest.raises(InputError, match=r"none of its 1 files can be used.*torn\.bvh"):
        read_motion(tmp_path, humanoid)
    write_take(tmp_path / "good.BVH", humanoid, play(humanoid, stock_clip("kick"), 0.5))
    warnings = []
    assert [clip.name for clip in read_motion(tmp_path, humanoid, warnings.append)] == ["good"]
    assert "torn.bvh" in warnings[-2] and "skipped 1 of 2" in warnings[-1]


def test_a_library_trains_a_policy_for_any_clip_and_build(tmp_path, capsys):
    library, out, small = tmp_path / "library", tmp_path / "run", tmp_path / "general.pt"
    library.mkdir()
    for index in range(13):
        shutil.copy(resources.find(WALK), library / f"{index}.txt")
    words = "--output_path", out, "--engine", "simd"
    run(capsys, *TINY[2:], *words, "--motion_file", library, "--max_samples", 512)
    assert run(capsys, *words, "--resume", "--max_samples", 768)["samples"] == 768
    run(capsys, "export", "--model_files", out, "--motion_file", WALK, "--out", small)
    whole, copy = kinemimic.load_policy(out), kinemimic.load_policy(small)
    assert (len(whole.scene.clips), len(copy.scene.clips)) == (13, 1)
    assert whole.scene.task.library and copy.scene.task.observation_layout == "general"
    seen = np.linspace(-1, 1, copy.observation_size, dtype=np.float32)
    assert np.array_equal(whole.act(seen), copy.act(seen))
    assert main(["export", "--model_files", str(small), "--out", str(small)]) == 2

    body = json.loads(resources.find(HUMANOID).read_text())
    words = ["eval", "--model_files", str(small), "--episodes", "1", "--character_files"]
    body["BodyDefs"][1]["Mass"] *= 2
    assert main([*words, str(write_json(tmp_path / "heavy.txt", body))]) == 0

    kick = "data/motions/humanoid3d_kick.txt"
    setup = make_setup(from_keys({"model_files": small, "motion_file": kick}))
    task = setup.scene.task
    assert setup.is_warm_start and task.observation_layout == "general"
    assert (task.library, task.hold_end_frame, task.action_layout) == (False, 2, "reference_offset")
    assert (setup.agent.discount, setup.agent.activation) == (0.97, "silu")
    assert (task.balance_weight, setup.agent.noise_start) == (1, 0.15)
    copy.model.noise_shape.data[0] = 0.5  # as PPO would have learned it
    stored = PolicyFile(copy.model.weights(), copy.scene.to_dict(), config=copy.config)
    write_policy(general := tmp_path / "shaped.pt", stored)
    for clips, keeps_it in (kick, False), (library, True):
        start = make_setup(from_keys({"model_files": general, "motion_file": clips}))
        assert start.model.noise_shape.any() == keeps_it
    further = make_setup(from_keys({"model_files": small, "motion_file": library}))
    assert (further.scene.task.balance_weight, further.agent.averaged_share) == (0.3, 0.25)


def test_eval_gives_each_clip_of_a_folder_a_row(tmp_path, capsys):
    for name in ("walk", "backflip"):
        shutil.copy(resources.find(f"data/motions/humanoid3d_{name}.txt"), tmp_path)
    words = ["eval", "--model_files", "data/policies/humanoid3d_walk.pt", "--engine", "simd"]
    words += ["--motion_file", str(tmp_path), "--episodes", "2"]
    flip, walk = run(capsys, *words)["clips"]
    assert (walk["name"], walk["survival_rate"], walk["falls_at"]) == ("humanoid3d_walk", 1, None)
    assert flip["survival_rate"] == 0 < flip["falls_at"] < 2
    assert walk["joint_error_cm"] < 4 < flip["joint_error_cm"]
    assert main(words) == 0
    assert capsys.readouterr().out.splitlines()[3].split()[:5] == ["mean", "of", "2", "1.5", "50%"]
