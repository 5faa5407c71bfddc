"""A row for each clip of a folder: how its whole performances go."""

from contextlib import closing
from dataclasses import dataclass, replace
from statistics import fmean, median

from kinemimic.evaluation.performance import FromStartEnv
from kinemimic.policy.policy import Policy
from learning.score import Score, play_episodes

_AT_ONCE = 64


@dataclass(frozen=True)
class ClipRow:
    name: str
    seconds: float
    survival_rate: float  # the share of tries that get from its start to its end
    normalized_return: float
    joint_error_cm: float  # over the steps played
    falls_at: float | None  # s; the median


def score_clips(policy: Policy, tries: int, seed: int) -> list[ClipRow]:
    rows = []
    for clip in policy.scene.clips:
        scene, score = replace(policy.scene, clips=(replace(clip, weight=1.0),)), Score()
        for first in range(0, tries, _AT_ONCE):
            count = min(tries - first, _AT_ONCE)
            with closing(FromStartEnv(scene, count, "test", seed + first)) as env:
                score += play_episodes(env, policy.inference)
        falls = [each.end for each in score.passages if each.fell]
        figures = score.survival_rate, score.normalized_return, score.metrics["joint_error_cm"]
        rows.append(ClipRow(clip.name, clip.seconds, *figures, median(falls) if falls else None))
    return rows


def table(rows: list[ClipRow]) -> list[str]:
    """With a last line of means over the clips."""
    keys = "seconds", "survival_rate", "normalized_return", "joint_error_cm"
    means = {key: fmean(getattr(row, key) for row in rows) for key in keys}
    rows = [*rows, ClipRow(f"mean of {len(rows)}", **means, falls_at=None)]
    names = [repr(row.name)[1:-1] for row in rows]  # a file's name must not steer the terminal
    width = max(map(len, names))
    return [f"{'clip':{width}}  seconds  performed  return  error, cm  falls at, s"] + [
        f"{name:{width}}  {row.seconds:7.1f}  {row.survival_rate:9.0%}  "
        f"{row.normalized_return:6.3f}  {row.joint_error_cm:9.1f}"
        + ("" if row.falls_at is None else f"  {row.falls_at:11.1f}")
        for name, row in zip(names, rows, strict=True)
    ]
