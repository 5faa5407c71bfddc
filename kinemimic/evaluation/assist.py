"""The force that carries an export through what its policy cannot do. No score ever has it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from env.environment import CharacterEnv
from env.mdp.assistive_force import pull
from env.mdp.tracked import placing
from env.program import Program
from env.spec import Array
from learning.rollout import Rollout

# The force, in body weights, and the torque, in N m per kg. More torque sets the pelvis shaking.
MOST_WEIGHTS, MOST_TORQUE = 1.0, 2.0
_G = 9.8
_HAUL, _UNLOADING = 0.4, 0.2  # body weights: along each level axis; upward, at a strength of 1
# After each fall at one place: the strength, and the seconds for which it acts before the fall.
_TRIES = ((0.5, 1.0), (1.0, 1.5), (2.0, 2.0), (4.0, 2.0), (4.0, 4.0))
_STRAY_M, _STRAY_ANGLE = 0.3, 1.2
_AFTER_SECONDS, _FADE_SECONDS = 0.5, 0.3


@dataclass(frozen=True)
class Assistance:
    """One stretch in which the force acted."""

    start: float  # s
    end: float
    peak_newtons: float
    mean_newtons: float
    peak_newton_metres: float


class Assist:
    """Acts nowhere, until falls show where it must."""

    def __init__(self, env: CharacterEnv, steps: int) -> None:
        self._env, self._rate = env, env.scene.physics.control_rate
        self._mass = env.scene.character.links["mass"].sum()
        self._weight = _G * self._mass
        self._strengths, self._tries = np.zeros(steps), np.zeros(steps, int)
        self._sizes = np.zeros((steps, 2))  # of the force and the torque
        self._wrench = np.zeros(6)

    def __call__(self, rollout: Rollout) -> None:
        """As an event."""
        if self._strengths[step := rollout.steps]:
            self._wrench[:] = 0.0
            self._pulling.run()
            both = self._strengths[step] * self._wrench.reshape(2, 3)
            # Mostly a harness: hauled along with its feet pressed down, a body drops to its knees.
            both[0, ::2] = both[0, ::2].clip(-_HAUL * self._weight, _HAUL * self._weight)
            both[0, 1] += _UNLOADING * self._strengths[step] * self._weight
            sizes = np.linalg.norm(both, axis=1)
            self._sizes[step] = np.minimum(
                sizes, self._mass * np.array([MOST_WEIGHTS * _G, MOST_TORQUE])
            )
            both *= (self._sizes[step] / np.maximum(sizes, 1e-9))[:, None]
            self._env.context.state.wrenches[0, 0] += both.ravel()

    @cached_property
    def _pulling(self) -> Program:
        context = self._env.context
        pulling = context.bind(pull, wrench=self._wrench, kilograms=float(self._mass))
        return context.program(placing(context, context["reference"]) + pulling)

    def has_strayed(self) -> bool:
        """As good as a fall, also where the clip lets any body touch the ground."""
        context, reference = self._env.context, self._env.context["tracked"]
        errors, loops = context["errors"], reference.motions.loops[reference.clip_ids[0]]
        distance = np.hypot(errors.height[0], errors.path[0] * ~loops)  # a loop has no place to be
        is_off = distance > _STRAY_M or errors.angle[0] > _STRAY_ANGLE
        return bool(is_off and not context["is_down"][0])

    def reinforce(self, fell: int) -> int | None:
        """The step to go back to after a fall at that one; None if no more can be done."""
        tries = self._tries[fell]
        if tries == len(_TRIES):
            return None
        strength, seconds = _TRIES[tries]
        first = max(fell - round(seconds * self._rate), 0)
        steps = np.arange(
            first, min(fell + round(_AFTER_SECONDS * self._rate) + 1, len(self._tries))
        )
        fade = np.minimum((steps[-1] + 1 - steps) / (_FADE_SECONDS * self._rate), 1.0)
        fade[steps <= fell] = 1.0
        self._strengths[steps] = np.maximum(self._strengths[steps], strength * fade)
        self._tries[steps] = np.maximum(self._tries[steps], tries + 1)
        return first

    def report(self) -> list[Assistance]:
        edges: Array = np.flatnonzero(np.diff(self._strengths > 0, prepend=False, append=False))
        stretches = []
        for start, end in edges.reshape(-1, 2).tolist():
            forces, torques = self._sizes[start:end].T
            figures = (
                start / self._rate,
                end / self._rate,
                forces.max(),
                forces.mean(),
                torques.max(),
            )
            stretches.append(Assistance(*(round(float(each), 2) for each in figures)))
        return stretches
