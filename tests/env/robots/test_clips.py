"""Every format of one motion gives one clip, or a message that names the fault."""

import os
import pickle

import joblib
import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from env.character import kinematics
from env.math.rotation import to_y_up
from env.robots.clips import read_robot_clip
from env.robots.motion_writer import write_csv, write_npz
from env.robots.reader import read_robot
from env.spec import InputError
from tests.robots import as_csv_rows, bowing

ROOT = "x,y,z,qx,qy,qz,qw"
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
        lambda rows: f"# {text_of(rows[:1])}{text_of(rows[:9])}# a note\n{text_of(rows[9:])}",
        lambda rows: text_of([range(20)]) + text_of(rows),
        lambda rows: text_of(np.column_stack([np.arange(60), rows])),
        lambda rows: text_of(rows[:, [3, 4, 5, 6, 0, 1, 2, *range(7, 20)]]),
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


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("# x y z qx qy qz qw {spaced}", "{spaced}"),
        ("x,y,z,qx,qy,qz,qw,{commas}", "{spaced}"),
        ("x,y,z,quat,{commas}", "{commas}"),
        ("frame,pos,rot,{commas}", "{frame},{commas}"),
        ("{commas}", "{commas}"),
        ("a,b,c,d,e,f,g,{commas},", "{commas},"),
        (",x (m),y (m),z [m],qx,qy,qz,qw,{commas}", "{frame},{commas}"),
        ("x,y,z,,qx,qy,qz,qw,{commas}", "{gap}"),
        ("take,x,y,z,qx,qy,qz,qw,{commas},notes", "bow,{commas},{note}"),
        ("Exported on 2 March, at 30 fps\nx,y,z,qx,qy,qz,qw,{commas}\n# the bow", "{commas}"),
    ],
)
def test_joints_names_are_used_whatever_the_headers_form(tmp_path, biped, qpos, check, header, row):
    names = biped.robot.hinge_names[::-1]
    lines = [header.format(commas=",".join(names), spaced=" ".join(names))]
    for frame, numbers in enumerate(as_csv_rows(qpos)[:, [*range(7), *range(19, 6, -1)]]):
        cells = [f"{each:.7f}" for each in numbers]
        forms = {"commas": ",".join(cells), "spaced": " ".join(cells), "frame": frame}
        gap, note = ",".join([*cells[:3], "", *cells[3:]]), {5: "checked", 9: 2}.get(frame, "")
        lines.append(row.format(**forms, gap=gap, note=note))
    (tmp_path / "a.csv").write_text("\n".join(lines))
    check(tmp_path / "a.csv")


def test_joints_that_the_robot_lacks_are_named(tmp_path, biped, qpos):
    names, angles = ["neck", *biped.robot.hinge_names], qpos[:, 6:]
    table, warnings = gmr(qpos) | {"joint_names": names, "dof_pos": angles}, []
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(table))
    clip = read_robot_clip(tmp_path / "a.pkl", biped, warn=warnings.append)
    assert clip.poses[:, 7:] == pytest.approx(qpos[:, 7:])
    assert len(warnings) == 1 and "passed over 'neck'" in warnings[0]


def with_clock(path, biped, qpos, name, times):
    header = ",".join([name, ROOT, *biped.robot.hinge_names])
    path.write_text(f"{header}\n{text_of(np.column_stack([times, as_csv_rows(qpos)]))}")
    return path


@pytest.mark.parametrize(
    ("name", "times", "rate"),
    [
        ("time", np.arange(60) / 100, 100),
        ("Time (s)", (np.arange(60) / 60).round(2), 60),
        ("t", 5 + np.arange(60) / 29.97, 29.97),
        ("time_ms", np.arange(60), 1000),
        ("timestamp", 1.7e9 + np.arange(60) / 50, 50),
        ("timestamp", 1.7e18 + 2e7 * np.arange(60), 50),
        ("frame", 4 * np.arange(60), 30),
    ],
)
def test_a_clock_gives_the_rate(tmp_path, biped, qpos, check, name, times, rate):
    check(with_clock(tmp_path / "a.csv", biped, qpos, name, times), rate)


