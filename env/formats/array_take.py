"""Reading a take from arrays: SMPL's poses, Kimodo's joints, or joints' positions alone."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from env.formats import figure
from env.formats.arrays import BARE, Fields, read_arrays
from env.formats.bvh import MAX_SECONDS
from env.formats.figure import Pose
from env.formats.files import naming
from env.formats.node_take import choose
from env.formats.skeleton import Take
from env.math import rotation
from env.spec import Array, InputError, log

# The figure's joints among Kimodo's, by how many those are: SMPL-X's, SOMA's twice, and the G1's.
_KIMODO = {
    22: list(range(22)),
    30: [0, 22, 26, 1, 23, 27, 2, 24, 28, 3, 25, 29, 4, 10, 16, 6, 11, 17, 12, 18, 13, 19],
    77: [0, 67, 72, 1, 68, 73, 2, 69, 74, 3, 70, 75, 4, 11, 39, 6, 12, 40, 13, 41, 14, 42],
    34: [0, 2, 9, 15, 4, 11, 16, 6, 13, 17, 7, 14, 17, 17, 17, 17, 19, 27, 21, 29, 24, 32],
}
_G1_TWISTS = [2, 9, 19, 27]  # its thighs and upper arms turn with the link after these
_POINTS = (22, 24, 45, 52, 55, 127)  # of SMPL, SMPL-H and SMPL-X, whose first 22 are the figure's


def _smpl(trans: Array, *parts: Array) -> Pose:
    poses = np.hstack([part.reshape(len(part), -1) for part in parts])
    if trans.shape[1:] != (3,) or poses.shape[1] not in (66, 72, 156, 165):
        raise InputError("it needs a translation, and 22, 24, 52 or 55 rotation vectors a frame")
    if np.abs(poses[:, 3:66]).max() > 4 * np.pi:
        raise InputError("its joints turn by many turns; save rotation vectors in radians")
    return figure.from_rotations(np.hstack([trans, poses[:, :66]]))


def _kimodo(places: Array, turns: Array) -> Pose:
    joints = _KIMODO.get(count := places.shape[1])
    if not joints or places.shape[2:] != (3,) or turns.shape != (*places.shape, 3):
        raise InputError("it needs a position and a matrix for 22, 30, 34 or 77 joints a frame")
    turns = turns[:, joints + np.isin(joints, _G1_TWISTS) * (count == 34)]
    if np.abs(np.linalg.det(turns) - 1).max() > 0.1:
        raise InputError("its matrices are not rotations")
    return figure.from_world(places[:, joints], rotation.from_matrix(turns))


def _positions(places: Array) -> Pose:
    return figure.from_positions(places[:, :22])


def _features(rows: Array) -> Pose:
    """HumanML3D's: half of the turn and the step to the next frame, then heights and offsets."""
    before = np.vstack([np.zeros(3), rows[:-1, :3]])
    heading = rotation.about_y(-2 * np.cumsum(before[:, 0]))
    steps = rotation.rotate(heading, np.insert(before[:, 1:], 1, 0, axis=1))
    places = np.insert(rows[:, 3:67], [0, 1], 0, axis=1).reshape(-1, 22, 3)
    return _positions(rotation.rotate(heading[:, None], places) + steps.cumsum(axis=0)[:, None])


class _Layout(NamedTuple):
    name: str
    keys: tuple[str, ...]  # of the arrays that `pose` takes
    pose: Callable[..., Pose]
    rate: float | None = None
    up_axis: str = ""
    mark: str = ""  # a further key that tells it from those that follow
    shapes: tuple[tuple[int, ...], ...] = ()  # or those that a frame of its first array may have


