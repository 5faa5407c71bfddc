import numpy as np
import pytest
from PIL import Image

from kinemimic.logs.groups import group_seeds
from kinemimic.logs.plot import draw, plot_run
from kinemimic.logs.reader import read_log


def panels(paths, axis="Samples"):
    figure = draw(group_seeds([read_log(path) for path in paths]), axis)
    return {axes.get_title("left").strip(): axes for axes in figure.axes}


def test_a_run_leaves_its_plot_whatever_its_name_and_values(save, ours):
    columns = ours()
    columns["Critic_Loss"][-3:] = 1e308, np.inf, -1e308
    picture = plot_run(save(columns, r"_$\oops$").parent)
    assert picture.name == "agent0_log.png"
    pixels = np.asarray(Image.open(picture).convert("RGB"))
    assert (np.ptp(pixels, axis=2) > 50).mean() > 0.002  # coloured lines


def test_seeds_are_a_mean_and_a_band_where_they_overlap(save):
    first = save({"Samples": [0, 10, 20], "Test_Return": [0, 10, 20]}, "a", "rand_seed: 1\nx: 1")
    second = save({"Samples": [0, 40], "Test_Return": [0, 120]}, "b", "x: 1\nrand_seed: 2")
    axes = panels([first, second])["Test return"]
    assert axes.lines[0].get_xydata().tolist() == [[0, 0], [10, 20], [20, 40]]
    band = set(map(tuple, axes.collections[0].get_paths()[0].vertices))
    assert band == {(0, 0), (10, 10), (20, 20), (10, 30), (20, 60)}
    assert axes.lines[-1].get_xydata().tolist() == [[20, 60], [40, 120]]


def test_only_runs_with_equal_settings_are_grouped(save):
    configs = ["epochs: 4\nrand_seed: 1", "epochs: 2", "epochs: 4\noutput_path: c", None, "[", None]
    logs = [read_log(save({"Samples": [1]}, *pair)) for pair in zip("abcdef", configs, strict=True)]
    labels = [group.label for group in group_seeds(logs)]
    assert labels == ["a and 1 more (epochs 4)", "b (epochs 2)", "d", "e", "f"]


def test_deepmimics_throughput_is_worked_out_and_drawn_against_hours(save, deepmimic):
    axes = panels([save(deepmimic())], "Wall_Time")["Samples per second"]
    assert axes.get_xlabel() == "hours"
    assert axes.lines[0].get_xydata()[0] == pytest.approx([0.51, 820_000 / 1800])
