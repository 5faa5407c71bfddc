"""Skeletons with hair, feet that are IK bones, or several actors."""

import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from env.formats.bvh import read_bvh
from env.formats.gltf_take import read_gltf_take
from env.formats.motion_file import read_clip
from env.retarget.skeleton import ROLES, match_skeleton
from env.spec import InputError
from kinemimic.cli import main
from scripts import check_round_trip as independent
from tests.skinned import Build, Played, document, write_character
from tests.takes import RIG, Style, gaps, play, write_take

KICK = ["--motion_file", "data/motions/humanoid3d_spinkick.txt"]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def roles_of(take, **joint_map):
    roles, _ = match_skeleton(take, joint_map)
    return {role: take.names[roles[role]] for role in ROLES}


class IkFeet(Build):
    """The feet hang from the root, and come before the legs."""

    def joints(self):
        root, *others = super().joints()
        feet = [each for each in others if each[0].endswith(("Foot", "Toe"))]
        yield root
        for name, parent, *rest in feet:
            yield name, "Root" if name.endswith("Foot") else parent, *rest
        yield from (each for each in others if each not in feet)


@pytest.mark.parametrize("turn", [0, 90])
def test_feet_under_the_root_move_as_feet_under_the_shins_do(tmp_path, humanoid, turn):
    armature = np.eye(4)
    armature[:3, :3] = 0.01 * Rotation.from_euler("x", turn, degrees=True).as_matrix()
    for name, kind in (("plain", Build), ("ik", IkFeet)):
        write_character(tmp_path / "rig.gltf", document(kind(armature=armature, seed=turn or None)))
        assert main(["export", *KICK, "--rig", "rig.gltf", "--out", f"{name}.glb"]) == 0
        keys = ["--animation", "humanoid3d_spinkick", "--loop", "none", "--out", f"{name}.txt"]
        assert main(["import", f"{name}.glb", *keys]) == 0
        again = ["--motion_file", f"{name}.txt", "--rig", f"{name}.glb", "--out", f"{name}2.glb"]
        assert main(["export", *again]) == 0
    for suffix, metres in (("", 1e-4), ("2", 0.01)):
        plain, ik = (Played(tmp_path / f"{name}{suffix}.glb") for name in ("plain", "ik"))
        for joint in ("Hips", "LeftLeg", "LeftFoot", "RightFoot", "RightToe"):
            assert ik.at(joint) == pytest.approx(plain.at(joint), abs=metres)
    clips = (read_clip(tmp_path / f"{name}.txt", humanoid).poses for name in ("plain", "ik"))
    assert gaps(humanoid, *clips).max() < 0.01


def test_hair_is_not_taken_for_the_head(tmp_path, humanoid, stock_clip):
    rig = [*RIG, ("Hair", "Head", (-0.05, 0.15, 0), "neck")]
    style = Style(rig=rig, rename=lambda name: {"Head": "Mid_Head_x"}.get(name, name))
    write_take(tmp_path / "a.bvh", humanoid, play(humanoid, stock_clip("walk"), 1, 10), style)
    assert roles_of(read_bvh(tmp_path / "a.bvh"))["neck"] == "Mid_Head_x"


@pytest.mark.parametrize("extension", ["VRMC_vrm", "VRM"])
def test_a_vrm_files_table_names_its_bones(tmp_path, extension):
    content = document()
    nodes = {node["name"]: at for at, node in enumerate(content["nodes"])}
    parts = {"UpperLeg": "UpLeg", "LowerLeg": "Leg", "UpperArm": "Arm", "LowerArm": "ForeArm"}
    bones = {"head": {"node": nodes["Neck"]}} | {
        side.lower() + bone: {"node": nodes[side + parts.get(bone, bone)]}
        for side in ("Left", "Right")
        for bone in (*parts, "Foot", "Hand")
    }
    table = [{"bone": key} | each for key, each in bones.items()] if extension == "VRM" else bones
    content["extensions"] = {extension: {"humanoid": {"humanBones": table}}}
    path = write_character(tmp_path / "a.vrm", content)
    bare = write_character(tmp_path / "a.vrma", content | {"skins": []})  # only its head moves
    assert (
        roles_of(read_gltf_take(path))["neck"] == roles_of(read_gltf_take(bare))["neck"] == "Neck"
    )
    assert main(["export", *KICK, "--rig", "a.vrm", "--out", "a.glb"]) == 0
    played = Played(tmp_path / "a.glb")
    head = np.linalg.inv(played.worlds["Neck"]) @ played.worlds["Head"]
    assert np.ptp(head, axis=0).max() < 1e-5  # it is only hair, by the table


