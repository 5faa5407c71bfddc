import json
import os
import struct

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from env.formats.gltf_file import MAX_NODES, GltfFile, compose, decompose
from env.spec import InputError
from tests.skinned import data_uri, write_character


def one_accessor(path, data, accessor, views=({},), uri=None):
    content = {
        "asset": {"version": "2.0"},
        "buffers": [{"byteLength": len(data), "uri": uri or data_uri(data)}],
        "bufferViews": [{"buffer": 0, "byteLength": len(data)} | view for view in views],
        "accessors": [{"type": "VEC2", "count": 2} | accessor],
    }
    return GltfFile(write_character(path, content)).numbers(0, "VEC2")


def test_accessors_may_be_interleaved_normalized_or_sparse(tmp_path):
    path = tmp_path / "a.gltf"
    shorts = struct.pack("<8h", 9, 32767, -32768, 9, 9, 0, 16384, 9)
    strided = {"bufferView": 0, "byteOffset": 2, "componentType": 5122, "normalized": True}
    found = one_accessor(path, shorts, strided, [{"byteStride": 8}])
    assert found == pytest.approx(np.array([[1, -1], [0, 0.5]]), abs=1e-4)

    at, values = {"bufferView": 0, "componentType": 5125}, {"bufferView": 0, "byteOffset": 4}
    sparse = {"componentType": 5126, "sparse": {"count": 1, "indices": at, "values": values}}
    assert one_accessor(path, struct.pack("<I2f", 1, 5, 6), sparse).tolist() == [[0, 0], [5, 6]]
    with pytest.raises(InputError, match="sparse index past its end"):
        one_accessor(path, struct.pack("<I2f", 2, 5, 6), sparse)


@pytest.mark.parametrize(
    ("accessor", "message"),
    [
        ({"bufferView": 0, "count": 3}, "runs past the end"),
        ({"bufferView": 1}, "no buffer view 1"),
        ({"bufferView": -1}, r"accessors\[0\].bufferView"),
        ({"bufferView": 0}, "NaN"),
        ({"count": 2**31}, "has over"),
    ],
)
def test_a_bad_accessor_is_named(tmp_path, accessor, message):
    data = struct.pack("<4f", 0, 1, 2, np.nan)
    with pytest.raises(InputError, match=message):
        one_accessor(tmp_path / "a.gltf", data, {"componentType": 5126} | accessor)


def test_only_files_in_its_own_folder_are_read(tmp_path):
    folder, data = tmp_path / "model", bytes([1, 2, 3, 4])
    (folder / "in side").mkdir(parents=True)
    for path in (tmp_path / "outside.bin", folder / "in side" / "a.bin"):
        path.write_bytes(data)
    (folder / "link.bin").symlink_to(tmp_path / "outside.bin")
    os.mkfifo(folder / "pipe.bin")

    def read(uri):
        accessor = {"bufferView": 0, "componentType": 5121}
        return one_accessor(folder / "a.gltf", data, accessor, uri=uri).tolist()

    assert read("in%20side/a.bin") == read("in side\\a.bin") == [[1, 2], [3, 4]]
    outside = tmp_path / "outside.bin"
    for uri in (
        "../outside.bin",
        "%2E%2E%2Foutside.bin",
        "link.bin",
        str(outside),
        outside.as_uri(),
    ):
        with pytest.raises(InputError, match="not a file in its own folder"):
            read(uri)
    for uri, message in (("pipe.bin", "is not a file"), ("gone.bin", "'gone.bin', which cannot")):
        with pytest.raises(InputError, match=message):
            read(uri)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([{"children": [1]}, {"children": [0]}], "its own ancestor"),
        ([{"children": [2]}, {"children": [2]}, {}], "two parents"),
        ([{"children": [7]}], "no node 7"),
        ([{}] * (MAX_NODES + 1), f"over {MAX_NODES} nodes"),
    ],
)
def test_nodes_must_be_a_tree(tmp_path, nodes, message):
    with pytest.raises(InputError, match=message):
        GltfFile(
            write_character(tmp_path / "a.gltf", {"asset": {"version": "2.0"}, "nodes": nodes})
        )


def test_a_binary_file_cut_anywhere_is_refused(tmp_path):
    text = json.dumps({"asset": {"version": "2.0"}, "buffers": [{"byteLength": 4}]}).encode()
    body = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", 4, b"BIN") + b"data"
    whole, path = struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body, tmp_path / "a.glb"
    path.write_bytes(whole)
    assert GltfFile(path).buffer(0) == b"data"
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match="truncated"):
            GltfFile(path)


def test_a_matrix_comes_apart_and_goes_together_even_if_it_mirrors():
    rng = np.random.default_rng(0)
    matrices = np.tile(np.eye(4), (50, 1, 1))
    scales = rng.uniform(0.01, 5, (50, 1, 3)) * rng.choice([-1, 1], (50, 1, 3))
    matrices[:, :3, :3] = Rotation.random(50, rng=rng).as_matrix() * scales
    matrices[:, :3, 3] = rng.normal(size=(50, 3))
    assert compose(*decompose(matrices)) == pytest.approx(matrices)


@pytest.mark.parametrize("name", ["my\u00a0take.bin", "歩き\u3000.bin"])
def test_a_buffers_name_may_have_any_space(tmp_path, name):
    (tmp_path / name).write_bytes(data := bytes([1, 2, 3, 4]))
    accessor = {"bufferView": 0, "componentType": 5121}
    assert one_accessor(tmp_path / "a.gltf", data, accessor, uri=name).tolist() == [[1, 2], [3, 4]]


def test_accessors_without_buffers_are_limited_together(tmp_path, monkeypatch):
    monkeypatch.setattr("env.formats.gltf_file.MAX_UNSTORED", 10_000)
    accessors = [{"type": "SCALAR", "count": 9000, "componentType": 5126}] * 2
    content = {"asset": {"version": "2.0"}, "accessors": accessors}
    file = GltfFile(write_character(tmp_path / "a.gltf", content))
    assert file.numbers(0, "SCALAR").size == file.numbers(0, "SCALAR").size == 9000
    with pytest.raises(InputError, match="more numbers than it stores"):
        file.numbers(1, "SCALAR")
