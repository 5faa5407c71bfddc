"""Each layout is written here from a known motion, by its makers' own libraries."""

import io
import os
import pickle
import shutil
import zipfile
from collections import defaultdict

import joblib
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from env.character import kinematics
from env.formats.motion_file import TAKE_SUFFIXES, files_in
from env.formats.takes import read_take, take_format
from env.math import rotation
from env.math.geometry import angle_between, unit
from env.retarget.importer import Options, import_take
from env.spec import InputError
from kinemimic.config import resources
from tests.takes import RIG, gaps, play, write_take

# SMPL's joints, as those of the test rig.
SMPL = (
    "Hips LeftUpLeg RightUpLeg Spine LeftLeg RightLeg Spine LeftFoot RightFoot Spine1 LeftToeBase "
    "RightToeBase Neck LeftShoulder RightShoulder Head LeftArm RightArm LeftForeArm RightForeArm "
    "LeftHand RightHand"
)
PARENTS = [-1, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 12, 13, 14, 16, 17, 18, 19]
ENDS = [4, 5, 7, 8, 18, 19, 20, 21]  # of the limbs' long bones
ARM, LEG = "{0}Shoulder {0}Arm {0}ForeArm {0}Hand ", "{0}UpLeg {0}Leg {0}Foot {0}ToeBase "
SIDES = "Left", "Right"


def both(limb):
    return "".join(limb.format(side) for side in SIDES)


# Kimodo's skeletons. A dash is a joint that must not be read, and A/B is at A but turns as B.
KIMODO = {
    22: SMPL,
    30: "Hips Spine Spine Spine1 Neck - Head - - - " + both(ARM + "- - ") + both(LEG),
    77: "Hips Spine Spine Spine1 Neck - Head - - - - " + both(ARM + "- " * 24) + both(LEG + "- "),
    34: "Hips "
    + both("- {0}UpLeg/Hips Hips/{0}UpLeg {0}Leg - {0}Foot {0}ToeBase ")
    + "Hips Hips Spine1 "
    + both("- {0}Arm/Hips Hips/{0}Arm {0}ForeArm - - {0}Hand - "),
}
Z_UP = Rotation.from_euler("x", 90, degrees=True)


class Motion:
    """A humanoid's poses, with Y up, in the terms of each format."""

    def __init__(self, folder, humanoid, poses):
        self.poses, self.count = poses, len(poses)
        placed = write_take(folder / "truth.bvh", humanoid, poses)
        self.places = {name: track / 100 for name, track in placed.items()}
        turns = kinematics.forward(humanoid, poses).joint_rotations
        self.turns = {
            name: Rotation.from_quat(turns[:, humanoid.names.index(driver)], scalar_first=True)
            for name, _, _, driver in RIG
        }
        self.places["-"], self.turns["-"] = 0 * poses[:, :3], Rotation.identity(self.count)
        self.joints = self.kimodo(22)["posed_joints"]

    def kimodo(self, count):
        pairs = [(name.split("/") * 2)[:2] for name in KIMODO[count].split()]
        assert len(pairs) == count
        return {
            "posed_joints": np.stack([self.places[name] for name, _ in pairs], axis=1),
            "global_rot_mats": np.stack([self.turns[name].as_matrix() for _, name in pairs], 1),
        }

    def smpl(self, width=66, world=None):
        """Translations and rotation vectors. SMPL faces +Z, with its arms out."""
        world, turns = world or Rotation.identity(), []
        for joint, name in enumerate(SMPL.split()):
            lowered = 0 if joint < 16 else -90 if "Left" in name else 90
            rest = Rotation.from_euler("zy", [lowered, 90], degrees=True)
            turns.append(world * self.turns[name] * rest)
        own = [turns[0]] + [turns[PARENTS[at]].inv() * turns[at] for at in range(1, 22)]
        vectors = [each.as_rotvec() for each in own] + [np.ones((self.count, width - 66))]
        return world.apply(self.poses[:, :3]), np.hstack(vectors)

    def features(self):
        """As HumanML3D's `process_file` makes them, for any heading."""
        headings = Rotation.from_euler("y", 0.06 * np.arange(self.count)[:, None])
        root = self.joints[:, 0]
        own = [headings.apply(each - root * (1, 0, 1)) for each in self.joints.swapaxes(0, 1)[1:]]
        rows = np.zeros((self.count, 263))
        rows[:-1, 0] = np.arcsin((headings[1:] * headings[:-1].inv()).as_quat()[:, 1])
        rows[:-1, 1:3] = headings[1:].apply(np.diff(root, axis=0))[:, ::2]
        rows[:, 3], rows[:, 4:67] = root[:, 1], np.hstack(own)
        return rows


