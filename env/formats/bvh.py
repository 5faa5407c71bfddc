"""Reading BVH takes.

`upc-pymotion` does the parsing, but trusts its input: it fills a short file with zeros, cuts names
at a space and wants one statement per line. So it is given a checked, tidied copy.
"""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from env.formats.files import read_text, refuse_other_formats
from env.spec import Array, InputError

MAX_JOINTS = 1000
MAX_DEPTH = 64
MAX_JOINT_FRAMES = 25_000_000  # joints times frames
MAX_SECONDS = 3600
_MAX_HEADER_CHARACTERS = 2**21
_AGAIN = "export the take again as BVH"

_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?(?![^\s{}])"
# Each statement's pattern, and those that may follow it.
_GRAMMAR = {
    "HIERARCHY": (r"hierarchy", ("ROOT",)),
    "ROOT": (r"root[ \t]+([^{\n]+)", ("{",)),
    "JOINT": (r"joint[ \t]+([^{\n]+)", ("{",)),
    "End Site": (r"end[ \t]+site[^{\n]*", ("{",)),
    "{": (r"\{", ("OFFSET",)),
    "OFFSET": (rf"offset((?:\s+{_NUMBER}){{3}})", ("CHANNELS",)),
    "CHANNELS": (r"channels\s+(\d{1,3}(?:\s+[xyz]\w+)*)", ("JOINT", "End Site", "}")),
    "}": (r"\}", ("JOINT", "End Site", "}")),
    "MOTION": (r"motion", ("Frames:",)),
    "Frames:": (r"frames\s*:\s*(\d{1,18})\b", ("Frame Time:",)),
    "Frame Time:": (rf"frame\s+time\s*:\s*({_NUMBER})", ()),
}


@dataclass(frozen=True, eq=False)
class Take:
    """A skeleton and its motion, in the file's own units and axes. Parents come first.

    End sites follow the joints, as leaves named `<parent>_end` that have no channels.
    """

    names: list[str]
    parents: list[int]  # -1 for the root
    offsets: Array  # (nodes, 3)
    translations: Array  # (frames, joints, 3) in the parent's frame
    angles: Array  # (frames, joints, 3) degrees, in channel order
    orders: list[str]  # per joint, such as "ZXY"
    frame_time: float

    @property
    def frame_count(self) -> int:
        return len(self.angles)

    @property
    def joint_count(self) -> int:
        return len(self.orders)

    def lineage(self, node: int) -> list[int]:
        """The path from the root down to `node`, both included."""
        path = [node]
        while self.parents[path[-1]] >= 0:
            path.append(self.parents[path[-1]])
        return path[::-1]

    def place(
        self, nodes: Iterable[int], frames: Array | slice = slice(None)
    ) -> tuple[dict[int, Array], dict[int, Rotation]]:
        """World positions (frames, 3) and rotations of `nodes` and their ancestors."""
        positions: dict[int, Array] = {}
        rotations: dict[int, Rotation] = {}
        for node in sorted({above for wanted in nodes for above in self.lineage(wanted)}):
            parent = self.parents[node]
            if node >= self.joint_count:
                shift, turn = self.offsets[node], Rotation.identity()
            else:
                shift = self.translations[frames, node]
                turn = Rotation.from_euler(self.orders[node], self.angles[frames, node], True)
            if parent >= 0:
                shift = positions[parent] + rotations[parent].apply(shift)
                turn = rotations[parent] * turn
            positions[node], rotations[node] = shift, turn
        return positions, rotations


@dataclass(frozen=True)
class _Header:
    lines: list[str]  # tidied, with numbers for names
    names: list[str]
    channel_count: int
    frame_count: int
    end: int  # where the frames start in the text


def read_bvh(path: Path) -> Take:
    refuse_other_formats(path)
    if path.suffix.lower() in (".fbx", ".glb", ".gltf", ".c3d", ".blend"):
        raise InputError(
            f"{path}: {path.suffix[1:].upper()} files cannot be imported, only BVH; open it in "
            "Blender and use File > Export > Motion Capture (.bvh)"
        )
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "take.bvh")
        names = _write_tidy_copy(path, copy)
        from pymotion.io.bvh import BVH  # takes seconds, as it loads every backend it can find

        parser = BVH()
        parser.load(str(copy))
    return _take(names, parser.data)


def _write_tidy_copy(path: Path, copy: Path) -> list[str]:
    """Returns the joints' names."""
    text = read_text(path)
    header = _read_header(path, text[:_MAX_HEADER_CHARACTERS])
    with copy.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in header.lines)
        file.writelines(f"{row}\n" for row in _rows(path, text, header))
    return header.names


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


