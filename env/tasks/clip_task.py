"""What the tasks that start on a clip share."""

import numpy as np

from env.character import kinematics
from env.character.kinematics import Kinematics
from env.mdp.actions import ACTIONS
from env.mdp.height_scan import GroundView
from env.mdp.observations import OBSERVATIONS, Observation
from env.motion.reference import Reference
from env.scene import Mode, Scene
from env.spec import Array, EnvSpec
from env.tasks.base import Task, choose

_TRIED_STATES = 32


class ClipTask(Task):
    """Keeps a reference for each character, and observes and acts in the scene's layouts."""

    hold_seconds = 0.0  # of the last frame of a clip that ends

    def __init__(self, scene: Scene, num_envs: int, mode: Mode) -> None:
        super().__init__(scene, num_envs, mode)
        settings = self.settings
        self.reference = Reference(scene.motions, num_envs, 1 / scene.physics.control_rate)
        self._observe = self._choose_observation(settings.observation_layout)
        self._ground_view = GroundView(scene.character) if settings.observe_ground else None
        self._actions = choose(ACTIONS, settings.action_layout, "action_layout")(scene.character)
        self.spec = EnvSpec(
            settings.observation_layout,
            ClipTask.observe(self, self.reference.state, self.reference.everyone).shape[1],
            settings.action_layout,
            self._actions.mean,
            self._actions.std,
            self._actions.low,
            self._actions.high,
            exogenous=self._find_exogenous(),
        )

    def start(
        self, ids: Array, rng: np.random.Generator, time: float | None = None
    ) -> tuple[Array, Array]:
        """Reference state initialization: on a random clip, at a random time."""
        clip_ids = self.scene.motions.draw(len(ids), rng)
        times = rng.random(len(ids)) * self.scene.motions.seconds[clip_ids]
        if time is not None:
            times[:] = time
        return self._start_at(ids, clip_ids, times, rng)

    def steps_to_finish(self, ids: Array) -> Array:
        motions, clip_ids = self.scene.motions, self.reference.clip_ids[ids]
        seconds = motions.seconds[clip_ids] + self.hold_seconds - self.reference.times[ids]
        steps = np.maximum(np.ceil(seconds / self.reference.step_seconds - 1e-6), 1)
        return np.where(motions.loops[clip_ids], np.inf, steps)

    def fall_bodies(self) -> Array:
        return self.scene.fall_bodies_by_clip[self.reference.clip_ids]

    def observe(self, state: Kinematics, ids: Array) -> Array:
        own = self._observe(self.reference, state, ids)
        if self._ground_view is None:
            return own
        return np.hstack([own, self._ground_view(self.grounds[ids], state)])

    def with_reflexes(self, actions: Array, state: Kinematics) -> Array:
        reflexes = self._actions.reflexes
        return actions if reflexes is None else reflexes.added(actions, self.reference, state)

    def targets(self, actions: Array) -> Array:
        return self._actions.targets(self.reference, actions)

    def _choose_observation(self, layout: str) -> Observation:
        return choose(OBSERVATIONS, layout, "observation_layout")

    def _find_exogenous(self) -> tuple[int, ...]:
        """The numbers of the observation that are the same whatever the character's state."""
        character, rng = self.scene.character, np.random.default_rng(0)
        turns, speeds = rng.normal(0.0, 1.0, (2, _TRIED_STATES, character.dof_count))
        poses = kinematics.displace(character, self.reference.state.pose[[0] * len(turns)], turns)
        state = kinematics.forward(character, poses, speeds)
        seen = self._observe(self.reference, state, np.zeros(len(turns), int))
        return tuple(np.flatnonzero((seen == seen[0]).all(axis=0)).tolist())

    def _advance_reference(self, state: Kinematics) -> Kinematics:
        syncs = self.settings.sync_char_root_pos, self.settings.sync_char_root_rot
        self.reference.advance(state.pose, *syncs)
        return self.reference.state

    def _start_at(
        self, ids: Array, clip_ids: Array, times: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        headings = rng.uniform(-np.pi, np.pi, len(ids)) * self.settings.enable_rand_rot_reset
        self.reference.restart(ids, clip_ids, times, headings)
        return self.reference.state.pose[ids], self.reference.state.velocity[ids]
