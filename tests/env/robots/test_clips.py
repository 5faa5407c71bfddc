"""Every format of one motion gives one clip, or a message that names the fault."""

import os
import pickle

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from env import kinematics
from env.robots.clips import read_robot_clip
from env.robots.motion_writer import write_csv, write_npz
from env.robots.reader import read_robot
from env.rotation import to_y_up
from env.spec import InputError
from tests.robots import as_csv_rows, bowing

BREADTH_FIRST = [0, 5, 10, 1, 6, 11, 12, 2, 7, 3, 8, 4, 9]


@pytest.fixture
def check(biped, qpos):
    def compare(path, rate=30):
        clip = read_robot_clip(path, biped, warn=pytest.fail)
        wanted = np.hstack([to_y_up(qpos[:, :3]), to_y_up(qpos[:, 3:7]), qpos[:, 7:]])
        assert np.abs(kinematics.difference(biped, clip.poses, wanted)).max() < 1e-4
        assert clip.seconds == pytest.approx(59 / rate)
        return clip

    return compare


def text_of(rows, separator=","):
    return "".join(separator.join(f"{x:.7f}" for x in row) + "\n" for row in rows)


def gmr(qpos):
    parts = np.split(as_csv_rows(qpos), [3, 7], axis=1)
    table = dict(zip(("root_pos", "root_rot", "dof_pos"), parts, strict=True))
    return table | {"fps": np.float64(29.5), "local_body_pos": None}


def bodies(path, qpos):
    model = mujoco.MjModel.from_xml_path(str(path))
    data, rows = mujoco.MjData(model), []
    for data.qpos[:] in qpos:
        mujoco.mj_kinematics(model, data)
        rows.append(np.hstack([data.xpos, data.xquat])[1:])
    return {"body_pos_w": np.array(rows)[..., :3], "body_quat_w": np.array(rows)[..., 3:]}


@pytest.mark.parametrize(
    "save",
    [
        lambda rows: text_of(rows),
        lambda rows: "\ufeffMy take\r\n\r\n" + text_of(rows, ", ").replace("\n", "\r\n\r\n"),
        lambda rows: text_of(rows, ";").replace(".", ","),
        lambda rows: text_of(rows, "\t"),
        lambda rows: text_of(rows, "  "),
        lambda rows: text_of(rows[:, [0, 1, 2, 6, 3, 4, 5, *range(7, 20)]]),
        lambda rows: text_of(rows[:, [*range(7), *(7 + np.array(BREADTH_FIRST))]]),
    ],
)
def test_a_csv_however_it_is_saved(tmp_path, qpos, check, save):
    (tmp_path / "a.CSV").write_bytes(save(as_csv_rows(qpos)).encode())
    assert not check(tmp_path / "a.CSV").loops


def test_a_header_names_the_columns(tmp_path, biped, qpos, check):
    names = [f"{name.upper()}_joint" for name in biped.robot.hinge_names[::-1]]
    header = ",".join(["time", "x", "y", "z", *(f"root_quat_{axis}" for axis in "wxyz"), *names])
    rows = np.column_stack([np.arange(60), qpos[:, :7], qpos[:, :6:-1]])
    (tmp_path / "a.csv").write_text(f"{header}\n{text_of(rows)}")
    check(tmp_path / "a.csv")
    backward = ",".join(header.split(",")[::-1])
    (tmp_path / "a.csv").write_text(f"{backward}\n{'rad,' * 20}s\n{text_of(rows[:, ::-1])}")
    check(tmp_path / "a.csv")
    (tmp_path / "a.csv").write_text(f"{header.replace('WAIST', 'neck')}\n{text_of(rows)}")
    with pytest.raises(InputError, match="lacks the joints waist"):
        check(tmp_path / "a.csv")


def test_a_still_pose_that_fits_both_orders_is_ambiguous(tmp_path, biped):
    row = [0, 0, 0.59, 0, 0, 0, 1, *[0, 0, 0, 0.1, 0] * 2, 0, 0, 0]
    (tmp_path / "a.csv").write_text(text_of([row] * 5))
    with pytest.raises(InputError, match="add a header"):
        read_robot_clip(tmp_path / "a.csv", biped)
    header = "x,y,z,qx,qy,qz,qw," + ",".join(f"dof_{n}" for n in range(13))
    (tmp_path / "a.csv").write_text(f"{header}\n{text_of([row] * 5)}")
    assert read_robot_clip(tmp_path / "a.csv", biped, 50).poses[0, 3] == 1


@pytest.mark.parametrize("order", [list(range(13)), BREADTH_FIRST])
def test_an_npz_in_either_order_of_joints(tmp_path, biped_file, qpos, check, order):
    arrays = bodies(biped_file, qpos)
    np.savez(tmp_path / "a.npz", fps=[50], joint_pos=qpos[:, 7:][:, order], **arrays)
    check(tmp_path / "a.npz", 50)
    arrays["body_pos_w"] *= 1.5
    np.savez(tmp_path / "a.npz", fps=[50], joint_pos=qpos[:, 7:][:, order], **arrays)
    with pytest.raises(InputError, match="another robot"):
        check(tmp_path / "a.npz")


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_gmrs_pickle(tmp_path, qpos, check, protocol):
    table = gmr(qpos) | {"dof_pos": np.asfortranarray(qpos[:, 7:]).astype(">f4")}
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(table, protocol))
    check(tmp_path / "a.pkl", 29.5)


