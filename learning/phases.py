"""A run is a list of phases. Each has an environment of its own, which is all that it changes."""

from dataclasses import dataclass
from typing import Literal

# untrained: until the TRAIN stage, with a teacher acting. start: from then on.
# falls: the schedules have ended on a skill that is found, but still falls.
# holds: the skill has converged or, under a budget, no longer falls.
# lags: the test's engine scores well under the one that has trained, and takes its place.
When = Literal["untrained", "start", "falls", "holds", "lags", "never"]


@dataclass(frozen=True)
class Phase:
    name: str
    when: When = "start"
    samples: float = 0.0  # in which it runs the schedules once more, if it `falls` or `holds`
    exploration: float = 1.0  # the share of the noise's schedule that is run, from here on
    is_required: bool = False  # even in a budget with little room for it
    is_vectorized: bool = False  # its engine is, and so the run is steered by probes there
    is_pretraining: bool = False  # on another engine than the test's
    test_cost: float = 1.0  # of a test's step, in samples of this phase
    column: str = ""  # of the log, in place of Phase_Name
    notice: str = ""  # for the user, as it begins
    label: str = ""  # in the progress display, in place of its name

    @property
    def log_column(self) -> str:
        return self.column or f"Phase_{self.name.title()}"


FIRST_PHASE = Phase("search")  # of a run that lists no others
