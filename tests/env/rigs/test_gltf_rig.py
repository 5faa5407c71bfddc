import base64
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from env.character import kinematics
from env.formats.gltf import write_with_animation
from env.formats.gltf_file import GltfFile
from env.math.geometry import angle_between
from env.motion.clips import Clip
from env.retarget.importer import Options, import_take
from env.rigs.files import read_rig
from env.rigs.fitting import Hints
from env.spec import InputError
from scripts.check_characters import slide, split_feet
from tests.skinned import Build, Played, document, write_character
from tests.takes import play

TO_GLTF = Rotation.from_euler("y", -90, degrees=True)  # the humanoid faces X, and glTF Z


@pytest.fixture(scope="module")
def motion(humanoid, stock_clip):
    def make(name, seconds=1.2):
        poses = play(humanoid, stock_clip(name), seconds, 30)
        return Clip(name, np.full(len(poses), 1 / 30), poses, False)

    return make


def perform(path, humanoid, clip):
    read_rig(path, humanoid, None, Hints()).write(path.with_name("out.glb"), clip)
    return Played(path.with_name("out.glb"))


def rocking(humanoid):
    """One foot rolls from its heel's edge to its toes' without slipping, under a bent knee."""
    pitches = np.radians(np.linspace(20, -45, 27))
    poses = np.tile(humanoid.rest_pose(), (len(pitches), 1))
    links, joint = humanoid.links, humanoid.names.index
    for name, angles in (("right_hip", 0.4 + 0 * pitches), ("right_ankle", 0.4 + pitches)):
        start = links["pose_start"][joint(name)]
        turns = Rotation.from_rotvec(np.outer(angles, [0, 0, 1]))
        poses[:, start : start + 4] = turns.as_quat(scalar_first=True)
    poses[:, links["pose_start"][[joint("right_knee"), joint("left_knee")]]] = -0.8, -2.0
    foot = links[joint("right_ankle")]
    edges = np.column_stack([-np.sign(pitches), -np.ones(27), np.zeros(27)]) * foot["half_size"]
    turned = Rotation.from_rotvec(np.outer(pitches, [0, 0, 1])).apply(edges + foot["body_offset"])
    ankles = kinematics.forward(humanoid, poses).joint_positions[:, joint("right_ankle")]
    poses[:, :3] = edges * (1, 0, 0) - turned - ankles
    return Clip("rocking", np.full(27, 1 / 30), poses, False)


@pytest.mark.parametrize("seed", range(4))
def test_a_foot_of_any_proportions_rolls_on_the_floor_without_sliding(tmp_path, humanoid, seed):
    size = np.random.default_rng(seed).uniform(0.8, 1.3, 6) * (0.42, 0.4, 0.08, 0.22, 0.09, 0.28)
    path = write_character(tmp_path / "a.gltf", document(Build(*size, seed=seed)))
    played = perform(path, humanoid, rocking(humanoid))
    foot = played.vertices[:, np.isin(played.owners, ("RightFoot", "RightToe"))]
    assert np.abs(foot[..., 1].min(axis=1)).max() < 0.003
    touching = np.maximum(foot[1:, :, 1], foot[:-1, :, 1]) < 0.003
    assert touching.any(axis=1).all()
    assert np.linalg.norm(np.diff(foot[..., ::2], axis=0), axis=2)[touching].max() < 0.0015
    assert np.ptp(played.at("RightFoot")[:, 2]) > 0.06


def test_limbs_and_trunk_point_as_the_humanoids_do_untwisted(tmp_path, humanoid, motion):
    clip = motion("spinkick")
    played = perform(write_character(tmp_path / "a.gltf"), humanoid, clip)
    state = kinematics.forward(humanoid, clip.poses)
    # An axis of the rig's joint in its T pose, and the same axis of the humanoid's.
    for theirs, ours, pairs, degrees in (
        ("Hips", "root", {(0, 1, 0): (0, 1, 0), (0, 0, 1): (1, 0, 0)}, 0.1),
        ("Spine2", "chest", {(0, 1, 0): (0, 1, 0), (0, 0, 1): (1, 0, 0)}, 0.1),
        ("Head", "neck", {(0, 1, 0): (0, 1, 0), (0, 0, 1): (1, 0, 0)}, 0.1),
        ("LeftArm", "left_shoulder", {(1, 0, 0): (0, -1, 0), (0, 0, 1): (1, 0, 0)}, 0.1),
        ("RightForeArm", "right_elbow", {(-1, 0, 0): (0, -1, 0), (0, 0, 1): (1, 0, 0)}, 0.1),
        ("RightUpLeg", "right_hip", {(0, 1, 0): (0, 1, 0), (0, 0, 1): (1, 0, 0)}, 4),
        ("LeftLeg", "left_knee", {(0, 1, 0): (0, 1, 0), (0, 0, 1): (1, 0, 0)}, 4),
        ("LeftFoot", "left_ankle", {(0, 1, 0): (0, 1, 0), (0, 0, 1): (1, 0, 0)}, 0.1),
    ):
        turns = state.joint_rotations[:, humanoid.names.index(ours)]
        turns = TO_GLTF * Rotation.from_quat(turns, scalar_first=True)
        for own, axis in pairs.items():
            gaps = angle_between(played.worlds[theirs][:, :3, :3] @ own, turns.apply(axis))
            assert np.degrees(gaps).mean() < degrees, theirs
    spine = [
        Rotation.from_matrix(played.worlds[name][:, :3, :3])
        for name in ("Hips", "Spine0", "Spine2")
    ]
    first, whole = ((spine[0].inv() * each).magnitude() for each in spine[1:])
    assert whole.max() > 0.3 and first == pytest.approx(whole / 3, abs=1e-4)
    assert not np.ptp(played.at("Root"), axis=0).any()


