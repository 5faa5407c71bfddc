"""Import each BVH take, export the clip onto the take's own rig, and compare the two files.

    python scripts/check_round_trip.py [--own_body] TAKE.bvh ...

Both are read by the forward kinematics below, which shares no code with Kinemimic. The error is the
mean distance of the wrists, ankles and head, with no alignment, for a performer of 1.7 m.
"""

import contextlib
import io
import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from env.spec import Array

MAX_ERROR_CM = {False: 3.0, True: 1.5}  # with the stock body, and with the performer's own
_PARTS = {
    "hands": ("right_wrist", "left_wrist"),
    "feet": ("right_ankle", "left_ankle"),
    "head": ("neck",),
}


@dataclass
class Played:
    hierarchy: list[str]  # its words
    frame_time: float
    channels: dict[str, Array]  # (frames, channels) by joint
    positions: dict[str, Array]  # (frames, 3) by joint, and `<joint>/end`
    matrices: dict[str, Array]  # (frames, 3, 3) in the world


def play(path: Path) -> Played:
    """Names may not hold spaces. Position channels replace the offset, unless all are zero."""
    head, _, tail = path.read_text().partition("MOTION")
    numbers = tail.partition("Time:")[2].split()
    rows = np.array(numbers[1:], float).reshape(int(tail.partition(":")[2].split()[0]), -1)
    played = Played(head.split(), float(numbers[0]), {}, {}, {})
    words, column = iter(played.hierarchy), 0
    above = [("", np.zeros((len(rows), 3)), np.tile(np.eye(3), (len(rows), 1, 1)))]
    for word in words:
        if word == "}":
            above.pop()
        if word not in ("ROOT", "JOINT", "End"):
            continue
        parent, start, frame = above[-1]
        name, _, _, *offset = (next(words) for _ in range(6))
        name = f"{parent}/end" if word == "End" else name
        count = 0 if word == "End" else int([next(words), next(words)][1])
        values, column = rows[:, column : column + count], column + count
        shift, turn = np.tile(np.array(offset, float), (len(rows), 1)), frame
        kinds = [next(words) for _ in range(count)]
        slides = values[:, [kind.endswith("position") for kind in kinds]].any()
        for kind, track in zip(kinds, values.T, strict=True):
            axis = "XYZ".index(kind[0])
            if kind.endswith("rotation"):
                a, b, step = (axis + 1) % 3, (axis + 2) % 3, np.tile(np.eye(3), (len(rows), 1, 1))
                step[:, a, a] = step[:, b, b] = np.cos(np.radians(track))
                step[:, b, a], step[:, a, b] = np.sin(np.radians([track, -track]))
                turn = turn @ step
            elif slides:
                shift[:, axis] = track
        played.positions[name] = start + np.einsum("nij,nj->ni", frame, shift)
        played.channels[name], played.matrices[name] = values, turn
        above.append((name, played.positions[name], turn))
    return played


def height_of(take: Played, joints: dict[str, str]) -> float:
    """Thigh, shin and the straightened trunk to the head's end, over ankles 4% off the floor."""
    at = {role: take.positions[name] for role, name in joints.items()}
    top = take.positions.get(f"{joints['neck']}/end", at["neck"])
    spans = (
        at["right_knee"] - at["right_ankle"],
        at["right_hip"] - at["right_knee"],
        top - (at["right_hip"] + at["left_hip"]) / 2,
    )
    return sum(np.quantile(np.linalg.norm(span, axis=1), 0.9) for span in spans) / 0.96


def run(*words: object) -> dict[str, Any]:
    from kinemimic.cli import main

    with contextlib.redirect_stdout(io.StringIO()) as output:
        if status := main([*map(str, words), "--json", "--quiet", "true"]):
            raise SystemExit(status)
    return json.loads(output.getvalue())


def round_trip(take: Path, folder: Path, own_body: bool = False) -> dict[str, float]:
    """Centimetres by part, for "all" five joints, and for those "from the hips" of each frame."""
    clip, body, out = folder / "clip.txt", folder / "body.txt", folder / "out.bvh"
    made, used = (["--character_out", body], ["--character_files", body]) if own_body else ([], [])
    report = run("import", take, "--loop", "none", "--out", clip, *made)
    run("export", "--motion_file", clip, "--rig", take, "--out", out, *used)
    before, after = play(take), play(out)
    if before.hierarchy != after.hierarchy:
        raise SystemExit(f"{take}: the hierarchy has changed")
    joints, speed = report["joint_map"], (report["end"] - report["start"]) / report["seconds"]
    gaps = {}
    for role, name in joints.items():
        ours, theirs = after.positions[name], before.positions[name]
        times = report["start"] + speed * after.frame_time * np.arange(len(ours))
        known = before.frame_time * np.arange(len(theirs))
        wanted = np.column_stack([np.interp(times, known, track) for track in theirs.T])
        gaps[role] = (ours - wanted) * 170 / height_of(before, joints)
    parts = {part: np.array([gaps[role] for role in roles]) for part, roles in _PARTS.items()}
    parts["all"] = np.vstack(list(parts.values()))
    parts["from the hips"] = parts["all"] - (gaps["right_hip"] + gaps["left_hip"]) / 2
    return {part: np.linalg.norm(each, axis=2).mean() for part, each in parts.items()}


def main(words: list[str]) -> int:
    own_body, worst = "--own_body" in words, 0.0
    for take in (Path(word) for word in words if word != "--own_body"):
        with tempfile.TemporaryDirectory() as folder:
            errors = round_trip(take, Path(folder), own_body)
        print(f"{take.stem:24}", *(f"{part} {error:.2f} cm" for part, error in errors.items()))
        worst = max(worst, errors["all"])
    return int(worst > MAX_ERROR_CM[own_body])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
