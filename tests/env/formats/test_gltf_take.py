import base64
import json

import numpy as np
import pytest

from env.formats.gltf import write_glb
from env.formats.gltf_take import read_gltf_take
from env.retarget.importer import Options, import_take
from env.spec import InputError
from tests.takes import gaps

HALF = 0.5**0.5


def arm(path, *animations):
    """A scaled parent, a joint and a tip. Each animation is (name, path, how, times, values)."""
    file = {
        "asset": {"version": "2.0"},
        "nodes": [
            {"name": "tip", "translation": [100, 0, 0]},
            {"name": "joint", "children": [0], "translation": [0, 200, 0]},
            {"name": "Armature", "children": [1], "scale": [0.01] * 3},
            {"name": "Lamp"},
        ],
        **{key: [] for key in ("buffers", "bufferViews", "accessors", "animations")},
    }
    for name, target, how, *tracks in animations:
        at = len(file["buffers"])
        for index, track in enumerate(np.array(each, "<f4") for each in tracks):
            uri = f"data:;base64,{base64.b64encode(track.tobytes()).decode()}"
            file["buffers"].append({"uri": uri, "byteLength": track.nbytes})
            file["bufferViews"].append({"buffer": at + index, "byteLength": track.nbytes})
            kind = f"VEC{track.shape[1]}" if index else "SCALAR"
            view = {"bufferView": at + index, "componentType": 5126}
            file["accessors"].append(view | {"count": len(track), "type": kind})
        channels = [{"sampler": 0, "target": {"node": 1, "path": target}}]
        samplers = [{"input": at, "output": at + 1, "interpolation": how}]
        file["animations"].append({"name": name, "channels": channels, "samplers": samplers})
    path.write_text(json.dumps(file))
    return path


TURN = "Big Turn", "rotation", "LINEAR", [3, 4], [(0, 0, 0, 1), (0, 0, -HALF, -HALF)]
STEP = "step", "translation", "STEP", [0, 0.5, 1], [(0, 0, 0), (0, 0, 300), (0, 0, 0)]
# The cubic 100 t^3 from 0 to 2 s: each key's slope in, value and slope out.
CUBIC = "cubic", "translation", "CUBICSPLINE", [0, 2], np.outer([9, 0, 0, 1200, 800, 9], (0, 1, 0))
GROW = "grow", "scale", "LINEAR", [0, 1], [(1, 1, 1), (3, 3, 3)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("big_turn", lambda t: (np.cos(t * np.pi / 2), 2 + np.sin(t * np.pi / 2), 0)),
        ("step", lambda t: (1, 0, 3 * (0.5 <= t < 1))),
        ("cubic", lambda t: (1, t**3, 0)),
        ("grow", lambda t: (1 + 2 * t, 2, 0)),
    ],
)
def test_keys_are_interpolated_as_the_specification_says(tmp_path, name, expected):
    take = read_gltf_take(arm(tmp_path / "a.gltf", TURN, STEP, CUBIC, GROW), name)
    assert take.names == ["Armature", "joint", "tip"]
    wanted = [expected(frame / 60) for frame in range(take.frame_count)]
    np.testing.assert_allclose(take.forward([2])[0][2], wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("animations", "name", "message"),
    [
        ((), None, "no animation of a skeleton"),
        ((TURN, STEP), None, "2 animations.*--animation NAME`, from 'Big Turn', 'step'"),
        ((TURN,), "run", "no animation named run"),
        (((*STEP[:3], [0, 2, 1], STEP[4]),), None, "run backwards"),
        (((*STEP[:3], [0, 1], STEP[4]),), None, "3 values for 2 keys"),
        (((*STEP[:3], [0, 1, 1e9], STEP[4]),), None, "up to 3600 s"),
        (((*STEP[:3], [0], STEP[4][:1]),), None, "lasts 0 s"),
        (((*TURN[:4], np.zeros((2, 4))),), None, "rotation that is zero"),
    ],
)
def test_a_file_that_is_no_take_says_why(tmp_path, animations, name, message):
    with pytest.raises(InputError, match=message):
        read_gltf_take(arm(tmp_path / "a.gltf", *animations), name)


def test_an_export_imports_as_the_same_motion(tmp_path, humanoid, stock_clip):
    clip = stock_clip("walk")
    write_glb(tmp_path / "walk.glb", humanoid, clip)
    again = import_take(tmp_path / "walk.glb", humanoid, Options()).clip
    assert (again.loops, again.seconds) == (True, pytest.approx(clip.seconds, abs=1e-4))
    assert gaps(humanoid, again.poses, clip.poses).max() < 1e-3


def test_a_real_character_walks(corpus, humanoid):
    imported = import_take(corpus / "rigs/CesiumMan.glb", humanoid, Options())
    assert (imported.up_axis, imported.joint_map["right_knee"]) == ("y", "leg_joint_R_2")
    assert imported.quality.limb_error_degrees < 10 and imported.clip.poses[-1, 0] > 0.5
