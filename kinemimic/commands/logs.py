"""Summarize, check, plot, compare or follow training logs.

kinemimic logs output
kinemimic logs run_a run_b --plot compared.png --x_axis time
kinemimic logs output --follow true
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from env.formats.files import user_path
from env.spec import InputError, Settings
from kinemimic.commands import Outcome
from kinemimic.config.settings import OutputSettings
from kinemimic.config.values import Config

if TYPE_CHECKING:
    from kinemimic.logs.run_log import RunLog


class LogsSettings(Settings):
    """Reading logs"""

    plot: str | None = None
    """Draw the runs into this .png, .svg or .pdf file."""
    x_axis: Literal["samples", "time"] = "samples"
    """Plot against samples or time."""
    follow: bool = False
    """Report progress and redraw the plot until the runs end, or until Ctrl-C."""


class _RunFolder(Settings):
    """Reading logs, with no PATH"""

    output_path: str = "output"
    """The folder to look in."""


SETTINGS = (LogsSettings, OutputSettings, _RunFolder)
COMMON = "plot x_axis follow"
OPERANDS = "PATH..."
_AXES = {"samples": "Samples", "time": "Wall_Time"}


def run(config: Config) -> Outcome:
    from kinemimic.logs.findings import find_problems
    from kinemimic.logs.follow import Follower
    from kinemimic.logs.groups import group_seeds
    from kinemimic.logs.summary import compare, describe, summarize

    settings = config.build(LogsSettings)
    words = config.operands or [config.build(_RunFolder).output_path]
    paths = [user_path(word) for word in words]
    plot = None if settings.plot is None else user_path(settings.plot)
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot {settings.plot}: name a .png, .svg or .pdf file")

    def draw(logs: Sequence[RunLog]) -> None:
        if plot:
            from kinemimic.logs.plot import save_plot

            save_plot(group_seeds(logs), plot, _AXES[settings.x_axis])

    if settings.follow:
        Follower(paths, plot).follow(draw)
    logs = _read_all(paths)
    draw(logs)
    judged = [(log, find_problems(log)) for log in logs]
    parts = [describe(*each) for each in judged]
    if len(logs) > 1:
        parts.append(compare(group_seeds(logs)))
    if plot:
        parts.append(f"Plot: {plot}")
    return Outcome("\n\n".join(parts), {"runs": [summarize(*each) for each in judged]})


def _read_all(paths: Sequence[Path]) -> list[RunLog]:
    """Each log once. In a folder of runs, one that has only just started is passed over."""
    from kinemimic.logs.reader import NoRowsYet, find_logs, read_log

    logs: dict[Path, RunLog] = {}
    for path in paths:
        files = find_logs(path)
        empty = []
        for file in files:
            try:
                if file.resolve() not in logs:
                    logs[file.resolve()] = read_log(file)
            except NoRowsYet as error:
                empty.append(error)
        if len(empty) == len(files):
            raise empty[0]
        for reason in empty:
            logging.getLogger("kinemimic").warning("%s", reason)
    return list(logs.values())
