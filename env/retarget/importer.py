"""From a take to a clip: the steps in order, and the record of what each did."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from env.character.model import Character
from env.formats.files import digest, naming
from env.formats.motion_file import MAX_FRAMES, SOURCE_VERSION
from env.formats.skeleton import Take
from env.formats.takes import read_take
from env.math import rotation
from env.math.geometry import HORIZONTAL, length
from env.motion.clips import Clip, Source
from env.retarget import cleaning, flight, ground, loops
from env.retarget.balance import missing_reach
from env.retarget.capture import Capture, clean_capture
from env.retarget.cutting import SHORTEST_SECONDS, Loop, within
from env.retarget.humanoid import Humanoid, misfit
from env.retarget.landmarks import Landmarks, landmarks_of, scaled
from env.retarget.limbs import joints_by_name
from env.retarget.overlap import Collider
from env.retarget.own_skeleton import own_poses
from env.retarget.planting import plant
from env.retarget.posing import height_excess, placed, point_limbs
from env.retarget.proportions import Build, performers_body
from env.retarget.props import find_props
from env.retarget.quality import Quality, left_out, measure
from env.retarget.repairs import Repair, at_frames, at_time, between
from env.retarget.skeleton import LIMB_ROLES, ROLES
from env.retarget.tracks import RATE
from env.retarget.transfer import speed_limits, transfer
from env.retarget.up_axis import uprighting
from env.spec import Array, InputError


@dataclass(frozen=True)
class Options:
    loop: Loop = "auto"
    start: float = 0.0  # seconds into the take
    end: float | None = None
    joint_map: Mapping[str, str] = field(default_factory=dict)  # role: the take's joint
    up_axis: str = "auto"
    speed: float | None = None  # None: 1, unless the take shows that it is sped up
    animation: str | None = None  # of a glTF file that has several
    rate: float | None = None  # frames a second, of a file that states none
    build: Build | None = None  # to give the character the performer's proportions


@dataclass(frozen=True, eq=False)
class Imported:
    clip: Clip
    model: Humanoid  # that the clip is for
    source: Array  # (frames, limb roles, 3) the take's joints, in the clip's size, axes and frames
    times: Array  # (frames,) seconds into the take
    joint_map: dict[str, str]
    scale: float  # metres to one unit of the take
    up_axis: str
    repairs: list[Repair]
    quality: Quality


@dataclass(frozen=True, eq=False)
class _Draft:
    """The take on the humanoid and on the floor. Every array has a row per frame."""

    poses: Array
    times: Array  # seconds into the take
    source: Array  # as `Imported`'s
    shifts: Array  # (frames, 3) m that were added to the take's joints
    excess: Array  # (frames, joints) m by which each joint is higher in the take

    def __getitem__(self, frames: slice | Array) -> "_Draft":
        return _Draft(*(track[frames] for track in vars(self).values()))


def import_take(
    path: Path, character: Character, options: Options, stand_in: Character | None = None
) -> Imported:
    """The take's floor, stances and cycle are found on a body that is built as a person is. That
    is the character, or for any other biped, the humanoid `stand_in`."""
    take = read_take(path, options.animation, options.rate)
    if reason := misfit(character):
        assert stand_in
        if options.build:
            raise InputError(f"--character_out needs the humanoid's joints, but {reason}")
        theirs, ours = _split(options.joint_map, take, character)
        model, target = Humanoid(stand_in), Humanoid(character, ours)
        options = replace(options, joint_map=theirs)
    else:
        model = target = Humanoid(character)
    origin = _origin(path, take)
    with naming(path):
        frames = _frames(take, options)
        if model is target and (copied := _copy(origin, take, frames, model, options)):
            return copied
        capture = clean_capture(take, options.joint_map, options.up_axis, frames)
        del take  # most of a long take's memory
        if options.build:
            body, note = performers_body(model, capture.performer, options.build)
            model = target = Humanoid(body)
            capture.repairs.append(Repair("body", note, []))
        if model is not target and (lacking := left_out(target)):
            note = f"left out, since no joint can follow: {', '.join(lacking)}"
            capture.repairs.append(Repair("left_out", note, []))
        return _fit(origin, capture, model, target, options)


def _split(
    joint_map: Mapping[str, str], take: Take, character: Character
) -> tuple[dict[str, str], dict[str, str]]:
    """The take's names, and the character's. A role may have one of each, with a comma between."""
    own, theirs, ours = joints_by_name(character), {}, {}
    for role, name in joint_map.items():
        first, _, last = name.rpartition(",")
        if name in take.names or last not in own or role not in ROLES:
            theirs[role] = name
        elif role.endswith(("hip", "shoulder")):
            raise InputError(f"--joint_map {role}={last}: name the limb's hinge or its end instead")
        else:
            ours[role] = last
            theirs |= {role: first} if first else {}
    return theirs, ours


def _origin(path: Path, take: Take) -> Source:
    """The source of a clip that is the whole take, unmoved."""
    return Source(
        version=SOURCE_VERSION,
        file=path.name,
        sha256=digest(path),
        animation=take.animation,
        start=0.0,
        speed=1.0,
        rotation=[1.0, 0.0, 0.0, 0.0],
        scale=1.0,
        translation=[0.0, 0.0, 0.0],
        travel=[0.0, 0.0, 0.0],
        joint_map={role: role for role in ROLES},
    )


def _frames(take: Take, options: Options) -> slice:
    """The take's frames from `--start` to `--end`."""
    start, end = within(options.start, options.end, 0, (take.frame_count - 1) * take.frame_time)
    first, last = round(start / take.frame_time), round(end / take.frame_time)
    return slice(first, max(last, first + 1) + 1)


