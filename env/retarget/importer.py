"""From a BVH file to a clip: the steps in order, and the record of what each did."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from env import rotation
from env.character import Character
from env.formats.bvh import Take, read_bvh
from env.formats.motion_file import MAX_FRAMES, SOURCE_VERSION
from env.motion import Clip, Source
from env.retarget import cleaning, flight, ground, loops
from env.retarget.geometry import HORIZONTAL, RATE, UP, length, rotations
from env.retarget.landmarks import AXES, Landmarks, find_landmarks
from env.retarget.overlap import separate_limbs
from env.retarget.own_skeleton import own_poses
from env.retarget.posing import fit_poses
from env.retarget.quality import Quality, measure
from env.retarget.rig import Rig
from env.retarget.skeleton import LIMB_ROLES, ROLES, match_skeleton
from env.spec import Array, InputError

_SHORTEST_SECONDS = 0.1
_Repairs = dict[str, str]  # each message by its kind, in the order of the steps


@dataclass(frozen=True)
class Options:
    loop: Literal["auto", "wrap", "none"] = "auto"
    start: float = 0.0  # seconds into the take
    end: float | None = None
    joint_map: Mapping[str, str] = field(default_factory=dict)  # role: the take's joint
    up_axis: str = "auto"
    speed: float | None = None  # None: 1, unless the take's jumps show that it is sped up


@dataclass(frozen=True)
class Repair:
    kind: str
    message: str


@dataclass(frozen=True, eq=False)
class Imported:
    clip: Clip
    source: Array  # (frames, limb roles, 3) the take's joints, in the clip's size, axes and frames
    times: Array  # (frames,) seconds into the take
    joint_map: dict[str, str]
    scale: float  # metres to one unit of the take
    up_axis: str
    repairs: list[Repair]
    quality: Quality


@dataclass(frozen=True, eq=False)
class _Capture:
    """What the humanoid is to follow, still at the take's frame rate."""

    marks: Landmarks
    rate: float
    first_time: float  # seconds into the take of the landmarks' first frame
    start: float
    end: float
    joint_map: dict[str, str]
    scale: float
    up_axis: str


def import_take(path: Path, humanoid: Character, options: Options) -> Imported:
    take, rig = read_bvh(path), Rig(humanoid)
    try:
        if copied := _copy(path, take, rig, options):
            return copied
        repairs: _Repairs = {}
        capture = _capture(take, rig, options, repairs)
        del take  # most of a long take's memory
        return _fit(path, capture, rig, options, repairs)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _range(take: Take, options: Options, first_frame: int = 0) -> tuple[float, float]:
    seconds = (take.frame_count - 1) * take.frame_time
    start = max(options.start, first_frame * take.frame_time)
    end = seconds if options.end is None else min(options.end, seconds)
    if end - start < _SHORTEST_SECONDS:
        raise InputError(
            f"less than {_SHORTEST_SECONDS} s of motion lies between {start:.3g} s and {end:.3g} s "
            f"of this {seconds:.3g} s take; check --start and --end, or export a longer take"
        )
    return start, end


def _copy(path: Path, take: Take, rig: Rig, options: Options) -> Imported | None:
    """A take on the humanoid's own skeleton, frame for frame."""
    is_plain = (
        not options.joint_map and options.up_axis in ("auto", "y") and options.speed in (None, 1)
    )
    poses = own_poses(rig, take) if is_plain else None
    if poses is None:
        return None
    first, last = (round(time / take.frame_time) for time in _range(take, options))
    poses = poses[first : max(last, first + 1) + 1]
    closes = loops.ends_meet(rig, poses)
    if len(poses) < 2 or (options.loop == "wrap" and not closes):
        return None
    clip = Clip(
        path.stem, np.full(len(poses), take.frame_time), poses, closes and options.loop != "none"
    )
    source = rig.forward(poses).joint_positions[:, [rig.index[role] for role in LIMB_ROLES]]
    repairs = [Repair("copied", "none: the take is on the humanoid's own skeleton, and was copied")]
    times, joint_map = first * take.frame_time + clip.times, {role: role for role in ROLES}
    clip = _with_source(clip, path, times, joint_map, 1.0, Rotation.identity(), np.zeros((2, 3)))
    return Imported(clip, source, times, joint_map, 1.0, "y", repairs, measure(rig, clip, source))


