"""The ways in which a motion file can be meant. Every format's reader lists them in these terms."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from env.math import rotation
from env.spec import Array, InputError

MAX_WIDTH, MAX_NAME = 2000, 200  # columns, characters
_ROUGHLY, _EXACTLY = 0.1, 0.002  # how far a quaternion's length may be from 1


@dataclass(frozen=True)
class Reading:
    """A motion with Z up, as one set of conventions would have it."""

    positions: Array  # (frames, 3) the root's
    turns: Array  # (frames, 4) the root's, as w, x, y, z; the file's own until `with_turns`
    angles: Array  # (frames, columns)
    names: tuple[str, ...] = ()  # of those columns
    bodies: Array | None = None  # (frames, bodies, 3) positions
    rate: float | None = None
    times: Array | None = None  # (frames,) a clock column, in seconds or a thousandth part of them
    loops: bool = False
    has_rotation_vectors: bool = False  # for each body of three hinges
    metres: float = 1.0  # in a unit of length
    radians: float = 1.0  # in a unit of the joints' angles
    columns: Array | None = None  # (hinges,) each one's in `angles`
    choices: tuple[str, ...] = ()  # in words, all that it assumes
    departures: int = 0  # how many of those go against the format's custom

    @classmethod
    def of_rows(cls, rows: Array, names: tuple[str, ...], **fields: Any) -> "Reading":
        """With all the columns as `angles`, until the root's are found."""
        return cls(rows[:, :0], rows[:, :0], rows, names, **fields)

    def assuming(self, choice: str, is_usual: bool = True, **fields: Any) -> "Reading":
        choices, departures = (*self.choices, choice), self.departures + (not is_usual)
        return replace(self, choices=choices, departures=departures, **fields)


def with_turns(reading: Reading, stated: str = "", usual: str = "") -> Iterator[Reading]:
    """One for each meaning of the root's three or four numbers, unless the file has `stated` it."""
    given = reading.turns
    if given.shape[1] == 4:
        meanings = {"xyzw": rotation.from_xyzw(given), "wxyz": given}
        for order in [stated] if stated else meanings:
            turned = replace(reading, turns=meanings[order])
            choice = f"quaternions as {order}"
            yield turned if stated else turned.assuming(choice, usual in ("", order))
        return
    units = {"radians": 1.0}
    if exceeds_a_turn(given) or exceeds_a_turn(reading.angles):
        units["degrees"] = np.pi / 180
    for unit, size in units.items():
        rotations = {
            "a rotation vector": rotation.from_rotvec(size * given),
            "roll, pitch and yaw": rotation.from_euler("xyz", size * given),
            "yaw, pitch and roll": rotation.from_euler("ZYX", size * given),
            "intrinsic XYZ angles": rotation.from_euler("XYZ", size * given),
        }
        for kind in [stated] if stated else rotations:
            turned = replace(reading, turns=rotations[kind])
            is_open = not stated or len(units) > 1
            yield turned.assuming(f"rotation as {kind} in {unit}") if is_open else turned


def with_unnamed_root(
    place: str, rest: Reading, hinges: tuple[str, ...], usual: str = ""
) -> list[Reading]:
    """For rows that begin with the root, in some layout, and go on with the joints' angles.

    The rows are the `angles` of `rest`, and its names are those of their last columns.
    """
    rows, width = rest.angles, rest.angles.shape[1]

    def split(position: int, turn: int, size: int) -> Reading:
        start = max(position + 3, turn + size)
        return replace(
            rest,
            positions=rows[:, position : position + 3],
            turns=rows[:, turn : turn + size],
            angles=rows[:, start:],
            names=rest.names[start - width :],
        )

    def is_unit(start: int, within: float = _ROUGHLY) -> bool:
        return bool(np.median(_off_unit(rows[:, start : start + 4])) < within)

    if width < 7:
        raise InputError(
            f"{place}: a row has {width} numbers, but must have the root's position (3) and "
            "quaternion (4), and then the joints' angles"
        )
    own = set(map(plain, hinges))
    named = [n for n, name in enumerate(rest.names) if plain(name) in own]
    root = width - (len(rest.names) - named[0] if named else len(hinges))  # its count of columns
    found: list[Reading] = []
    if root == 7 and is_unit(0):
        first = split(4, 0, 4).assuming("quaternion before its position", is_usual=False)
        found += with_turns(first, usual=usual)
    if root == 8 and is_unit(4) and not is_unit(3, _EXACTLY) and (np.diff(rows[:, 0]) > 0).all():
        times = rows[:, 0] if (rows[:, 0] % 1).any() else None  # whole numbers count frames
        timed = split(1, 4, 4).assuming("first column as a clock", times=times)
        found += with_turns(timed, usual=usual)
    elif root == 6 and not is_unit(3, _EXACTLY) and not is_unit(4, _EXACTLY):
        found += with_turns(split(0, 3, 3))
    elif is_unit(3) or not found:  # if this is wrong too, its fault is the one to name
        found += with_turns(split(0, 3, 4), usual=usual)
    return found


def check_turns(place: str, reading: Reading) -> None:
    if (errors := _off_unit(reading.turns)).max() > _ROUGHLY:
        raise InputError(
            f"{place}: the root's rotation in frame {errors.argmax()} is no unit quaternion; a "
            "frame is a position (3), a quaternion (4), and then the joints' angles"
        )


def _off_unit(quaternions: Array) -> Array:
    return np.abs(np.linalg.norm(quaternions, axis=1) - 1)


def exceeds_a_turn(angles: Array) -> bool:
    """Some column often does, if they are radians. So they may be degrees."""
    return bool((np.abs(angles) > 2 * np.pi).mean(axis=0).max(initial=0) > 0.1)


def plain(name: str) -> str:
    """A joint's name without what tools and typists vary."""
    return re.sub(r"\W+", "_", name.lower()).strip("_").removesuffix("_dof").removesuffix("_joint")


def numbered_order(names: tuple[str, ...]) -> Array | None:
    """Of names that differ only in a number, such as joint_0, joint_1, joint_10; else None."""
    parts = [re.split(r"(\d{1,9})(?:\.0+)?(?=\D*$)", name) for name in names]
    if len({tuple(each[::2]) for each in parts}) > 1:
        return None
    return np.argsort([int(each[1]) if each[1:] else 0 for each in parts], kind="stable")
