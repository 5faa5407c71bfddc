"""The progress display of a training run."""

import logging
import math
import sys
import time
from collections.abc import Mapping

from env.spec import log
from learning.messages import Stage

_LINE_SECONDS = 10.0


class Progress:
    """A line every ten seconds and at each test. On a terminal, the last line is also kept live."""

    def __init__(self, max_minutes: float | None = None, max_samples: int | None = None) -> None:
        self._max_minutes, self._max_samples = max_minutes, max_samples
        self._is_live = sys.stderr.isatty() and log.isEnabledFor(logging.INFO)
        self._last_line: tuple[float, float, float] | None = None  # seconds, samples, progress
        self._test_samples = math.nan
        self._printed_at = -math.inf

    def show(self, row: Mapping[str, float], progress: float) -> None:
        seconds, samples = 3600 * row["Wall_Time"], row["Samples"]
        rate, left = row["Samples_Per_Second"], math.nan
        if self._last_line and seconds > self._last_line[0]:
            elapsed = seconds - self._last_line[0]
            rate = (samples - self._last_line[1]) / elapsed
            gain = progress - self._last_line[2]
            if gain > 0 or progress >= 1:  # it starts again for a drill, and for hardening
                left = elapsed * (1 - progress) / max(gain, 1e-9)
        if self._max_minutes:  # progress then keeps time back for the last test, and so jumps
            left = max(60 * self._max_minutes - seconds, 0.0)
            if self._max_samples and rate > 0:
                left = min(left, max(self._max_samples - samples, 0) / rate)
        probe = ""
        if "Probe_Return" in row:
            probe = f"probe {row['Probe_Return']:.3f} {row['Probe_Survival']:4.0%}  "
        line = (
            f"{_clock(seconds)}  {Stage(int(row['Stage'])).name:8} {samples:>11,.0f} samples "
            f"{rate:>6,.0f}/s  reward {row['Train_Reward']:.2f}  {probe}"
            f"score {_figure(row['Normalized_Return'], '.3f')}  "
            f"survival {_figure(row['Survival_Rate'], '.0%')}  left {_clock(left)}"
        )
        is_new_test = row["Test_Samples"] > 0 and row["Test_Samples"] != self._test_samples
        self._test_samples = row["Test_Samples"]
        if is_new_test or time.monotonic() - self._printed_at >= _LINE_SECONDS:
            log.info(line)
            self._printed_at, self._last_line = time.monotonic(), (seconds, samples, progress)
        elif self._is_live:
            print(line, end="\r", file=sys.stderr, flush=True)


def _clock(seconds: float) -> str:
    if not math.isfinite(seconds):
        return " -:--"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes:2d}:{seconds:02d}"


def _figure(value: float, style: str) -> str:
    return f"{format(value, style) if math.isfinite(value) else '-':>5}"