def places_of(take):
    return np.stack(list(take.forward(range(22))[0].values()), axis=1)


def keyed(keys, motion, width=66, world=None, **others):
    trans, poses = motion.smpl(width, world)
    parts = [trans, poses] if len(keys.split()) == 2 else [trans, poses[:, :3], poses[:, 3:]]
    return dict(zip(keys.split(), parts, strict=True)) | others


def gvhmr(motion):
    """Its tensors are views of one storage, and the camera's follow under the same keys."""
    rows = torch.tensor(np.hstack(motion.smpl()), dtype=torch.float32).T.contiguous().T
    world = {"transl": rows[:, :3], "global_orient": rows[:, 3:6], "body_pose": rows[:, 6:]}
    camera = {key: 0 * each for key, each in world.items()}
    return {"smpl_params_global": world, "smpl_params_incam": camera, "K_fullimg": torch.eye(3)}


def wham(motion, *people):
    person = keyed("trans_world pose_world", motion, 72, trans=0 * motion.poses[:, :3])
    return defaultdict(dict, {np.int64(each): dict(person) for each in people})


def mdm(motion, samples=1):
    padded = np.concatenate([motion.joints, np.zeros((9, 22, 3))]).transpose(1, 2, 0)
    lengths = np.array([motion.count - 5 * at for at in range(samples)])
    return {"motion": np.stack([padded] * samples), "lengths": lengths, "text": ["a kick"]}


def motion_x(motion):
    trans, poses = motion.smpl(309)
    return np.hstack([poses, trans, np.ones((motion.count, 10))])


def smpl_codec(motion):
    trans, poses = motion.smpl()
    return {"bodyTranslation": trans, "bodyPose": poses.reshape(-1, 22, 3), "frameRate": 50.0}


def save(folder, kind, content):
    """Under a name that tells nothing."""
    with (path := folder / "take.dat").open("wb") as file:
        {
            "npz": lambda: np.savez_compressed(file, **content),
            "npy": lambda: np.save(file, content),
            "pt": lambda: torch.save(content, file),
            "pkl": lambda: pickle.dump(content, file),
            "joblib": lambda: joblib.dump(content, file, compress=3),
        }[kind]()
    return path


@pytest.fixture(scope="module")
def kick(tmp_path_factory, humanoid, stock_clip):
    poses = play(humanoid, stock_clip("kick"), 1.4, 30)
    return Motion(tmp_path_factory.mktemp("kick"), humanoid, poses)


