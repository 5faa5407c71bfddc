"""Whatever conventions a motion file has, it is read as it was meant, or the doubt is told."""

import pickle
from itertools import product

import joblib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from env.character import kinematics
from env.math.rotation import to_y_up
from env.motion.checks import check_clip
from env.robots.clips import read_robot_clip
from env.robots.reader import read_robot
from env.spec import InputError
from tests.env.robots.motions import walking
from tests.env.robots.test_clips import BREADTH_FIRST, bodies
from tests.robots import bowing

FORMATS = "csv", "gmr", "joblib", "bodies", "amp", "qpos", "root in joints"
TURNS = "xyzw", "wxyz", "euler", "rotation vector"
JOINTS = "in order", "breadth first", "named", "numbered"
UNITS = (1, 1), (100, 1), (1000, 1), (1, 180 / np.pi), (100, 180 / np.pi)


def save(folder, biped, model, qpos, kind, turn, joints, units, rng):
    lengths, angles = units
    parts, root = [1, 2, 3, 0] if turn == "xyzw" else [0, 1, 2, 3], qpos[:, :3] * lengths
    rotations = Rotation.from_quat(qpos[:, 3:7], scalar_first=True)
    turns = {"euler": rotations.as_euler("xyz"), "rotation vector": rotations.as_rotvec()}
    turns = turns[turn] * angles if turn in turns else qpos[:, 3:7][:, parts]
    order = {"in order": range(13), "breadth first": BREADTH_FIRST}.get(joints, rng.permutation(13))
    values = qpos[:, 7:][:, order] * angles
    names = [biped.robot.hinge_names[n] if joints == "named" else f"joint_{n}" for n in order]
    table = {"joint_names": names} if joints in ("named", "numbered") else {}
    rows = np.hstack([root, turns, values])
    if kind == "csv":
        labels = {"euler": ["roll", "pitch", "yaw"], "rotation vector": ["rx", "ry", "rz"]}
        header = [*"xyz", *labels.get(turn, ["q0", "q1", "q2", "q3"]), *names] if table else []
        np.savetxt(folder / "a.csv", rows, "%.6f", ",", header=",".join(header))
        return folder / "a.csv"
    if kind in ("gmr", "joblib"):
        table |= {"root_pos": root, "root_rot": turns, "dof_pos": values}
        joblib.dump({"a": table}, folder / "a.pkl")
        if kind == "gmr":
            (folder / "a.pkl").write_bytes(pickle.dumps(table))
        return folder / "a.pkl"
    places, spins = bodies(model, qpos).values()
    places, spins = places * lengths, spins[..., parts]
    table |= {
        "bodies": {"joint_pos": values, "body_pos_w": places, "body_quat_w": spins},
        "amp": {"dof_positions": values, "body_positions": places, "body_rotations": spins},
        "qpos": {"qpos": rows},
        "root in joints": {"joint_pos": rows, "body_pos_w": places, "body_quat_w": spins},
    }[kind]
    np.savez(folder / "a.npz", **table)
    return folder / "a.npz"


@pytest.mark.parametrize("kind", FORMATS)
def test_no_reading_is_wrong_in_silence(tmp_path, biped, biped_file, kind):
    rng, outcomes = np.random.default_rng(FORMATS.index(kind)), []
    for turn, joints, units in product(TURNS[: 4 if kind == "csv" else 2], JOINTS, UNITS):
        heading = rng.choice([0, np.pi, *rng.uniform(-3, 3, 3)])
        qpos = rng.choice([walking, bowing])(biped_file, 30, heading)
        qpos[:, 7:] += rng.normal(0, rng.choice([0, 0.01]), (30, 13))
        path = save(tmp_path, biped, biped_file, qpos, kind, turn, joints, units, rng)
        case, warnings = (turn, joints, units, heading), []
        try:
            clip = read_robot_clip(path, biped, 30, warnings.append)
        except InputError as error:
            assert "fits as well" in str(error), case
            outcomes.append("refused")
            continue
        wanted = np.hstack([to_y_up(qpos[:, :3]), to_y_up(qpos[:, 3:7]), qpos[:, 7:]])
        is_right = np.abs(kinematics.difference(biped, clip.poses, wanted)).max() < 0.02
        assert is_right, (case, warnings)
        outcomes.append("right")
    assert outcomes.count("right") > 0.8 * len(outcomes)


