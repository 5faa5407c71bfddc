"""The PyBullet engine."""

import os
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from scipy.linalg import block_diag

from env import terrain
from env.character.model import Character
from env.engines import slabs, urdf
from env.engines.base import excluded_pairs
from env.engines.library import StablePdEngine
from env.engines.state import State
from env.math import rotation
from env.settings import PhysicsSettings
from env.spec import Array


@contextmanager
def _without_stderr() -> Iterator[None]:
    saved = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


with _without_stderr():  # the import prints its build time
    import pybullet

# Characters share a world, since one costs several megabytes; but with more than this many, it
# outgrows the processor's cache and each step slows by a third.
CHARACTERS_PER_WORLD = 16
# Each has its own floor: a box, which gives a foot four contact points at once, unlike a plane.
STOREY_HEIGHT = 50.0
_FLOOR_HALF_SIZE = (20.0, 1.0, 20.0)
_FLOOR_SLACK = 10.0  # m that a character may stray from its floor's centre before it follows
_SOLVER_ITERATIONS = 10
_XYZW = [1, 2, 3, 0]


class BulletEngine(StablePdEngine):
    """PyBullet's link `j - 1` is joint `j`; its base is the root's body, not the root's joint."""

    def __init__(self, character: Character, physics: PhysicsSettings, state: State) -> None:
        super().__init__(character, physics, state)
        self.client = pybullet.connect(pybullet.DIRECT)
        pybullet.setGravity(*physics.gravity, self.client)
        pybullet.setPhysicsEngineParameter(
            fixedTimeStep=self.timestep,
            numSolverIterations=_SOLVER_ITERATIONS,
            enableFileCaching=0,
            minimumSolverIslandSize=1,  # solves each character apart from the others
            physicsClientId=self.client,
        )
        self._storeys = np.arange(self.num_envs) * STOREY_HEIGHT
        self.floors = self._add_slabs(_FLOOR_HALF_SIZE, 1)[:, 0]
        self._floor_places, self._laid = np.zeros((self.num_envs, 2)), np.zeros_like(self.grounds)
        self._tiles = self._add_slabs(slabs.HALF_SIZE, slabs.COUNT * bool(physics.ground_steps))
        self._tile_centres = np.full((*self._tiles.shape, 3), np.nan)
        self.bodies = self._add_characters()
        self._loose: list[int] = []

        self._base_offset = np.array(character.joints[0].body.offset)
        moving = [j for j, joint in enumerate(character.joints) if j and joint.dof_count]
        self._links = [j - 1 for j in moving]
        self._index_joints(moving)

    def close(self) -> None:
        if self.client >= 0:
            pybullet.disconnect(self.client)
            self.client = -1

    def _build_props(self) -> None:
        client, prop = self.client, self.prop
        while self._loose:
            pybullet.removeBody(self._loose.pop(), client)
        if prop is None:
            return
        kind = pybullet.GEOM_SPHERE if prop.shape == "sphere" else pybullet.GEOM_BOX
        shape = pybullet.createCollisionShape(
            kind, radius=prop.half_size[0], halfExtents=prop.half_size, physicsClientId=client
        )
        for _ in self.bodies:
            body = pybullet.createMultiBody(prop.mass, shape, physicsClientId=client)
            pybullet.changeDynamics(
                body, -1, linearDamping=0, angularDamping=0, physicsClientId=client
            )
            self._set_surface(body, -1)
            self._loose.append(body)

    def _store_props(self) -> None:
        for body, storey, state in zip(self._loose, self._storeys, self._props, strict=True):
            self._move(body, storey, state[:3], state[3:7])
            pybullet.resetBaseVelocity(body, state[7:10], state[10:], self.client)

    def _move(self, body: int, storey: float, position: Array, turn: Array) -> None:
        x, y, z = position
        pybullet.resetBasePositionAndOrientation(body, (x, y + storey, z), turn[_XYZW], self.client)

    def _index_joints(self, moving: list[int]) -> None:
        """Build the linear maps between our poses and velocities and PyBullet's.

        PyBullet's quaternions are xyzw, and it states a spherical joint's rotation, velocity and
        torque in the axes of the child's inertial frame.
        """
        character = self.character
        pose_map, dof_map = np.eye(character.pose_size), np.eye(character.dof_count)
        self._pose_slices, self._dof_slices = [], []
        order = [*range(7), *range(character.pose_size, character.pose_size + 6)]
        for j in moving:
            joint, link = character.joints[j], character.links[j]
            at, dof = int(link["pose_start"]), int(link["dof_start"])
            poses, dofs = slice(at, at + joint.pose_size), slice(dof, dof + joint.dof_count)
            self._pose_slices.append(poses)
            self._dof_slices.append(dofs)
            if joint.kind == "spherical":
                axes = rotation.rotate(urdf.inertial_rotation(joint.body), np.eye(3)).T
                dof_map[dofs, dofs] = axes
                pose_map[poses, poses] = block_diag(1.0, axes)[:, _XYZW]
            order += [*range(at, poses.stop), *(character.pose_size + np.r_[dofs])]
        base_rotation = urdf.inertial_rotation(character.joints[0].body)
        pose_map[3:7, 3:7] = rotation.multiply(np.eye(4), base_rotation)[:, _XYZW]
        self._pose_map, self._dof_map = pose_map, dof_map  # ours @ map = PyBullet's
        # From the numbers that `_load` collects, to our pose and velocity side by side.
        self._state_map = block_diag(pose_map, dof_map).T[order]

    def _add_slabs(self, half_size: tuple[float, float, float], count: int) -> Array:
        """(envs, count) bodies that stand still, at first just under each storey."""
        client, bodies = self.client, np.zeros((self.num_envs, count), int)
        shape = pybullet.createCollisionShape(
            pybullet.GEOM_BOX, halfExtents=half_size, physicsClientId=client
        )
        for env, index in np.ndindex(bodies.shape):
            centre = (0.0, self._storeys[env] - half_size[1], 0.0)
            bodies[env, index] = body = pybullet.createMultiBody(
                0, shape, basePosition=centre, useMaximalCoordinates=True, physicsClientId=client
            )
            self._set_surface(body, -1)
        return bodies

    def _add_characters(self) -> list[int]:
        flags = (
            pybullet.URDF_MAINTAIN_LINK_ORDER
            | pybullet.URDF_USE_INERTIA_FROM_FILE
            | pybullet.URDF_USE_SELF_COLLISION  # spares parents
            | pybullet.URDF_USE_IMPLICIT_CYLINDER
            | pybullet.URDF_IGNORE_VISUAL_SHAPES
        )
        client, joints = self.client, self.character.joints
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "character.urdf")
            path.write_bytes(urdf.to_urdf(self.character))
            bodies = [
                pybullet.loadURDF(str(path), (0, y + 5, 0), flags=flags, physicsClientId=client)
                for y in self._storeys
            ]
        excluded = excluded_pairs(self.character, self.physics)
        for body in bodies:
            # Alone in its call: damping is the whole body's, and sends the rest to the base too.
            pybullet.changeDynamics(
                body, -1, linearDamping=0, angularDamping=0, physicsClientId=client
            )
            for link, joint in enumerate(joints, start=-1):
                self._set_surface(body, link)
                if joint.body.collision_group == 0:
                    pybullet.setCollisionFilterGroupMask(body, link, 0, 0, client)
                self._release_motor(body, link, joint.kind)
            for a, b in excluded:
                pybullet.setCollisionFilterPair(body, body, a - 1, b - 1, False, client)
        return bodies

    def _set_surface(self, body: int, link: int) -> None:
        friction = self.physics.friction**0.5  # Bullet multiplies the two surfaces'
        pybullet.changeDynamics(body, link, lateralFriction=friction, physicsClientId=self.client)

    def _release_motor(self, body: int, link: int, kind: str) -> None:
        """Joints start with a motor that holds them still."""
        if kind == "spherical":
            pybullet.setJointMotorControlMultiDof(
                body,
                link,
                pybullet.POSITION_CONTROL,
                targetPosition=(0, 0, 0, 1),
                force=(0, 0, 0),
                physicsClientId=self.client,
            )
        elif kind == "revolute":
            pybullet.setJointMotorControl2(
                body, link, pybullet.VELOCITY_CONTROL, force=0, physicsClientId=self.client
            )

    def _store(self, ids: Array) -> None:
        pose, velocity = self._pose[ids], self._velocity[ids]
        arm = rotation.rotate(pose[:, 3:7], self._base_offset)
        pose[:, :3] += arm
        pose[:, 1] += self._storeys[ids]
        velocity[:, :3] += rotation.cross(velocity[:, 3:6], arm)
        client = self.client
        pose, velocity = pose @ self._pose_map, velocity @ self._dof_map
        for env, q, v in zip(ids, pose.tolist(), velocity.tolist(), strict=True):
            body = self.bodies[env]
            pybullet.resetBasePositionAndOrientation(body, q[:3], q[3:7], client)
            pybullet.resetBaseVelocity(body, v[:3], v[3:6], client)  # the line above zeroed it
            pybullet.resetJointStatesMultiDof(
                body,
                self._links,
                [q[part] for part in self._pose_slices],
                [v[part] for part in self._dof_slices],
                client,
            )

    def _simulate(self, targets: Array, pd_steps: int) -> None:
        self._follow_with_floors()
        self._pushes = [
            (self.bodies[env], index - 1, self._wrenches[env, index].tolist())
            for env, index in np.argwhere(self._wrenches.any(axis=2)).tolist()
        ]
        super()._simulate(targets, pd_steps)
        for body, storey, state in zip(self._loose, self._storeys, self._props, strict=False):
            (x, y, z), xyzw = pybullet.getBasePositionAndOrientation(body, self.client)
            velocity, spin = pybullet.getBaseVelocity(body, self.client)
            state[:] = x, y - storey, z, *np.roll(xyzw, 1), *velocity, *spin

    def _follow_with_floors(self) -> None:
        grounds, roots, storeys = self.grounds, self._pose[:, :3], self._storeys
        places, turns = terrain.places(grounds, roots), terrain.turns(grounds)
        is_new = (grounds != self._laid).any(axis=1)
        is_due = is_new | (np.abs(places - self._floor_places).max(axis=1) > _FLOOR_SLACK)
        if is_due.any():
            self._floor_places[is_due], self._laid = places[is_due], grounds.copy()
            centres = slabs.floor_centres(grounds, places, _FLOOR_HALF_SIZE[1])
            for env in np.flatnonzero(is_due):
                self._move(self.floors[env], storeys[env], centres[env], turns[env])
        if self._tiles.size:
            centres = slabs.tile_centres(grounds, roots)
            for env, index in np.argwhere((centres != self._tile_centres).any(axis=2)):
                self._move(self._tiles[env, index], storeys[env], centres[env, index], turns[env])
            self._tile_centres = centres

    def _advance(self) -> None:
        client, links, mode = self.client, self._links, pybullet.TORQUE_CONTROL
        rows = (self.torques @ self._dof_map).tolist()
        for _ in range(self.physics.num_sim_substeps):  # torques and forces last one step
            for body, row in zip(self.bodies, rows, strict=True):
                torques = [row[part] for part in self._dof_slices]
                pybullet.setJointMotorControlMultiDofArray(  # crashes unless `forces` is a list
                    body, links, mode, forces=torques, physicsClientId=client
                )
            for push in self._pushes:
                self._push(*push)
            pybullet.stepSimulation(client)
        self._load()

    def _push(self, body: int, link: int, wrench: list[float]) -> None:
        if link < 0:
            centre = pybullet.getBasePositionAndOrientation(body, self.client)[0]
        else:
            centre = pybullet.getLinkState(body, link, 0, 1, self.client)[0]
        world = pybullet.WORLD_FRAME
        pybullet.applyExternalForce(body, link, wrench[:3], centre, world, self.client)
        pybullet.applyExternalTorque(body, link, wrench[3:], world, self.client)

    def _load(self) -> None:
        client, links = self.client, self._links
        numbers: list[float] = []
        for body in self.bodies:
            for part in pybullet.getBasePositionAndOrientation(body, client):
                numbers += part
            for part in pybullet.getBaseVelocity(body, client):
                numbers += part
            for position, speed, _, _ in pybullet.getJointStatesMultiDof(body, links, client) or ():
                numbers += position
                numbers += speed
        packed = struct.pack(f"{len(numbers)}d", *numbers)  # three times as fast as np.array
        pose, velocity = self._pose, self._velocity
        state = np.frombuffer(packed).reshape(self.num_envs, -1) @ self._state_map
        pose[:], velocity[:] = state[:, : pose.shape[1]], state[:, pose.shape[1] :]
        arm = rotation.rotate(pose[:, 3:7], self._base_offset)
        pose[:, :3] -= arm
        pose[:, 1] -= self._storeys
        velocity[:, :3] -= rotation.cross(velocity[:, 3:6], arm)
