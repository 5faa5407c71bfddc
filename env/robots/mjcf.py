"""MJCF that needs no other file: Z up, with a floor, and a position servo on every motor."""

from typing import Any

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from env.character import kinematics
from env.character.model import Character
from env.engines.mujoco import add_character
from env.engines.mujoco_robot import robot_spec
from env.formats.joint_tracks import plain_names
from env.math import rotation
from env.robots.actuators import Motors
from env.robots.model_file import collides
from env.settings import PhysicsSettings

# What a new actuator would take from the file's default class.
_INHERITED = (
    "gear", "gainprm", "biasprm", "dyntype", "dynprm", "ctrlspec", "ctrllimited", "ctrlrange",
    "forcelimited", "forcerange", "actdim", "actearly", "actlimited", "actrange", "velrange",
    "ffrange", "armature", "damping", "delay", "nsample", "group",
)  # fmt: skip


def of_character(character: Character, physics: PhysicsSettings) -> str:
    if character.robot:
        spec = robot_spec(character.robot, physics)
        spec.compile()
        return str(spec.to_xml())
    spec, names = mujoco.MjSpec(), plain_names(character.names)
    spec.compiler.degree, spec.default.geom.friction[0] = False, physics.friction
    spec.option.gravity = rotation.to_z_up(np.array(physics.gravity))
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
    bodies = add_character(spec, character, physics, names)
    depth = -kinematics.forward(character, character.rest_pose()[None]).clearances.min()
    bodies[0].pos, bodies[0].quat = (0, 0, depth), rotation.conjugate(rotation.Z_TO_Y)
    for name, joint in zip(names[1:], character.joints[1:], strict=True):
        for axis in range(joint.dof_count):
            label = name if joint.kind == "revolute" else f"{name}_{'xyz'[axis]}"
            servo = _add_servo(spec, label, name, joint.kp, joint.kd)
            servo.gear = np.eye(6)[axis]
            if joint.torque_limit:
                servo.forcerange = -joint.torque_limit, joint.torque_limit
    spec.compile()
    return str(spec.to_xml())


def with_servos(spec: Any, model: Any, motors: Motors, height: float) -> str:
    """Spends the user's `spec`, of which `model` was compiled. The root stands at `height`."""
    for body in spec.bodies[1:]:  # its mass may have come from geoms that are about to go
        own = model.body(body.name)
        body.explicitinertial, body.fullinertia = True, np.full(6, np.nan)
        body.mass, body.inertia, body.ipos, body.iquat = (
            own.mass[0],
            own.inertia,
            own.ipos,
            own.iquat,
        )
        body.ialt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    spec.compiler.fusestatic, spec.meshdir, spec.texturedir = False, "", ""
    spec.worldbody.bodies[0].pos = 0, 0, height
    _inline_meshes(spec, model)
    for each in [*spec.actuators, *spec.keys, *spec.hfields]:
        spec.delete(each)
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST  # stable at any Kd
    spec.option.disableactuator = 0
    for index in range(model.njnt - 1):
        joint = spec.joint(model.joint(index + 1).name)
        joint.stiffness[0], joint.damping[0] = motors.stiffness[index], motors.damping[index]
        joint.armature, joint.springdamper = motors.armature[index], (0, 0)
        joint.actfrclimited = mujoco.mjtLimited.mjLIMITED_TRUE
        joint.actfrcrange = motors.torque_shares[index] * motors.torque_limit[index]
        if not motors.is_passive[index]:
            _add_servo(spec, joint.name, joint.name, motors.kp[index], motors.kd[index])
    spec.add_key(name="default", qpos=[0, 0, height, 1, 0, 0, 0, *motors.default])
    spec.compile()
    return str(spec.to_xml())


def _add_servo(spec: Any, name: str, joint: str, kp: float, kd: float) -> Any:
    servo = spec.add_actuator(name=name, target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    plain = mujoco.MjSpec()
    for key in _INHERITED:
        setattr(servo, key, getattr(plain.default.actuator, key))
    servo.set_to_position(kp, kd)
    return servo


def _inline_meshes(spec: Any, model: Any) -> None:
    """Only colliding geoms stay. A mesh collides as its convex hull, so only that is written."""
    for geom in [each for each in spec.geoms if not collides(spec, each)]:
        spec.delete(geom)
    used = {geom.meshname for geom in spec.geoms}
    for mesh in spec.meshes:
        if mesh.name not in used:
            spec.delete(mesh)
            continue
        index = model.mesh(mesh.name).id
        first = model.mesh_vertadr[index]
        points = model.mesh_vert[first : first + model.mesh_vertnum[index]].astype(float)
        points = points[ConvexHull(points).vertices]
        mesh.uservert = (
            rotation.rotate(model.mesh_quat[index], points) + model.mesh_pos[index]
        ).ravel()
        mesh.file, mesh.content_type, mesh.userface = "", "", []
        mesh.scale, mesh.refpos, mesh.refquat = (1, 1, 1), (0, 0, 0), (1, 0, 0, 0)
