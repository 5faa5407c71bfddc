import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from env.formats import motion_file
from env.formats.character_file import (
    MAX_DESCRIPTION_BYTES,
    MAX_JOINTS,
    _CharacterFile,
    parse,
    read_character,
)
from env.formats.motion_file import read_clip, read_clips, write_clip
from env.motion.clips import Clip
from env.spec import InputError
from kinemimic.config import resources
from tests.characters import random_states
from tests.deepmimic_files import worm, worm_clip, worm_controller, write_json

QUICK = settings(max_examples=60, derandomize=True, deadline=None, database=None)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 5) | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@pytest.fixture(scope="module")
def character(folder):
    return read_character(write_json(folder / "worm.txt", worm()))


def slots(content):
    """Every (container, key) in a JSON value."""
    for key in content if isinstance(content, dict) else range(len(content)):
        yield content, key
        if isinstance(content[key], dict | list):
            yield from slots(content[key])


def test_a_character_holds_its_files_figures(tmp_path):
    content = worm()
    content["Skeleton"]["Joints"][0]["AttachZ"] = 50
    content["BodyDefs"][1] |= {"AttachThetaX": np.pi / 2, "AttachThetaZ": np.pi / 2}
    paths = write_json(tmp_path / "a", content), write_json(tmp_path / "b", worm_controller())
    root, middle, tail = read_character(*paths).joints
    assert root.offset == (0, 0, 0)
    assert middle.body.rotation == pytest.approx((0.5, 0.5, 0.5, 0.5))  # X first, then Z
    assert (middle.offset, middle.kp, middle.kd, middle.limits) == ((0.3, 0, 0), 50, 5, None)
    assert (tail.limits, tail.is_end_effector, tail.torque_limit) == ((-1, 0.5), True, None)


def test_marks_line_ends_and_letter_case_change_nothing(tmp_path, character):
    path = tmp_path / "worm.txt"
    path.write_text(json.dumps(worm(), indent="\t").upper(), "utf-8-sig", newline="\r\n")
    renamed = [j.model_copy(update={"name": j.name.lower()}) for j in read_character(path).joints]
    assert tuple(renamed) == character.joints
    path.write_text(json.dumps(worm_clip()).upper(), "utf-8-sig")
    assert read_clip(path, character).loops


def test_a_misspelt_key_is_pointed_out(tmp_path, character):
    warnings = []
    content = worm()  # its LimLow1 is no misspelling
    content["BodyDefs"][0]["ColGrup"] = content["BodyDefs"][0].pop("ColGroup", 1)
    parse(_CharacterFile, tmp_path / "a", content, warnings.append)
    path = write_json(tmp_path / "b", {"Lop": "wrap", "Frames": worm_clip()["Frames"]})
    read_clip(path, character, warnings.append)
    assert [each.split(": the key ")[1] for each in warnings] == [
        "ColGrup is passed over; did you mean ColGroup?",
        "Lop is passed over; did you mean Loop?",
    ]


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("joint", {"Parent": 2}, r"Joints\[1\] \(middle\): Parent is 2"),
        ("joint", {"Type": "prismatic"}, r"Joints\[1\].*prismatic joints are not supported"),
        ("joint", {"AttachX": "far"}, r"Joints\[1\].AttachX"),
        ("body", {"Shape": "cone"}, r"BodyDefs\[1\].Shape.*cone"),
        ("body", {"Mass": 0}, r"BodyDefs\[1\].Mass"),
        ("body", {"Shape": "box"}, r"BodyDefs\[1\]: the box has a Param of 0"),
        ("file", {"BodyDefs": worm()["BodyDefs"][:2]}, "3 entries and BodyDefs 2"),
        ("file", {"BodyDefs": worm()["BodyDefs"] * MAX_JOINTS}, f"at most {MAX_JOINTS}"),
        ("file", {"Notes": " " * MAX_DESCRIPTION_BYTES}, "limit of 4 MB"),
    ],
    ids=range(9),
)
def test_a_bad_character_names_its_entry(tmp_path, part, change, message):
    file = worm()
    parts = {"file": file, "joint": file["Skeleton"]["Joints"][1], "body": file["BodyDefs"][1]}
    parts[part].update(change)
    with pytest.raises(InputError, match=f"bad.txt: .*{message}"):
        read_character(write_json(tmp_path / "bad.txt", file))


