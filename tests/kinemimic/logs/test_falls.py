"""Where episodes fall: the file, the finding and the picture."""

from dataclasses import replace

import numpy as np
import pytest

from env.motion.clips import Clip
from kinemimic.logs.falls import FallsWriter, read_falls
from kinemimic.logs.findings import find_problems
from kinemimic.logs.groups import group_seeds
from kinemimic.logs.plot import draw
from kinemimic.logs.reader import read_log

SOURCE = {"file": "my take.bvh", "start": 4.0, "speed": 0.5}
DANCE = Clip("dance", np.full(2, 20.0), np.zeros((2, 1)), loops=False, source=SOURCE)


def stuck_at(time, count=128):
    starts = np.random.default_rng(0).uniform(0, 20, count).tolist()
    return [(0, start, *((time, True) if start < time else (20, False))) for start in starts]


@pytest.fixture
def run(save, ours):
    def with_scores(*scores, clip=DANCE):
        path = save(ours())
        for number, spans in enumerate(scores, start=1):
            FallsWriter(path.parent, [clip]).write(spans, number * 1_200_000 // len(scores))
        return path

    return with_scores


def test_a_moment_that_is_never_passed_is_named_with_its_time_in_the_take(run):
    (finding,) = find_problems(read_log(run(stuck_at(3), stuck_at(12))))
    assert finding.startswith("Blocked passage:") and "also" not in finding
    assert "12.0 s of dance (10.0 s in my take.bvh)" in finding and "--assist true" in finding


def test_a_moment_that_is_passed_now_or_only_failed_from_a_late_start_is_not(run):
    late = [(0, 11.8, 12.0, True)] * 50
    assert not find_problems(read_log(run(stuck_at(12), stuck_at(0) + late)))


def test_a_loop_counts_each_cycle_that_it_passes(run):
    loop = replace(DANCE, durations=np.full(2, 2.0), loops=True)
    falls = read_falls(run([(0, 0.0, 7.025, True)] * 20, clip=loop))
    assert np.flatnonzero(falls.shares()[1][0]).tolist() == [20]
    assert falls.shares()[1][0, 20] == 0.25 and not falls.blocks()


def test_the_picture_has_the_falls_at_their_time(run):
    axes = draw(group_seeds([read_log(run(stuck_at(3.2), stuck_at(12.2)))])).axes[-1]
    shares = axes.collections[0].get_array()
    assert (shares.argmax(axis=0) / 2).tolist() == [3, 12] and axes.get_ylim() == (0, 20)


def test_a_resumed_run_drops_what_followed_its_checkpoint_and_a_new_one_all(run):
    path = run(stuck_at(3), stuck_at(12))
    FallsWriter(path.parent, [DANCE]).begin(600_000)
    assert read_falls(path).samples.tolist() == [600_000]
    FallsWriter(path.parent, [DANCE]).begin(-1)
    assert read_falls(path) is None


def test_a_resaved_or_torn_file_reads_and_a_damaged_one_leaves_the_log_of_use(run, caplog):
    path = run(stuck_at(12))
    file = path.with_name("agent0_falls.jsonl")
    text = file.read_text()
    file.write_text("\ufeff" + text.replace("\n", "\r\n\r\n") + '{"samples": 13', newline="")
    assert [block.time for block in read_falls(path).blocks()] == [12]
    file.write_text(text.replace("[0,", "[7,"))
    assert not find_problems(read_log(path)) and "is damaged" in caplog.text
