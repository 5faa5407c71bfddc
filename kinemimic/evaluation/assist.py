"""The force that carries a motion through what its policy cannot do. No score ever has it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from env.environment import CharacterEnv
from env.mdp.assistive_force import harness
from env.mdp.tracked import placing
from env.program import Program
from env.spec import Array
from learning.rollout import Rollout


@dataclass(frozen=True)
class Assistance:
    """One stretch in which the force acted."""

    start: float  # s
    end: float
    peak_newtons: float
    mean_newtons: float
    peak_newton_metres: float


class Assist:
    """An event. `strengths` has one for each step."""

    def __init__(self, env: CharacterEnv, strengths: Array) -> None:
        self._env, self.strengths, self._strength = env, strengths, np.zeros(1)
        self._sizes = np.zeros((len(strengths), 2))  # of the first character's force and torque

    def __call__(self, rollout: Rollout) -> None:
        if self.strengths[(step := rollout.steps) : step + 1].any():
            self._strength[0] = self.strengths[step]
            self._pulling.run()
            wrench = self._env.context.state.wrenches[0, 0]
            self._sizes[step] = np.linalg.norm(wrench.reshape(2, 3), axis=1)

    @cached_property
    def _pulling(self) -> Program:
        context = self._env.context
        pulling = context.bind(harness, strength=self._strength)
        return context.program(placing(context, context["reference"]) + pulling)

    def report(self) -> list[Assistance]:
        if not self._sizes.any():
            return []
        from env.retarget.tracks import spans  # too slow to import for every export

        rate, found = self._env.scene.physics.control_rate, []
        for span in spans(self._sizes[:, 0] > 0):
            (forces, torques), times = self._sizes[span].T, (span.start / rate, span.stop / rate)
            figures = *times, forces.max(), forces.mean(), torques.max()
            found.append(Assistance(*(round(float(each), 2) for each in figures)))
        return found
