"""The state of a batch of characters. Its engine steps it, and terms read and write it in place."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from env import terrain
from env.character import kinematics as k
from env.character.kinematics import Kinematics, States
from env.character.model import Character
from env.math import lanes
from env.math import vectors as v
from env.math.lanes import Index, members
from env.program import Call, Program
from env.settings import PhysicsSettings
from env.spec import Array

PROP_SIZE = 13  # its position, rotation, velocity and spin, in world axes
MASS, KP, KD = range(3)  # the factors of a link


class State:
    """Every array's first axis is the characters.

    Places are in float32, from each character's origin: the ground's level under its root. So they
    are as exact far from the world's origin as near it, and heights are above the terrain.
    """

    per_character = (
        *("characters", "origins", "travel", "grounds", "props", "targets", "wrenches", "pushes"),
        *("factors", "friction", "touched", "pressed", "blown", "is_new"),
    )

    def __init__(self, character: Character, physics: PhysicsSettings, count: int) -> None:
        self._character, self._physics, self._count = character, physics, count
        joints = len(character.joints)
        self.characters = States.on_lanes(character, count)
        self.origins = np.zeros((count, 3))
        self.travel = lanes.batch(count, 3)  # of the origin, in the last step
        self.grounds = terrain.as_given(physics, count)
        self.props = np.zeros((count, PROP_SIZE))
        self.targets = lanes.batch(count, character.pose_size)  # of the PD, in the next step
        self.wrenches = lanes.batch(count, joints, 6)  # a force, then a torque, in the next step
        self.pushes = lanes.batch(count, joints, 4)  # a force, and the seconds that it has left
        self.factors, self.friction = lanes.batch(count, joints, 3), lanes.batch(count)
        self.touched = np.zeros((count, joints), bool)  # the ground, during the last step
        self.pressed = lanes.batch(count)  # N between its own links, in the last step on simd
        self.blown = np.zeros(count, bool)  # during the last step; such a state means nothing
        self.is_new = np.ones(count, bool)  # it did not come from the last step
        self.characters.pose[:] = self.targets[:] = character.rest_pose()
        self.factors[:], self.friction[:] = 1.0, physics.friction

    def write(self, ids: Array, pose: Array, velocity: Array) -> None:
        """Put the characters `ids` in these states of the world, and place their links."""
        self.put(ids, pose, velocity)
        self._place_new.run()

    def put(self, ids: Array, pose: Array, velocity: Array) -> None:
        self.origins[ids], self.is_new[ids] = pose[..., :3] * (1.0, 0.0, 1.0), True
        self.characters.pose[ids], self.characters.velocity[ids] = pose, velocity
        self.characters.pose[ids, :3:2] = 0.0

    def read(self, ids: Array | slice = slice(None)) -> tuple[Array, Array]:
        """Their poses and velocities in the world."""
        pose, velocity = (np.array(each[ids], float, order="C") for each in self.characters[:2])
        pose[:, :3] += self.origins[ids]
        return pose, velocity

    def kinematics(self, ids: Array | slice = slice(None), of: States | None = None) -> Kinematics:
        """A copy, placed in the world, but with heights above the terrain."""
        parts = (np.array(each[ids], float, order="C") for each in of or self.characters)
        return Kinematics(*parts).move(self.origins[ids] * (1.0, 0.0, 1.0))

    @contextmanager
    def showing(self, ids: Array, state: Kinematics) -> Iterator[None]:
        """Meanwhile, terms read `state` in place of that of the characters `ids`."""
        k.checked(state.pose, len(ids), self._character.pose_size)
        own = [each[ids] for each in self.characters]
        shown = state[np.arange(len(ids))].move(self.origins[ids] * (-1.0, 0.0, -1.0))
        try:
            for each, values in zip(self.characters, shown.arrays, strict=True):
                each[ids] = values
            yield
        finally:
            for each, values in zip(self.characters, own, strict=True):
                each[ids] = values

    def placing(self) -> list[Call]:
        """These move each origin under its root, and place the links."""
        is_uneven, origins = self._physics.is_uneven, self.origins
        recentre = Call(
            _recentre, self.characters.pose, origins, self.travel, self.grounds, is_uneven
        )
        return [recentre, *self.completing(self.characters)]

    def completing(self, states: States) -> list[Call]:
        """These fill in all that follows from the poses and velocities of `states`."""
        links = self._character.links
        calls = [Call(k.complete, links, states)]
        if self._physics.is_uneven:
            calls.append(Call(_clear_ground, links, self.grounds, self.origins, states))
        return calls

    def pushing(self) -> Call:
        """It turns the pushes into the next step's wrenches."""
        return Call(_apply_pushes, self.pushes, self.wrenches, 1 / self._physics.control_rate)

    @cached_property
    def _place_new(self) -> Program:
        return Program(self._count, [call.only(self.is_new) for call in self.placing()])


def _recentre(
    env: int, pose: Array, origins: Array, travel: Array, grounds: Array, is_uneven: bool
) -> None:
    x, z = origins[env, 0] + pose[env, 0], origins[env, 2] + pose[env, 2]
    level = terrain.level(grounds[env], x, z) if is_uneven else 0.0
    v.append(travel[env], 0, (pose[env, 0], level - origins[env, 1], pose[env, 2]))
    v.append(pose[env], 0, (0.0, pose[env, 1] - (level - origins[env, 1]), 0.0))
    v.put(origins[env], 0, (x, level, z))


def _clear_ground(n: Index, links: Array, grounds: Array, origins: Array, states: States) -> None:
    """For the whole block, since placing its links has given all of it a flat floor's."""
    for env in members(n):
        terrain.measure_clearances(env, links, grounds, origins, states)


def _apply_pushes(n: Index, pushes: Array, wrenches: Array, step_seconds: float) -> None:
    for body in range(pushes.shape[1]):
        push, wrench = pushes[n][body], wrenches[n][body]
        share = min(push[3] * (1 / step_seconds), 1.0)
        v.put(wrench, 0, v.add(v.vector_at(wrench, 0), v.scale(v.vector_at(push, 0), share)))
        push[3] = max(push[3] - step_seconds, 0.0)
