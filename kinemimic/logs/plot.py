"""Draws runs with matplotlib. It needs no display and leaves pyplot's state alone."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final, Literal

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from env.formats.files import write_file
from env.spec import InputError
from kinemimic.logs import LOG_NAME, PLOT_NAME
from kinemimic.logs.falls import Falls, read_falls
from kinemimic.logs.groups import Group, group_seeds
from kinemimic.logs.lettering import as_text
from kinemimic.logs.reader import read_log
from kinemimic.logs.result import read_result
from kinemimic.logs.run_log import TEST_COLUMNS, Column, RunLog, block_means
from kinemimic.logs.summary import short_name

_MAX_POINTS = 400  # a longer series is drawn as means of consecutive rows
_MAX_DRAWN_VALUE = 1e100  # matplotlib's ticks overflow on what a diverged run can log
_MAX_TERM_PANELS = 12
_LINE_STYLES: Final = ("-", "--", ":", "-.")
Curve = tuple[Column, Column]


@dataclass(frozen=True)
class _Panel:
    title: str
    columns: tuple[str, ...]
    is_share: bool = False  # 0..1
    may_be_logarithmic: bool = False


def plot_run(folder: Path) -> Path:
    """Draw the log in a run's folder, and leave the picture beside it."""
    save_plot(group_seeds([read_log(folder / LOG_NAME)]), folder / PLOT_NAME)
    return folder / PLOT_NAME


def save_plot(groups: Sequence[Group], path: Path, axis: str = "Samples") -> None:
    content = io.BytesIO()
    draw(groups, axis).savefig(content, format=path.suffix[1:].lower(), dpi=100)
    write_file(path, content.getvalue())


def draw(groups: Sequence[Group], axis: str = "Samples") -> Figure:
    """One panel for each thing that the logs hold, against Samples or Wall_Time."""
    logs = [log for group in groups for log in group.logs]
    for log in logs:
        if not log.has(axis):
            raise InputError(f"{log.path}: no {axis} column to plot against; change --x_axis")
    is_comparison = len(groups) > 1
    panels = _panels(logs, is_comparison)
    in_minutes = axis == "Wall_Time" and max(log.best(axis) for log in logs) < 2
    x_label = "samples" if axis == "Samples" else "minutes" if in_minutes else "hours"
    scale = 60 if in_minutes else 1

    falls = read_falls(logs[0].path) if len(logs) == 1 else None
    count = len(panels) + bool(falls)
    across = min(count, 4 if count > 9 else 3)
    down = math.ceil(count / across)
    heading = 0.6 + 0.25 * len(groups)  # inches
    width, height = max(4 * across, 8), 2.8 * down + heading
    figure = Figure((width, height))
    # Fixed margins: finding them takes a second or two, at the end of every run.
    margins = 0.7 / width, 0.5 / height, 1 - 0.2 / width, 1 - heading / height
    figure.subplots_adjust(*margins, wspace=0.2, hspace=0.42)
    for place, panel in enumerate(panels, start=1):
        axes = figure.add_subplot(down, across, place, xlabel=x_label)
        handles = []
        for index, (group, name) in enumerate((g, n) for g in groups for n in panel.columns):
            curves = [_curve(log, name, axis, scale) for log in group.logs]
            _draw_seeds(axes, [curve for curve in curves if curve[0].size], index, name)
            handles.append(_handle(index, short_name(name)))
        if len(panel.columns) > 1:
            axes.legend(handles=handles, fontsize=7, ncols=2, framealpha=0.7)
        if len(logs) == 1:
            _mark_phases(axes, logs[0], axis, scale, is_labelled=place == 1)
        _format_axes(axes, panel, axis)
        axes.set_xlim(0, max(log.best(axis) for log in logs) * scale * 1.02 or 1)
    if falls:
        axes = figure.add_subplot(down, across, count, xlabel=x_label)
        along = np.interp(falls.samples, logs[0]["Samples"], logs[0][axis]) * scale
        _draw_falls(axes, falls, along, axis)
    if is_comparison:
        handles = [_handle(index, group.label) for index, group in enumerate(groups)]
        labels = [str(handle.get_label()) for handle in handles]
        figure.legend(handles, labels, loc="upper center", frameon=False)
    else:
        figure.suptitle(as_text(groups[0].label), y=1 - 0.1 / height)
    return figure