def test_a_clock_with_a_gap_or_a_fault(tmp_path, biped, qpos):
    times = np.delete(np.arange(63), [20, 21, 22]) / 50
    path = with_clock(tmp_path / "a.csv", biped, qpos, "time", times)
    assert read_robot_clip(path, biped).times == pytest.approx(times)
    times[31] = 0
    with pytest.raises(InputError, match="does not advance from frame 30"):
        read_robot_clip(with_clock(path, biped, qpos, "time", times), biped)
    assert read_robot_clip(path, biped, 59).seconds == pytest.approx(1)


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
    broken[3, 9], names = np.nan, biped.robot.hinge_names
    for _ in range(3):
        nested = [nested] * 1000
    for name, content, cause in [
        ("pkl", gmr(qpos) | {"extra": Planted(tmp_path / "ran")}, "mkdir', which is not run"),
        ("pkl", gmr(qpos) | {"dof_pos": np.array([None])}, r"dof_pos has the shape \(1,\)"),
        ("pkl", gmr(qpos) | {"dof_pos": qpos[:9, 7:]}, "60 frames, and the others 9"),
        ("pkl", gmr(qpos) | {"fps": 0}, "fps is 0"),
        ("pkl", {"frames": nested}, "past the limit"),
        ("pkl", {"poses": 1}, "none of the keys"),
        ("pkl", [1], "not a pickle of a dictionary"),
        ("npz", {}, "none of the keys"),
        ("csv", text_of(broken), "NaN in frame 3, column 9"),
        ("csv", text_of(rows[:, :-1]), "12 joints, and this robot 13"),
        ("csv", text_of(rows) + "1,2", "line 61: 2 cells"),
        ("csv", text_of(rows) + "end", "line 61"),
        ("csv", "n/a" + text_of(rows)[9:], "line 1"),
        ("csv", "#DIV/0!" + text_of(rows)[9:], "line 1, cell 1: '#DIV/0!'"),
        ("csv", text_of(rows) + "#N/A" + text_of(rows)[9:], "line 61, cell 1"),
        ("csv", text_of([rows[0] * np.nan, *rows]), "NaN in frame 0"),
        ("csv", text_of(rows[:1]), "has 1 frames"),
        ("csv", text_of(np.hstack([rows[:, :7], rows[:, 7:] + 2])), "far past their limits"),
        ("csv", text_of(rows * np.repeat([1, 2, 1], [3, 4, 13])), "no unit quaternion"),
        ("csv", text_of(rows + np.eye(20)[2]), "1.00 m above the floor.*z = 0"),
        ("csv", text_of(rows[:, [0, 2, 1, *range(3, 20)]]), "under the floor.*z must be up"),
        ("csv", f"x,y,z,{','.join(names[1:])}\n{text_of(rows)}", "header has 15 names"),
        ("csv", f"{','.join(f'arm_{n}' for n in 'abcdefghijklm')}\n{text_of(rows)}", "13 names"),
        ("csv", f"{ROOT},{','.join(names)}\n{text_of(rows[:, :-1])}", "header has 20 names"),
        ("pkl", gmr(qpos) | {"joint_names": names[1:]}, "names 12 joints, but has .* 13"),
        ("pkl", gmr(qpos) | {"joint_names": dict.fromkeys(names)}, "not a list of names"),
        ("pkl", gmr(qpos) | {"joint_names": ["neck", *names[1:]]}, "lacks .*hip_x, and has 'neck'"),
        ("pkl", {"walk": gmr(qpos), "run": gmr(qpos)}, "holds 2 clips"),
        ("pkl", {"joint_pos": qpos[:, 7:]}, "root's motion is missing"),
    ]:
        path = tmp_path / f"a.{name}"
        path.write_bytes(content.encode() if name == "csv" else pickle.dumps(content))
        with pytest.raises(InputError, match=cause):
            read_robot_clip(path, biped)
    assert not (tmp_path / "ran").exists()


def test_objects_in_an_npz_or_from_joblib_run_no_code(tmp_path, biped, qpos):
    table = gmr(qpos) | {"joint_names": np.array([Planted(tmp_path / "ran")])}
    np.savez(tmp_path / "a.npz", **table)
    joblib.dump(table, tmp_path / "a.pkl")
    for name in "a.npz", "a.pkl":
        with pytest.raises(InputError, match="mkdir', which is not run"):
            read_robot_clip(tmp_path / name, biped)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("protocol", "compress"), [(2, 0), (4, 0), (5, 3), (4, "gzip")])
def test_joblibs_pickle(tmp_path, biped, qpos, check, protocol, compress):
    table = {"root_trans_offset": qpos[:, :3], "root_rot": gmr(qpos)["root_rot"], "fps": 30}
    table["dof_names"] = np.array(biped.robot.hinge_names[::-1], object)
    table["dof"] = np.asfortranarray(qpos[:, :6:-1], "f4")
    joblib.dump({"bow": table}, tmp_path / "a.pkl", compress, protocol)
    check(tmp_path / "a.pkl")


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
    assert [written[key].dtype.kind for key in written] == [*"fffffff", *"UU"]  # as cnpy needs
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