AMASS = {"mocap_framerate": 120, "dmpls": np.zeros(8), "gender": b"male"}
# The container, the content, the rate that the file or its format has, and the up axis.
LAYOUTS = {
    "AMASS": ("npz", lambda m: keyed("trans poses", m, 156, Z_UP, **AMASS), 120, "z"),
    "SMPL-X": (
        "npz", lambda m: keyed("trans root_orient pose_body", m, 66, Z_UP, mocap_frame_rate=60),
        60, "z",
    ),
    "SMPL": ("pkl", lambda m: keyed("transl global_orient body_pose", m, 72), None, "y"),
    "no rate": ("npz", lambda m: keyed("trans poses", m, 165), None, "y"),
    "HY-Motion": ("npz", lambda m: keyed("trans poses", m, 156, Rh=np.zeros(3)), 30, "y"),
    ".smpl": ("npz", smpl_codec, 50, "y"),
    "GVHMR": ("pt", gvhmr, 30, "y"),
    "GVHMR, trimmed": ("pt", lambda m: dict(list(gvhmr(m).items())[:2]), 30, "y"),
    "WHAM": ("joblib", lambda m: wham(m, 0), None, "y"),
    "PHUMA": ("npy", lambda m: np.hstack(m.smpl()).astype("f4"), 30, "y"),
    "Motion-X": ("npy", motion_x, 30, "y"),
    "HumanML3D": ("npy", lambda m: m.joints, 20, "y"),
    "features": ("npy", Motion.features, 20, "y"),
    "MDM": ("npy", mdm, 20, "y"),
    "45 points": ("npy", lambda m: m.joints[:, np.arange(45) % 22] @ Z_UP.as_matrix().T, None, "z"),
    "joints": ("npz", lambda m: {"joints": 1000 * m.joints, "fps": 25}, 25, "y"),
    **{f"Kimodo {n}": ("npz", lambda m, n=n: m.kimodo(n), 30, "y") for n in KIMODO},
}  # fmt: skip


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_known_motion_comes_back(tmp_path, humanoid, kick, name):
    kind, content, rate, up_axis = LAYOUTS[name]
    path = save(tmp_path, kind, content(kick))
    assert take_format(path) == "arrays"
    if rate:
        assert read_take(path).frame_time == pytest.approx(1 / rate)
    else:
        with pytest.raises(InputError, match="no frame rate; give it with --motion_fps"):
            read_take(path)
    assert import_take(path, humanoid, Options("none", rate=30)).up_axis == up_axis
    placed = places_of(read_take(path, rate=30)) / (1000 if name == "joints" else 1)
    placed = placed @ Z_UP.as_matrix() if up_axis == "z" else placed
    travels = [each[:, 0] - each[0, 0] for each in (placed, kick.joints)]
    np.testing.assert_allclose(*travels, atol=1e-5)
    bones = [
        unit(each[:, ENDS] - each[:, np.take(PARENTS, ENDS)]) for each in (placed, kick.joints)
    ]
    assert np.degrees(angle_between(*bones)).max() < 3.5  # the figure's legs slant by 3 degrees


def test_a_given_rate_overrules_a_formats_but_not_a_files(tmp_path, kick, caplog):
    caplog.set_level("INFO", "kinemimic")
    path = save(tmp_path, "npy", kick.joints)
    assert read_take(path, rate=50).frame_time == 0.02 and not caplog.text
    assert read_take(path).frame_time == 0.05 and "HumanML3D's 20" in caplog.text
    path = save(tmp_path, "npz", {"joints": kick.joints, "fps": 25})
    assert read_take(path, rate=50).frame_time == 0.04 and "passed over" in caplog.text


def test_features_give_the_very_positions(tmp_path, kick):
    placed = places_of(read_take(save(tmp_path, "npy", kick.features())))
    expected = kick.joints - kick.joints[0, 0] * (1, 0, 1)
    np.testing.assert_allclose(placed, expected, atol=1e-9)


def test_a_straight_limb_does_not_spin(tmp_path, kick):
    """An arm straightens, trembles, goes overhead by the front, and comes down by the side."""
    joints, angles = np.tile(kick.joints[0], (120, 1, 1)), np.linspace(0, 2 * np.pi, 120)
    right = (joints[0, 17] - joints[0, 16]) / np.linalg.norm(joints[0, 17] - joints[0, 16])
    forward, sines = np.cross((0, 1, 0), right), np.sin(angles)[:, None]
    arm = np.where(sines > 0, forward, -right) * sines - np.outer(np.cos(angles), (0, 1, 0))
    bend = np.outer(np.maximum(1 - angles, 0), forward)
    forearm = arm + bend + np.random.default_rng(0).normal(0, 0.02, arm.shape)
    joints[:, 19] = joints[:, 17] + 0.3 * arm
    joints[:, 21] = joints[:, 19] + 0.25 * forearm / np.linalg.norm(forearm, axis=1)[:, None]
    turns = read_take(save(tmp_path, "npy", joints)).forward([17])[1][17]
    assert np.degrees(rotation.angle(turns[1:], turns[:-1])).max() < 10