def test_mimickits_rotation_vectors_become_three_hinges(tmp_path, biped):
    angles = np.random.default_rng(0).uniform(-0.5, 0.5, 13) + np.linspace(0, 0.05, 5)[:, None]
    angles[:, [3, 8]], angles[:, 11:], angles[:, 6] = 0.5, -0.5, -1.9  # that hip is past its lock
    frames = np.hstack([np.tile([0, 0, 0.6, 0, 0, 0.3], (5, 1)), angles])
    for hip in 6, 11:
        frames[:, hip : hip + 3] = Rotation.from_euler("XYZ", frames[:, hip : hip + 3]).as_rotvec()
    content = {"loop_mode": 1, "fps": 30, "frames": frames.tolist()}
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(content))
    clip = read_robot_clip(tmp_path / "a.pkl", biped)
    assert clip.loops and clip.poses[:, 7:] == pytest.approx(angles, abs=1e-5)


class Planted:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_bad_file_is_refused_with_its_cause(tmp_path, biped, qpos):
    rows, broken, nested = as_csv_rows(qpos), as_csv_rows(qpos), [0.0] * 1000
    broken[3, 9] = np.nan
    for _ in range(3):
        nested = [nested] * 1000
    for name, content, cause in [
        ("pkl", gmr(qpos) | {"extra": Planted(tmp_path / "ran")}, "mkdir', which is not run"),
        ("pkl", gmr(qpos) | {"dof_pos": np.array([None])}, "array of object"),
        ("pkl", gmr(qpos) | {"dof_pos": qpos[:9, 7:]}, "9 frames, and the others 60"),
        ("pkl", gmr(qpos) | {"fps": 0}, "fps is 0"),
        ("pkl", {"frames": nested}, "past the limit"),
        ("pkl", {"poses": 1}, "none of the keys"),
        ("pkl", [1], "not a pickle of a dictionary"),
        ("npz", {}, "not an NPZ"),
        ("csv", text_of(broken), "NaN in frame 3, column 9"),
        ("csv", text_of(rows[:, :-1]), "12 joints, and this robot 13"),
        ("csv", text_of(rows) + "1,2", "line 61: 2 numbers"),
        ("csv", text_of(rows) + "end", "line 61"),
        ("csv", "n/a" + text_of(rows)[9:], "line 1"),
        ("csv", text_of(rows[:1]), "has 1 frames"),
        ("csv", text_of(np.hstack([rows[:, :7], np.degrees(rows[:, 7:])])), "radians"),
    ]:
        path = tmp_path / f"a.{name}"
        path.write_bytes(content.encode() if name == "csv" else pickle.dumps(content))
        with pytest.raises(InputError, match=cause):
            read_robot_clip(path, biped)
    assert not (tmp_path / "ran").exists()


def test_a_damaged_pickle_gives_a_clip_or_a_message(tmp_path, biped, biped_file):
    rng, whole, refused = np.random.default_rng(0), pickle.dumps(gmr(bowing(biped_file, 3))), 0
    for _ in range(150):
        content = bytearray(whole)
        content[rng.integers(len(content))] = rng.integers(256)
        (tmp_path / "a.pkl").write_bytes(content)
        try:
            assert np.isfinite(read_robot_clip(tmp_path / "a.pkl", biped).poses).all()
        except InputError:
            refused += 1
    assert 20 < refused < 150


def test_what_is_written_is_the_models_own_motion(tmp_path, biped_file, biped, qpos, check):
    (tmp_path / "a.csv").write_text(text_of(as_csv_rows(qpos)))
    clip = check(tmp_path / "a.csv")
    write_csv(tmp_path / "b.csv", clip)
    assert np.loadtxt(tmp_path / "b.csv", delimiter=",") == pytest.approx(
        as_csv_rows(qpos), abs=1e-5
    )
    write_npz(tmp_path / "b.npz", biped, clip)
    check(tmp_path / "b.npz")
    written, wanted = np.load(tmp_path / "b.npz"), bodies(biped_file, qpos)["body_pos_w"]
    assert written["body_pos_w"] == pytest.approx(wanted, abs=1e-5)
    assert written["body_lin_vel_w"][:-1] == pytest.approx(30 * np.diff(wanted, axis=0), abs=5e-3)


def test_published_motions(corpus):
    folder = corpus / "robots"
    g1, names = read_robot(folder / "g1/g1.xml"), (".npz", "_60fps.csv", "_gmr.pkl")
    first, *others = (read_robot_clip(folder / f"g1/g1_jazzwalk{name}", g1, 60) for name in names)
    for clip in others:  # the NPZ lacks the last frame
        assert clip.poses[:-1] == pytest.approx(first.poses, abs=1.1e-3)
    k1 = read_robot(folder / "k1/K1_22dof.xml")
    fight = read_robot_clip(folder / "k1/k1_fight.npz", k1)
    columns = np.load(folder / "k1/k1_fight.npz")["joint_pos"]
    assert fight.poses[:, 7:][:, [0, 2, 6, 10, 16]] == pytest.approx(columns[:, :5], abs=0.1)
    with pytest.raises(InputError, match="another robot"):
        read_robot_clip(folder / "k1/k1_fight.npz", g1)
    with pytest.raises(InputError, match="NaN in frame 0, column 9"):
        read_robot_clip(folder / "humanoid/humanoid_walk_nan.pkl", g1)
