import lzma
import sys

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from env.formats import fbx_take
from env.formats.bvh import read_bvh
from env.formats.takes import read_take, take_format
from env.retarget.importer import Options, import_take
from env.spec import InputError
from tests.takes import Style, gaps, play, write_take

SECOND = 46186158000  # in FBX's ticks
PRE = Rotation.from_euler("xyz", [10, 20, 30], degrees=True)


def write_fbx(path, take, stacks, up_axis=1):
    """As text, under an armature that doubles it, with a pre-rotation on every joint.

    `stacks` has each one's first and last second, or None for one without curves.
    """
    ticks = [
        round(frame * take.frame_time * 600) * SECOND // 600 for frame in range(take.frame_count)
    ]
    objects, links = [], []

    def add(kind, name, subtype, body, parent=None, prop=""):
        number = 100 + len(objects)
        objects.append(f'{kind}: {number}, "{kind}::{name}", "{subtype}" {{\n{body}\n}}')
        if parent is not None:
            links.append(
                f'C: "OP",{number},{parent},"{prop}"' if prop else f'C: "OO",{number},{parent}'
            )
        return number

    def props(values):
        rows = (f'P: "{key}","","","",{",".join(map(str, each))}' for key, each in values.items())
        return "Properties70: {\n" + "\n".join(rows) + "\n}"

    def array(name, values):
        return f"{name}: *{len(values)} {{\na: {','.join(map(str, values))}\n}}\n"

    nodes = {-1: add("Model", "Armature", "Null", props({"Lcl Scaling": [2] * 3}), 0)}
    for joint, name in enumerate(take.names[: take.joint_count]):
        own = {"Lcl Translation": take.offsets[joint] / 2, "PreRotation": [10, 20, 30]}
        own["RotationActive"] = [1]
        nodes[joint] = add("Model", name, "LimbNode", props(own), nodes[take.parents[joint]])
        add("NodeAttribute", "", "LimbNode", 'TypeFlags: "Skeleton"', nodes[joint])
    for name, span in stacks.items():
        start, stop = (round(each * SECOND) for each in span or (0, 1))
        stack = add("AnimationStack", name, "", props({"LocalStart": [start], "LocalStop": [stop]}))
        layer = add("AnimationLayer", "", "", "", stack)
        tracks = [(0, "Lcl Translation", take.translations[:, 0] / 2)]
        for joint in range(take.joint_count):
            turns = PRE.inv() * Rotation.from_quat(take.rotations[:, joint], scalar_first=True)
            tracks.append((joint, "Lcl Rotation", turns.as_euler("xyz", degrees=True)))
        for joint, prop, values in tracks if span else ():
            curves = add("AnimationCurveNode", "", "", props({f"d|{a}": [0] for a in "XYZ"}), layer)
            links.append(f'C: "OP",{curves},{nodes[joint]},"{prop}"')
            for axis, column in zip("XYZ", values.T, strict=True):
                keys = {"KeyTime": ticks, "KeyValueFloat": column, "KeyAttrFlags": [4]}  # linear
                keys |= {"KeyAttrDataFloat": [0] * 4, "KeyAttrRefCount": [len(ticks)]}
                body = "".join(array(*each) for each in keys.items())
                add("AnimationCurve", "", "", body, curves, f"d|{axis}")
    settings = {"UpAxis": [up_axis], "FrontAxis": [3 - up_axis], "CoordAxis": [0], "TimeMode": [6]}
    settings |= {"UpAxisSign": [1], "FrontAxisSign": [1 if up_axis == 1 else -1]}
    sections = {
        "FBXHeaderExtension": "FBXVersion: 7400",
        "GlobalSettings": props(settings),
        "Objects": "\n".join(objects),
        "Connections": "\n".join(links),
    }
    text = "".join(f"{name}: {{\n{body}\n}}\n" for name, body in sections.items())
    path.write_text("; FBX 7.4.0 project file\n" + text)
    return path


@pytest.fixture(scope="module")
def walk(tmp_path_factory, humanoid, stock_clip):
    """A second with Z up, at twice the header's rate, and where its joints truly are."""
    path = tmp_path_factory.mktemp("fbx") / "walk.bvh"
    style = Style(world=Rotation.from_euler("x", 90, degrees=True))
    places = write_take(path, humanoid, play(humanoid, stock_clip("walk"), 1), style)
    return read_bvh(path), places


