"""The corpus's takes and rigs that are easy to get wrong, each with its right result."""

import json
import lzma
import shutil

import numpy as np
import pytest

from env.retarget.importer import Options, import_take
from env.retarget.repairs import BEYOND_REPAIR
from kinemimic.cli import main
from tests.skinned import Played


@pytest.fixture
def failing(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return corpus / "failing/robots"


def imported(take, capsys):
    assert main(["import", str(take), "--out", "out.txt", "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def exported(rig, clip):
    words = ["--motion_file", f"data/motions/humanoid3d_{clip}.txt", "--rig", str(rig)]
    assert main(["export", *words, "--out", "out.glb"]) == 0
    return Played("out.glb")


def relative(played, above, below):
    return np.linalg.inv(played.worlds[above]) @ played.worlds[below]


def test_hair_holds_still_on_the_head(failing, capsys):
    assert imported(failing / "hair_for_head.glb", capsys)["joint_map"]["neck"] == "J_Bip_C_Head"
    played = exported(failing / "hair_for_head.glb", "spinkick")
    assert np.ptp(relative(played, "J_Bip_C_Head", "J_Sec_Hair1"), axis=0).max() < 1e-5
    assert np.ptp(relative(played, "J_Bip_C_Chest", "J_Bip_C_Head"), axis=0).max() > 0.1


def test_feet_under_the_root_stay_at_the_shins_ends(failing):
    played = exported(failing / "feet_under_root.glb", "walk")
    for side in ("Left", "Right"):
        shin = relative(played, f"{side}LowerLeg", f"{side}Foot")[:, :3, 3]
        assert np.abs(shin - (0, -0.41, -0.01)).max() < 0.001
        assert np.ptp(played.at(f"{side}Foot")[:, 2]) > 1


def test_a_vrm_figure_is_a_rig_as_when_renamed(failing):
    renamed = exported(shutil.copy(failing / "figure.vrm", "figure.glb"), "walk")
    assert np.array_equal(exported(failing / "figure.vrm", "walk").vertices, renamed.vertices)


def test_a_vrm_animation_is_a_loop_of_one_second(failing, capsys):
    report = imported(failing / "walk.vrma", capsys)
    assert (report["loop"], report["seconds"]) == ("wrap", pytest.approx(1, abs=0.005))


def test_a_vrm_animation_of_one_arm_still_has_a_body(corpus, failing, capsys):
    report = imported(corpus / "formats/three_vrm_test.vrma", capsys)
    assert report["joint_map"]["left_wrist"] == "leftHand" and report["seconds"] > 2


def test_many_huge_accessors_are_refused(failing, capsys):
    assert main(["import", str(failing.parent / "typed/acc_many.gltf"), "--out", "a.txt"]) == 2
    assert "more numbers than it stores" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["cmu_140_01", "cmu_139_16", "cmu_85_02", "cmu_05_09"])
def test_the_flat_takes_whose_floor_wavers_most_need_no_prop(corpus, tmp_path, humanoid, name):
    take = tmp_path / "take.bvh"
    take.write_bytes(lzma.decompress((corpus / f"library/{name}.bvh.xz").read_bytes()))
    repairs = import_take(take, humanoid, Options("none")).repairs
    assert not [each for each in repairs if each.kind in BEYOND_REPAIR]