def test_a_formats_custom_settles_a_tie_aloud(tmp_path, biped):
    still = {"root_pos": [[0, 0, 0.59]] * 5, "root_rot": [[0, 0, 0, 1]] * 5}
    still["dof_pos"] = [[*[0, 0, 0, 0.1, 0] * 2, 0, 0, 0]] * 5
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(still))
    warnings = []
    assert read_robot_clip(tmp_path / "a.pkl", biped, 30, warnings.append).poses[0, 3] == 1
    assert len(warnings) == 1 and "as xyzw as with its quaternions as wxyz" in warnings[0]


def test_whole_turns_are_not_taken_for_degrees(tmp_path, biped, qpos):
    np.savez(tmp_path / "a.npz", qpos=qpos + 2 * np.pi * (np.arange(20) > 9))
    clip = read_robot_clip(tmp_path / "a.npz", biped, 30, pytest.fail)
    assert clip.poses[:, 7:] == pytest.approx(qpos[:, 7:])


@pytest.fixture(scope="module")
def reference(corpus):
    """By folder: the robot, and the rows of the motion that all its files hold."""
    files = {
        "robots": ("failing/robots/biped.xml", "failing/robots/walk_plain.csv"),
        "typed": ("robots/g1/g1.xml", "failing/typed/g1_reference.csv"),
    }
    return {
        folder: (read_robot(corpus / model), np.loadtxt(corpus / rows, delimiter=","))
        for folder, (model, rows) in files.items()
    }


TURNED = [
    "pickle_wxyz.pkl",
    "pickle_joblib.pkl",
    "npz_root_in_joints.npz",
    "npz_xyzw.npz",
    "npz_amp_keys.npz",
    "euler_degrees_cm.csv",
]
AS_THE_REFERENCE = [
    "comma_header_space_rows.csv",
    "header_with_units.csv",
    "list_of_rows.pkl",
    "names_as_bytes.npz",
    "names_as_objects.npz",
    "names_numpy_str.pkl",
    "names_with_free_joint.npz",
    "numbered_sorted_as_text.csv",
    "pandas_header.csv",
    "reference.csv",
    "root_in_cm.csv",
    "savetxt_header.csv",
    "short_header.csv",
    "wxyz.pkl",
]


@pytest.mark.parametrize(
    ("name", "seconds", "notice"),
    [
        *((f"robots/{name}", 2, "") for name in TURNED),
        *((f"robots/{name}.csv", 2, "") for name in ("walk_plain", "numbered_header", "jitter")),
        ("robots/time_column.csv", 1.5, ""),
        ("robots/height_drifts.csv", 2, "is levelled"),
        ("robots/hovers_12cm.csv", 2, "lowered by 12.0 cm, to stand on the floor at z = 0"),
        *((f"typed/g1_{name}", 1.3, "") for name in AS_THE_REFERENCE),
        ("typed/g1_time_60fps.csv", 0.65, ""),
    ],
)
def test_each_file_of_the_corpus_gives_its_motion(corpus, reference, name, seconds, notice):
    path, warnings = corpus / "failing" / name, []
    robot, rows = reference[path.parent.name]
    clip = read_robot_clip(path, robot, warn=warnings.append)
    assert clip.seconds == pytest.approx(seconds)
    assert [notice in each for each in warnings] == [True] * bool(notice)
    assert not check_clip(robot, clip)
    assert np.abs(kinematics.forward(robot, clip.poses).clearances.min(axis=1)).max() < 0.02
    if path.name == "time_column.csv":  # a walk of its own, at another rate
        rows = np.loadtxt(path, delimiter=",", skiprows=1)[:, 1:]
    turn = Rotation.from_rotvec([0, 0, 2.0 * (path.name in TURNED)])
    turns = (turn * Rotation.from_quat(rows[:, 3:7])).as_quat(scalar_first=True)
    wanted = np.hstack([to_y_up(turn.apply(rows[:, :3])), to_y_up(turns), rows[:, 7:]])
    errors = np.abs(kinematics.difference(robot, clip.poses, wanted)).max(axis=0)
    assert errors[1] < 0.02 and errors[[0, 2, 3, 4, 5]].max() < 0.001
    assert errors[6:].max() < (0.1 if "jitter" in name else 0.001)
