"""Writing BVH: a clip on the character's own joints, or new frames for another file's."""

import io
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from env.character.model import Character
from env.formats.files import write_file
from env.formats.joint_tracks import local_rotations, plain_names
from env.math import rotation
from env.motion.clips import Clip, Motions
from env.spec import Array, InputError

_ROTATIONS = "Zrotation Xrotation Yrotation"
_MAX_RATE = 240  # Hz, for a clip whose frames must be evened out


def write_bvh(path: Path, character: Character, clip: Clip) -> None:
    """Metres, Y up. BVH has one frame time, so uneven frames are resampled over the same length."""
    if slide := next((joint.name for joint in character.joints if joint.slides), None):
        raise InputError(f"{path}: {slide} slides, but this BVH's joints only turn; name a .glb")
    poses = _even_poses(character, clip)
    order: list[int] = []
    lines = ["HIERARCHY", *_joint_lines(character, plain_names(character), 0, order), ""]
    turns = local_rotations(character, poses)
    rows = np.hstack([poses[:, :3], *(euler_angles(turns[:, joint], "ZXY") for joint in order)])
    write_frames(path, "\n".join(lines), rows, clip.seconds / (len(poses) - 1))


def write_frames(
    path: Path, hierarchy: str, rows: Array, frame_time: float, encoding: str = "utf-8"
) -> None:
    """`hierarchy` is the text before MOTION, and `rows` is (frames, channels)."""
    header = f"{hierarchy}MOTION\nFrames: {len(rows)}\nFrame Time: {frame_time:.9f}"
    text = io.StringIO()
    np.savetxt(text, rows, fmt="%.6f", header=header, comments="")
    write_file(path, text.getvalue().encode(encoding))


def euler_angles(turns: Array, order: str) -> Array:
    """(frames, 3) degrees for (frames, 4) wxyz, with no jumps: importers interpolate the angles."""
    angles = np.degrees(rotation.to_euler(order, turns))
    twins = (angles * (1, -1, 1) + 360) % 360 - 180  # the same rotations, the other way round
    before = np.vstack([np.zeros(3), angles[:-1]])
    stay, swap = (np.abs((each - before + 180) % 360 - 180).sum(axis=1) for each in (angles, twins))
    is_twin = np.cumsum(swap < stay) % 2 == 1
    return np.unwrap(np.where(is_twin[:, None], twins, angles), period=360, axis=0)


def _even_poses(character: Character, clip: Clip) -> Array:
    spans = clip.durations[:-1]
    if np.ptp(spans) < 1e-5:
        return clip.poses
    count = max(round(clip.seconds / max(spans.min(), 1 / _MAX_RATE)), 1) + 1
    motions = Motions(character, [replace(clip, loops=False)])
    poses, _ = motions.sample(np.zeros(count, dtype=int), np.linspace(0, clip.seconds, count))
    poses[:, [0, 2]] += clip.poses[0, [0, 2]]
    return poses


def _joint_lines(
    character: Character, names: list[str], index: int, order: list[int]
) -> Iterator[str]:
    """The block of one joint and all below it. Each is appended to `order` as it is written."""
    order.append(index)
    yield f"{'JOINT' if index else 'ROOT'} {names[index]}"
    yield "{"
    yield f"\t{_offset(character.links['offset'][index])}"
    yield f"\tCHANNELS {'3' if index else '6 Xposition Yposition Zposition'} {_ROTATIONS}"
    children = np.flatnonzero(character.links["parent"] == index).tolist()
    for child in children:
        yield from (f"\t{line}" for line in _joint_lines(character, names, child, order))
    if not children:
        yield from ("\tEnd Site", "\t{", f"\t\t{_offset(_tip(character, index))}", "\t}")
    yield "}"


def _tip(character: Character, index: int) -> Array:
    """Where a last bone ends: across its body, or just past a body centred on the joint."""
    link = character.links[index]
    if np.linalg.norm(link["body_offset"]) > 1e-3:
        return 2 * link["body_offset"]
    return np.array([0.0, -link["half_size"][1], 0.0])


def _offset(vector: Array) -> str:
    return "OFFSET {:.6f} {:.6f} {:.6f}".format(*vector)
