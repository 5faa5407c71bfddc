"""The interface of an engine, and what every simulator shares."""

from abc import ABC, abstractmethod
from itertools import combinations
from typing import NamedTuple

import numpy as np

from env import terrain
from env.character.model import Body, Character
from env.engines import stable_pd
from env.settings import PhysicsSettings
from env.spec import Array, InputError

# Stable PD is softer the farther it looks ahead. Capping the horizon gives every engine the same
# joints at its default rate, so that a policy carries over from one to another.
MAX_PD_HORIZON = 1 / 240

THROWN_BOX = Body(shape="box", size=(0.22, 0.22, 0.22), mass=3.0)
PROP_SIZE = 13  # its position, rotation, velocity and spin, in world axes


class Variation(NamedTuple):
    """How some characters' physics differs from the scene's."""

    mass: Array  # (n, joints) factors, as are the next two
    kp: Array
    kd: Array
    friction: Array  # (n,) the coefficient itself


class Engine(ABC):
    """A batch of characters, each alone on its own ground. Knows nothing of rewards."""

    def __init__(self, character: Character, physics: PhysicsSettings, num_envs: int) -> None:
        self.character, self.physics, self.num_envs = character, physics, num_envs
        joints = len(character.joints)
        self.torques = np.zeros((num_envs, character.dof_count))  # of the last PD update
        self.touched = np.zeros((num_envs, joints), bool)  # the ground, during the last step
        self.blown = np.zeros(num_envs, bool)  # during the last step; such a state means nothing
        self._pose = np.tile(character.rest_pose(), (num_envs, 1))
        self._velocity = np.zeros((num_envs, character.dof_count))
        self._wrenches = np.zeros((num_envs, joints, 6))  # force, then torque; world axes
        self.grounds = terrain.as_given(physics, num_envs)  # these may change between steps
        self.prop: Body | None = None  # a loose body, of which each character has its own
        self._props = np.zeros((num_envs, PROP_SIZE))
        # If a list, a simulator's step adds the (envs, pose) poses after each of its PD updates.
        self.trace: list[Array] | None = None

    def read(self) -> tuple[Array, Array]:
        """Copies of the (envs, pose) poses and (envs, dofs) velocities."""
        return self._pose.copy(), self._velocity.copy()

    def write(self, ids: Array, pose: Array, velocity: Array) -> None:
        """Put the characters `ids` in the given states."""
        self._pose[ids], self._velocity[ids] = pose, velocity
        self._store(ids)

    def apply_force(self, env: int, body: int, force: Array) -> None:
        """Push a body's centre throughout the next `step`: newtons, in world axes."""
        self._wrenches[env, body, :3] += force

    def apply_root_wrenches(self, wrenches: Array) -> None:
        """Likewise, (envs, 6): a force on each root's body, then a torque."""
        self._wrenches[:, 0] += wrenches

    def vary(self, ids: Array, variation: Variation) -> None:
        """Change the physics of `ids` from now on. Only an engine that trains needs to."""
        raise NotImplementedError

    def throw_box(self, position: Array, velocity: Array) -> None:
        """Launch a `THROWN_BOX`, in place of any earlier one. Until then none is simulated."""
        if self.num_envs != 1:
            raise ValueError("a box can be thrown only in a batch of one")
        if self.prop not in (None, THROWN_BOX):
            raise ValueError("a box cannot be thrown in a scene that has a ball")
        self.set_prop(THROWN_BOX)
        self.write_props(np.concatenate([position, (1, 0, 0, 0), velocity, np.zeros(3)])[None])

    @abstractmethod
    def step(self, targets: Array) -> None:
        """Run one control step, driving the joints toward (envs, pose) `targets`."""

    def remove_box(self) -> None:
        """Take the thrown box away, if there is one."""
        if self.prop == THROWN_BOX:
            self.set_prop(None)

    def prop_pose(self) -> Array | None:
        """(7,) the first prop's position and rotation, if there is one."""
        return self._props[0, :7].copy() if self.prop else None

    def set_prop(self, prop: Body | None) -> None:
        """In place of any earlier one. Write their states before the next step."""
        self.prop = prop
        self._build_props()

    def read_props(self) -> Array:
        """(envs, PROP_SIZE)"""
        return self._props.copy()

    def write_props(self, states: Array) -> None:
        self._props[:] = states
        self._store_props()

    @abstractmethod
    def _build_props(self) -> None:
        """Give the simulator a `prop` for each character, or none."""

    def _store_props(self) -> None:  # noqa: B027
        """Copy `_props` into the simulator. A step copies them back."""

    @abstractmethod
    def _store(self, ids: Array) -> None:
        """Copy `_pose` and `_velocity` of `ids` into the simulator."""

    def close(self) -> None:  # noqa: B027
        """Free whatever the garbage collector would not."""