def _range(capture: Capture, options: Options) -> tuple[float, float]:
    first, rate = capture.performer.first_frame, capture.performer.rate
    return within(
        options.start, options.end, first / rate, (first + len(capture.performer) - 1) / rate
    )


def _copy(
    origin: Source, take: Take, frames: slice, model: Humanoid, options: Options
) -> Imported | None:
    """A take on the humanoid's own skeleton, frame for frame."""
    is_plain = options.up_axis in ("auto", "y") and options.speed in (None, 1)
    poses = (
        own_poses(model, take) if is_plain and not (options.joint_map or options.build) else None
    )
    if poses is None or len(poses := poses[frames]) < 2:
        return None
    closes = loops.ends_meet(model.character, poses)
    if options.loop == "wrap" and not closes:
        return None
    origin["start"] = frames.start * take.frame_time
    name, durations = Path(origin["file"]).stem, np.full(len(poses), take.frame_time)
    clip = Clip(name, durations, poses, closes and options.loop != "none", source=origin)
    source = model.limb_points(model.forward(poses))
    times = origin["start"] + clip.times
    what = "none: the take is on the humanoid's own skeleton, and was copied"
    repairs, quality = [between("copied", what, *times[[0, -1]])], measure(model, clip, source)
    found = origin["joint_map"], 1.0, "y"
    return Imported(clip, model, source, times, *found, repairs, quality)


