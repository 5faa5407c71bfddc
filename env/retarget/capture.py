"""From a take to a performer with Y up, without what the capture itself got wrong."""

from collections.abc import Mapping
from dataclasses import dataclass

from env.formats.skeleton import Take
from env.retarget import dropouts
from env.retarget.flips import unflip
from env.retarget.performer import Performer
from env.retarget.repairs import Repair, at_frames, between
from env.retarget.skeleton import ROLES, match_skeleton
from env.retarget.up_axis import find_up_axis, uprighting


@dataclass(frozen=True, eq=False)
class Capture:
    performer: Performer
    joint_map: dict[str, str]
    up_axis: str
    repairs: list[Repair]


def clean_capture(take: Take, joint_map: Mapping[str, str], up_axis: str, frames: slice) -> Capture:
    """The whole take is read, but repairs are listed only where they touch `frames`."""
    roles, notes = match_skeleton(take, joint_map)
    performer, rate = Performer.of(take, roles), 1 / take.frame_time
    repairs = [
        between("sides", note, frames.start / rate, (frames.stop - 1) / rate) for note in notes
    ]

    def note(kind: str, what: str, spans: list[slice]) -> None:
        if spans := [
            span for span in spans if span.stop > frames.start and span.start < frames.stop
        ]:
            repairs.append(at_frames(kind, what, spans, rate))

    performer, spans = dropouts.trim_calibration(performer)
    note("calibration", "dropped a calibration pose", spans)
    performer, spans = dropouts.bridge_lost_frames(performer)
    note("lost_frames", "joined the motion across frames where the body was lost", spans)
    performer, flips = unflip(performer)
    for role, spans in flips.items():
        note("flip", f"turned back the flipped {role.replace('_', ' ')}", spans)
    if up_axis == "auto":
        up_axis = find_up_axis(performer, take.up_axis)
    names = {role: take.names[roles[role]] for role in ROLES}
    return Capture(performer.turned(uprighting(up_axis)), names, up_axis, repairs)