def _panels(logs: Sequence[RunLog], is_comparison: bool) -> list[_Panel]:
    def family(title: str, prefix: str) -> list[_Panel]:
        names = tuple(dict.fromkeys(name for log in logs for name in log.starting(prefix)))
        if not is_comparison:
            return [_Panel(f"{title}s", names, is_share=True)]
        shown = names[:_MAX_TERM_PANELS] if prefix == "Reward_" else ("Time_Wait",)
        return [_Panel(f"{title}: {short_name(name)}", (name,)) for name in shown]

    has_scores = all(log.has("Normalized_Return") for log in logs)
    panels = [
        _Panel("Test score (normalized return)", ("Normalized_Return",), is_share=True)
        if has_scores
        else _Panel("Test return", ("Test_Return",)),
        _Panel("Survival in tests", ("Survival_Rate",), is_share=True),
        _Panel("Quick evaluations on simd", ("Probe_Return", "Probe_Survival"), is_share=True),
        _Panel("Training return", ("Train_Return",)),
        _Panel("Episode length (steps)", ("Episode_Length",)),
        *family("Reward term", "Reward_"),
        _Panel("Joint error (cm)", ("Joint_Error_Cm",)),
        _Panel("Time-warped error (cm)", ("Warped_Error_Cm",)),
        _Panel("Heading error (degrees)", ("Heading_Error_Degrees",)),
        _Panel("Style reward", ("Disc_Reward_Mean",)),
        _Panel("Critic loss", ("Critic_Loss",), may_be_logarithmic=True),
        _Panel("Actor loss", ("Actor_Loss",)),
        _Panel("Discriminator loss", ("Disc_Loss",), may_be_logarithmic=True),
        _Panel("KL per iteration", ("KL",), may_be_logarithmic=True)
        if all(log.has("KL") for log in logs)
        else _Panel("Share of samples clipped", ("Clip_Frac",)),
        _Panel("Explained variance", ("Explained_Variance",)),
        _Panel("Samples per second", ("Samples_Per_Second",)),
        *family("Time share", "Time_"),
    ]
    held = [p for p in panels if any(_values(log, n).has(n) for log in logs for n in p.columns)]
    return held or panels[:1]


def _values(log: RunLog, name: str) -> RunLog:
    """The log, with the throughput worked out if that is asked for and is not logged."""
    if name != "Samples_Per_Second" or log.has(name):
        return log
    with np.errstate(all="ignore"):
        rate = np.diff(log["Samples"], prepend=np.nan) / np.diff(log["Wall_Time"], prepend=np.nan)
    return RunLog(log.path, log.columns | {name: rate / 3600})


def _curve(log: RunLog, name: str, axis: str, scale: float) -> Curve:
    x, y = _values(log, name).series(name, axis)
    order = np.argsort(x, kind="stable")
    y = y.clip(-_MAX_DRAWN_VALUE, _MAX_DRAWN_VALUE)
    return block_means(x[order], _MAX_POINTS) * scale, block_means(y[order], _MAX_POINTS)