def _fit(
    origin: Source, capture: Capture, model: Humanoid, target: Humanoid, options: Options
) -> Imported:
    repairs, speed = list(capture.repairs), options.speed or 1.0
    marks = _landmarks(capture, model, options, repairs)
    draft, drafted = _draft(model, marks, capture, options, speed)
    if options.speed is None:
        speed, evidence = flight.natural_speed(model, draft.poses)
        if evidence:
            advice = "import it with --speed " + ("0.5 if so" if speed == 1 else "1 to undo that")
            repairs.append(between("speed", evidence, draft.times[0], draft.times[-1], advice))
        if speed != 1:
            draft, drafted = _draft(model, marks, capture, options, speed)
    repairs += drafted + find_props(model, draft.poses, -draft.shifts[:, 1], draft.times)

    if (shift := flight.ballistic_shift(model, draft.poses)).any():
        draft.poses[:, :3] += shift
        what = "to fly on a parabola, moved the body by up to"
        repairs.append(_largest("flight", what, length(shift), draft.times))
    cycle = None
    if options.loop != "none":
        cycle = loops.find_cycle(model.character, draft.poses, insist=options.loop == "wrap")
    if cycle:
        draft, what = draft[cycle], "kept one cycle and blended its ends"
        advice = "--loop none keeps the whole take"
        repairs.append(between("loop", what, draft.times[0], draft.times[-1], advice))
    poses = (_make_physical_cycle if cycle else _make_physical)(model, target, draft, repairs)

    ratio = target.size / model.size
    start, unturn = poses[0, :3] * HORIZONTAL, rotation.about_y(-rotation.heading(poses[0, 3:7]))
    poses[:, :3] = rotation.rotate(unturn, poses[:, :3] - start)
    poses[:, 3:7] = rotation.multiply(unturn, poses[:, 3:7])
    source, shifts = (
        rotation.rotate(unturn, ratio * each - start) for each in (draft.source, draft.shifts)
    )
    scale = capture.performer.scale * target.size
    turn = rotation.multiply(unturn, uprighting(capture.up_axis))
    translation, travel = _placement(target, poses, source, shifts, may_drift=cycle is None)
    origin |= {
        "start": float(draft.times[0]),
        "speed": speed,
        "rotation": turn.tolist(),
        "scale": scale,
        "translation": translation.tolist(),
        "travel": travel.tolist(),
        "joint_map": capture.joint_map,
    }
    name, durations = Path(origin["file"]).stem, np.full(len(poses), 1 / RATE)
    clip = Clip(name, durations, poses, loops=cycle is not None, source=origin)
    found, quality = (capture.joint_map, scale, capture.up_axis), measure(target, clip, source)
    return Imported(clip, target, source, draft.times, *found, repairs, quality)


def _placement(
    model: Humanoid, poses: Array, source: Array, shifts: Array, may_drift: bool
) -> tuple[Array, Array]:
    """The translation and travel that best lay the take's legs on the clip's, after all repairs."""
    gaps = (model.limb_points(model.forward(poses)) - source)[:, :6].mean(axis=1) + shifts
    times = np.arange(len(poses)) / RATE
    travel = (shifts[1] - shifts[0]) * HORIZONTAL * RATE  # a treadmill's
    if may_drift:  # a floor that slopes, or sinks; a loop would climb it for ever
        travel[1] = np.polyfit(times, shifts[:, 1], 1)[0]
    return np.median(gaps - np.outer(times, travel), axis=0), travel


def _landmarks(
    capture: Capture, model: Humanoid, options: Options, repairs: list[Repair]
) -> Landmarks:
    """In the humanoid's size, and still at the take's frame rate."""
    performer, (start, end) = capture.performer, _range(capture, options)
    marks = landmarks_of(performer, model.trunk_lean)
    marks, found = cleaning.remove_glitches(marks, performer.rate)
    frames = [frame + performer.first_frame for frame in found]
    if spans := [slice(at, at + 1) for at in frames if start <= at / performer.rate <= end]:
        repairs.append(at_frames("glitch", "smoothed the glitch", spans, performer.rate))
    return scaled(marks, model.size)


