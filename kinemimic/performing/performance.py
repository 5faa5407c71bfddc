"""A take's physical version, and what is said of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from kinemimic.evaluation.script import Script
from kinemimic.evaluation.shortfalls import fault_of
from kinemimic.evaluation.simulation import Controls, Simulated, simulate

if TYPE_CHECKING:
    from kinemimic.performing.search import Passage, Progress
    from kinemimic.policy.policy import Policy

_REMEDIES = {"search": "Searched harder", "training": "Trained on the passage"}


@dataclass(frozen=True)
class Performance:
    motion: Simulated
    controls: Controls = Controls()  # noqa: RUF009
    passages: Sequence[Passage] = ()

    @property
    def outcome(self) -> str:
        if self.motion.fell_at is not None:
            return "fell"
        if self.shortfall():
            return "strayed"
        return "assisted" if self.motion.assistance else "performed"

    def shortfall(self) -> str | None:
        return fault_of(self.motion, loops=False)

    def as_json(self) -> dict[str, Any]:
        motion = self.motion
        return motion.errors | {
            "fell_at": motion.fell_at,
            "passages": list(map(asdict, self.passages)),
            "assistance": list(map(asdict, motion.assistance)),
        }

    def lines(self) -> list[str]:
        """What it needed and when, and then its errors."""
        said = [
            (each.start, f"{_REMEDIES[each.remedy]} from {each.start:.2f} s to {each.end:.2f} s")
            for each in self.passages
            if each.remedy in _REMEDIES
        ]
        said += [
            (
                each.start,
                f"Assisted from {each.start:.2f} s to {each.end:.2f} s: {each.mean_newtons:.0f} N "
                f"on average, and at most {each.peak_newtons:.0f} N and "
                f"{each.peak_newton_metres:.0f} N m",
            )
            for each in self.motion.assistance
        ]
        errors = (
            "The root is {root_error_cm:.0f} cm from the clip's path on average, and "
            "{end_error_cm:.0f} cm at the end; the joints are {joint_error_cm:.1f} cm off"
        )
        lines = [line for _, line in sorted(said)]
        return [*lines, errors.format(**self.motion.errors)] if self.motion.errors else lines


def perform(
    policy: Policy,
    script: Script,
    seed: int = 0,
    rate: float | None = None,
    seconds: float | None = None,
    may_be_felled: bool = True,
    progress: Progress = lambda *_: None,
) -> Performance:
    """The motion is not the search's own record: its actions are played again, by one character."""
    from kinemimic.performing.search import search  # too slow to import for every export

    controls, passages = search(policy, seconds, seed, script, may_be_felled, progress)
    return Performance(simulate(policy, seconds, seed, script, controls, rate), controls, passages)
