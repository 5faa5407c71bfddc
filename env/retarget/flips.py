"""Feet and heads that a capture's solver turned the wrong way round, for a while or for good."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from env.math import rotation
from env.retarget.performer import Performer
from env.retarget.tracks import bridge_turns, spans
from env.spec import Array

# By role: what it turns on, the points that it carries, and degrees from its usual rotation that
# no body reaches.
_JOINTS = {
    "right_ankle": ("right_knee", ("right_toe", "right_tip"), 110),
    "left_ankle": ("left_knee", ("left_toe", "left_tip"), 110),
    "neck": ("chest", ("crown",), 150),
}
_DOUBTFUL = np.radians(60)
_SUDDEN, _SUDDEN_SPEED = np.radians(60), 30.0  # in one step, and in rad/s
_SWINGING = 12.0  # rad/s, on the way into a flip or out of it
_BRIEF_SECONDS = 0.25


def unflip(performer: Performer) -> tuple[Performer, dict[str, list[slice]]]:
    """Also gives the take's frames that were flipped, by role."""
    points, turns, found = dict(performer.points), dict(performer.turns), {}
    for role, (parent, carried, degrees) in _JOINTS.items():
        own = rotation.relative(turns[parent], turns[role])
        flipped = [
            span
            for span in _find(own, performer.rate, np.radians(degrees))
            # Where the parent is what flipped, this joint only makes up for it.
            if _swing(turns[role], span) > _swing(turns[parent], span)
        ]
        if not flipped:
            continue
        mended = rotation.multiply(turns[parent], _mend(own, flipped, performer.rate))
        change, turns[role] = rotation.multiply(mended, rotation.conjugate(turns[role])), mended
        for name in points.keys() & carried:
            points[name] = points[role] + rotation.rotate(change, points[name] - points[role])
        first = performer.first_frame
        found[role] = [slice(first + span.start, first + span.stop) for span in flipped]
    return replace(performer, points=points, turns=turns), found


def _swing(turns: Array, span: slice) -> float:
    """Radians travelled around the span's two ends."""
    ends = (turns[max(at - 2, 0) : at + 2] for at in (span.start, span.stop))
    return sum(float(rotation.angle(end[1:], end[:-1]).sum()) for end in ends)


def _find(own: Array, rate: float, impossible: float) -> list[slice]:
    sample = own[:: 1 + len(own) // 100]
    usual = sample[rotation.angle(sample[:, None], sample).sum(axis=1).argmin()]
    away = rotation.angle(own, usual)
    steps = rotation.angle(own[1:], own[:-1])
    is_sudden = steps > max(_SUDDEN, _SUDDEN_SPEED / rate)
    is_sure = (away > impossible) | ((away > _DOUBTFUL) & _beside(is_sudden))
    is_doubtful = (away > _DOUBTFUL) | (_beside(steps * rate > _SWINGING) & (away > _DOUBTFUL / 2))
    flipped = ndimage.binary_propagation(is_sure, mask=is_doubtful)
    found = []
    for span in [] if flipped.all() else spans(flipped):
        # A flip that is sudden both ways lies between those steps, even in a pointed foot.
        before = max(span.start - 1, 0)
        steps_in = before + np.flatnonzero(is_sudden[before : span.stop])
        ends = (
            [0] * (span.start == 0) + (steps_in + 1).tolist() + [len(own)] * (span.stop == len(own))
        )
        inner = slice(ends[0], ends[-1]) if len(ends) > 1 else span
        is_whole = (away[inner] > impossible).sum() == (away[span] > impossible).sum()
        found.append(inner if is_whole else span)
    return found


def _beside(steps: Array) -> Array:
    """(frames,) whether a marked step leads into each frame, or out of it."""
    return np.append(steps, False) | np.append(False, steps)


def _mend(own: Array, flipped: list[slice], rate: float) -> Array:
    """A brief flip is bridged. A long one is turned back as a whole, and so keeps its motion."""
    mended, is_sound = own.copy(), np.ones(len(own), bool)
    for span in flipped:
        is_sound[span] = False
    usual = rotation.mean(own[is_sound])
    is_calm = ~_beside(rotation.angle(own[1:], own[:-1]) * rate > _SWINGING)
    for span in flipped:
        calm = span.start + np.flatnonzero(is_calm[span])
        if len(calm) > _BRIEF_SECONDS * rate:
            back = rotation.relative(rotation.mean(own[calm]), usual)
            mended[calm] = rotation.multiply(own[calm], back)
            margin = _BRIEF_SECONDS * rate / 4  # over which it is joined to the sound frames
            is_inside = (calm >= span.start + margin) & (calm < span.stop - margin)
            is_sound[calm] = is_inside & (rotation.angle(usual, mended[calm]) < _DOUBTFUL)
    return bridge_turns(mended, is_sound)