@pytest.mark.parametrize(
    ("kind", "content"), [("npy", mdm), ("joblib", lambda m, n: wham(m, 0, 1))]
)
def test_one_of_several_people_is_chosen(tmp_path, kick, kind, content):
    path = save(tmp_path, kind, content(kick, 2))
    with pytest.raises(InputError, match="--animation NAME`, from '0', '1'"):
        read_take(path, rate=30)
    take = read_take(path, "1", 30)
    assert (take.animation, take.frame_count) == ("1", kick.count - 5 * (kind == "npy"))


def test_robots_motions_and_policies_are_no_takes(tmp_path, kick):
    robot = {"dof_pos": np.zeros((9, 29)), "root_pos": np.zeros((9, 3)), "fps": 30}
    for kind, content in ("npz", robot), ("joblib", {"a": robot}), ("npy", np.zeros((9, 36))):
        assert take_format(save(tmp_path, kind, content)) is None
    shutil.copy(resources.find("data/policies/humanoid3d_walk.pt"), tmp_path / "policy.pt")
    torch.save(gvhmr(kick), tmp_path / "video.pt")
    assert take_format(tmp_path / "policy.pt") is None
    assert files_in(tmp_path, TAKE_SUFFIXES) == [tmp_path / "video.pt"]


class Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("kind", ["pt", "pkl", "joblib", "npy", "npz"])
def test_no_code_is_run(tmp_path, kick, kind):
    planted = Calls(os.mkdir, (str(tmp_path / "ran"),))
    path = save(tmp_path, kind, {"trans": kick.poses[:, :3], "poses": planted})
    assert take_format(path) is None
    with pytest.raises(InputError, match="mkdir', which is not run"):
        read_take(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("view", "message"),
    [
        ((0, (9, 69), (69, 1)), "past its data"),
        ((-1, (2, 2), (1, 1)), "past its data"),
        ((0, (2, 69), (-1, 0)), "past its data"),
        ((0, (10**9, 69), (0, 0)), "past the limit"),
    ],
)
def test_a_tensor_stays_within_its_data(tmp_path, view, message):
    rebuild, (data, *_) = torch.zeros(8).__reduce_ex__(2)
    with pytest.raises(InputError, match=message):
        read_take(save(tmp_path, "pt", Calls(rebuild, (data, *view, False, {}))))


def test_a_bad_file_is_refused_with_its_cause(tmp_path, kick):
    good, kimodo = keyed("trans poses", kick, fps=30), kick.kimodo(30)
    holed, lost = kick.joints.copy(), kick.joints.copy()
    holed[3, 5, 1], lost[7] = np.nan, 0
    for kind, content, cause in [
        ("npy", holed, "NaN in frame 3"),
        ("npy", lost, "coincide in frame 7"),
        ("npy", kick.joints[:1], "has 1 frames"),
        ("npy", kick.joints[:, :17], r"holds \(43, 17, 3\), which is no known layout"),
        ("npy", np.stack([kick.joints] * 2), "no known layout"),
        ("npy", np.roll(kick.joints, 1, axis=1), "not positions in SMPL's order"),
        ("npy", good["poses"].reshape(-1, 22, 3), "If they are rotations"),
        ("npy", np.array(["a", "b"]), "not an array of numbers"),
        ("npz", {"poses": good["poses"]}, "holds 'poses'.*keys poses and trans"),
        ("pkl", {"dof_pos": np.zeros((9, 29))}, "name the robot with --character_files"),
        ("npz", good | {"trans": good["trans"][:9]}, "43 frames, and the others 9"),
        ("npz", good | {"trans": 1.0}, r"trans has the shape \(\)"),
        ("npz", good | {"poses": np.zeros((43, 132))}, "rotation vectors a frame"),
        ("npz", good | {"poses": np.degrees(good["poses"])}, "radians"),
        ("npz", good | {"fps": np.nan}, "fps is nan"),
        ("npz", {"joints": np.tile(kick.joints, (90, 1, 1)), "fps": 1}, "over 3600 s"),
        ("npz", kimodo | {"global_rot_mats": 0 * kimodo["global_rot_mats"]}, "not rotations"),
        ("npz", {key: each[:, :29] for key, each in kimodo.items()}, "22, 30, 34 or 77"),
        ("pkl", [1, 2], "not a pickle of a dictionary"),
    ]:
        with pytest.raises(InputError, match=rf"take\.dat.*{cause}"):
            read_take(save(tmp_path, kind, content))