def test_a_controller_for_another_character_is_refused(tmp_path):
    controller = resources.find("data/controllers/humanoid3d_ctrl.txt")
    with pytest.raises(InputError, match=r"ctrl.txt: PDControllers has 15 entries.*has 3 joints"):
        read_character(write_json(tmp_path / "a", worm()), controller)


def test_datasets_and_folders(tmp_path, character, monkeypatch):
    write_json(tmp_path / "clips/a.txt", worm_clip(3))
    write_json(tmp_path / "clips/b.txt", worm_clip(4))
    entries = [{"File": "clips/a.txt", "Weight": 3}, {"File": "clips/b.txt"}]

    def read(path):
        return [(c.name, c.weight, c.seconds) for c in read_clips(path, character, resources.find)]

    dataset = write_json(tmp_path / "set.txt", {"Motions": entries})
    assert read(dataset) == [("a", 3, 1.0), ("b", 1, 1.5)]
    assert read(tmp_path / "clips") == [("a", 1, 1.0), ("b", 1, 1.5)]
    with pytest.raises(InputError, match=r"gap.txt: Motions\[2\]: c.txt: no such file"):
        read(write_json(tmp_path / "gap.txt", {"Motions": [*entries, {"File": "c.txt"}]}))
    monkeypatch.setattr(motion_file, "MAX_FRAMES", 6)
    with pytest.raises(InputError, match=r"Motions\[1\] takes it past the limit"):
        read(dataset)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        (0, 0, "the duration"),
        (4, 0, "zero quaternion"),
        (4, 1e200, "a number past"),
        (2, "up", "up"),
    ],
)
def test_a_bad_frame_is_named(tmp_path, character, column, value, message):
    content = worm_clip()
    content["Frames"][1][column] = value
    with pytest.raises(InputError, match=rf"bad.txt: Frames\[1\].*{message}"):
        read_clip(write_json(tmp_path / "bad.txt", content), character)


def test_too_many_frames_are_refused_unparsed(tmp_path, character):
    (path := tmp_path / "long.txt").write_text('{"Frames": [' + "[0]," * 600_000)
    with pytest.raises(InputError, match="past the limit of 500,000"):
        read_clip(path, character)


@QUICK
@given(seed=st.integers(0, 1000), frames=st.integers(2, 6), loops=st.booleans())
def test_a_written_clip_reads_back(folder, character, seed, frames, loops):
    durations = np.random.default_rng(seed).uniform(1e-4, 1, frames)
    clip = Clip("clip", durations, random_states(character, frames, seed)[0], loops)
    write_clip(folder / "clip.txt", clip)
    back = read_clip(folder / "clip.txt", character)
    assert (back.loops, back.seconds) == (loops, pytest.approx(durations[:-1].sum()))
    np.testing.assert_allclose(back.poses, clip.poses, atol=2e-6)


@QUICK
@given(data=st.data(), value=ANY_JSON)
@pytest.mark.parametrize("make", [worm, worm_clip])
def test_any_one_wrong_value_is_refused_or_harmless(folder, character, make, data, value):
    content = make()
    container, key = data.draw(st.sampled_from(list(slots(content))))
    container[key] = value
    path = write_json(folder / "changed.txt", content)
    with suppress(InputError):
        if make is worm:
            links = read_character(path).links
            assert (links["parent"] < np.arange(3)).all() and (links["mass"] > 0).all()
        else:
            clip = read_clip(path, character)
            norms = np.linalg.norm(clip.poses[:, character.quaternion_columns], axis=2)
            assert clip.seconds > 0 and np.allclose(norms, 1)
