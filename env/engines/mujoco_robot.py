"""A robot in MuJoCo, on the user's own model: its time step, its contacts and its Z up."""

from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from env import terrain
from env.character import kinematics
from env.character.model import Character, Robot
from env.engines import slabs
from env.engines.library import LibraryEngine
from env.engines.mujoco import add_prop, turn_spins
from env.engines.stable_pd import CONTACT_DISTANCE, MAX_SPEED
from env.engines.state import KD, KP, MASS, State
from env.math import rotation
from env.math.rotation import to_y_up, to_z_up
from env.settings import PhysicsSettings
from env.spec import Array, InputError

_PROP_PARTS = 3, 7, 10  # where its rotation, velocity and spin begin
_PAIR_KEYS = "condim", "friction", "solref", "solimp", "margin", "gap"
_GEOM_KEYS = *_PAIR_KEYS, "contype", "conaffinity", "priority"


def robot_spec(robot: Robot, physics: PhysicsSettings) -> Any:
    """Its model under these settings, with a whole number of time steps in a control step."""
    spec, rate = mujoco.MjSpec.from_string(robot.mjcf), physics.control_rate
    spec.option.timestep = 1 / (rate * max(round(1 / (rate * spec.option.timestep)), 1))
    spec.option.gravity = to_z_up(np.array(physics.gravity))
    spec.option.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_GRAVITY)
    if physics.friction != robot.friction:
        for geom in spec.geoms:
            geom.friction[0] = physics.friction
        for pair in spec.pairs:
            pair.friction[:2] = physics.friction
    return spec


