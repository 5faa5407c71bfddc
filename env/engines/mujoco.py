"""The MuJoCo engine, on `mujoco.batch`."""

from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from env.character.model import Body, Character
from env.engines import slabs
from env.engines.base import excluded_pairs
from env.engines.library import StablePdEngine
from env.engines.state import State
from env.math import rotation
from env.settings import PhysicsSettings
from env.spec import Array

_JOINT_TYPES = {
    "root": mujoco.mjtJoint.mjJNT_FREE,
    "spherical": mujoco.mjtJoint.mjJNT_BALL,
    "revolute": mujoco.mjtJoint.mjJNT_HINGE,
}
# Parts of MuJoCo's step that change nothing in our models, and only cost time.
_IDLE_STAGES = (
    "ACTUATION", "DAMPER", "EQUALITY", "EULERDAMP", "FRICTIONLOSS", "ISLAND", "MIDPHASE", "SENSOR",
    "SPRING",
)  # fmt: skip


class MujocoEngine(StablePdEngine):
    """MuJoCo's state has our layout, but for the root's spin, which is in the root's own axes."""

    default_update_substeps = 3

    def __init__(
        self, character: Character, physics: PhysicsSettings, state: State, threads: int = 1
    ) -> None:
        super().__init__(character, physics, state)
        self._threads = threads
        self._build()

    def _build(self) -> None:
        """A compiled model cannot gain a body, so a prop comes and goes with a new model. Its
        numbers are the last of qpos and qvel."""
        self.model, self._body_ids = self._compile()
        self.batch = Batch(self.model, self.num_envs, nthread=self._threads)
        self._qpos, self._qvel = self.batch.bind("qpos"), self.batch.bind("qvel")
        self._applied_torques = self.batch.bind("qfrc_applied")
        self._applied_forces = self.batch.bind("xfrc_applied")
        self._warm_start = self.batch.bind("qacc_warmstart")
        # MuJoCo numbers joints depth first, which a character need not.
        self._pose_columns = self._columns(self.model.jnt_qposadr, "pose_size")
        self._dof_columns = self._columns(self.model.jnt_dofadr, "dof_count")

    def _build_props(self) -> None:
        self._build()
        self._store(np.arange(self.num_envs))

    def _store_props(self) -> None:
        states = turn_spins(self._props, is_inward=True)
        self._qpos[:, -7:], self._qvel[:, -6:] = states[:, :7], states[:, 7:]

    def _store(self, ids: Array) -> None:
        pose, velocity = self._pose[ids], self._velocity[ids]
        velocity[:, 3:6] = rotation.rotate(rotation.conjugate(pose[:, 3:7]), velocity[:, 3:6])
        self._qpos[ids[:, None], self._pose_columns] = pose
        self._qvel[ids[:, None], self._dof_columns] = velocity
        self._warm_start[ids] = 0.0

    def _simulate(self, targets: Array, pd_steps: int) -> None:
        self._applied_forces[:, self._body_ids] = self._wrenches
        if self.physics.is_uneven:
            turns, centres = slabs.placed(self.physics, self.grounds, self._pose[:, :3])
            self.batch.bind("mocap_quat")[:], self.batch.bind("mocap_pos")[:] = turns, centres
        super()._simulate(targets, pd_steps)
        if self.prop:
            self._props[:] = turn_spins(np.hstack([self._qpos[:, -7:], self._qvel[:, -6:]]))

    def _advance(self) -> None:
        self._applied_torques[:, self._dof_columns] = self.torques
        try:
            self.batch.step(nstep=self.physics.num_sim_substeps)
        except SimulationError as error:
            self.blown[error.ids] = True
        self._pose[:] = self._qpos[:, self._pose_columns]
        self._velocity[:] = self._qvel[:, self._dof_columns]
        self._velocity[:, 3:6] = rotation.rotate(self._pose[:, 3:7], self._velocity[:, 3:6])

    def _columns(self, addresses: Array, size: str) -> Array:
        return np.concatenate([
            addresses[self.model.body_jntadr[body]] + np.arange(getattr(joint, size))
            for joint, body in zip(self.character.joints, self._body_ids, strict=True)
        ])  # fmt: skip

    def _compile(self) -> tuple[Any, list[int]]:
        spec = mujoco.MjSpec()
        spec.compiler.degree = False
        spec.option.timestep = self.timestep
        spec.option.gravity = self.physics.gravity
        spec.option.tolerance = 1e-4
        for stage in ("AUTORESET", *_IDLE_STAGES):  # a silent reset would hide a blow-up
            spec.option.disableflags |= int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{stage}"))
        stiffest = (2 * self.timestep, 1.0)  # the shortest time constant that is stable
        spec.default.geom.solref = spec.default.joint.solref_limit = stiffest
        spec.default.geom.friction[0] = self.physics.friction
        floor = mujoco.mjtGeom.mjGEOM_PLANE  # which faces Z
        world = spec.worldbody
        holder = world.add_body(mocap=True) if self.physics.is_uneven else world
        holder.add_geom(type=floor, size=(0, 0, 1), quat=rotation.Z_TO_Y)
        for _ in range(slabs.COUNT * bool(self.physics.ground_steps)):
            tile = world.add_body(mocap=True)  # which meets the character, and no other such
            tile.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=slabs.HALF_SIZE, conaffinity=0)

        names = [str(index) for index in range(len(self.character.joints))]
        bodies = add_character(spec, self.character, self.physics, names)
        if self.prop:
            add_prop(spec, self.prop)
        model = spec.compile()
        return model, [body.id for body in bodies]


def add_character(
    spec: Any, character: Character, physics: PhysicsSettings, names: list[str]
) -> list[Any]:
    """Returns a body for each joint. Both are given its name."""
    bodies: list[Any] = []
    for name, joint in zip(names, character.joints, strict=True):
        parent = bodies[joint.parent] if bodies else spec.worldbody
        body = parent.add_body(name=name, pos=joint.offset, quat=joint.rotation)
        if joint.kind != "fixed":
            body.add_joint(name=name, type=_JOINT_TYPES[joint.kind], range=joint.limits or (0, 0))
        _add_solid(body, joint.body)
        bodies.append(body)
    for a, b in excluded_pairs(character, physics):
        spec.add_exclude(bodyname1=names[a], bodyname2=names[b])
    return bodies


def add_prop(spec: Any, prop: Body) -> None:
    body = spec.worldbody.add_body()
    body.add_freejoint()
    _add_solid(body, prop)


def turn_spins(props: Array, is_inward: bool = False) -> Array:
    """Props' states with their spins in world axes, or inward: in their own, as MuJoCo's are."""
    turns = rotation.conjugate(props[:, 3:7]) if is_inward else props[:, 3:7]
    return np.hstack([props[:, :10], rotation.rotate(turns, props[:, 10:])])


def _add_solid(body: Any, solid: Body) -> None:
    body.explicitinertial = True
    body.mass, body.inertia = solid.mass, solid.inertia
    body.ipos, body.iquat = solid.offset, solid.rotation
    size, quat = np.array(solid.size) / 2, np.array(solid.rotation)
    shape = solid.shape
    if shape == "capsule" and size[1] == 0:
        shape = "sphere"
    if shape in ("capsule", "cylinder"):
        quat = rotation.multiply(quat, rotation.Z_TO_Y)  # MuJoCo's lie along Z
    collides = int(solid.collision_group != 0)
    body.add_geom(
        type=getattr(mujoco.mjtGeom, f"mjGEOM_{shape.upper()}"),
        size=size,
        pos=solid.offset,
        quat=quat,
        contype=collides,
        conaffinity=collides,
    )