def _fit(path: Path, capture: _Capture, rig: Rig, options: Options, repairs: _Repairs) -> Imported:
    poses, source, times, floor, drafted = _draft(rig, capture, options.speed or 1.0)
    if options.speed is None and (speed := flight.natural_speed(rig, poses)) != 1:
        repairs["speed"] = (
            f"the take's jumps fall {speed**-2:.1f} times as fast as gravity allows, so it is "
            f"played at {speed} of its speed; --speed 1 keeps its timing"
        )
        poses, source, times, floor, drafted = _draft(rig, capture, speed)
    repairs |= drafted

    shift = flight.ballistic_shift(rig, poses)
    if shift.any():
        poses[:, :3] += shift
        repairs["flight"] = (
            f"moved the body by up to {100 * length(shift).max():.1f} cm to fly on a parabola"
        )
    cycle = None if options.loop == "none" else loops.find_cycle(rig, poses, options.loop == "wrap")
    if cycle:
        poses, source, times = poses[cycle], source[cycle], times[cycle]
        repairs["loop"] = (
            f"kept the cycle from {times[0]:.2f} s to {times[-1]:.2f} s and blended its ends; "
            "--loop none keeps the whole take"
        )
        poses = _make_physical_cycle(rig, poses, repairs)
    else:
        poses = _make_physical(rig, poses, repairs)

    origin, unturn = poses[0, :3] * HORIZONTAL, rotation.about_y(-rotation.heading(poses[0, 3:7]))
    poses[:, :3] = rotation.rotate(unturn, poses[:, :3] - origin)
    poses[:, 3:7] = rotation.multiply(unturn, poses[:, 3:7])
    source = rotation.rotate(unturn, source - origin)
    clip = Clip(path.stem, np.full(len(poses), 1 / RATE), poses, loops=cycle is not None)
    turn = rotations(unturn) * Rotation.align_vectors(UP, AXES[capture.up_axis])[0]
    shifts = rotation.rotate(unturn, (floor[cycle] if cycle else floor) - origin)
    clip = _with_source(clip, path, times, capture.joint_map, capture.scale, turn, shifts)
    found = capture.joint_map, capture.scale, capture.up_axis
    made = [Repair(*each) for each in repairs.items()]
    return Imported(clip, source, times, *found, made, measure(rig, clip, source))