class MujocoRobotEngine(LibraryEngine):
    """The model's servos are the PD, so a whole control step is one call."""

    def __init__(
        self,
        character: Character,
        physics: PhysicsSettings,
        state: State,
        robot: Robot,
        threads: int = 1,
    ) -> None:
        super().__init__(character, physics, state)
        self._threads = threads
        self._robot, self._driven, self._is_varied = robot, character.driven_hinges, False
        self._hinges = character.dof_joints[6 + self._driven]  # the joint of each servo
        self._bodies = slice(1, 1 + len(self._robot.bodies))
        self._build()

    def _build(self) -> None:
        """A compiled model cannot gain a body, so a prop comes and goes with a new model."""
        try:
            spec = robot_spec(self._robot, self.physics)
            if self.prop:
                spec.default.geom.friction[0] = self.physics.friction
                add_prop(spec, self.prop)
                spec.delete(spec.keys[0])
            if self.physics.is_uneven:
                _loosen_floor(spec, slabs.COUNT * bool(self.physics.ground_steps))
            self.model = model = spec.compile()
        except ValueError as error:
            raise InputError(f"MuJoCo cannot read the stored robot: {error!s:.300}") from None
        self.pd_steps = round(1 / (self.physics.control_rate * model.opt.timestep))
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_AUTORESET)  # it hides a blow-up
        self.batch = Batch(model, self.num_envs, nthread=self._threads)
        self._qpos, self._qvel, self._targets, self._forces, self._torques, self._warm_start = map(
            self.batch.bind,
            ("qpos", "qvel", "ctrl", "xfrc_applied", "qfrc_actuator", "qacc_warmstart"),
        )

    def _vary(self, ids: Array) -> None:
        """Until the physics first differs from the scene's, all share one model."""
        model, expand, bodies = self.model, self.batch.expand, self._bodies
        factors, friction = self.state.factors[ids], self.state.friction[ids]
        self._is_varied |= (factors != 1).any() or (friction != self.physics.friction).any()
        if not self._is_varied:
            return
        masses = factors[:, self._robot.bodies, MASS]
        expand("body_mass")[ids, bodies] = masses * model.body_mass[bodies]
        expand("body_inertia")[ids, bodies] = masses[..., None] * model.body_inertia[bodies]
        kp = factors[:, self._hinges, KP] * model.actuator_gainprm[:, 0]
        kd = factors[:, self._hinges, KD] * -model.actuator_biasprm[:, 2]
        expand("actuator_gainprm")[ids, :, 0] = kp
        expand("actuator_biasprm")[ids, :, 1:3] = -np.stack([kp, kd], axis=2)
        expand("geom_friction")[ids, :, 0] = friction[:, None]
        if model.npair:
            expand("pair_friction")[ids, :, :2] = friction[:, None, None]

    def _build_props(self) -> None:
        self._build()
        self._store(np.arange(self.num_envs))

    def _store_props(self) -> None:
        parts = np.split(turn_spins(self._props, is_inward=True), _PROP_PARTS, axis=1)
        states = np.hstack([to_z_up(part) for part in parts])
        self._qpos[:, -7:], self._qvel[:, -6:] = states[:, :7], states[:, 7:]

    def _store(self, ids: Array) -> None:
        pose, velocity = self._pose[ids], self._velocity[ids]
        spin = rotation.rotate(rotation.conjugate(pose[:, 3:7]), velocity[:, 3:6])
        qpos = to_z_up(pose[:, :3]), to_z_up(pose[:, 3:7]), pose[:, 7:]
        qvel = to_z_up(velocity[:, :3]), to_z_up(spin), velocity[:, 6:]
        self._qpos[ids, : pose.shape[1]] = np.hstack(qpos)
        self._qvel[ids, : velocity.shape[1]] = np.hstack(qvel)
        self._warm_start[ids] = 0.0
        self._vary(ids)

    def _simulate(self, targets: Array, pd_steps: int) -> None:
        pose, velocity, qpos, qvel = self._pose, self._velocity, self._qpos, self._qvel
        wrenches = to_z_up(self._wrenches[:, self._robot.bodies].reshape(self.num_envs, -1, 2, 3))
        self._forces[:, self._bodies] = wrenches.reshape(self.num_envs, -1, 6)
        self._targets[:], self.blown[:] = targets[:, 7 + self._driven], False
        if self.physics.is_uneven:
            turns, centres = map(to_z_up, slabs.placed(self.physics, self.grounds, pose[:, :3]))
            self.batch.bind("mocap_quat")[:], self.batch.bind("mocap_pos")[:] = turns, centres
        try:
            self.batch.step(nstep=pd_steps)
        except SimulationError as error:
            self.blown[error.ids] = True
        pose[:], velocity[:] = qpos[:, : pose.shape[1]], qvel[:, : velocity.shape[1]]
        pose[:, :3], pose[:, 3:7] = to_y_up(pose[:, :3]), to_y_up(pose[:, 3:7])
        velocity[:, :3] = to_y_up(velocity[:, :3])
        velocity[:, 3:6] = rotation.rotate(pose[:, 3:7], to_y_up(velocity[:, 3:6]))
        self.torques[:] = self._torques[:, : velocity.shape[1]]
        if self.prop:
            parts = np.split(np.hstack([qpos[:, -7:], qvel[:, -6:]]), _PROP_PARTS, axis=1)
            self._props[:] = turn_spins(np.hstack([to_y_up(part) for part in parts]))
        self.blown |= ~(np.abs(velocity) < MAX_SPEED).all(axis=1)
        if self.physics.is_uneven:
            state = terrain.place(self.character, self.grounds, pose, velocity)
        else:
            state = kinematics.forward(self.character, pose)
        self.touched[:] = state.clearances <= CONTACT_DISTANCE


def _loosen_floor(spec: Any, tiles: int) -> None:
    """Replace the floor by a plane and so many boxes, which can be moved, and meet what it met."""
    floor, kinds = spec.worldbody.geoms[0], mujoco.mjtGeom
    pairs = [pair for pair in spec.pairs if floor.name in (pair.geomname1, pair.geomname2)]
    box = kinds.mjGEOM_BOX, np.abs(to_z_up(slabs.HALF_SIZE))
    for index, (kind, size) in enumerate([(kinds.mjGEOM_PLANE, floor.size), *[box] * tiles]):
        name, contact = f"ground {index}", {key: getattr(floor, key) for key in _GEOM_KEYS}
        spec.worldbody.add_body(mocap=True).add_geom(name=name, type=kind, size=size, **contact)
        for pair in pairs:
            other = pair.geomname2 if pair.geomname1 == floor.name else pair.geomname1
            contact = {key: getattr(pair, key) for key in _PAIR_KEYS}
            spec.add_pair(geomname1=name, geomname2=other, **contact)
    for part in (*pairs, floor):
        spec.delete(part)