def write_pair(path, humanoid, first, second, rename):
    """Two actors under a root that does not move."""
    blocks, rows = [], []
    for actor, poses in (("A", first), ("B", second)):
        write_take(path, humanoid, poses, Style(rename=lambda name, a=actor: rename(a, name)))
        hierarchy, _, motion = path.read_text().partition("MOTION\n")
        blocks.append(hierarchy.replace("HIERARCHY\nROOT", "JOINT"))
        rows.append(motion.splitlines())
    frames = [*rows[0][:2], *map(" ".join, zip(rows[0][2:], rows[1][2:], strict=True))]
    top = "HIERARCHY\nROOT Scene\n{\nOFFSET 0 0 0\nCHANNELS 0\n"
    path.write_text(top + "".join(blocks) + "}\nMOTION\n" + "\n".join(frames))
    return path


@pytest.mark.parametrize(
    "rename",
    ["{}_{}".format, "{}:{}".format, lambda actor, name: f"{actor}{name.encode().hex()}"],
)
def test_two_actors_are_named_and_the_root_chooses_one(tmp_path, humanoid, stock_clip, rename):
    walk, kick = (play(humanoid, stock_clip(name), 1, 10) for name in ("walk", "kick"))
    kick[:, 2] += 2
    take = read_bvh(write_pair(tmp_path / "a.bvh", humanoid, walk, kick, rename))
    hips = [rename(actor, "Hips") for actor in "AB"]
    with pytest.raises(InputError, match=f"2 actors.*root={hips[0]} or root={hips[1]}"):
        roles_of(take)
    for actor, root in zip("AB", hips, strict=True):
        assert all(name[0] == actor for name in roles_of(take, root=root).values())
    with pytest.raises(InputError, match="none has all the joints"):
        roles_of(take, root=hips[0], neck=rename("B", "Head"))


def test_a_copy_of_a_skeleton_in_its_place_is_no_second_actor(tmp_path, humanoid, stock_clip):
    walk = play(humanoid, stock_clip("walk"), 1, 10)
    take = read_bvh(write_pair(tmp_path / "a.bvh", humanoid, walk, walk, "{}:{}".format))
    assert roles_of(take)["left_knee"] == "A:LeftLeg"


def test_the_chosen_actor_gets_the_export(tmp_path, humanoid, stock_clip):
    walk, kick = (play(humanoid, stock_clip(name), 1) for name in ("walk", "kick"))
    kick[:, 2] += 2
    write_pair(tmp_path / "a.bvh", humanoid, kick, walk, "{}_{}".format)
    keys = ["--joint_map", "root=B_Hips", "--loop", "none", "--out", "b.txt"]
    assert main(["import", "a.bvh", *keys]) == 0
    assert main(["export", "--motion_file", "b.txt", "--rig", "a.bvh", "--out", "b.bvh"]) == 0
    taken, made = (independent.play(tmp_path / name).positions for name in ("a.bvh", "b.bvh"))
    assert made["B_LeftFoot"] == pytest.approx(taken["B_LeftFoot"], abs=6)  # cm


def test_the_root_chooses_among_skinned_characters(tmp_path):
    content = document()
    count = len(content["nodes"])
    for node in json.loads(json.dumps(content["nodes"])):
        children = [count + child for child in node.get("children", [])]
        content["nodes"].append(node | {"name": f"B:{node['name']}", "children": children})
    content["nodes"][-1]["skin"], content["nodes"][count]["translation"] = 1, [2, 0, 0]
    skin = content["skins"][0]
    content["skins"].append(skin | {"joints": [count + joint for joint in skin["joints"]]})
    content["scenes"][0]["nodes"] += [2 * count - 2, 2 * count - 1]
    write_character(tmp_path / "a.gltf", content)
    keys = ["--rig", "a.gltf", "--joint_map", "root=B:Hips", "--out", "a.glb"]
    assert main(["export", *KICK, *keys]) == 0
    played = Played(tmp_path / "a.glb")
    assert np.ptp(played.at("B:LeftFoot"), axis=0).max() > 0.5
    assert np.ptp(played.at("LeftFoot"), axis=0).max() == 0


def test_hands_are_not_taken_for_actors(tmp_path, humanoid, stock_clip):
    """Each hand is a whole small body here, as fingers can seem to be."""
    rig = list(RIG)
    for side in ("Left", "Right"):
        for name, parent, offset, driver in RIG:
            above = f"{side}{parent.encode().hex()}" if parent else f"{side}Hand"
            rig.append((f"{side}{name.encode().hex()}", above, np.multiply(offset, 0.1), driver))
    poses = play(humanoid, stock_clip("walk"), 1, 10)
    write_take(tmp_path / "a.bvh", humanoid, poses, Style(rig=rig))
    assert roles_of(read_bvh(tmp_path / "a.bvh"))["left_wrist"] == "LeftHand"