def test_a_known_motion_comes_back(tmp_path, walk):
    path = write_fbx(tmp_path / "a.dat", walk[0], {"Take 001": None, "walk": (0, 5)}, up_axis=2)
    take = read_take(path)
    assert (take_format(path), take.animation, take.up_axis) == ("fbx", "walk", "z")
    assert take.frame_time == pytest.approx(1 / 60)
    placed = take.forward(range(take.joint_count))[0]
    for name, expected in walk[1].items():
        np.testing.assert_allclose(placed[take.names.index(name)], expected, atol=0.01)


def test_a_stack_is_chosen_and_read_over_its_range(tmp_path, walk):
    path = write_fbx(tmp_path / "a.fbx", walk[0], {"All of it": (0, 0), "end": (0.5, 1)})
    with pytest.raises(InputError, match="--animation NAME`, from 'All of it', 'end'"):
        read_take(path)
    assert read_take(path, "all_of_it").frame_count == 61
    hips = read_take(path, "end").forward([1])[0][1]
    np.testing.assert_allclose(hips, walk[1]["Hips"][30:], atol=0.01)


def test_a_bad_file_is_refused_with_its_cause(tmp_path, walk):
    whole = write_fbx(path := tmp_path / "a.fbx", walk[0], {"walk": (0, 0)}).read_text()
    crowd = "".join(f'Model: {9000 + n}, "Model::a", "Null" {{\n}}\n' for n in range(1001))
    for text, cause in [
        (whole[: len(whole) // 2], "cannot be read as FBX"),
        (whole.replace('C: "OP"', "; "), "no animation of a skeleton"),
        (whole.replace(f",{SECOND}\n", f",{4000 * SECOND}\n"), "up to 3600 s"),
        (whole.replace(",2,2,2", ",nan,2,2"), "absurd size, or NaN"),
        (
            whole.replace("NodeAttribute:", "No:").replace("Model:", crowd + "Model:", 1),
            "1000 joints",
        ),
    ]:
        path.write_text(text)
        with pytest.raises(InputError, match=cause):
            read_take(path)


@pytest.mark.parametrize(
    ("program", "message"),
    [("import os; os.kill(os.getpid(), 9)", "ufbx crashed"), ("while 1: pass", "did not finish")],
)
def test_a_crash_or_a_hang_is_an_error_of_the_file(tmp_path, monkeypatch, program, message):
    (tmp_path / "a.fbx").write_text("; FBX")
    monkeypatch.setattr(fbx_take, "_CHILD", [sys.executable, "-c", program])
    monkeypatch.setattr(fbx_take, "_SECONDS", 0.2 if "finish" in message else 60)
    with pytest.raises(InputError, match=rf"a\.fbx: .*{message}"):
        read_take(tmp_path / "a.fbx")


def test_a_game_character_runs_among_its_controls(corpus, humanoid):
    """Its stack lasts 0.83 s, but its keys end with the cycle, at 16 frames of 24 a second."""
    imported = import_take(corpus / "formats/kenney_character_maya.fbx", humanoid, Options())
    assert (imported.up_axis, imported.joint_map["left_ankle"]) == ("y", "LeftFoot")
    assert imported.clip.seconds == pytest.approx(16 / 24, abs=0.02)


def test_martial_arts_are_those_of_the_bvh_twin(corpus, tmp_path, humanoid):
    """The twin is the first 40 s, on another skeleton. The files' own joints are 10 cm apart."""
    twin = tmp_path / "twin.bvh"
    twin.write_bytes(lzma.decompress((corpus / "library/cmu_135_02.bvh.xz").read_bytes()))
    fbx = corpus / "formats/cmu_135_02_martial_arts.fbx"
    ours, theirs = (import_take(each, humanoid, Options("none")).clip.poses for each in (fbx, twin))
    assert (len(ours) - 1) / 60 == pytest.approx(43.35, abs=0.02)
    ours = ours[: len(theirs)]
    assert gaps(humanoid, ours, theirs).mean() < 0.1
    ours[:, :3] = theirs[:, :3]
    assert gaps(humanoid, ours, theirs).mean() < 0.04