def _read_header(path: Path, text: str) -> _Header:
    lines: list[str] = []
    names: list[str] = []
    channel_count = frame_count = nodes = end = 0
    for kind, value, place, end in _statements(path, text):  # noqa: B007
        if kind == "ROOT" and names:
            raise InputError(f"{place}: a second skeleton, {value}; export one actor per file")
        if kind in ("ROOT", "JOINT"):
            names.append(value)
            value = str(len(names))
        elif kind == "OFFSET":
            nodes += 1
            if nodes > MAX_JOINTS:
                raise InputError(f"{place}: over {MAX_JOINTS} joints; export only the body's")
            _check_numbers(place, value.split())
        elif kind == "CHANNELS":
            value = _tidy_channels(place, value)
            channel_count += int(value[0])
        elif kind == "Frames:":
            frame_count = int(value)
            if not 2 <= frame_count <= MAX_JOINT_FRAMES // len(names):
                raise InputError(
                    f"{place}: Frames is {value}, but a take of {len(names)} joints must have 2 to "
                    f"{MAX_JOINT_FRAMES // len(names)}; export a range of that length"
                )
        elif kind == "Frame Time:":
            if not 1e-4 <= float(value) <= 0.5:
                raise InputError(
                    f"{place}: Frame Time is {value}, but must be the seconds between two frames, "
                    "from 0.0001 to 0.5; write 0.0333333 for 30 frames a second"
                )
            if float(value) * (frame_count - 1) > MAX_SECONDS:
                raise InputError(f"{place}: the take is over {MAX_SECONDS} s; export a part of it")
        lines.append(" ".join([kind, *value.split()]))
    return _Header(lines, names, channel_count, frame_count, end)


def _tidy_channels(place: str, value: str) -> str:
    count, *channels = value.title().split()
    groups = [sorted(channels[:-3]), sorted(channels[-3:])]
    positions, rotations = ([axis + kind for axis in "XYZ"] for kind in ("position", "rotation"))
    if int(count) != len(channels) or groups not in ([[], rotations], [positions, rotations]):
        raise InputError(
            f"{place}: CHANNELS must be 3 rotations, or 3 positions and then 3 rotations; "
            f"open the file in Blender and {_AGAIN}"
        )
    return " ".join([str(len(channels)), *channels])


def _check_numbers(place: str, words: list[str]) -> None:
    try:
        if np.abs(np.array(words, dtype=float)).max() < 1e12:  # false for NaN
            return
        cause = "a value is NaN, infinite or absurdly large"
    except ValueError as error:
        cause = f"{error!s:.80}"
    raise InputError(f"{place}: {cause}; correct it, or {_AGAIN}")


def _rows(path: Path, text: str, header: _Header) -> Iterator[str]:
    line, at, count = text.count("\n", 0, header.end) + 1, header.end, 0
    for row in re.compile(r"\S[^\n]*").finditer(text, at):
        line, at, count = line + text.count("\n", at, row.start()), row.end(), count + 1
        words = row[0].split(maxsplit=header.channel_count)
        if len(words) != header.channel_count:
            found = len(words) if len(words) < header.channel_count else "more"
            raise InputError(
                f"{path}, line {line}: the skeleton has {header.channel_count} channels, but this "
                f"frame has {found}; the file is truncated or damaged: {_AGAIN}"
            )
        if count > header.frame_count:
            raise InputError(
                f"{path}, line {line}: more frames follow than the {header.frame_count} that "
                f"Frames gives; correct that number, or {_AGAIN}"
            )
        _check_numbers(f"{path}, line {line}", words)
        yield row[0]
    if count < header.frame_count:
        raise InputError(
            f"{path}: Frames is {header.frame_count}, but the file ends after {count}; it is "
            f"truncated: {_AGAIN}, or correct that number"
        )


def _take(names: list[str], data: dict[str, Any]) -> Take:
    translations, offsets = data["positions"], data["offsets"]
    # Position channels replace a joint's offset, but some exporters leave a bone's at zero.
    unused = ~translations.any(axis=(0, 2))
    translations[:, unused] = offsets[unused]
    ends = data["end_sites_parents"].tolist()
    return Take(
        names=[*names, *(f"{names[parent]}_end" for parent in ends)],
        parents=[-1, *data["parents"][1:].tolist(), *ends],
        offsets=np.vstack([offsets, data["end_sites"].reshape(-1, 3)]),
        translations=translations,
        angles=data["rotations"],
        orders=["".join(order).upper() for order in data["rot_order"]],
        frame_time=data["frame_time"],
    )
