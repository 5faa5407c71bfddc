import re

import numpy as np
import pytest

from env.spec import InputError
from kinemimic.logs import reader
from kinemimic.logs.reader import NoRowsYet, read_log

COLUMNS = {"Samples": [4100, 2**33, 2**34], "Iteration": [0, 200, 400], "KL": [0.125, 1e-9, 12.5]}


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: re.sub(" +", "\t", text),
        lambda text: "\n" + text.replace("\n", "\n \n"),
        lambda text: re.sub(" +\n", "\n", text).rstrip(),
        lambda text: text.rstrip("\n"),
        str.lower,
        str.upper,
    ],
)
def test_a_resaved_log_reads_the_same(save, change):
    path = save(COLUMNS)
    path.write_bytes(change(path.read_text()).encode())
    assert {name: list(values) for name, values in read_log(path).columns.items()} == COLUMNS


def test_a_log_cut_at_any_byte_gives_only_true_rows(save):
    path = save(COLUMNS)
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        try:
            values = read_log(path)["KL"].tolist()
        except NoRowsYet:
            values = []
        assert values == COLUMNS["KL"][: len(values)]
        assert len(values) >= whole[:size].count(b"\n") - 1


def test_any_float_survives_and_lines_are_counted_across_chunks(save, monkeypatch):
    monkeypatch.setattr(reader, "_CHUNK_CHARACTERS", 500)
    values = np.frombuffer(np.random.default_rng(0).bytes(8 * 300))
    path = save({"Iteration": range(300), "Adv_Mean": values})
    np.testing.assert_equal(read_log(path)["Adv_Mean"], values)
    path.write_text(path.read_text() + "300 oops\n")
    with pytest.raises(InputError, match="line 302: Adv_Mean is 'oops'"):
        read_log(path)


def test_deepmimics_blank_field_does_not_shift_the_others(save):
    log = read_log(save({"Iteration": [0, 1], "Exp_Temp": ["", "0.5"], "Samples": [10, 20]}))
    np.testing.assert_equal(log["Exp_Temp"], [np.nan, 0.5])
    assert log["Samples"].tolist() == [10, 20]


def test_each_test_counts_once_at_the_samples_where_it_ran(save):
    columns = {
        "Samples": [10, 20, 30, 40, 50],
        "Test_Samples": [np.nan, 15, 15, 40, 40],
        "Test_Return": [np.nan, 7, 7, 7, 7],
    }
    np.testing.assert_equal(read_log(save(columns)).series("Test_Return"), [[15, 40], [7, 7]])


def test_time_shares_are_weighted_by_the_length_of_iterations(save):
    log = read_log(save({"Wall_Time": [0, 1, 10], "Time_Test": [0, 0, 1]}))
    assert log.time_share("Time_Test") == pytest.approx(0.9)