def _draft(
    model: Humanoid, marks: Landmarks, capture: Capture, options: Options, speed: float
) -> tuple[_Draft, list[Repair]]:
    rate, (start, end) = capture.performer.rate, _range(capture, options)
    count = int((end - start) * RATE / speed + 0.01) + 1
    if not SHORTEST_SECONDS * RATE < count <= MAX_FRAMES:
        raise InputError(
            f"at speed {speed} the clip would last {(count - 1) / RATE:.3g} s, but must last "
            f"{SHORTEST_SECONDS} to {MAX_FRAMES // RATE} s; change --speed, --start or --end"
        )
    times = start + np.arange(count) * speed / RATE
    marks = cleaning.resample(marks, rate, times - capture.performer.first_frame / rate)
    what = (
        f"resampled from {speed * rate:.4g} to {RATE} frames a second, "
        f"and filtered out what is faster than {cleaning.CUTOFF_HZ:.0f} Hz"
    )
    repairs = [between("resample", what, *times[[0, -1]])]
    poses = placed(model, point_limbs(model, marks)[0], marks)
    excess = height_excess(model, poses, marks)

    belt = ground.treadmill_velocity(model, poses)
    if belt.any():
        what = f"the take moves on the spot; added the {length(belt):.2f} m/s that its feet imply"
        repairs.append(between("travel", what, *times[[0, -1]]))
    shifts = -belt * np.arange(count)[:, None] / RATE
    poses[:, :3] += shifts
    shifts[:, 1] = -ground.floor_level(model, poses, excess)
    poses[:, 1] += shifts[:, 1]
    rise = ground.settling(model, poses, excess)
    poses[:, 1] += rise
    lifts = 100 * (shifts[:, 1] + rise)
    what = (
        f"to stand it on a level floor, moved the body by {lifts.min():+.1f} to {lifts.max():+.1f}"
    )
    repairs.append(at_time("floor", f"{what} cm, most", times[np.abs(lifts).argmax()]))
    source = np.stack([marks[role] + shifts for role in LIMB_ROLES], axis=1)
    return _Draft(poses, times, source, shifts, excess - rise[:, None]), repairs


def _largest(kind: str, what: str, metres: Array, times: Array) -> Repair:
    return at_time(kind, f"{what} {100 * metres.max():.1f} cm,", times[metres.argmax()])


def _make_physical(
    model: Humanoid, target: Humanoid, draft: _Draft, repairs: list[Repair]
) -> Array:
    """`target`'s poses, from the draft on `model`."""
    poses, speeds = draft.poses, speed_limits(model, draft.poses, target)
    stances = ground.find_stances(model, poses)
    supports, collider = ground.find_supports(model, poses, draft.excess), Collider(target)
    if target is not model:
        poses = transfer(model, poses, target, speeds)
        poses[:, :3] += flight.ballistic_shift(target, poses)
    overlaps = collider(poses)
    if (depths := (overlaps.depths * (overlaps.joints.min(axis=2) >= 0)).max(axis=1)).any():
        what = "turned limbs away from shapes that they entered by up to"
        repairs.append(_largest("overlap", what, depths, draft.times[overlaps.frames]))
    if (leans := length(missing_reach(target, poses, stances))).any():
        what = "the body leans off its feet for longer than any could; moved them under it by up to"
        repairs.append(_largest("balance", what, leans, draft.times))
    planted = plant(target, poses, stances, supports, speeds, collider)
    before, after = (
        target.forward(each).joint_positions[:, target.feet] for each in (poses, planted)
    )
    what = "planted what bears weight and lifted swinging feet clear, moving an ankle by up to"
    repairs.append(_largest("feet", what, length(after - before).max(axis=1), draft.times))
    return planted


def _make_physical_cycle(
    model: Humanoid, target: Humanoid, draft: _Draft, repairs: list[Repair]
) -> Array:
    """Repairs look at neighbouring frames, so a cycle is repaired between copies of itself."""
    padded, frames, cycle = loops.with_margins(
        model.character, loops.close_cycle(model.character, draft.poses)
    )
    poses = _make_physical(model, target, replace(draft[frames], poses=padded), repairs)[cycle]
    poses = loops.close_cycle(target.character, poses)
    target.hold_in_range(poses)
    poses[:, 1] -= min(target.forward(poses).clearances.min(), 0.0)
    return poses