class Simulator(Engine):
    """An engine that is one simulation: it has the PD's rates, and recovers from blow-ups."""

    default_update_substeps: int  # PD updates per 1/60 s

    def __init__(self, character: Character, physics: PhysicsSettings, num_envs: int) -> None:
        super().__init__(character, physics, num_envs)
        # Lightly damped feet chatter if a PD step is longer than its horizon.
        usual = max(self.default_update_substeps, 4 if physics.foot_damping else 0)
        pd_rate = 60 * (physics.num_update_substeps or usual)
        self.pd_steps = round(pd_rate / physics.control_rate)  # per control step
        if self.pd_steps < 1:
            raise InputError("--control_rate is above the PD rate; raise --num_update_substeps")
        pd_seconds = 1 / (physics.control_rate * self.pd_steps)
        self.timestep = pd_seconds / physics.num_sim_substeps
        # Below half a PD step, the damping would overshoot and diverge.
        self.pd_horizon = max(min(pd_seconds, MAX_PD_HORIZON), 0.6 * pd_seconds)

    def step(self, targets: Array) -> None:
        if targets.shape != self._pose.shape:
            raise ValueError(f"expected targets of shape {self._pose.shape}, got {targets.shape}")
        targets = np.ascontiguousarray(targets, np.float64)
        if self.trace is None:
            self._simulate(targets, self.pd_steps)
            self._park_blown()
        else:
            self._simulate_traced(targets, self.trace)
        self._wrenches[:] = 0.0

    def _simulate_traced(self, targets: Array, trace: list[Array]) -> None:
        touched, blown = np.zeros_like(self.touched), np.zeros_like(self.blown)
        for _ in range(self.pd_steps):
            self._simulate(targets, 1)
            self.touched[:] = touched = touched | self.touched
            self.blown[:] = blown = blown | self.blown
            self._park_blown()
            trace.append(self._pose.copy())

    @abstractmethod
    def _simulate(self, targets: Array, pd_steps: int) -> None:
        """Run so many PD updates under `_wrenches`, and refresh all that is public."""

    def _park_blown(self) -> None:
        """Hold blown-up characters in the air, where their numbers cannot reach the simulator."""
        if np.count_nonzero(self.blown):  # cheaper than any(), in a hot loop
            pose = self.character.rest_pose()
            pose[1] = 5.0
            self.write(np.flatnonzero(self.blown), pose, np.zeros(self.character.dof_count))


class LibrarySimulator(Simulator):
    """Another library's simulation, under our PD controller."""

    def __init__(self, character: Character, physics: PhysicsSettings, num_envs: int) -> None:
        super().__init__(character, physics, num_envs)
        self._pd_scratch = stable_pd.scratch(len(character.joints), character.dof_count)

    def _simulate(self, targets: Array, pd_steps: int) -> None:
        self.touched[:] = self.blown[:] = False
        is_uneven = self.physics.is_uneven
        for _ in range(pd_steps):
            if is_uneven:
                state = terrain.place(self.character, self.grounds, self._pose, self._velocity)
                self.touched |= state.clearances <= stable_pd.CONTACT_DISTANCE
            stable_pd.control(
                self.character.links,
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


def colliding_pairs(character: Character, physics: PhysicsSettings) -> list[tuple[int, int]]:
    """The bodies that can meet, the lower index first."""
    if character.robot:
        return list(character.robot.pairs)
    ancestors: list[set[int]] = [set()]
    for joint in character.joints[1:]:
        ancestors.append(ancestors[joint.parent] | {joint.parent})
    spare_ancestors = physics.self_collision == "no_ancestors"
    return [
        (a, b)
        for a, b in combinations(range(len(ancestors)), 2)
        if character.can_collide(a, b) and not (spare_ancestors and a in ancestors[b])
    ]


def excluded_pairs(character: Character, physics: PhysicsSettings) -> list[tuple[int, int]]:
    """The bodies that never collide, but for parent and child, which the libraries exclude."""
    joints = character.joints
    every = {(a, b) for a, b in combinations(range(len(joints)), 2) if joints[b].parent != a}
    return sorted(every - set(colliding_pairs(character, physics)))
