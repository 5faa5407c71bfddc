"""A robot in MuJoCo, on the user's own model: its time step, its contacts and its Z up."""

from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from env.character import kinematics
from env.character.model import Character, Robot
from env.engines.base import Simulator, Variation
from env.engines.mujoco import add_prop, turn_spins
from env.engines.stable_pd import CONTACT_DISTANCE, MAX_SPEED
from env.math import rotation
from env.math.rotation import to_y_up, to_z_up
from env.settings import PhysicsSettings
from env.spec import Array, InputError

_PROP_PARTS = 3, 7, 10  # where its rotation, velocity and spin begin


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


class MujocoRobotEngine(Simulator):
    """The model's servos are the PD, so a whole control step is one call."""

    default_update_substeps = 3  # not used: the model has its own time step

    def __init__(self, character: Character, physics: PhysicsSettings, num_envs: int) -> None:
        super().__init__(character, physics, num_envs)
        assert character.robot
        self._robot, self._driven = character.robot, character.driven_hinges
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
            self.model = model = spec.compile()
        except ValueError as error:
            raise InputError(f"MuJoCo cannot read the stored robot: {error!s:.300}") from None
        self.pd_steps = round(1 / (self.physics.control_rate * model.opt.timestep))
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_AUTORESET)  # it hides a blow-up
        self.batch = Batch(model, self.num_envs, nthread=1)
        self._qpos, self._qvel, self._targets, self._forces, self._torques, self._warm_start = map(
            self.batch.bind,
            ("qpos", "qvel", "ctrl", "xfrc_applied", "qfrc_actuator", "qacc_warmstart"),
        )

    def vary(self, ids: Array, variation: Variation) -> None:
        model, expand, bodies = self.model, self.batch.expand, self._bodies
        masses = variation.mass[:, self._robot.bodies]
        expand("body_mass")[ids, bodies] = masses * model.body_mass[bodies]
        expand("body_inertia")[ids, bodies] = masses[..., None] * model.body_inertia[bodies]
        kp = variation.kp[:, self._hinges] * model.actuator_gainprm[:, 0]
        kd = variation.kd[:, self._hinges] * -model.actuator_biasprm[:, 2]
        expand("actuator_gainprm")[ids, :, 0] = kp
        expand("actuator_biasprm")[ids, :, 1:3] = -np.stack([kp, kd], axis=2)
        expand("geom_friction")[ids, :, 0] = variation.friction[:, None]
        if model.npair:
            expand("pair_friction")[ids, :, :2] = variation.friction[:, None, None]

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

    def _simulate(self, targets: Array, pd_steps: int) -> None:
        pose, velocity, qpos, qvel = self._pose, self._velocity, self._qpos, self._qvel
        wrenches = to_z_up(self._wrenches[:, self._robot.bodies].reshape(self.num_envs, -1, 2, 3))
        self._forces[:, self._bodies] = wrenches.reshape(self.num_envs, -1, 6)
        self._targets[:], self.blown[:] = targets[:, 7 + self._driven], False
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
        self.touched[:] = kinematics.forward(self.character, pose).clearances <= CONTACT_DISTANCE
