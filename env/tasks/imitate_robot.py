"""Tracking a clip as a real robot would have to."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from env.character.kinematics import Kinematics
from env.engines.base import Variation
from env.mdp import robot_layouts as layouts
from env.mdp.observations import Observation
from env.mdp.randomization import Randomization
from env.motion.reference import Reference
from env.scene import Mode, Scene
from env.spec import Array, InputError
from env.tasks.base import StepOutcome
from env.tasks.imitate import Imitate, ImitateSettings

_RAMP = (0.05, 0.5)  # shares of the budget over which randomization sets in
_FIRST_STRENGTH = 0.2
_SOFT_LIMIT = 0.05  # of a joint's range, at each end


class RobotSettings(ImitateSettings):
    randomization: float = Field(1.0, ge=0, le=3)
    """Training only: a factor on the sensors' noise, the pushes, the delay, and the variation of
    friction, mass and gains. 0 turns them off."""
    limit_weight: float = Field(5.0, ge=0)
    """Training only: the reward is divided by 1 + this * the radians by which joints are in the
    outer 5% of their ranges, beyond the clip's own."""


class ImitateRobot(Imitate):
    """The policy sees what sensors give, and the critic the truth."""

    Settings = RobotSettings
    settings: RobotSettings
    defaults: ClassVar[dict[str, Any]] = {
        "observation_layout": layouts.WITH_ESTIMATOR,
        "action_layout": "robot_offset",
    }

    def __init__(self, scene: Scene, num_envs: int, mode: Mode) -> None:
        character, step_seconds = scene.character, 1 / scene.physics.control_rate
        if character.robot is None:
            raise InputError("--scene imitate_robot needs MJCF or URDF as --character_files")
        self._last_targets = np.zeros((num_envs, len(character.hinges)))
        self._world = Randomization(character, scene.physics.friction, num_envs, step_seconds)
        self._is_varied = False
        super().__init__(scene, num_envs, mode)
        self._is_varied = mode == "train" and self.settings.randomization > 0
        self._world.strength = self.settings.randomization
        low, high = character.hinge_limits
        margins = _SOFT_LIMIT * np.where(np.isfinite(low), high - low, 0.0)
        self._soft_limits = low + margins, high - margins
        seen = self.observe_groups(self.reference.state, self.reference.everyone)["critic"]
        end = self.spec.observation_size + seen.shape[1]
        drawn = range(end - self._world.drawn.shape[1], end)
        self.spec = replace(self.spec, exogenous=(*self.spec.exogenous, *drawn))

    def start(
        self, ids: Array, rng: np.random.Generator, time: float | None = None
    ) -> tuple[Array, Array]:
        pose, velocity = super().start(ids, rng, time)
        self._last_targets[ids] = self.reference.state.pose[ids, 7:]
        return pose, velocity

    def variation(self, ids: Array, rng: np.random.Generator) -> Variation | None:
        return self._world.draw(ids, rng) if self._is_varied else None

    def anneal(self, progress: float) -> None:
        super().anneal(progress)
        share = float(np.interp(progress, _RAMP, (_FIRST_STRENGTH, 1)))
        self._world.strength = share * self.settings.randomization

    def _choose_observation(self, layout: str) -> Observation:
        if layout not in (layouts.WITH_ESTIMATOR, layouts.WITHOUT_ESTIMATOR):
            return super()._choose_observation(layout)
        cues = layouts.Cues(self.reference.motions, self.reference.step_seconds)

        def observe(reference: Reference, state: Kinematics, ids: Array) -> Array:
            errors = layouts.errors(reference, state, ids, layout == layouts.WITH_ESTIMATOR)
            return np.hstack([errors, cues.at(reference.clip_ids[ids], reference.times[ids])])

        return observe

    def observe(self, state: Kinematics, ids: Array) -> Array:
        if self._is_varied:
            state = layouts.blurred(self.scene.character, state, self._world.strength, self._rng)
        return super().observe(state, ids)

    def observe_groups(self, state: Kinematics, ids: Array) -> dict[str, Array]:
        """The critic's has the true errors, but for the hinges' own, whose noise hardly matters."""
        reference = self.reference
        errors = layouts.errors(reference, state, ids, True)[:, 2 * self._last_targets.shape[1] :]
        heights = np.tanh(20 * state.clearances[:, reference.feet])
        critic = np.hstack([errors, heights, self._world.drawn[ids]], dtype=np.float32)
        pending = self._last_targets[ids] - reference.state.pose[ids, 7:]  # a delay keeps them
        truth = super().observe(state, ids), critic, pending
        return {"critic": critic, "state": np.hstack(truth, dtype=np.float32)}

    def targets(self, actions: Array) -> Array:
        targets, last = super().targets(actions), self._last_targets
        self._last_targets = targets[:, 7:].copy()
        if self._is_varied:
            targets[:, 7:] = self._world.delayed(self._last_targets, last)
        return targets

    def root_wrenches(self, state: Kinematics) -> Array | None:
        wrenches = super().root_wrenches(state)
        if self._is_varied:
            wrenches = np.zeros((self.num_envs, 6)) if wrenches is None else wrenches
            self._world.shove(wrenches, self._rng)
        return wrenches

    def advance(self, state: Kinematics, fallen: Array) -> StepOutcome:
        outcome, wanted = super().advance(state, fallen), self.reference.state
        own, other, (low, high) = state.pose[:, 7:], wanted.pose[:, 7:], self._soft_limits
        if self.aids is None:
            travel = wanted.com[:, 3::2]
            more = {
                "joint_error_rad": np.abs(own - other).mean(axis=1),
                "speed_product": np.vecdot(state.com[:, 3::2], travel),
                "speed_square": np.vecdot(travel, travel),
            }
            return replace(outcome, metrics=outcome.metrics | more)
        excess = np.abs(own - own.clip(np.minimum(low, other), np.maximum(high, other))).sum(axis=1)
        return replace(outcome, rewards=outcome.rewards / (1 + self.settings.limit_weight * excess))
