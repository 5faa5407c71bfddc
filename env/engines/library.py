"""What the engines that run on another library share: a float64 copy of the state."""

from abc import abstractmethod
from functools import partial

import numpy as np

from env import terrain
from env.character.model import Body, Character
from env.engines import stable_pd
from env.engines.base import PARKING_HEIGHT, Engine
from env.engines.state import State
from env.program import Step
from env.settings import PhysicsSettings
from env.spec import Array


class LibraryEngine(Engine):
    """The library's own state goes on from step to step, until ours is written anew."""

    def __init__(self, character: Character, physics: PhysicsSettings, state: State) -> None:
        super().__init__(character, physics, state)
        self._pose, self._velocity = state.read()
        self._wrenches, self._props = np.zeros(state.wrenches.shape), state.props.copy()
        self.torques = np.zeros_like(self._velocity)
        self.touched, self.blown, self.grounds = state.touched, state.blown, state.grounds

    def restored(self, ids: Array) -> None:
        self.state.is_new[ids] = True

    def set_prop(self, prop: Body | None) -> None:
        super().set_prop(prop)
        self._props[:] = np.nan  # so that the next step stores them

    @abstractmethod
    def _store(self, ids: Array) -> None:
        """Copy `_pose` and `_velocity` of `ids` into the library."""

    @abstractmethod
    def _store_props(self) -> None:
        """Likewise `_props`."""

    @abstractmethod
    def _simulate(self, targets: Array, pd_steps: int) -> None:
        """Run so many PD updates under `_wrenches`, and refresh the arrays."""

    def _simulation(self, pd_steps: int) -> Step:
        return partial(self._exchange, pd_steps)

    def take_changes(self) -> None:
        """Give the library what has been written to the state. A step begins with this."""
        state = self.state
        if (ids := np.flatnonzero(state.is_new)).size:
            self._pose[ids], self._velocity[ids], state.is_new[ids] = *state.read(ids), False
            self._store(ids)
        if self.prop and not np.array_equal(self._props, state.props):
            self._props[:] = state.props
            self._store_props()
        self._wrenches[:] = state.wrenches

    def _exchange(self, pd_steps: int) -> None:
        state = self.state
        self.take_changes()
        self._simulate(np.array(state.targets, float, order="C"), pd_steps)
        self._park_blown()
        state.characters.pose[:], state.characters.velocity[:] = self._pose, self._velocity
        state.characters.pose[:, :3] = self._pose[:, :3] - state.origins
        if self.prop:
            state.props[:] = self._props

    def _park_blown(self) -> None:
        if np.count_nonzero(self.blown):  # cheaper than any(), in a hot loop
            ids = np.flatnonzero(self.blown)
            self._pose[ids], self._velocity[ids] = self.character.rest_pose(), 0.0
            self._pose[ids, 1] = PARKING_HEIGHT
            self._store(ids)


class StablePdEngine(LibraryEngine):
    """Another library's simulation, under our PD controller."""

    def __init__(self, character: Character, physics: PhysicsSettings, state: State) -> None:
        super().__init__(character, physics, state)
        self._pd_scratch = stable_pd.scratch(len(character.joints), character.dof_count)
        self._pd_links = character.links.copy()

    def scale_gains(self, kp: float, kd: float) -> None:
        for name, factor in ("kp", kp), ("kd", kd):
            self._pd_links[name] = factor * self.character.links[name]

    def _simulate(self, targets: Array, pd_steps: int) -> None:
        self.touched[:] = self.blown[:] = False
        is_uneven = self.physics.is_uneven
        for _ in range(pd_steps):
            if is_uneven:
                state = terrain.place(self.character, self.grounds, self._pose, self._velocity)
                self.touched |= state.clearances <= stable_pd.CONTACT_DISTANCE
            stable_pd.control(
                self._pd_links,
                self._pose,
                self._velocity,
                targets,
                self.pd_horizon,
                self.physics.torque_limit_mode == "axis",
                self.torques,
                self.touched.copy() if is_uneven else self.touched,  # it knows only flat ground
                self.blown,
                self._pd_scratch,
            )
            self._park_blown()
            self._advance()
        self.blown |= ~np.isfinite(self._pose.sum(axis=1) + self._velocity.sum(axis=1))

    @abstractmethod
    def _advance(self) -> None:
        """Simulate one PD period under `torques` and `_wrenches`; refresh `_pose`, `_velocity`."""
