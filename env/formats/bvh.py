"""Reading BVH takes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from env.formats.files import MOTION_KINDS, read_text, refuse_other_formats
from env.formats.skeleton import Take
from env.math import rotation
from env.spec import Array, InputError, log

MAX_JOINTS = 1000
MAX_DEPTH = 64
MAX_JOINT_FRAMES = 25_000_000  # joints times frames
MAX_SECONDS = 3600
_MAX_HEADER_CHARACTERS = 2**21
_AGAIN = "export the take again as BVH"
_CHANNELS = [axis + kind for kind in ("position", "rotation", "scale") for axis in "XYZ"]
_RUN_TOGETHER = re.compile(r"(?<=[\d.])-")  # columns of a fixed width leave no room for a space

_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?(?![^\s{}])"
# Each statement's pattern, and those that may follow it.
_GRAMMAR = {
    "HIERARCHY": (r"hierarchy", ("ROOT",)),
    "ROOT": (r"root[ \t]+([^{\n]+)", ("{",)),
    "JOINT": (r"joint[ \t]+([^{\n]+)", ("{",)),
    "End Site": (r"end[ \t]+site[^{\n]*", ("{",)),
    "{": (r"\{", ("OFFSET",)),
    "OFFSET": (rf"offset((?:\s+{_NUMBER}){{3}})", ("CHANNELS", "JOINT", "End Site", "}")),
    "CHANNELS": (r"channels\s+(\d{1,3}(?:\s+[xyz]\w+)*)", ("JOINT", "End Site", "}")),
    "}": (r"\}", ("JOINT", "End Site", "}")),
    "MOTION": (r"motion", ("Frames:",)),
    "Frames:": (r"frames\s*:\s*(\d{1,18})\b", ("Frame Time:",)),
    "Frame Time:": (rf"frame\s+time\s*:\s*({_NUMBER})", ()),
}


def euler_order(channels: list[str]) -> str:
    """Of a joint's rotation, such as "ZXY". Axes without a channel come last."""
    return "".join(dict.fromkeys([*(name[0] for name in channels if "rotation" in name), *"XYZ"]))


@dataclass
class _Node:
    """A joint or an end site."""

    name: str
    parent: int
    offset: Array = field(default_factory=lambda: np.zeros(3))
    channels: list[str] = field(default_factory=list)  # such as "Zrotation"