@pytest.mark.parametrize(
    "changes",
    [
        {"seed": 1, "matrices": True},
        {"armature": np.array([[1, 0, 0, 0], [0, 0, 1, 50], [0, -1, 0, 0], [0, 0, 0, 100]]) / 100},
        {"armature": np.diag([-2.0, 2, 2, 1]), "seed": 2},
        {"saved_pose": {name: Rotation.from_rotvec([1, 0, 0.3]) for name in ("LeftLeg", "Spine1")}},
    ],
)
def test_how_the_file_holds_its_joints_does_not_show(tmp_path, humanoid, motion, changes):
    plain, other = (
        perform(write_character(tmp_path / "a.gltf", document(build)), humanoid, motion("walk"))
        for build in (Build(), Build(**changes))
    )
    assert np.abs(other.vertices - plain.vertices).max() < 1e-4
    animated = {channel.target.node for channel in other.file.animations[-1].channels}
    assert not any(other.file.nodes[node].matrix for node in animated)


@pytest.mark.parametrize("name", ["cartwheel", "getup_faceup"])
def test_hands_and_back_rest_on_the_floor_and_not_in_it(tmp_path, humanoid, motion, name):
    clip = motion(name, 1.5)
    path = write_character(tmp_path / "a.gltf", document(Build(arm=0.33)))
    played = perform(path, humanoid, clip)
    ours = kinematics.forward(humanoid, clip.poses).clearances
    hands = played.vertices[:, np.char.endswith(played.owners, "Hand"), 1].min(axis=1)
    is_down = ours[:, [humanoid.names.index(f"{side}_wrist") for side in ("left", "right")]] < 0.01
    if name == "cartwheel":
        assert np.abs(hands[is_down.any(axis=1)]).max() < 0.03
    lying = np.char.startswith(played.owners, "Spine") | np.isin(played.owners, ("Hips", "Head"))
    lowest = played.vertices[:, lying, 1].min()
    assert min(ours.min(), 0) - 0.005 < lowest < (0.02 if name == "getup_faceup" else 0.5)


def test_an_imported_animation_goes_back_where_it_was_with_its_fingers(tmp_path, humanoid, motion):
    build = Build(seed=3, armature=np.diag([0.01, 0.01, 0.01, 1]))
    before = perform(
        write_character(tmp_path / "a.gltf", document(build)), humanoid, motion("walk", 2)
    )
    file, take = GltfFile(tmp_path / "out.glb"), tmp_path / "take.glb"
    walk = file.contents.animations[-1]
    tracks = []
    for channel in walk.channels:
        values = file.numbers(walk.samplers[channel.sampler].output, "VEC3", "VEC4")
        tracks.append(
            (channel.target.node, channel.target.path, np.roll(values, values.shape[1] - 3, axis=1))
        )
    curl = Rotation.from_rotvec(np.outer(before.times, [0.5, 0, 0])).as_quat(scalar_first=True)
    tracks.append((file.names.index("LeftHandIndex"), "rotation", curl))
    tracks.append((0, "translation", np.outer(before.times, [0, 0, 10]) + np.array([300, 0, 0])))
    write_with_animation(take, file, "take", before.times, tracks)

    clip = import_take(take, humanoid, Options(loop="none", animation="take")).clip
    rig = read_rig(take, humanoid, clip, Hints())
    rig.write(tmp_path / "back.glb", Clip("back", 2 * clip.durations[::2], clip.poses[::2], False))
    before, after = Played(take), Played(tmp_path / "back.glb")
    assert np.linalg.norm(after.vertices - before.vertices, axis=2).mean() < 0.04
    theirs, ours = (
        np.linalg.inv(each.worlds["LeftHand"]) @ each.worlds["LeftHandIndex"]
        for each in (before, after)
    )
    assert ours == pytest.approx(theirs, abs=1e-3)


