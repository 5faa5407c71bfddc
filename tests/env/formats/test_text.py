"""Turning users' files into text, and telling their formats."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from env.formats.bvh import read_bvh
from env.formats.files import read_text
from env.formats.takes import take_format
from env.spec import InputError
from tests.takes import Style, standing, write_take

_LETTERS = st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")
_WORDS = st.sampled_from(["é", "Ã©", "+/v8", "~{", "\x1b$B", "# coding: cp932\n", "{[,", "°½"])


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.lists(st.text(_LETTERS) | _WORDS).map("".join).filter(str.strip))
def test_ascii_and_utf8_are_never_misread(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        path.write_bytes(text.encode(encoding))
        assert read_text(path) == text


def test_one_accent_at_the_end_of_a_large_file_is_read(tmp_path):
    """The library decodes lazily from 10 MB on."""
    text = "0.25 " * 2_100_000 + "Hüfte"
    for encoding in ("utf-8-sig", "cp1252"):
        (tmp_path / "a").write_bytes(text.encode(encoding))
        assert read_text(tmp_path / "a") == text


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("utf-16", "Tête"), ("utf-32", "頭"), ("cp1252", "Kopf_größer"), ("shift_jis", "頭ボーン")],
)
def test_a_take_is_read_in_other_encodings(tmp_path, humanoid, encoding, name):
    style = Style(rename=lambda own: name if own == "Head" else own, newline="\r\n")
    write_take(path := tmp_path / "take.txt", humanoid, standing(humanoid, 3), style)
    plain = read_bvh(path)
    path.write_bytes(path.read_bytes().decode().encode(encoding))
    take = read_bvh(path)
    assert name in take.names and take.names == plain.names
    assert np.array_equal(take.translations, plain.translations) and take_format(path) == "bvh"


@pytest.mark.parametrize("content", [b"PK\3\4\0\0", np.random.default_rng(0).bytes(4000)])
def test_a_binary_file_gets_the_kinds_that_are_read(tmp_path, content):
    (path := tmp_path / "walk.motion").write_bytes(content)
    with pytest.raises(InputError, match=r"walk\.motion: a binary file.*BVH, glTF.*CSV, NPZ"):
        read_bvh(path)


def test_content_tells_a_format_before_the_suffix_does(tmp_path):
    for name, content, kind in (
        ("a.bvh", b"glTF\2\0\0\0", "gltf"),
        ("a.json", json.dumps({"asset": {"version": "2.0"}}, indent=2).encode(), "gltf"),
        ("a.glb", b"\nHIERARCHY", "bvh"),
        ("a.VRMA", b"torn", "gltf"),
        ("a.txt", b'{"Frames": []}', None),
    ):
        (tmp_path / name).write_bytes(content)
        assert take_format(tmp_path / name) == kind
