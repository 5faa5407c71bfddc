"""The progress display of a training run: a bar on a terminal, and plain lines elsewhere."""

import math
from collections import deque
from collections.abc import Mapping, Sequence

from env.spec import log
from kinemimic.training import terminal
from learning.messages import Stage
from learning.phases import Phase

_LINE_SECONDS, _BAR = 10.0, 10  # between plain lines; characters
_PACE_ROWS = 40  # over which the time left is estimated
_STAGES = {Stage.INIT.value: "normalizing", Stage.PRETRAIN.value: "pretraining"}


class Progress:
    def __init__(self, phases: Sequence[Phase], engine: str, max_minutes: float | None) -> None:
        """`engine` is the one that tests."""
        self._phases, self._engine, self._max_minutes = phases, engine, max_minutes
        self._is_live = any(isinstance(h, terminal.Handler) and h.width for h in log.handlers)
        self._rows = deque[tuple[float, float]](maxlen=_PACE_ROWS)  # seconds, progress
        self._test_samples, self._printed_at = math.nan, -math.inf

    def show(self, row: Mapping[str, float], progress: float) -> None:
        """`progress` is the share of the whole run that is done, or NaN while that is unknown."""
        seconds = 3600 * row["Wall_Time"]
        left = self._seconds_left(seconds, progress)
        parts = [_clock(seconds), _STAGES.get(int(row["Stage"])) or self._phase(row)]
        if math.isfinite(progress):
            bar = f"[{'#' * int(_BAR * progress):{_BAR}}] " * self._is_live
            parts.append(f"{bar}{progress:.0%}")
        parts += [f"{_clock(left)} left"] if math.isfinite(left) else []
        quick = "Probe_Return" in row and not row["Test_Samples"] > row["Probe_Samples"]
        names = (
            ("Probe_Return", "Probe_Survival") if quick else ("Normalized_Return", "Survival_Rate")
        )
        parts += [_figures(row[names[0]], row[names[1]])] if math.isfinite(row[names[0]]) else []
        parts.append(f"{row['Samples']:,.0f} samples at {row['Samples_Per_Second']:,.0f}/s")
        if row["Test_Samples"] > 0 and row["Test_Samples"] != self._test_samples:
            self._test_samples = row["Test_Samples"]
            figures = _figures(row["Normalized_Return"], row["Survival_Rate"])
            log.info("%s  evaluated on %s: %s", parts[0], self._engine, figures)
        if self._is_live or seconds - self._printed_at >= _LINE_SECONDS:
            self._printed_at = seconds
            log.info("%s", "  ".join(parts), extra={"is_live": self._is_live})

    def close(self) -> None:
        if self._is_live:
            log.info("", extra={"is_live": True})

    def _phase(self, row: Mapping[str, float]) -> str:
        return next(each.label or each.name for each in self._phases if row[each.log_column])

    def _seconds_left(self, seconds: float, progress: float) -> float:
        if self._rows and not progress >= self._rows[-1][1]:  # the run has turned out longer
            self._rows.clear()
        self._rows.append((seconds, progress))
        elapsed, gain = seconds - self._rows[0][0], progress - self._rows[0][1]
        left = elapsed * (1 - progress) / gain if gain > 0 else math.nan
        if self._max_minutes:
            most = max(60 * self._max_minutes - seconds, 0.0)
            return left if left < most else most
        return left


def _clock(seconds: float) -> str:
    return "{}:{:02d}".format(*divmod(round(seconds), 60))


def _figures(normalized_return: float, survival: float) -> str:
    return f"return {normalized_return:.3f}  survival {survival:.0%}"