def test_a_robe_does_not_hold_a_crouching_body_up(tmp_path, humanoid, motion):
    class Robed(Build):
        def joints(self):
            robe = (-0.2, -0.85, -0.2), (0.2, 0.1, 0.2)
            return [(*rest, robe if rest[0] == "Hips" else box) for *rest, box in super().joints()]

    plain, robed = (
        perform(
            write_character(tmp_path / "a.gltf", document(build)), humanoid, motion("backflip", 0.6)
        )
        for build in (Build(), Robed())
    )
    assert plain.at("Hips")[:, 1].min() < 0.75
    assert robed.at("Hips") == pytest.approx(plain.at("Hips"))


def test_all_that_the_file_had_is_kept_and_its_own_files_are_packed(tmp_path, humanoid, motion):
    content = document() | {"extensionsUsed": ["VRM"], "extensions": {"VRM": {"a": [1, "<b>"]}}}
    files = {}
    for kind, name in (("buffers", "a b.bin"), ("images", "skin.png")):
        files[kind] = base64.b64decode(content[kind][0]["uri"].partition(",")[2])
        (tmp_path / name).write_bytes(files[kind])
        content[kind][0]["uri"] = name.replace(" ", "%20")
    content["buffers"].insert(
        0, {"byteLength": 3, "uri": "data:application/gltf-buffer;base64,AAAA"}
    )
    content["bufferViews"] = [view | {"buffer": 1} for view in content["bufferViews"]]
    played = perform(
        write_character(tmp_path / "a.gltf", content), humanoid, replace(motion("walk"), name="nod")
    )

    data = (tmp_path / "out.glb").read_bytes()
    after = json.loads(data[20 : 20 + int.from_bytes(data[12:16], "little")])
    for kind in content.keys() - {"buffers", "bufferViews", "images", "accessors", "animations"}:
        assert after[kind] == content[kind]
    for kind in ("accessors", "animations"):
        assert after[kind][: len(content[kind])] == content[kind]
    assert after["animations"][1]["name"] == "nod_2"

    def held(view, blob):
        return blob[view["byteOffset"] :][: view["byteLength"]]

    blob, (image,) = played.file.binary_blob(), after["images"]
    for old, new in zip(content["bufferViews"], after["bufferViews"], strict=False):
        assert held(new, blob) == held(old, files["buffers"])
    assert held(after["bufferViews"][image["bufferView"]], blob) == files["images"]
    assert image["mimeType"] == "image/png" and "uri" not in image


def _armless(content):
    for node in content["nodes"]:
        if node["name"] == "Spine2":
            node["children"] = node["children"][:1]
    content["skins"][0]["joints"] = list(range(11))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content["nodes"][-1].pop("skin"), "has no skin"),
        (_armless, "not a humanoid"),
        (
            lambda content: content.update(extensionsRequired=["KHR_draco_mesh_compression"]),
            "draco",
        ),
        (lambda content: content.update(extensionsUsed=["EXT_meshopt_compression"]), "meshopt"),
        (lambda content: content["images"][0].update(uri="../a.png"), "its own folder"),
        (lambda content: content["images"][0].update(uri="https://a.invalid/a.png"), "own folder"),
        (lambda content: content["nodes"][1].update(scale=[1, 2, 1]), "Hips is scaled unevenly"),
    ],
)
def test_a_rig_that_cannot_be_used_says_why(tmp_path, humanoid, spoil, message):
    content = document()
    spoil(content)
    with pytest.raises(InputError, match=f"a.gltf: .*{message}"):
        read_rig(write_character(tmp_path / "a.gltf", content), humanoid, None, Hints())


def test_a_file_damaged_anywhere_is_used_or_refused(tmp_path, humanoid, motion):
    rng, clip, whole = np.random.default_rng(0), motion("walk", 0.1), json.dumps(document())
    for _ in range(25):
        holder = content = json.loads(whole)
        while True:
            key = (
                rng.choice(list(holder)) if isinstance(holder, dict) else rng.integers(len(holder))
            )
            if not isinstance(holder[key], dict | list) or rng.random() < 0.1:
                break
            holder = holder[key]
        holder[key] = [0, 1, 5, 10**6, -1, 1e11, None, "x", [], {}][rng.integers(10)]
        try:
            rig = read_rig(write_character(tmp_path / "a.gltf", content), humanoid, None, Hints())
            rig.appearance()
            rig.write(tmp_path / "out.glb", clip)
            assert np.isfinite(rig.animate(clip)[0]).all()
        except InputError:
            pass


@pytest.mark.parametrize("name", ["CesiumMan", "quaternius_male"])
def test_real_characters_walk_on_the_floor(tmp_path, corpus, humanoid, motion, name):
    clip, out = motion("walk"), tmp_path / "out.glb"
    read_rig(corpus / "rigs" / f"{name}.glb", humanoid, None, Hints()).write(out, clip)
    vertices = Played(out).vertices
    lowest = vertices[..., 1].min(axis=1)
    assert lowest.min() > -0.01 and np.median(lowest) < 0.01
    assert slide(split_feet(vertices)) < 25
    assert 0.6 < np.ptp(vertices[..., 2].mean(axis=1)) < 1.3
