"""The record of what an import changed, and when in the take."""

from collections.abc import Sequence
from dataclasses import dataclass

BEYOND_REPAIR = ("climb", "seat")  # kinds that a flat, empty floor cannot do justice to
_LISTED = 10


@dataclass(frozen=True)
class Repair:
    kind: str
    message: str
    times: list[float]  # seconds into the take: those that the message gives


def at_time(kind: str, what: str, time: float) -> Repair:
    return Repair(kind, f"{what} at {time:.2f} s", [round(float(time), 4)])


def between(kind: str, what: str, start: float, end: float, advice: str = "") -> Repair:
    message = f"{what}, from {start:.2f} s to {end:.2f} s" + f"; {advice}" * bool(advice)
    return Repair(kind, message, [round(float(time), 4) for time in (start, end)])


def at_frames(kind: str, what: str, spans: Sequence[slice], rate: float) -> Repair:
    """`spans` are runs of the take's frames, which count from 0."""
    places = [
        f"{span.start / rate:.2f} s (frame {span.start}"
        + f" to {span.stop - 1}" * (span.stop - span.start > 1)
        + ")"
        for span in spans[:_LISTED]
    ]
    more = f" and {len(spans) - _LISTED} more" * (len(spans) > _LISTED)
    times = [round(span.start / rate, 4) for span in spans]
    return Repair(kind, f"{what} at {', '.join(places)}{more}", times)
