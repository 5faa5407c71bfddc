"""Perform folders of BVH takes, and measure the files. It makes figures of docs/benchmarks.md.

    python scripts/check_perform.py OUT TAKES ... [--key value ...]

Any keys go to `perform`, whose results stay in OUT. Both files are read by the kinematics of
check_round_trip.py, which shares no code with Kinemimic, and compared with no alignment at 30
frames a second. All that is taken from Kinemimic is the take's unit, its up axis, which joints are
which, where the result starts, and whether it fell or had the force.
"""

import json
import subprocess
import sys
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from check_round_trip import Played, play
from scipy.spatial.transform import Rotation, Slerp

from env.spec import Array
from kinemimic.training.launch import rank_command

_RATE = 30
_MOST_JOINT_CM, _MOST_ROOT_CM = 8.0, 30.0
_TOUCHING_CM = 1.5  # over the height that a point of the foot is above in 90% of the frames
_LIMBS = [
    (f"{side}_{lower}", above if above in ("root", "chest") else f"{side}_{above}")
    for side in ("right", "left")
    for lower, above in (
        *(("hip", "root"), ("knee", "hip"), ("ankle", "knee")),
        *(("shoulder", "chest"), ("elbow", "shoulder")),
    )
]
_TURNING = [("chest", "root"), ("neck", "chest"), *_LIMBS]  # each joint, and the one above it


class Sampled:
    """A file from `start` seconds on, in centimetres, with Y up."""

    def __init__(self, played: Played, source: dict[str, Any], start: float, frames: int) -> None:
        self._played, self._names = played, source["joint_map"]
        self._known = played.frame_time * np.arange(len(next(iter(played.positions.values()))))
        self._times = np.minimum(start + np.arange(frames) / _RATE, self._known[-1])
        self._scale = 100 * source["scale"]
        self._upright = Rotation.from_quat(source["rotation"], scalar_first=True)
        self.places = {role: self._place(name) for role, name in self._names.items()}
        self.root = (self.places["right_hip"] + self.places["left_hip"]) / 2

    def _place(self, name: str) -> Array:
        tracks = [np.interp(self._times, self._known, x) for x in self._played.positions[name].T]
        return np.array(self._scale * self._upright.apply(np.column_stack(tracks)))

    def jerk(self) -> float:
        """rad/s^3: the root mean square of the joints' angular jerk."""
        squares = []
        for pair in _TURNING:
            own, above = (Rotation.from_matrix(self._played.matrices[self._names[x]]) for x in pair)
            turns = Slerp(self._known, above.inv() * own)(self._times)
            steps = (turns[:-1].inv() * turns[1:]).as_rotvec()
            squares.append(np.square(np.diff(steps, 2, axis=0)).mean())
        return float(np.sqrt(np.mean(squares)) * _RATE**3)

    def feet(self) -> tuple[Array, Array]:
        """Both (feet, ankle and toe, frames - 1): cm/s along the floor, and whether it is low."""
        names = list(self._played.positions)
        ankles = [names.index(self._names[f"{side}_ankle"]) for side in ("right", "left")]
        points = np.array([[self._place(name) for name in names[at : at + 2]] for at in ankles])
        heights = points[..., 1] - np.quantile(points[..., 1], 0.1, axis=2, keepdims=True)
        speeds = _RATE * np.linalg.norm(np.diff(points[..., ::2], axis=2), axis=3)
        return speeds, np.maximum(heights[..., 1:], heights[..., :-1]) < _TOUCHING_CM


def slides(*files: Sampled) -> list[float]:
    """cm/s of each file's slower point of a foot, where that is low in all the files. By its own
    heights alone, a take whose floor slopes would seem to slide at every swing."""
    speeds, lows = zip(*(each.feet() for each in files), strict=True)
    if not (is_low := np.all(lows, axis=0)).any():
        return [np.nan] * len(files)
    return [np.where(is_low, x, np.inf).min(axis=1)[is_low.any(axis=1)].mean() for x in speeds]


def measure(take: Path, row: dict[str, Any]) -> dict[str, float]:
    source, frames = row["source"], int(row["seconds"] * _RATE + 0.01) + 1
    before = Sampled(play(take), source, source["start"], frames)
    after = Sampled(play(Path(row["out"])), source, 0.0, frames)
    drift = after.root - before.root
    away = np.linalg.norm(drift[:, ::2], axis=1)
    roles = [role for role in before.places if role != "root" and "toe" not in role]
    gaps = [after.places[role] - before.places[role] - drift for role in roles]
    joints = np.linalg.norm(gaps, axis=2).mean()
    slide, takes_slide = slides(after, before)
    is_free = row["fell_at"] is None and not row["assistance"]
    return {
        "performed": is_free and joints < _MOST_JOINT_CM and away.mean() < _MOST_ROOT_CM,
        "joints": joints,
        "root": away.mean(),
        "end": away[-1],
        "jerk": after.jerk() / before.jerk(),
        "slide": slide,
        "over the take's": slide - takes_slide,
    }


def check(out: Path, takes: Path, keys: list[str]) -> list[dict[str, float]]:
    words = ["perform", str(takes), "--out", str(out / takes.name), *keys, "--json"]
    run = subprocess.run(rank_command(1, words), stdout=subprocess.PIPE)
    rows, found = json.loads(run.stdout)["takes"], []
    for row in rows:
        if row["outcome"] == "refused":
            print(f"{row['name']:50} refused: {row['notes'][0]}")
            continue
        found.append(figures := measure(takes / row["name"], row))
        remedies = " ".join(sorted({each["remedy"] for each in row["passages"]}))
        print(f"{row['name']:50} {row['outcome']:9}", _text(figures), remedies)
    count = sum(each["performed"] for each in found)
    print(f"{takes.name}: {count} of {len(rows)} performed; medians:", _text(_medians(found)))
    return found


def _medians(found: list[dict[str, float]]) -> dict[str, float]:
    return {name: float(np.nanmedian([each[name] for each in found])) for name in found[0]}


def _text(figures: dict[str, float]) -> str:
    return "  ".join(f"{name} {x:5.2f}" for name, x in figures.items() if name != "performed")


def main(words: list[str]) -> None:
    out, *folders = paths = [*map(Path, takewhile(lambda word: word[:2] != "--", words))]
    found = [each for takes in folders for each in check(out, takes, words[len(paths) :])]
    print(f"All {len(found)}; medians:", _text(_medians(found)))


if __name__ == "__main__":
    main(sys.argv[1:]) if sys.argv[2:] else sys.exit(__doc__)
