"""Import BVH takes, and compare each clip's trunk and knees with its take's.

    python scripts/check_import.py FOLDER_OR_TAKE ... [--up_axes y,z,-y] [--every 10]

Takes have Y up, and may be packed with xz. Each is also rewritten with every other axis named as
up. Both skeletons are posed here, with rotation matrices and none of the importer's code.
"""

import argparse
import lzma
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from env.character.model import Character
from env.formats.character_file import read_character
from env.retarget.importer import Options, import_take
from env.spec import Array, InputError
from kinemimic.config.resources import SHIPPED

MAX_TILT_DEGREES, MAX_KNEE_DEGREES = 10.0, 5.0
# By up axis, where a proper rotation sends the take's X, Y and Z.
TURNS = {
    "y": ("x", "y", "z"),
    "z": ("x", "z", "-y"),
    "x": ("-y", "x", "z"),
    "-y": ("x", "-y", "-z"),
    "-z": ("x", "-z", "y"),
    "-x": ("y", "-x", "z"),
}
Joints = dict[str, Array]  # (frames, 3) by name


def about(axis: int, radians: Array) -> Array:
    """(frames, 3, 3)"""
    a, b = (axis + 1) % 3, (axis + 2) % 3
    turn = np.tile(np.eye(3), (len(radians), 1, 1))
    turn[:, a, a] = turn[:, b, b] = np.cos(radians)
    turn[:, b, a], turn[:, a, b] = np.sin(radians), -np.sin(radians)
    return turn


def split(text: str) -> tuple[str, Array, float]:
    """The text before the frames, (frames, channels) and the frame time."""
    found = re.search(r"Frame Time:\s*(\S+)", text)
    assert found
    return text[: found.end()], np.loadtxt(text[found.end() :].splitlines()), float(found[1])


def pose_take(text: str) -> tuple[Joints, float]:
    header, values, frame_time = split(text)
    words, columns = iter(header.split()), iter(values.T)
    stack = [(np.zeros((len(values), 3)), np.tile(np.eye(3), (len(values), 1, 1)))]
    joints, name = {}, ""
    for word in words:
        if word in ("ROOT", "JOINT", "End"):
            name = next(words) + f" of {name}" * (word == "End")
        elif word == "OFFSET":
            shift = np.tile([float(next(words)) for _ in range(3)], (len(values), 1))
            place, turn = stack[-1]
            own = np.eye(3)
            if not name.startswith("Site of"):
                next(words)  # CHANNELS
                for channel in [next(words) for _ in range(int(next(words)))]:
                    if channel.endswith("position"):
                        shift[:, "XYZ".index(channel[0])] = next(columns)
                    else:
                        own = own @ about("XYZ".index(channel[0]), np.radians(next(columns)))
            joints[name] = place + np.einsum("fij,fj->fi", turn, shift)
            stack.append((joints[name], turn @ own))
        elif word == "}":
            stack.pop()
    return joints, frame_time


def turned(text: str, up_axis: str) -> str:
    """The same take in other axes: offsets, channels and all."""
    header, values, _ = split(text)
    axes = ["xyz".index(each[-1]) for each in TURNS[up_axis]]
    signs = np.array([-1.0 if "-" in each else 1.0 for each in TURNS[up_axis]])

    def offset(found: re.Match[str]) -> str:
        moved = np.empty(3)
        moved[axes] = signs * np.array(found[1].split(), float)
        return f"OFFSET {' '.join(map(str, moved))}"

    channel = re.compile(r"\b([XYZ])(position|rotation)")
    values *= [signs["XYZ".index(axis)] for axis, _ in channel.findall(header)]
    header = re.sub(r"OFFSET((?:\s+\S+){3})", offset, header)
    header = channel.sub(lambda found: "XYZ"[axes["XYZ".index(found[1])]] + found[2], header)
    return "\n".join([header, *(" ".join(map(str, row)) for row in values.tolist())])