def read_bvh(path: Path, text: str | None = None) -> Take:
    """`text` stands in for the file's."""
    refuse_other_formats(path)
    if path.suffix.lower() in (".c3d", ".blend", ".dae", ".amc"):
        raise InputError(
            f"{path}: {path.suffix[1:].upper()} files cannot be imported; "
            "open it in Blender and use File > Export > Motion Capture (.bvh)"
        )
    text = text or read_text(path, advice=MOTION_KINDS)
    joints, ends, frame_count, frame_time, start = _read_header(path, text[:_MAX_HEADER_CHARACTERS])
    widths = [len(joint.channels) for joint in joints]
    most = min(MAX_JOINT_FRAMES // len(joints), int(MAX_SECONDS / frame_time) + 2)
    values = _read_frames(path, text, start, frame_count, sum(widths), most)
    del text  # as large as all the arrays together
    translations, rotations = (np.empty((len(values), len(joints), size)) for size in (3, 4))
    scaled = []
    for index, own in enumerate(np.hsplit(values, np.cumsum(widths)[:-1])):
        joint = joints[index]
        positions, turns, scales = (
            {name[0]: own[:, at] for at, name in enumerate(joint.channels) if name[1:] == kind}
            for kind in ("position", "rotation", "scale")
        )
        # Position channels replace a joint's offset, but some exporters leave a bone's at zero.
        translations[:, index] = joint.offset
        if any(track.any() for track in positions.values()):
            for axis, track in positions.items():
                translations[:, index, "XYZ".index(axis)] = track
        order = euler_order(joint.channels)
        degrees = np.column_stack([turns.get(axis, np.zeros(len(own))) for axis in order])
        rotations[:, index] = rotation.from_euler(order, np.radians(degrees))
        scaled += [joint.name] * any(np.abs(track - 1).max() > 0.01 for track in scales.values())
    if scaled:
        log.warning("%s: the scale channels of %.200s are passed over", path, ", ".join(scaled))
    return Take(
        names=[node.name for node in joints + ends],
        parents=[node.parent for node in joints + ends],
        offsets=np.array([node.offset for node in joints + ends]),
        translations=translations,
        rotations=rotations,
        frame_time=frame_time,
        channels=[joint.channels for joint in joints],
    )


def _statements(path: Path, text: str) -> Iterator[tuple[str, str, str, int]]:
    """Each statement up to the frame time: its kind, its value, its place and where it ends."""
    expected: tuple[str, ...] = ("HIERARCHY",)
    open_blocks: list[str] = []
    at, line, kind = 0, 1, ""
    while expected:
        gap = re.compile(r"\s*").match(text, at)
        assert gap
        line, at, previous = line + gap[0].count("\n"), gap.end(), kind
        for kind in expected:
            if found := re.compile(_GRAMMAR[kind][0], re.IGNORECASE).match(text, at):
                break
        else:
            seen = text[at : at + 40].partition("\n")[0]
            cause = "the file is truncated or damaged" if previous else "this is not a BVH file"
            raise InputError(
                f"{path}, line {line}: expected {' or '.join(expected)}, not "
                f"{repr(seen) if seen else 'the end of the file'}; {cause}: {_AGAIN}"
            )
        expected = _GRAMMAR[kind][1]
        if kind == "{":
            open_blocks.append(previous)
        elif kind == "OFFSET" and open_blocks[-1] == "End Site":
            expected = ("}",)
        elif kind == "}":
            open_blocks.pop()
            expected = expected if open_blocks else ("MOTION", "ROOT")
        if len(open_blocks) > MAX_DEPTH:
            raise InputError(
                f"{path}, line {line}: joints are nested more than {MAX_DEPTH} deep; "
                "export only the body's skeleton"
            )
        value = found[1].strip() if found.groups() else ""
        yield kind, value, f"{path}, line {line}", found.end()
        line, at = line + found[0].count("\n"), found.end()


def _read_header(path: Path, text: str) -> tuple[list[_Node], list[_Node], int, float, int]:
    """The joints, the end sites, the frame count and time, and where in `text` the frames start."""
    joints: list[_Node] = []
    ends: list[_Node] = []
    parent = -1  # the innermost joint that is open
    for kind, value, place, end in _statements(path, text):  # noqa: B007
        if kind == "ROOT" and joints:
            raise InputError(f"{place}: a second skeleton, {value}; export one actor per file")
        if kind in ("ROOT", "JOINT"):
            joints.append(node := _Node(value, parent))
            parent = len(joints) - 1
        elif kind == "End Site":
            ends.append(node := _Node(f"{joints[parent].name}_end", parent))
        elif kind == "}":  # closes `node`, and its parent is then the one to close
            parent = node.parent
            node = joints[parent]
        elif kind == "OFFSET":
            if len(joints) + len(ends) > MAX_JOINTS:
                raise InputError(f"{place}: over {MAX_JOINTS} joints; export only the body's")
            node.offset = _numbers(place, value.split())
        elif kind == "CHANNELS":
            node.channels = _channels(place, value)
        elif kind == "Frames:":
            frame_count, most = int(value), MAX_JOINT_FRAMES // len(joints)
            if not 2 <= frame_count <= most:
                raise InputError(
                    f"{place}: Frames is {value}, but a take of {len(joints)} joints must have 2 "
                    f"to {most}; export a range of that length"
                )
    frame_time = float(value)  # the last statement's
    if not any(joint.channels for joint in joints):
        raise InputError(f"{path}: no joint has CHANNELS, so nothing moves; {_AGAIN}")
    if not 1e-4 <= frame_time <= 0.5:
        raise InputError(
            f"{place}: Frame Time is {value}, but must be the seconds between two frames, "
            "from 0.0001 to 0.5; write 0.0333333 for 30 frames a second"
        )
    if frame_time * (frame_count - 1) > MAX_SECONDS:
        raise InputError(f"{place}: the take is over {MAX_SECONDS} s; export a part of it")
    return joints, ends, frame_count, frame_time, end


def _channels(place: str, value: str) -> list[str]:
    count, *channels = value.title().split()
    if not int(count) == len(channels) == len(set(channels) & set(_CHANNELS)):
        raise InputError(
            f"{place}: CHANNELS must be a count and then that many of {', '.join(_CHANNELS)}, "
            f"each once; correct it, or {_AGAIN}"
        )
    return channels


def _numbers(place: str, words: list[str]) -> Array:
    try:
        numbers = np.array(words, dtype=float)
        if np.abs(numbers).max() < 1e12:  # false for NaN
            return numbers
        cause = "a value is NaN, infinite or absurdly large"
    except ValueError as error:
        cause = f"{error!s:.80}"
    raise InputError(f"{place}: {cause}; correct it, or {_AGAIN}")


def _read_frames(path: Path, text: str, at: int, frame_count: int, width: int, most: int) -> Array:
    """(frames, channels) from the rows of `text` that follow `at`, of which `most` may."""
    rows: list[Array] = []
    line = text.count("\n", 0, at) + 1
    for row in re.compile(r"[^\s\0\x1a][^\n]*").finditer(text, at):  # old tools pad the end
        line, at = line + text.count("\n", at, row.start()), row.end()
        words = row[0].split(maxsplit=width)
        if len(words) < width:
            words = _RUN_TOGETHER.sub(" -", row[0]).split(maxsplit=width)
        if len(words) != width:
            found = len(words) if len(words) < width else "more"
            raise InputError(
                f"{path}, line {line}: the skeleton has {width} channels, but this "
                f"frame has {found}; the file is truncated or damaged: {_AGAIN}"
            )
        if len(rows) == most:
            raise InputError(
                f"{path}, line {line}: more frames follow than the {frame_count} that Frames "
                f"gives, and than the limit of {most}; export a part of the take"
            )
        rows.append(_numbers(f"{path}, line {line}", words))
    if len(rows) < frame_count:
        raise InputError(
            f"{path}: Frames is {frame_count}, but the file ends after {len(rows)}; it is "
            f"truncated: {_AGAIN}, or correct that number"
        )
    if len(rows) > frame_count:
        log.warning("%s: Frames is %d, but %d follow; all are read", path, frame_count, len(rows))
    return np.array(rows)
