"""Writing BVH: a clip on the character's own joints, any take, or new frames for a file's."""

import io
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from env.character.model import Character
from env.formats.files import write_file
from env.formats.joint_tracks import local_rotations, plain_names
from env.formats.skeleton import Take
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
    links, count = character.links, len(character.joints)
    ends = sorted(set(range(count)) - set(links["parent"]))
    offsets = np.vstack([links["offset"], *(_tip(character, end) for end in ends)])
    places = np.tile(links["offset"], (len(poses), 1, 1))
    places[:, 0] = poses[:, :3]
    tree = character.names, [*links["parent"], *ends], offsets
    take = Take(*tree, places, local_rotations(character, poses), clip.seconds / (len(poses) - 1))
    write_file(path, as_bvh(take).encode())


def as_bvh(take: Take) -> str:
    """In its own units and axes. Only the root, and a joint that moves, has position channels."""
    names, columns = plain_names(take.names[: take.joint_count]), []
    children = [np.flatnonzero(np.equal(take.parents, at)).tolist() for at in range(len(names))]

    def block(at: int) -> Iterator[str]:
        places = take.translations[:, at]
        is_moved = not at or not np.allclose(places, take.offsets[at], atol=1e-6)
        columns.extend([places] * is_moved + [euler_angles(take.rotations[:, at], "ZXY")])
        yield from (
            f"{'JOINT' if at else 'ROOT'} {names[at]}",
            "{",
            f"\t{_offset(take.offsets[at])}",
        )
        yield f"\tCHANNELS {'6 Xposition Yposition Zposition' if is_moved else '3'} {_ROTATIONS}"
        for child in (joints := [each for each in children[at] if each < len(names)]):
            yield from (f"\t{line}" for line in block(child))
        if not joints:
            tip = take.offsets[children[at][0]] if children[at] else np.zeros(3)
            yield from ("\tEnd Site", "\t{", f"\t\t{_offset(tip)}", "\t}")
        yield "}"

    hierarchy = "\n".join(["HIERARCHY", *block(0), ""])
    return with_frames(hierarchy, np.hstack(columns), take.frame_time)


def with_frames(hierarchy: str, rows: Array, frame_time: float) -> str:
    """`hierarchy` is the text before MOTION, and `rows` is (frames, channels)."""
    header = f"{hierarchy}MOTION\nFrames: {len(rows)}\nFrame Time: {frame_time:.9f}"
    text = io.StringIO()
    np.savetxt(text, rows, fmt="%.6f", header=header, comments="")
    return text.getvalue()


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


def _tip(character: Character, index: int) -> Array:
    """Where a last bone ends: across its body, or just past a body centred on the joint."""
    link = character.links[index]
    if np.linalg.norm(link["body_offset"]) > 1e-3:
        return 2 * link["body_offset"]
    return np.array([0.0, -link["half_size"][1], 0.0])


def _offset(vector: Array) -> str:
    return "OFFSET {:.6f} {:.6f} {:.6f}".format(*vector)
