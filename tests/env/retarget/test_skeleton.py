import re

import numpy as np
import pytest

from env.formats.bvh import read_bvh
from env.retarget.joint_names import roles_by_name
from env.retarget.skeleton import ROLES, match_skeleton
from env.spec import InputError
from tests.takes import RIG, Style, play, without, write_take

PARTS = ("hip", "knee", "ankle", "shoulder", "elbow", "wrist")
BONES = ("UpLeg", "Leg", "Foot", "Arm", "ForeArm", "Hand")
EXPECTED = {"root": "Hips", "chest": "Spine1", "neck": "Head"} | {
    f"{side.lower()}_{part}": side + bone
    for side in ("Left", "Right")
    for part, bone in zip(PARTS, BONES, strict=True)
}


def hide(name):
    return "n" + name.encode().hex()


@pytest.fixture
def match(tmp_path, humanoid, stock_clip):
    def matched(joint_map=None, poses=None, **style):
        poses = play(humanoid, stock_clip("walk"), 1, 20) if poses is None else poses
        write_take(tmp_path / "take.bvh", humanoid, poses, Style(**style))
        take = read_bvh(tmp_path / "take.bvh")
        roles, notes = match_skeleton(take, joint_map or {})
        return {role: take.names[roles[role]] for role in ROLES}, notes

    return matched


@pytest.mark.parametrize(
    "names",
    [
        "LeftUpLeg LeftLeg LeftFoot LeftArm LeftForeArm LeftHand LeftShoulder",
        "LeftHip LeftKnee LeftAnkle LeftShoulder LeftElbow LeftWrist LeftCollar",
        "lThigh lShin lFoot lShldr lForeArm lHand lCollar",
        "lThighBend lShin lFoot lShldrBend lForearmBend lHand lThighTwist",
        "LeftThigh LeftShin LeftFoot LeftArm LeftForeArm LeftHand LeftShoulder",
        "thigh_l calf_l foot_l upperarm_l lowerarm_l hand_l clavicle_l",
        "thigh.L shin.L foot.L upper_arm.L forearm.L hand.L shoulder.L",
        "lfemur ltibia lfoot lhumerus lradius lwrist lhand",
        "L_Hip L_Knee L_Ankle L_Shoulder L_Elbow L_Wrist L_Foot",
    ],
)
@pytest.mark.parametrize("prefix", ["", "mixamorig:", "Bip01 "])
def test_the_names_of_common_rigs(names, prefix):
    names = [prefix + name for name in [*names.split(), "a", "b"]]
    roles = roles_by_name(names, list(range(-1, len(names) - 1)))
    assert roles == {f"left_{part}": index for index, part in enumerate(PARTS)}


@pytest.mark.parametrize("rename", [str, "mixamorig:{}".format, str.upper, hide])
def test_roles_are_found_whatever_the_names(match, rename):
    assert match(rename=rename) == ({role: rename(name) for role, name in EXPECTED.items()}, [])


def test_twist_joints_are_not_hinges(match):
    rig = []
    for name, parent, offset, driver in RIG:
        if re.fullmatch("(Left|Right)(Leg|ForeArm|Hand)", name):
            above = next(joint[3] for joint in RIG if joint[0] == parent)
            offset = np.multiply(offset, 0.5)
            rig.append((f"{parent}Roll", parent, offset, above))
            parent += "Roll"
        rig.append((name, parent, offset, driver))
    assert match(rig=rig, rename=hide)[0] == {role: hide(name) for role, name in EXPECTED.items()}


def test_swapped_names_follow_the_geometry_with_a_note(match):
    def swap(name):
        return re.sub("Left|Right", lambda side: "Left" if side[0] == "Right" else "Right", name)

    roles, (note,) = match(rename=swap)
    assert roles == {role: swap(name) for role, name in EXPECTED.items()}
    assert "RightUpLeg is on the body's left" in note


def test_a_missing_shin_is_named(match):
    with pytest.raises(InputError, match=r"no joint for left_knee;.*--joint_map left_knee=JOINT"):
        match(rig=without("LeftLeg"), rename="mixamorig:{}".format)


def test_a_missing_arm_is_named(match):
    rig = [joint for joint in RIG if not re.match("Right(Arm|ForeArm|Hand)", joint[0])]
    with pytest.raises(InputError, match="no joint for right_shoulder, right_elbow, right_wrist;"):
        match(rig=rig)


def test_six_limbs_are_not_a_biped(match):
    extra = [
        (f"{name}2", parent if parent == "Hips" else f"{parent}2", offset, driver)
        for name, parent, offset, driver in RIG
        if re.search("Leg|Foot", name)
    ]
    with pytest.raises(InputError, match="not a biped: it has 3"):
        match(rig=RIG + extra, rename=hide)


def test_four_legs_are_not_a_biped(match):
    rig = [
        (name, parent, (y, x, z) if re.search("Spine|Neck|Head|Shoulder", name) else (x, y, z), by)
        for name, parent, (x, y, z), by in RIG
    ]
    with pytest.raises(InputError, match="not a biped: it stands on four legs"):
        match(rig=rig)


def test_doubtful_sides_ask_for_a_map_and_accept_it(match, humanoid):
    rig = [(n, p, (0, -0.01, 0) if "Toe" in n else offset, d) for n, p, offset, d in RIG]
    stiff = {"poses": np.tile(humanoid.rest_pose(), (5, 1)), "rig": rig, "rename": hide}
    with pytest.raises(InputError, match=r"right leg or the left.*--joint_map right_hip=JOINT"):
        match(**stiff)
    roles, _ = match({"right_hip": hide("RightUpLeg")}, **stiff)
    assert roles["left_wrist"] == hide("LeftHand")


def test_the_joint_map_overrides(match):
    roles, _ = match({"neck": "neck", "Root": "Spine"}, rename="rig:{}".format)
    assert (roles["neck"], roles["root"], roles["left_knee"]) == (
        "rig:Neck",
        "rig:Spine",
        "rig:LeftLeg",
    )


@pytest.mark.parametrize(
    ("joint_map", "message"),
    [
        ({"tail": "Hips"}, "tail is not a role"),
        ({"left_knee": "Shin"}, "no joints have that name"),
        ({"left_knee": "Head"}, "do not hang from one another"),
        ({"left_ankle": "LeftLeg", "left_knee": "LeftFoot"}, "do not hang from one another"),
    ],
)
def test_a_wrong_joint_map(match, joint_map, message):
    with pytest.raises(InputError, match=message):
        match(joint_map)


def test_numbered_copies_and_helpers_above_bones():
    names = ["Hips", "__UpLeg_L", "UpLeg_L", "LoLeg_L", "Foot_L", "UpArm_L", "LoArm_L", "Hand_L"]
    names += ["Spine", "Neck", "Tail"]
    parts = "hip", "knee", "ankle", "shoulder", "elbow", "wrist"
    expected = {f"left_{part}": joint for joint, part in enumerate(parts, start=2)}
    for suffix in ("", ".001"):
        found = roles_by_name([name + suffix for name in names], [-1, 0, 1, 2, 3, 0, 5, 6, 0, 8, 0])
        assert found == expected
