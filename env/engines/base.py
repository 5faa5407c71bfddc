"""The interface of an engine, and what every simulator shares."""

from abc import ABC, abstractmethod
from functools import cached_property
from itertools import combinations

import numpy as np

from env.character.model import Body, Character
from env.engines.state import KD, KP, State
from env.math.lanes import Index
from env.program import Call, Program, Step
from env.settings import PhysicsSettings
from env.spec import Array, InputError

# Stable PD is softer the farther it looks ahead. Capping the horizon gives every engine the same
# joints at its default rate, so that a policy carries over from one to another.
MAX_PD_HORIZON = 1 / 240
THROWN_BOX = Body(shape="box", size=(0.22, 0.22, 0.22), mass=3.0)
PARKING_HEIGHT = 5.0  # m, at which a blown-up character is held, so that its numbers harm nothing


class Engine(ABC):
    """A batch of characters, each alone on its own ground. Knows nothing of rewards."""

    default_update_substeps = 4  # PD updates per 1/60 s
    torques: Array  # (envs, dofs) of the last PD update

    def __init__(self, character: Character, physics: PhysicsSettings, state: State) -> None:
        self.character, self.physics, self.state = character, physics, state
        self.num_envs = len(state.blown)
        self.prop: Body | None = None  # a loose body, of which each character has its own
        # If a list, a step adds the (envs, pose) poses after each of its PD updates.
        self.trace: list[Array] | None = None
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

    def step(self, targets: Array | None = None) -> None:
        """One control step, with the joints driven to (envs, pose) `targets`, or the state's."""
        if targets is not None:
            if targets.shape != (shape := self.state.targets.shape):
                raise ValueError(f"expected targets of shape {shape}, got {targets.shape}")
            self.state.targets[:] = targets
        if self.trace is None:
            self.program.run()
        else:
            Program(self.num_envs, self._stepping(self._simulate_traced)).run()

    @cached_property
    def program(self) -> Program:
        """One control step."""
        return Program(self.num_envs, self._stepping(self._simulation(self.pd_steps)))

    def set_prop(self, prop: Body | None) -> None:
        """In place of any earlier one. Write the state's `props` before the next step."""
        self.prop = prop
        self._build_props()
        vars(self).pop("program", None)

    def scale_gains(self, kp: float, kd: float) -> None:
        """By these factors, for every joint of every character."""
        state = self.state
        state.factors[..., KP], state.factors[..., KD], state.is_new[:] = kp, kd, True

    def throw_box(self, position: Array, velocity: Array) -> None:
        """Launch a `THROWN_BOX` for each character, in place of any earlier one. Until then none
        is simulated. Both arrays are (3,) or (envs, 3)."""
        if self.prop not in (None, THROWN_BOX):
            raise ValueError("a box cannot be thrown in a scene that has a ball")
        self.set_prop(THROWN_BOX)
        props = self.state.props
        props[:] = 0.0
        props[:, :3], props[:, 3], props[:, 7:10] = position, 1.0, velocity

    def remove_box(self) -> None:
        """Take the thrown box away, if there is one."""
        if self.prop == THROWN_BOX:
            self.set_prop(None)

    def prop_pose(self) -> Array | None:
        """(7,) the first prop's position and rotation, if there is one."""
        return self.state.props[0, :7].copy() if self.prop else None

    def restored(self, ids: Array) -> None:  # noqa: B027
        """Hear that the state of `ids` has been replaced by an earlier one."""

    def close(self) -> None:  # noqa: B027
        """Free whatever the garbage collector would not."""

    @abstractmethod
    def _simulation(self, pd_steps: int) -> Step:
        """What runs so many PD updates on the state: from its targets and wrenches to its poses,
        velocities, props, `touched` and `blown`."""

    @abstractmethod
    def _build_props(self) -> None:
        """Give the simulator a `prop` for each character, or none."""

    def _stepping(self, simulation: Step) -> list[Step]:
        state = self.state
        return [state.pushing(), simulation, Call(_clear, state.wrenches), *state.placing()]

    def _simulate_traced(self) -> None:
        assert self.trace is not None
        state, update = self.state, Program(self.num_envs, [self._simulation(1)])
        touched, blown = np.zeros_like(state.touched), np.zeros_like(state.blown)
        for _ in range(self.pd_steps):
            update.run()
            state.touched[:] = touched = touched | state.touched
            state.blown[:] = blown = blown | state.blown
            self.trace.append(state.read()[0])


def _clear(n: Index, wrenches: Array) -> None:
    wrenches[n][:] = 0.0


def colliding_pairs(character: Character, physics: PhysicsSettings) -> list[tuple[int, int]]:
    """The bodies that can meet, the lower index first."""
    return character.colliding_pairs(physics.self_collision == "no_ancestors")


def excluded_pairs(character: Character, physics: PhysicsSettings) -> list[tuple[int, int]]:
    """The bodies that never collide, but for parent and child, which the libraries exclude."""
    joints = character.joints
    every = {(a, b) for a, b in combinations(range(len(joints)), 2) if joints[b].parent != a}
    return sorted(every - set(colliding_pairs(character, physics)))