_GVHMR, _PARAMETERS = "smpl_params_global", ("transl", "global_orient", "body_pose")
_ALL_POINTS = tuple((count, 3) for count in _POINTS)
_LAYOUTS = (
    _Layout("Kimodo", ("posed_joints", "global_rot_mats"), _kimodo, 30, "y"),
    _Layout("GVHMR", _PARAMETERS, _smpl, 30, "y", _GVHMR),
    _Layout("WHAM", ("trans_world", "pose_world"), _smpl, None, "y"),
    _Layout("HY-Motion", ("trans", "poses"), _smpl, 30, "", "rh"),
    _Layout("AMASS", ("trans", "poses"), _smpl, None, "z", "dmpls"),
    _Layout("SMPL", ("trans", "root_orient", "pose_body"), _smpl),
    _Layout("SMPL", ("trans", "poses"), _smpl),
    _Layout("SMPL", _PARAMETERS, _smpl),
    _Layout("SMPL", ("bodytranslation", "bodypose"), _smpl),
    _Layout("PHUMA", (BARE,), lambda a: _smpl(a[:, :3], a[:, 3:]), 30, "y", shapes=((69,),)),
    _Layout("Motion-X", (BARE,), lambda a: _smpl(a[:, 309:312], a[:, :66]), 30, shapes=((322,),)),
    _Layout("HumanML3D", (BARE,), _features, 20, "y", shapes=((263,),)),
    _Layout("HumanML3D", (BARE,), _positions, 20, "y", shapes=((22, 3),)),
    _Layout("SMPL's joints", (BARE,), _positions, shapes=_ALL_POINTS),
    _Layout("SMPL's joints", ("joints",), _positions, shapes=_ALL_POINTS),
)
_KEYS = {key for layout in _LAYOUTS for key in layout.keys}


def holds_take(path: Path) -> bool:
    with suppress(InputError):
        return any(map(_layout, _clips(path).values()))
    return False


def read_array_take(path: Path, name: str | None = None, rate: float | None = None) -> Take:
    """`name` chooses one of several people or samples. `rate` serves where the file has none."""
    clips = _clips(path)
    label = "" if "" in clips else list(clips)[choose(path, list(clips), name)]
    if not (layout := _layout(fields := clips[label])):
        found = fields.array(BARE).shape if fields.key([BARE]) else ", ".join(fields.given)
        raise InputError(
            f"{path}: holds {found!r:.200}, which is no known layout of a person's motion. Save an "
            "NPZ file with the keys poses and trans, or joints (frames, 22, 3) in SMPL's order. If "
            "it is a robot's motion, name the robot with --character_files"
        )
    arrays = [fields.numbers([key], max(fields.array(key).ndim, 2)) for key in layout.keys]
    if not (rate := fields.rate() or rate):
        if not (rate := layout.rate):
            raise InputError(f"{path}: has no frame rate; give it with --motion_fps")
        log.info("%s is read at %s's %g frames a second; see --motion_fps", path, layout.name, rate)
    if len(arrays[0]) - 1 > MAX_SECONDS * rate:
        raise InputError(f"{path}: the take is over {MAX_SECONDS} s; save a part of it")
    with naming(f"{path}, in the layout of {layout.name}"):
        translations, rotations = layout.pose(*arrays)
    offsets = np.vstack([np.zeros(3), translations[:, 1:].mean(axis=0)])
    skeleton = figure.NAMES, figure.PARENTS, offsets
    return Take(*skeleton, translations, rotations, 1 / rate, [], label, {}, layout.up_axis)


def _clips(path: Path) -> dict[str, Fields]:
    """By name, if the file gives any."""
    clips = read_arrays(path, _KEYS)
    whole = Fields(path, given := clips.get("", clips))
    if isinstance(world := given.get(_GVHMR), dict):
        clips = {"": given | world}  # over the camera's frame, which has the same keys
    elif whole.key(["motion"]) and whole.key(["lengths"]):  # MDM's (samples, joints, 3, frames)
        motion, lengths = whole.array("motion"), whole.array("lengths")
        if motion.ndim == 4 and lengths.shape == motion.shape[:1] and np.isfinite(lengths).all():
            samples = np.moveaxis(motion, 3, 1)
            clips = {str(at): {BARE: samples[at, : int(n)]} for at, n in enumerate(lengths)}
    return {name: Fields(path, each) for name, each in clips.items()}


def _layout(fields: Fields) -> _Layout | None:
    for layout in _LAYOUTS:
        is_marked = not layout.mark or layout.mark in fields.given
        if not is_marked or not all(fields.key([key]) for key in layout.keys):
            continue
        if not layout.shapes or fields.array(layout.keys[0]).shape[1:] in layout.shapes:
            return layout
    return None
