"""The readings of other trainers' NPZ files and pickles, which are arrays by key."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from env.character.model import Character
from env.formats.arrays import Fields, read_arrays
from env.formats.pickles import unwrapped
from env.robots.readings import MAX_NAME, MAX_WIDTH, Reading, plain, with_turns, with_unnamed_root
from env.spec import Array, InputError

# What each array is called, by the tools that write it.
_ANGLES = "dof_pos", "joint_pos", "dof_positions", "dof", "qpos", "frames"
_POSITIONS, _TURNS = ("root_pos", "root_trans_offset"), ("root_rot", "root_quat")
_BODIES, _BODY_TURNS = ("body_pos_w", "body_positions"), ("body_quat_w", "body_rotations")
_NAMES, _BODY_NAMES = ("dof_names", "joint_names"), ("body_names",)
_TIMES, _LOOPS = ("time", "times", "timestamps"), ("loop_mode",)
_KEYS = (
    _ANGLES + _POSITIONS + _TURNS + _BODIES + _BODY_TURNS + _NAMES + _BODY_NAMES + _TIMES + _LOOPS
)


def array_readings(path: Path, character: Character) -> list[Reading]:
    fields, hinges = _Fields(path), character.hinge_names
    rate, rows = fields.rate(), fields.numbers(_ANGLES, 2)
    names = fields.names(_NAMES) or fields.other_names(len(hinges), rows.shape[1] + 1)
    times = fields.clock(_TIMES) if rate is None else None
    bodies = fields.numbers(_BODIES, 3, 3) if fields.key(_BODIES) else None
    loops = bool(fields.number(_LOOPS))
    motion = Reading.of_rows(rows, names, bodies=bodies, rate=rate, times=times, loops=loops)

    # A list of a MuJoCo model's joints begins with the free one, which has no column.
    if len(names) > len(hinges) and plain(names[0]) not in map(plain, hinges):
        motion = motion if len(names) == rows.shape[1] else replace(motion, names=names[1:])
    if fields.key(_ANGLES) == "frames" and rows.shape[1] > 6:  # MimicKit's
        motion = replace(motion, positions=rows[:, :3], turns=rows[:, 3:6], angles=rows[:, 6:])
        motion = replace(motion, has_rotation_vectors=True)
        return list(with_turns(motion, stated="a rotation vector"))
    if fields.key(_POSITIONS):  # GMR's and ASAP's
        positions, turns = fields.numbers(_POSITIONS, 2, 3), fields.numbers(_TURNS, 2, 4)
        return list(with_turns(replace(motion, positions=positions, turns=turns), usual="xyzw"))
    if bodies is None and rows.shape[1] == len(motion.names or hinges):
        raise InputError(f"{path}: the root's motion is missing: it has no root_pos or body_pos_w")
    if bodies is None or rows.shape[1] == 7 + len(motion.names or hinges):  # as MuJoCo's qpos
        return with_unnamed_root(str(path), motion, hinges, usual="wxyz")
    turns, listed = fields.numbers(_BODY_TURNS, 3, 4), fields.names(_BODY_NAMES)
    root = int(not bodies[:, 0].any())  # MuJoCo's body 0 is the world
    root = listed.index(character.names[0]) if character.names[0] in listed else root
    if root >= min(bodies.shape[1], turns.shape[1]):
        raise InputError(f"{path}: the arrays of its bodies lack the root, {character.names[0]}")
    motion = replace(motion, positions=bodies[:, root], turns=turns[:, root])
    return list(with_turns(motion, usual="wxyz"))


class _Fields(Fields):
    """Those of a robot's one clip."""

    def __init__(self, path: Path) -> None:
        if len(clips := read_arrays(path, _KEYS)) > 1:
            raise InputError(f"{path} holds {len(clips)} clips; save each in a file of its own")
        super().__init__(path, *clips.values())
        if not self.key(_ANGLES):
            raise InputError(
                f"{path}: it has none of the keys {', '.join(_ANGLES)} for the joints' angles, "
                f"but {', '.join(self.given)!r:.200}"
            )

    def names(self, keys: Collection[str]) -> tuple[str, ...]:
        found = unwrapped(self.given.get(key := self.key(keys), []))
        names = found.tolist() if isinstance(found, np.ndarray) else found
        if not isinstance(names, list) or not all(isinstance(n, str | bytes) for n in names):
            raise InputError(f"{self.path}: {key} is not a list of names; save it as one")
        names = [name[:MAX_NAME] for name in names[:MAX_WIDTH]]
        return tuple(n.decode(errors="replace") if isinstance(n, bytes) else n for n in names)

    def other_names(self, least: int, most: int) -> tuple[str, ...]:
        """A list of so many different names is the joints', whatever its key, if not of bodies."""
        for key in self.given:
            with suppress(InputError):
                names = () if "bod" in key or "link" in key else self.names([key])
                if least <= len(set(names)) == len(names) <= most:
                    return names
        return ()

    def clock(self, keys: Collection[str]) -> Array | None:
        """(frames,) if the file has a time for each."""
        times = self.array(key).ravel() if (key := self.key(keys)) else None
        return times if times is not None and len(times) == self._frames else None
