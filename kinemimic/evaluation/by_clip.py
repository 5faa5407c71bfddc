"""A row for each clip of a folder: how its whole performances go."""

from dataclasses import dataclass
from statistics import fmean, median

from env.motion.clips import Clip
from learning.score import Score


@dataclass(frozen=True)
class ClipRow:
    name: str
    seconds: float
    survival_rate: float  # the share of tries that get from its start to its end
    normalized_return: float
    joint_error_cm: float  # over the steps played
    falls_at: float | None  # s; the median
    performed_rate: float  # the share of tries that also keep to its path and its poses
    root_error_cm: float
    end_error_cm: float
    yaw_error_degrees: float


def row(clip: Clip, score: Score, errors: dict[str, float]) -> ClipRow:
    falls = [each.end for each in score.spans if each.fell]
    figures = score.survival_rate, score.normalized_return, score.metrics["joint_error_cm"]
    return ClipRow(clip.name, clip.seconds, *figures, median(falls) if falls else None, **errors)


def table(rows: list[ClipRow]) -> list[str]:
    """With a last line of means over the clips."""
    keys = vars(rows[0]).keys() - {"name", "falls_at"}
    means = {key: fmean(getattr(row, key) for row in rows) for key in keys}
    rows = [*rows, ClipRow(f"mean of {len(rows)}", **means, falls_at=None)]
    names = [repr(row.name)[1:-1] for row in rows]  # a file's name must not steer the terminal
    width = max(map(len, names))
    titles = "seconds  performed  survival  return  joints, cm  root, cm  end, cm  falls at, s"
    return [f"{'clip':{width}}  {titles}"] + [
        f"{name:{width}}  {row.seconds:7.1f}  {row.performed_rate:9.0%}  {row.survival_rate:8.0%}  "
        f"{row.normalized_return:6.3f}  {row.joint_error_cm:10.1f}  {row.root_error_cm:8.1f}  "
        f"{row.end_error_cm:7.1f}" + ("" if row.falls_at is None else f"  {row.falls_at:11.1f}")
        for name, row in zip(names, rows, strict=True)
    ]
