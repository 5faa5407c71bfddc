import importlib.util
import math
import struct
import subprocess
import sys

import numpy as np
import pytest

from env.spec import InputError, RunError
from kinemimic.logs.reader import read_log
from kinemimic.logs.writer import LogWriter


def write_rows(folder, iterations, extra=None, **options):
    writer = LogWriter(folder, **options)
    for i in iterations:
        writer.write({"Iteration": i, "Samples": 2**40 + i, "KL": i / 4} | (extra or {}))
    writer.close()
    return writer.path


def test_layout_is_deepmimics_and_each_row_is_on_disk_at_once(tmp_path):
    writer = LogWriter(tmp_path)
    writer.write({"Iteration": 0, "Samples": 2.0**40 + 1, "KL": math.nan})
    rows = [("Iteration", "Samples", "KL", "Log_Version"), ("0", "1099511627777", "nan", "1")]
    assert writer.path.read_text() == "".join(("{:<25}" * 4 + "\n").format(*row) for row in rows)


def test_long_and_spaced_names_stay_single_columns(tmp_path):
    path = write_rows(tmp_path, [0, 1], {"Reward_" + "X" * 30: 0.5, "Reward_My Term": 0.25})
    table = np.genfromtxt(path, names=True)
    assert table["Reward_" + "X" * 30].tolist() == [0.5, 0.5]
    assert table["Reward_My_Term"].tolist() == [0.25, 0.25]


def test_resume_drops_later_and_torn_rows_and_widens_the_header(tmp_path):
    path = write_rows(tmp_path, range(5), {"Old": 1})
    path.write_bytes(path.read_bytes()[:-70])
    write_rows(tmp_path, [3], {"New": 2}, resume_after_iteration=2)
    log = read_log(path)
    assert list(log.columns) == ["Iteration", "Samples", "KL", "Old", "New", "Log_Version"]
    assert log["Iteration"].tolist() == [0, 1, 2, 3]
    np.testing.assert_equal(log["Old"], [1, 1, 1, np.nan])
    np.testing.assert_equal(log["New"], [np.nan, np.nan, np.nan, 2])


@pytest.mark.parametrize("content", [None, "", "Iteration    Sam"])
def test_resume_without_a_usable_log_begins_one(tmp_path, content):
    if content is not None:
        (tmp_path / "agent0_log.txt").write_text(content)
    assert read_log(write_rows(tmp_path, [7], resume_after_iteration=6))["Iteration"] == [7]


def test_a_fresh_run_replaces_the_log(tmp_path):
    write_rows(tmp_path, range(3))
    assert len(read_log(write_rows(tmp_path, [0]))) == 1


def test_a_damaged_log_is_left_as_it_is(tmp_path):
    path = tmp_path / "agent0_log.txt"
    path.write_text("Iteration Samples\n0\n1 2\n")
    with pytest.raises(InputError, match="damaged"):
        LogWriter(tmp_path, resume_after_iteration=1)
    assert path.read_text() == "Iteration Samples\n0\n1 2\n"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_running_out_of_room_stops_the_run_and_the_log_can_be_resumed(tmp_path):
    script = (
        "import resource, sys, pathlib\n"
        "from kinemimic.logs.writer import LogWriter, RunError\n"
        "writer = LogWriter(pathlib.Path(sys.argv[1]))\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (170, 170))\n"
        "try: [writer.write({'Iteration': i}) for i in range(9)]\n"
        "except RunError as error: print(error)"
    )
    said = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert "agent0_log.txt: cannot be written" in said and "--resume true" in said
    path = write_rows(tmp_path, [9], resume_after_iteration=8)
    assert read_log(path)["Iteration"].tolist() == [0, 1, 9]


def test_a_removed_folder_stops_the_run(tmp_path):
    writer = LogWriter(tmp_path / "run")
    writer.write({"Iteration": 0})
    (tmp_path / "run").rename(tmp_path / "elsewhere")
    with pytest.raises(RunError, match="cannot be written"):
        writer.write({"Iteration": 1})


def test_tensorboard_events_hold_the_finite_values(tmp_path):
    event_pb2 = pytest.importorskip("tensorboardX.proto.event_pb2")
    write_rows(tmp_path, [1, 2], {"Unknown": math.nan}, tensorboard=True)
    [file] = (tmp_path / "tensorboard").glob("events.out.tfevents.*")
    content, scalars = file.read_bytes(), {}
    while content:  # TFRecord: length, checksum, data, checksum
        [length] = struct.unpack_from("<Q", content)
        event = event_pb2.Event.FromString(content[12 : 12 + length])
        for value in event.summary.value:
            scalars.setdefault(value.tag, []).append((event.step, value.simple_value))
        content = content[16 + length :]
    assert scalars["KL"] == [(2**40 + 1, 0.25), (2**40 + 2, 0.5)]
    assert "Unknown" not in scalars


def test_missing_tensorboard_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'pip install "\.\[tensorboard\]"'):
        LogWriter(tmp_path, tensorboard=True)
    assert not list(tmp_path.iterdir())
