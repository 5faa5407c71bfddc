import re

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from env.formats.bvh import read_bvh
from env.math import rotation
from env.spec import InputError
from tests.takes import ORDERS, RIG, Style, play, write_take

SMALL = """HIERARCHY
ROOT Bip01 Pelvis
{
  OFFSET 0 90 0
  CHANNELS 6 Xposition Yposition Zposition Zrotation Xrotation Yrotation
  JOINT MOTION_ROOT
  {
    OFFSET 10 0 0
    CHANNELS 3 Zrotation Xrotation Yrotation
    End Site
    {
      OFFSET 5 0 0
    }
  }
}
MOTION
Frames: 2
Frame Time: 0.04
1 2 3 0 0 0 0 0 0
1 2 3 90 0 0 90 0 0
"""


def read(tmp_path, text, name="take.bvh"):
    (tmp_path / name).write_bytes(text.encode())
    return read_bvh(tmp_path / name)


@pytest.mark.parametrize(
    "edit",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", " \n\n").replace(" 0", "\t0"),
        lambda text: text.replace("Frames: ", "Frames:").replace("0.04", ".4e-1").rstrip(),
        lambda text: re.sub(r"\n *\{", " {", text),
        lambda text: re.sub("OFFSET|CHANNELS|End Site|Zrot|JOINT", lambda m: m[0].lower(), text),
    ],
)
def test_a_take_as_it_may_be_saved(tmp_path, edit):
    take = read(tmp_path, edit(SMALL))
    assert take.names == ["Bip01 Pelvis", "MOTION_ROOT", "MOTION_ROOT_end"]
    assert take.frame_time == 0.04
    np.testing.assert_allclose(take.forward([2])[0][2], [(16, 2, 3), (-4, 12, 3)], atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_joint_positions_with_any_channels(tmp_path, humanoid, stock_clip, seed):
    rng = np.random.default_rng(seed)
    style = Style(
        orders={name: rng.choice(ORDERS).item() for name, *_ in RIG},
        rest={name: Rotation.from_quat(rng.normal(size=4)) for name, *_ in RIG},
        six_channels=seed % 2,
    )
    poses = play(humanoid, stock_clip("spinkick"), 0.5)
    expected = write_take(tmp_path / "take.bvh", humanoid, poses, style)
    take = read_bvh(tmp_path / "take.bvh")
    positions, _ = take.forward(range(take.joint_count))
    for name, track in expected.items():
        np.testing.assert_allclose(positions[take.names.index(name)], track, atol=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_any_subset_of_channels_in_any_order(tmp_path, seed):
    rng = np.random.default_rng(seed)
    names = [axis + kind for axis in "XYZ" for kind in ("position", "rotation", "scale")]
    text, row, place, turn = "HIERARCHY\n", [], np.zeros(3), np.eye(3)
    for depth, count in enumerate(rng.permutation([0, 1, 3, 6, 9])):
        channels, offset = rng.permutation(names)[:count], rng.integers(-9, 9, 3).astype(float)
        text += f"{'JOINT' if depth else 'ROOT'} j{depth} {{ OFFSET {' '.join(map(str, offset))}\n"
        text += f"CHANNELS {count} {' '.join(channels)}\n" * bool(count or seed % 2)
        own = np.eye(3)
        for name in channels:
            axis = "XYZ".index(name[0])
            row.append(1 if "scale" in name else rng.integers(1, 90))
            if "position" in name:
                offset[axis] = row[-1]
            elif "rotation" in name:
                own = own @ Rotation.from_rotvec(np.eye(3)[axis] * row[-1], True).as_matrix()
        place, turn = place + turn @ offset, turn @ own
    text += "}\n" * 5 + "MOTION\nFrames: 2\nFrame Time: 0.1\n"
    positions, turns = read(tmp_path, text + f"{' '.join(map(str, row))}\n" * 2).forward([4])
    np.testing.assert_allclose(positions[4][1], place, atol=1e-9)
    np.testing.assert_allclose(rotation.to_matrix(turns[4][1]), turn, atol=1e-9)


def test_extra_rows_and_joined_numbers_are_read(tmp_path, caplog):
    take = read(tmp_path, SMALL + "1-2.-3e-1 0 0 0 0 0 0\n")
    np.testing.assert_array_equal(take.translations[2, 0], (1, -2, -0.3))
    assert "Frames is 2, but 3 follow" in caplog.text


def test_a_file_cut_anywhere_is_refused(tmp_path):
    for length in range(len(SMALL) - 2):
        with pytest.raises(InputError, match=r"take\.bvh"):
            read(tmp_path, SMALL[:length])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Frames: 2", "Frames: 3", "Frames is 3, but the file ends after 2"),
        ("Frames: 2", "Frames: 99999999999", "line 17: Frames is 99999999999"),
        ("0.04\n", "0.5\n" + "0 0 0 0 0 0 0 0 0\n" * 7300, "than the limit of 7202"),
        ("0.04", "0", "line 18: Frame Time is 0"),
        ("0.04", "30", "line 18: Frame Time is 30"),
        ("0.04", "0,04", "line 18: expected Frame Time"),
        ("3 90", "3 nan", "line 20: a value is NaN"),
        ("3 90", "3 9,5", "line 20: .*'9,5'"),
        ("3 90", "3 90 1", "line 20: the skeleton has 9 channels"),
        ("10 0 0", "1e999 0 0", "line 8: a value is"),
        ("3 Zrotation Xrotation Yrotation", "2 Zrotation", "line 9: CHANNELS must be"),
        ("3 Zrotation Xrotation", "3 Yrotation Xrotation", "line 9: CHANNELS must be"),
        ("}\nMOTION", "}\nROOT Other\n{", "line 16: a second skeleton"),
        ("HIERARCHY", "; FBX 7.4.0 project file", "not a BVH file"),
    ],
)
def test_a_damaged_take_names_the_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, SMALL.replace(old, new))


@pytest.mark.parametrize(("close", "message"), [("", "nested more than"), ("}\n", "over 1000")])
def test_absurd_skeletons(tmp_path, close, message):
    joint = f"JOINT a\n{{\nOFFSET 0 1 0\nCHANNELS 3 Xrotation Yrotation Zrotation\n{close}"
    with pytest.raises(InputError, match=message):
        read(tmp_path, SMALL.replace("  JOINT", joint * 50_000 + "JOINT"))


def test_collada_is_sent_through_blender(tmp_path):
    with pytest.raises(InputError, match=r"DAE files cannot be imported.*Blender"):
        read(tmp_path, "<COLLADA>", "take.DAE")