def _draw_seeds(axes: Axes, curves: Sequence[Curve], index: int, name: str) -> None:
    """The mean and range where all seeds have values, and each seed by itself beyond that."""
    color, style = _line_style(index)
    if len(curves) == 1:
        x, y = curves[0]
        is_sparse = len(x) == 1 or (name in TEST_COLUMNS and len(x) <= 40)
        axes.plot(x, y, style, color=color, linewidth=1.2, marker="o" if is_sparse else "", ms=3)
    elif curves:
        start, end = max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves)
        grid = np.unique(np.concatenate([x for x, _ in curves]))
        grid = grid[(grid >= start) & (grid <= end)]
        values = np.array([np.interp(grid, x, y) for x, y in curves])  # [seeds, grid]
        axes.plot(grid, values.mean(0), style, color=color, marker="o" if len(grid) == 1 else "")
        axes.fill_between(grid, values.min(0), values.max(0), color=color, alpha=0.2, linewidth=0)
        for x, y in curves:
            for part in (np.append(x[x < start], start), np.append(end, x[x > end])):
                part = part.clip(x[0], x[-1])
                axes.plot(part, np.interp(part, x, y), color=color, linewidth=0.7, alpha=0.6)


def _mark_phases(axes: Axes, log: RunLog, axis: str, scale: float, is_labelled: bool) -> None:
    """The first panel, which is the score's, also names them and rings the saved policy."""
    for row, name in log.phases():
        axes.axvline(x := log[axis][row] * scale, color="0.4", linestyle=":", linewidth=1)
        if is_labelled:
            place = axes.get_xaxis_transform()
            axes.text(x, 0.04, f" {name}", transform=place, rotation=90, fontsize=8, ha="right")
    result = read_result(log.path) if is_labelled else None
    if result and (policy := result.policy) and policy.normalized_return is not None:
        point = (
            np.interp(policy.samples, log["Samples"], log[axis]) * scale,
            policy.normalized_return,
        )
        axes.plot(*point, "o", color="C3", markerfacecolor="none", ms=9, clip_on=False)
        axes.annotate("saved", point, (-2, -16), textcoords="offset points", fontsize=8, ha="right")


def _draw_falls(axes: Axes, falls: Falls, along: Column, axis: str) -> None:
    """`along` is each probe's or test's place on the horizontal axis."""
    edges, shares = falls.shares()
    colors = colormaps["Reds"].with_extremes(bad="0.85")  # grey where no episode came
    axes.pcolormesh(np.append(0, along), edges, shares.T, cmap=colors, norm=PowerNorm(0.3, 0, 1))
    _format_axes(axes, _Panel("Falls, by seconds into the clip", ()), axis)
    axes.set_ylim(0, edges[-1])
    axes.grid(False)
    if not np.nansum(shares[len(shares) // 2 :]):
        axes.text(0.98, 0.5, "no falls in the later half", transform=axes.transAxes, ha="right")
    if 1 < len(falls.clips) <= _MAX_TERM_PANELS:  # they lie end to end
        axes.set_yticks(falls.offsets[:-1], ["0"] * len(falls.clips))
        for clip, start in zip(falls.clips, falls.offsets, strict=False):
            axes.text(0, start, f" {as_text(clip.name)}", fontsize=7, va="bottom")


def _format_axes(axes: Axes, panel: _Panel, axis: str) -> None:
    axes.set_title(as_text(panel.title), fontsize=10, loc="left", y=1, fontweight="bold")
    axes.locator_params(nbins=5)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8)
    axes.xaxis.label.set_fontsize(8)
    if axis == "Samples":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    low, high = axes.dataLim.intervaly
    if panel.is_share and low >= 0 and high <= 1:
        axes.set_ylim(-0.02, 1.02)
    elif panel.may_be_logarithmic and low > 0 and high > 20 * low:
        axes.set_yscale("log")
    elif panel.columns == ("Explained_Variance",):
        axes.set_ylim(-0.1, 1.02)  # an untrained critic's is far below zero
    elif 0 < low <= high:
        axes.set_ylim(0, 1.05 * high)


def _line_style(index: int) -> tuple[str, Literal["-", "--", ":", "-."]]:
    return f"C{index % 10}", _LINE_STYLES[index // 10 % len(_LINE_STYLES)]


def _handle(index: int, label: str) -> Line2D:
    color, style = _line_style(index)
    return Line2D([], [], color=color, linestyle=style, label=as_text(label))