def pose_clip(character: Character, poses: Array) -> Joints:
    def matrices(quaternions: Array) -> Array:
        skew = np.cross(np.eye(3), quaternions[:, None, 1:])
        return np.eye(3) + 2 * quaternions[:, :1, None] * skew + 2 * skew @ skew

    places, turns, column = [poses[:, :3]], [matrices(poses[:, 3:7])], 7
    for joint in character.joints[1:]:
        own, column = poses[:, column : column + joint.pose_size], column + joint.pose_size
        places.append(places[joint.parent] + turns[joint.parent] @ joint.offset)
        turn = matrices(own) if joint.pose_size == 4 else about(2, own.sum(axis=1))
        turns.append(turns[joint.parent] @ turn)
    return dict(zip(character.names, places, strict=True))


def angles(joints: Joints) -> Array:
    """(3, frames) degrees: the tilt of the line from hips to shoulders, and each knee's bend."""

    def between(a: Array, b: Array) -> Array:
        return np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b), axis=1), (a * b).sum(axis=1)))

    sides = ("right", "left")
    trunk = np.sum([joints[f"{side}_shoulder"] - joints[f"{side}_hip"] for side in sides], axis=0)
    legs = [[joints[f"{side}_{part}"] for part in ("hip", "knee", "ankle")] for side in sides]
    knees = [between(knee - hip, ankle - knee) for hip, knee, ankle in legs]
    return np.array([between(trunk, np.array([0.0, 1.0, 0.0])), *knees])


def errors(character: Character, path: Path, joints: Joints, frame_time: float) -> Array:
    """The mean absolute error of the tilt, and of the worse knee, in degrees."""
    imported = import_take(path, character, Options(loop="none"))
    theirs = angles({role: joints[name] for role, name in imported.joint_map.items()})
    times = frame_time * np.arange(theirs.shape[1])
    theirs = np.array([np.interp(imported.times, times, each) for each in theirs])
    tilt, *knees = np.abs(angles(pose_clip(character, imported.clip.poses)) - theirs).mean(axis=1)
    return np.array([tilt, max(knees)])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("takes", nargs="+", type=Path)
    parser.add_argument("--up_axes", default=",".join(TURNS), help="such as y,z,-y")
    parser.add_argument("--every", type=int, default=1, help="check only every nth take")
    keys = parser.parse_args()
    files = [f for at in keys.takes for f in (sorted(at.glob("*.bvh*")) if at.is_dir() else [at])]
    character = read_character(SHIPPED / "data/characters/humanoid3d.txt")
    found: dict[str, list[Array]] = {axis: [] for axis in keys.up_axes.split(",")}
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        for file in files[:: keys.every]:
            content = file.read_bytes()
            text = (lzma.decompress(content) if file.suffix == ".xz" else content).decode()
            joints, frame_time = pose_take(text)
            for axis, measured in found.items():
                path = Path(folder, "take.bvh")
                path.write_text(text if axis == "y" else turned(text, axis))
                try:
                    measured.append(errors(character, path, joints, frame_time))
                except InputError as error:
                    failures += axis == "y" or "--up_axis" not in str(error)
                    print(f"{file.name}, {axis} up: refused: {error}", flush=True)
                    continue
                if (measured[-1] > (MAX_TILT_DEGREES, MAX_KNEE_DEGREES)).any():
                    failures += 1
                    print(f"{file.name}, {axis} up: tilt, knee {measured[-1].round(1)}", flush=True)
    print("up  imported  mean tilt      worst  mean knee      worst")
    for axis, measured in found.items():
        if measured:
            figures = np.array([np.mean(measured, axis=0), np.max(measured, axis=0)]).T.ravel()
            print(f"{axis:3}{len(measured):9}", *(f"{figure:10.1f}" for figure in figures))
    print(f"{failures} failed, in {time.process_time():.0f} s of processor time")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
