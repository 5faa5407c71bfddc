"""Machines unlike this one: no PyBullet, an old Python, nowhere to cache."""

import json
import os
import shutil
import subprocess
import sys
import tomllib

import numba
import numpy as np
import onnx
import pytest
from packaging.requirements import Requirement

from env.formats.motion_file import read_clip
from kinemimic.cli import main
from kinemimic.config import resources
from tests.env.test_clip_checks import ON_THE_FLOOR, UPRIGHT
from tests.processes import ROOT, TINY, python

HIDDEN = ("pybullet", "pybullet_data", "pybullet_utils", "pybullet_envs")


@pytest.mark.parametrize(
    ("platform", "machine", "version", "has_wheel"),
    [
        ("linux", "x86_64", "3.11", True),
        ("linux", "x86_64", "3.12", False),
        ("linux", "aarch64", "3.11", False),
        ("darwin", "arm64", "3.11", False),
        ("win32", "AMD64", "3.11", False),
    ],
)
def test_pybullet_is_required_only_where_it_has_a_wheel(platform, machine, version, has_wheel):
    lines = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    needed = next(each for each in map(Requirement, lines) if each.name == "pybullet")
    place = {"sys_platform": platform, "platform_machine": machine, "python_version": version}
    assert needed.marker.evaluate(place) == has_wheel
    assert "3.2.5" in needed.specifier  # as conda-forge's build calls itself


@pytest.mark.parametrize("name", UPRIGHT + ON_THE_FLOOR)
def test_without_pybullet_the_stock_clips_are_the_same(humanoid, stock_clip, monkeypatch, name):
    original = stock_clip(name)
    monkeypatch.setitem(sys.modules, "pybullet_data", None)
    path = resources.find(f"data/motions/humanoid3d_{name}.txt")
    clip = read_clip(path, humanoid)
    assert "pybullet_data" not in path.parts
    assert (clip.name, clip.loops) == (original.name, original.loops)
    assert np.array_equal(clip.durations, original.durations)
    assert np.abs(clip.poses - original.poses).max() < 1e-12


def test_without_pybullet_it_trains_scores_plays_and_exports(tmp_path):
    walk = ["--model_files", "data/policies/humanoid3d_walk.pt"]
    commands = [
        [*TINY, "--max_samples", "768"],
        ["eval", "--model_files", "output", "--episodes", "2"],
        ["eval", *walk, "--episodes", "2"],
        ["play", *walk, "--record", "a.gif", "--seconds", "0.1"],
        ["export", *walk, "--out", "a.glb"],
        ["export", *walk, "--out", "a.onnx"],
    ]
    script = f"import sys; sys.modules.update(dict.fromkeys({HIDDEN}))\n"
    script += f"sys.path.insert(0, {str(ROOT)!r}); from kinemimic.cli import main\n"
    script += f"assert not any(main([*words, '--json']) for words in {commands})"
    done = python("-c", script, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("evaluated on simd. To get PyBullet") == 1
    _, own, shipped, _, motion, _ = map(json.loads, done.stdout.splitlines())
    assert own["engine"] == shipped["engine"] == "simd"
    assert shipped["normalized_return"] > 0.95 and motion["fell_at"] is None
    metadata = {each.key: each.value for each in onnx.load(tmp_path / "a.onnx").metadata_props}
    assert json.loads(metadata["kinemimic.scene"])["physics"]["engine"] == "pybullet"


def test_without_pybullet_what_needs_it_says_how_to_get_it(monkeypatch, capsys, tmp_path):
    run = shutil.copytree(ROOT / "tests/stored/version_1", tmp_path / "run")
    monkeypatch.setitem(sys.modules, "pybullet", None)
    for words in [*TINY, "--engine", "pybullet"], ["--output_path", str(run), "--resume"]:
        assert main([*words, "--dry_run"]) == 2
        assert "conda install -c conda-forge pybullet" in capsys.readouterr().err


@pytest.mark.skipif(not hasattr(numba.config, "CACHE_LOCATOR_CLASSES"), reason="an older Numba")
def test_kernels_run_where_nothing_can_be_cached():
    script = "import logging; logging.basicConfig(level='INFO')\n"
    script += "from env.character import kinematics; from tests.characters import odd_creature\n"
    script += "kinematics.forward(creature := odd_creature(), creature.rest_pose()[None])"
    # Numba may then look only in a folder that the user names, and none is named.
    nowhere = {**os.environ, "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}
    nowhere.pop("NUMBA_CACHE_DIR", None)
    done = python("-c", script, env=nowhere)
    assert done.returncode == 0, done.stderr
    assert "each time, until NUMBA_CACHE_DIR" in done.stderr


def test_make_refuses_an_old_python_and_replaces_its_environment(tmp_path):
    def make(interpreter):
        words = ["make", "-f", ROOT / "Makefile", f"PYTHON={interpreter}", ".venv/.python"]
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)

    old = tmp_path / ".venv/bin/python"
    old.parent.mkdir(parents=True)
    pretend = "import sys; sys.version_info = (3, 9)"
    old.write_text(f'#!/bin/sh\nexec "{sys.executable}" -c "{pretend}; $2"\n')
    old.chmod(0o755)
    refused = make(old)
    assert refused.returncode and "needs Python 3.11 or later" in refused.stderr
    assert make(sys.executable).returncode == 0
    assert (
        subprocess.check_output(
            [old, "-c", "import pip, sys; print(sys.version)"], text=True
        ).strip()
        == sys.version
    )