def test_an_array_that_only_claims_to_be_huge_is_refused(tmp_path):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**12, 69)}
    np.lib.format.write_array_header_1_0(content := io.BytesIO(), header)
    (tmp_path / "a.npy").write_bytes(content.getvalue())
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("poses.npy", content.getvalue())
    for name in "a.npy", "a.npz":
        with pytest.raises(InputError, match="truncated or damaged"):
            read_take(tmp_path / name)


@pytest.mark.parametrize("name", ["AMASS", "GVHMR", "WHAM", "MDM", "PHUMA"])
def test_a_damaged_file_gives_a_take_or_a_message(tmp_path, kick, name):
    kind, content, *_ = LAYOUTS[name]
    whole, rng = save(tmp_path, kind, content(kick)).read_bytes(), np.random.default_rng(0)
    (path := tmp_path / "a.npz").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match="truncated"):
        read_take(path)
    for at in rng.integers(400, size=30):
        path.write_bytes(whole[:at] + rng.bytes(1) + whole[at + 1 :])
        try:
            assert np.isfinite(read_take(path, rate=30).rotations).all()
        except InputError as error:
            assert "a.npz" in str(error)


@pytest.mark.parametrize(
    ("name", "rate", "up_axis", "frames"),
    [
        ("kimodo_g1_stumble.npz", None, "y", 150),
        ("kimodo_soma30_hiphop.npz", None, "y", 181),
        ("kimodo_soma30_run_leap.npz", None, "y", 150),
        ("smplx_kick_phuma69.npy", None, "y", 146),
        ("smplx_apose_to_hands_front.npz", 30, "y", 34),
        ("smpl45_positions_climb.npy", 30, "z", 122),
    ],
)
def test_the_samples_stand_upright(corpus, humanoid, name, rate, up_axis, frames):
    imported = import_take(corpus / "formats" / name, humanoid, Options("none", rate=rate))
    assert imported.up_axis == up_axis
    assert imported.clip.seconds == pytest.approx((frames - 1) / (rate or 30), abs=0.01)
    state = kinematics.forward(humanoid, imported.clip.poses)
    assert np.median(state.joint_positions[:, humanoid.names.index("neck"), 1]) > 1.15
    assert not {each.kind for each in imported.repairs} & {"seat", "sides", "speed", "flip"}
    assert any(each.kind == "climb" for each in imported.repairs) == ("climb" in name)


def test_positions_or_rotations_alone_give_what_both_do(corpus, tmp_path, humanoid):
    """Kimodo's rotations are zero in a T-pose, as SMPL's are."""
    take = read_take(whole := corpus / "formats/kimodo_soma30_hiphop.npz")
    both = import_take(whole, humanoid, Options("none")).clip.poses
    poses = {"trans": take.translations[:, 0], "poses": rotation.to_rotvec(take.rotations)}
    # Rotations do not tell the performer's size, so the travel is too long by 7%.
    for kind, content, most in ("npy", places_of(take), 0.01), ("npz", poses, 0.1):
        clip = import_take(save(tmp_path, kind, content), humanoid, Options("none", rate=30)).clip
        assert gaps(humanoid, clip.poses, both).mean() < most
        clip.poses[:, :3:2] = both[:, :3:2]
        assert gaps(humanoid, clip.poses, both).mean() < 0.01


def test_inspect_takes_a_file_or_a_folder(tmp_path, kick, run_line):
    torch.save(gvhmr(kick), tmp_path / "hmr4d_results.pt")
    np.save(tmp_path / "generated.npy", kick.joints)
    for name, seconds in ("generated.npy", 2.1), ("", 3.5):
        status, facts, _ = run_line(f"inspect {tmp_path / name}")
        assert (status, facts["seconds"]) == (0, pytest.approx(seconds))
    np.savez(tmp_path / "no_rate.npz", joints=kick.joints)
    status, _, error = run_line(f"inspect {tmp_path / 'no_rate.npz'}")
    assert status == 2 and "--motion_fps" in error
