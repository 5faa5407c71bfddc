"""Frames that are no part of the performance: calibration poses, and those that tracking lost."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.interpolate import PchipInterpolator

from env.math.geometry import dot, length, unit
from env.retarget.joint_names import LIMBS
from env.retarget.performer import Performer
from env.retarget.skeleton import LIMB_ROLES
from env.retarget.tracks import bridge_turns, spans
from env.spec import Array

_LEAD_IN_FRAMES = 3
_BLEND_SECONDS = 0.35  # nobody lowers their arms from a T-pose this quickly
_HELD = 0.05  # m/s, of a hand
_SHOULDERS, _WRISTS = ([LIMB_ROLES.index(arm[at]) for arm in LIMBS[2:]] for at in (0, 2))
# The least leap of the joints' mean, beyond their usual step: in one step, and in m/s.
_LEAP_M, _LEAP_SPEED = 0.2, 9.0
_LONGEST_GAP_SECONDS = 1.0
_DRIFT = 3.0  # m/s by which a body may have moved, unseen, beyond what its speed foretold
_TELEPORT_M = 0.4


def trim_calibration(performer: Performer) -> tuple[Performer, list[slice]]:
    """Without a calibration pose at either end. Also gives the take's frames that went."""
    joints, count = _joints(performer), len(performer)
    lead, tail = (_calibration_frames(each, performer.rate) for each in (joints, joints[::-1]))
    if count - lead - tail < 4:
        return performer, []
    first = performer.first_frame
    gone = [slice(first, first + lead), slice(first + count - tail, first + count)]
    return performer.cut(lead, count - tail), [span for span in gone if span.stop > span.start]


def bridge_lost_frames(performer: Performer) -> tuple[Performer, list[slice]]:
    """Frames in which the whole body is elsewhere, or frozen, follow from those around them.

    At the take's ends they are dropped. A body that leaps away for good is brought back. Also gives
    the take's frames of each.
    """
    joints, rate = _joints(performer), performer.rate
    lost, teleports = _find_lost(joints, rate)
    lost |= _frozen(joints, rate)
    known = np.flatnonzero(~lost)
    if len(known) < 4 or not (lost.any() or teleports):
        return performer, []
    first = performer.first_frame
    found = [*spans(lost), *(slice(frame, frame + 1) for frame in teleports)]
    shift = np.zeros((len(joints), 3))
    for frame, leap in teleports.items():
        shift[frame:] -= leap
    frames = np.arange(known[0], known[-1] + 1)
    mended = replace(
        performer,
        points={
            role: PchipInterpolator(known, (track + shift)[known])(frames)
            for role, track in performer.points.items()
        },
        turns={role: bridge_turns(track, ~lost)[frames] for role, track in performer.turns.items()},
        first_frame=first + int(known[0]),
    )
    found.sort(key=lambda span: span.start)
    return mended, [slice(first + span.start, first + span.stop) for span in found]


def _joints(performer: Performer) -> Array:
    """(frames, limb roles, 3)"""
    return np.stack([performer.points[role] for role in LIMB_ROLES], axis=1)


def _calibration_frames(joints: Array, rate: float) -> int:
    """Leading frames that the motion does not continue from."""
    joints = joints[: round(10 * rate)]
    steps = length(np.diff(joints, axis=0)).max(axis=1)
    for count in range(min(_LEAD_IN_FRAMES, len(steps) - 2), 0, -1):
        *held, leap = steps[:count]
        if leap > max(0.1, 4 * steps[count : count + 3].max(), *(20 * step for step in held)):
            return count
    if not _is_spread(joints[0]):
        return 0
    # Such a pose may also be held for longer, and then be blended into the motion.
    steps = length(np.diff(joints[:, _WRISTS] - joints[:, _SHOULDERS], axis=0)).min(axis=1)
    moves = int((steps * rate > _HELD).argmax())
    blend = steps[moves : moves + round(_BLEND_SECONDS * rate) + 1]
    after = steps[moves + len(blend) :][: round(0.3 * rate)]
    if not after.size:
        return 0
    last = int(np.flatnonzero(blend > max(1.5 * after.max(), 0.2 * blend.max())).max(initial=-1))
    is_blend = last < len(blend) - 1 and blend[: last + 1].sum() > 0.3
    return moves + last + 1 if is_blend else 0


def _is_spread(joints: Array) -> bool:
    """Whether (limb roles, 3) is a T-pose or an A-pose: straight limbs, both arms out."""
    limbs = joints.reshape(len(LIMBS), 3, 3)
    upper, lower = unit(np.diff(limbs, axis=1)).swapaxes(0, 1)
    outward = dot(upper[2:], unit(limbs[2, 0] - limbs[3, 0])) * (1, -1)
    is_even = abs(outward[0] - outward[1]) < 0.15
    return bool(is_even and outward.min() > 0.5 and dot(upper, lower).min() > 0.85)


def _find_lost(joints: Array, rate: float) -> tuple[Array, dict[int, Array]]:
    """(frames,) whether each is lost; and by frame, the leap of a body that never comes back."""
    steps = np.diff(joints, axis=0)
    # Wide enough that the steps within a short dropout do not become the usual ones.
    usual = ndimage.median_filter(steps.mean(axis=1), 15, mode="mirror", axes=0)
    usual[length(usual) * rate > 2 * _LEAP_SPEED] = 0
    sizes = length(steps - usual[:, None]).mean(axis=1)
    pace = ndimage.median_filter(sizes, 15, mode="mirror").clip(max=_LEAP_M)
    leaps = np.flatnonzero(sizes > np.maximum(max(_LEAP_M, _LEAP_SPEED / rate), 4 * pace))
    lost, teleports = np.zeros(len(joints), bool), {}
    longest, resumes = _LONGEST_GAP_SECONDS * rate, 0
    for out in leaps.tolist():
        if out < resumes:
            continue
        backs = leaps[(leaps > out) & (leaps <= out + longest)]
        gaps = (backs + 1 - out)[:, None, None]
        misses = length(joints[backs + 1] - joints[out] - gaps * usual[out]).mean(axis=1)
        allowed = np.minimum(_LEAP_M + _DRIFT * gaps.ravel() / rate, sizes[out] + sizes[backs])
        leap = steps[out].mean(axis=0) - usual[out]
        if (is_back := misses < 0.7 * allowed).any():
            resumes = int(backs[is_back.argmax()]) + 1
            lost[out + 1 : resumes] = True
        elif min(out + 1, len(steps) - out) < min(longest, len(joints)) / 4:
            lost[slice(out + 1) if out < len(steps) / 2 else slice(out + 1, None)] = True
        elif length(leap) > _TELEPORT_M:
            teleports[out + 1] = leap
    return lost, teleports


def _frozen(joints: Array, rate: float) -> Array:
    """(frames,) whether each repeats the one before, until the motion catches up in one step."""
    steps = length(np.diff(joints, axis=0)).mean(axis=1)
    frozen = np.zeros(len(joints), bool)
    for span in spans(steps == 0):
        if span.stop + 1 < len(steps) and 0 < span.start > span.stop - _LONGEST_GAP_SECONDS * rate:
            before, leap, after = steps[[span.start - 1, span.stop, span.stop + 1]]
            frozen[span.start + 1 : span.stop + 1] = leap > max(1.5 * max(before, after), 0.01)
    return frozen
