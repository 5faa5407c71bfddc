"""A folder of clips and takes, and the takes' cache."""

import errno
from pathlib import Path

import numpy as np
import pytest

from env.formats.motion_file import write_clip
from env.motion.clips import same_clips
from kinemimic.cli import main
from kinemimic.motions import take_cache
from tests.configs import read_motion
from tests.takes import play, write_take


@pytest.fixture
def takes(tmp_path, monkeypatch, humanoid, stock_clip):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (folder := tmp_path / "takes").mkdir()
    for name in ("kick", "punch"):
        write_take(folder / f"{name}.bvh", humanoid, play(humanoid, stock_clip(name), 0.7))
    return folder


def test_a_clip_stands_in_only_for_its_own_take(takes, humanoid, stock_clip, capsys):
    write_clip(takes / "walk.txt", stock_clip("walk"))
    (takes / "LICENSE.txt").write_text("Free to use")
    assert main(["import", f"{takes}/kick.bvh", "--end", "0.5", "--out", f"{takes}/cut.txt"]) == 0
    warnings = []
    clips = read_motion(takes, humanoid, warnings.append)
    assert [clip.name for clip in clips] == ["cut", "punch", "walk"] and not warnings
    assert main(["inspect", str(takes)]) == 0
    assert "cut.txt stands in for kick.bvh" in capsys.readouterr().err
    write_take(takes / "kick.bvh", humanoid, play(humanoid, stock_clip("kick"), 0.6))
    assert [clip.name for clip in read_motion(takes, humanoid)] == ["cut", "kick", "punch", "walk"]


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:2000] + bytes(4096) + data[6096:]]
)
def test_a_damaged_entry_is_imported_again(takes, humanoid, damage):
    first = read_motion(takes, humanoid)
    sound = {entry: entry.read_bytes() for entry in takes.parent.glob("cache/kinemimic/takes/*")}
    for entry, data in sound.items():
        entry.write_bytes(damage(data))
    assert len(sound) == 2 and same_clips(read_motion(takes, humanoid), first)
    assert all(entry.read_bytes() != damage(data) for entry, data in sound.items())


def test_a_full_disk_brings_one_warning(takes, humanoid, monkeypatch, capsys):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fail)
    assert main(["inspect", str(takes)]) == 0
    assert capsys.readouterr().err.count("There is no cache for imported takes") == 1


def test_the_cache_is_cut_back_to_its_size(takes, monkeypatch):
    for seed in range(3):
        take_cache.TakeCache().get(str(seed), lambda: np.random.default_rng(0).bytes(1000))
    monkeypatch.setattr(take_cache, "_MOST_BYTES", 2500)
    take_cache.TakeCache()
    assert len(list(takes.parent.glob("cache/kinemimic/takes/*"))) == 2