def _with_source(
    clip: Clip,
    path: Path,
    times: Array,
    joint_map: dict[str, str],
    scale: float,
    turn: Rotation,
    shifts: Array,
) -> Clip:
    """`shifts` (frames, 3) is what was added to the take's turned and scaled points."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    source = Source(
        version=SOURCE_VERSION,
        file=path.name,
        sha256=digest,
        animation="",
        start=float(times[0]),
        speed=float(times[-1] - times[0]) / clip.seconds,
        rotation=turn.as_quat(scalar_first=True).tolist(),
        scale=scale,
        translation=(shifts[0] * HORIZONTAL + shifts[:, 1].mean() * UP).tolist(),
        travel=((shifts[-1] - shifts[0]) * HORIZONTAL / clip.seconds).tolist(),
        joint_map=joint_map,
    )
    return replace(clip, source=source)


def _capture(take: Take, rig: Rig, options: Options, repairs: _Repairs) -> _Capture:
    roles, notes = match_skeleton(take, options.joint_map)
    if notes:
        repairs["sides"] = "; ".join(notes)
    marks, scale, up_axis = find_landmarks(take, roles, rig, options.up_axis)
    rate = 1 / take.frame_time
    dropped = cleaning.count_calibration_frames(marks)
    start, end = _range(take, options, dropped)
    if start > options.start:
        which = "frame 0" if dropped == 1 else f"frames 0 to {dropped - 1}"
        repairs["calibration"] = f"dropped {which}, a calibration pose"
    marks, frames = cleaning.remove_glitches({k: v[dropped:] for k, v in marks.items()}, rate)
    frames = [frame + dropped for frame in frames if start <= (frame + dropped) / rate <= end]
    if frames:
        more = f" and {len(frames) - 10} more" if len(frames) > 10 else ""
        listed = ", ".join(map(str, frames[:10]))
        repairs["glitch"] = f"smoothed the glitch at frame {listed}{more}"
    joint_map = {role: take.names[roles[role]] for role in ROLES}
    return _Capture(marks, rate, dropped / rate, start, end, joint_map, scale, up_axis)


def _draft(
    rig: Rig, capture: _Capture, speed: float
) -> tuple[Array, Array, Array, Array, _Repairs]:
    """The take on the humanoid and on the floor: poses, source, times and the floor's shift."""
    count = int((capture.end - capture.start) * RATE / speed + 0.01) + 1
    if not _SHORTEST_SECONDS * RATE < count <= MAX_FRAMES:
        raise InputError(
            f"at speed {speed} the clip would last {(count - 1) / RATE:.3g} s, but must last "
            f"{_SHORTEST_SECONDS} to {MAX_FRAMES // RATE} s; change --speed, --start or --end"
        )
    times = capture.start + np.arange(count) * speed / RATE
    marks = cleaning.resample(capture.marks, capture.rate, times - capture.first_time)
    message = (
        f"resampled from {speed * capture.rate:.4g} to {RATE} frames a second, "
        f"and filtered out what is faster than {cleaning.CUTOFF_HZ:.0f} Hz"
    )
    repairs = {"resample": message}
    poses = fit_poses(rig, marks)
    shift = _onto_floor(rig, poses, repairs)
    poses[:, :3] += shift
    source = np.stack([marks[role] + shift for role in LIMB_ROLES], axis=1)
    return poses, source, times, shift, repairs


def _onto_floor(rig: Rig, poses: Array, repairs: _Repairs) -> Array:
    """(frames, 3) the shift that puts the motion on a level floor that stands still."""
    belt = ground.treadmill_velocity(rig, poses)
    if belt.any():
        repairs["travel"] = (
            f"the take moves on the spot; added the {length(belt):.2f} m/s that its feet imply"
        )
    shift = -belt * np.arange(len(poses))[:, None] / RATE
    floor = ground.floor_level(rig, np.hstack([poses[:, :3] + shift, poses[:, 3:]]))
    repairs["floor"] = (
        f"moved the body by {-100 * floor.max():+.1f} to {-100 * floor.min():+.1f} cm "
        "to stand it on a level floor"
    )
    return shift - floor[:, None] * UP


def _make_physical(rig: Rig, poses: Array, repairs: _Repairs) -> Array:
    stances = ground.find_stances(rig, poses)
    separated, depth = separate_limbs(rig, poses)
    if depth > 0:
        repairs["overlap"] = (
            f"turned limbs away from shapes that they entered by up to {100 * depth:.1f} cm"
        )
    planted = ground.lift_out(rig, ground.plant_feet(rig, separated, stances))
    before, after = (
        rig.forward(each).joint_positions[:, rig.feet] for each in (separated, planted)
    )
    repairs["feet"] = (
        "planted the stance feet and lifted the swinging ones clear, moving an ankle by up to "
        f"{100 * length(after - before).max():.1f} cm"
    )
    return planted


def _make_physical_cycle(rig: Rig, poses: Array, repairs: _Repairs) -> Array:
    """Repairs look at neighbouring frames, so a cycle is repaired between copies of itself."""
    padded, cycle = loops.with_margins(rig, loops.close_cycle(rig, poses))
    poses = loops.close_cycle(rig, _make_physical(rig, padded, repairs)[cycle])
    poses[:, 1] -= min(rig.forward(poses).clearances.min(), 0.0)
    return poses
