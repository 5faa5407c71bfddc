"""Where a body's links pass through each other, by MuJoCo's collision of its own shapes."""

from itertools import combinations
from typing import Any, NamedTuple

import mujoco
import numpy as np

from env.character.model import Body
from env.engines.mujoco import add_character
from env.formats.meshes import body_mesh
from env.math import rotation
from env.math.geometry import across, unit
from env.retarget import solver
from env.retarget.humanoid import Humanoid
from env.retarget.performer import middle
from env.robots.contacts import Contacts
from env.settings import PhysicsSettings
from env.spec import Array

_MOST = 8  # contacts in a frame, the deepest
_ADDED, _FLOOR = 1 << 30, 1 << 29  # bits of MuJoCo's contact masks
_CLOSE_KIN = 3  # joints apart
_TOLERANCE_M, _STEP_M = 0.002, 0.03  # of an overlap, and the most that one step undoes
_DEEP_M = 0.005, 0.02  # over which an overlap comes to count as deep


class Overlaps(NamedTuple):
    """Of the frames that have any. A spare contact is between the root and itself."""

    frames: Array
    depths: Array  # (frames, contacts) m
    points: Array  # (frames, contacts, 3)
    normals: Array  # (frames, contacts, 3) from the first link to the second
    joints: Array  # (frames, contacts, 2), and -1 for the floor


class Collider:
    """A robot's model may let only its feet collide. Here each of its shapes meets the floor, and a
    link that has none gets the hull of its looks, or else the ellipsoid that has its inertia."""

    def __init__(self, model: Humanoid) -> None:
        self._humanoid, character = model, model.character
        if not character.robot:
            spec, names = mujoco.MjSpec(), list(map(str, range(len(character.joints))))
            self._compile(spec, add_character(spec, character, PhysicsSettings(), names))
            return
        spec = mujoco.MjSpec.from_string(character.robot.mjcf)
        floor, bodies = spec.worldbody.geoms[0], spec.bodies[1:]
        on_floor = Contacts(spec.compile()).on_floor
        soles = [geom for geom in spec.geoms if on_floor[geom.id]]
        floor.quat, floor.contype, floor.conaffinity = rotation.Z_TO_Y, _FLOOR, 0
        for pair in [each for each in spec.pairs if floor.name in (each.geomname1, each.geomname2)]:
            spec.delete(pair)
        bare = []
        for body, joint in zip(bodies, character.bodies, strict=True):
            if body.joints and not body.geoms:
                _add_shape(spec, body, character.joints[joint].body)
                bare.append(joint)
            is_foot = model.parts.get(joint) == "ankle" or model.carries[model.feet, joint].any()
            for geom in body.geoms:  # what a foot stands on is planted, and not pushed
                is_sole = is_foot and (geom in soles or joint in bare)
                geom.conaffinity |= _ADDED | _FLOOR * (not is_sole)
        # An added shape is a guess, so it does not meet close kin, nor what it meets at rest.
        self._compile(spec, bodies)
        met = np.sort(self(model.default_pose[None]).joints.reshape(-1, 2)).tolist()
        for (one, a), (other, b) in combinations(zip(bodies, character.bodies, strict=True), 2):
            apart = (model.carries[model.hinges, a] != model.carries[model.hinges, b]).sum()
            if (a in bare or b in bare) and (apart <= _CLOSE_KIN or [a, b] in met):
                spec.add_exclude(bodyname1=one.name, bodyname2=other.name)
        self._compile(spec, bodies)

    def _compile(self, spec: Any, bodies: list[Any]) -> None:
        character, self._model = self._humanoid.character, spec.compile()
        self._data, joints = mujoco.MjData(self._model), np.full(self._model.nbody, -1)
        joints[[body.id for body in bodies]] = character.bodies
        self._joints = joints[self._model.geom_bodyid]
        self._model.opt.ccd_tolerance = 1e-4  # m; any finer, and round shapes exhaust its memory
        # MuJoCo numbers joints depth first, which a figure need not.
        order = range(len(character.joints)) if character.robot else joints[1:]
        columns = np.split(np.arange(character.pose_size), character.links["pose_start"][1:])
        self._columns = np.concatenate([columns[joint] for joint in order])

    def __call__(self, poses: Array) -> Overlaps:
        compiled, data, rows = self._model, self._data, poses[:, self._columns]
        if self._humanoid.character.robot:  # its model has Z up, and results are to have Y
            rows[:, 3:7] = rotation.multiply(rows[:, 3:7], rotation.Z_TO_Y)
        found, frames = np.zeros((len(poses), _MOST, 9)), []
        for frame, row in enumerate(rows):
            data.qpos = row
            mujoco.mj_kinematics(compiled, data)
            mujoco.mj_collision(compiled, data)
            if data.ncon:
                met = data.contact
                columns = -met.dist, met.pos, met.frame[:, :3], self._joints[met.geom]
                found[frame, : data.ncon] = np.column_stack(columns)[met.dist.argsort()[:_MOST]]
                frames.append(frame)
        depths, points, normals, joints = np.split(found[frames], [1, 4, 7], axis=2)
        return Overlaps(np.array(frames, int), depths[..., 0], points, normals, joints.astype(int))

    def push_apart(self, step: solver.Step) -> float:
        """Adds each overlap to the step, and returns the deepest.

        The nearest way out of the hips may lead an arm between the legs, and through one of them in
        the next frame. So an arm that is deep in the body leaves it outwards.
        """
        model, (frames, depths, points, normals, joints) = self._humanoid, self(step.state.pose)
        is_arm = np.isin(joints, [joint for arm in model.limbs[2:] for joint in arm.joints])
        sides = np.diff(is_arm * 1.0, axis=2) * (joints.min(axis=2, keepdims=True) >= 0)
        marks = model.landmarks(step.state[frames])
        outwards = across(points - middle(marks, "hip")[:, None], marks["root.up"][:, None])
        normals = unit(normals + sides * outwards * np.interp(depths, _DEEP_M, (0, 2))[..., None])
        weight = 1 / (_TOLERANCE_M * model.size)
        pushes = solver.force(points, weight * normals)
        first, second = (step.slopes(joints[..., at], pushes, frames) for at in (0, 1))
        step.add(weight * np.minimum(depths, _STEP_M * model.size), first - second, frames)
        return float(depths.max(initial=0))


def _add_shape(spec: Any, body: Any, own: Body) -> None:
    kinds = mujoco.mjtGeom
    geom = body.add_geom(pos=body.ipos, quat=body.iquat, contype=_ADDED, conaffinity=_ADDED)
    if own.parts and own.parts.mesh:
        mesh = spec.add_mesh(name=f"hull of {body.name}", maxhullvert=64)
        points = rotation.to_z_up(body_mesh(own)[0])  # which get some depth, in case they are flat
        mesh.uservert = np.vstack([points, points.mean(axis=0) + 0.002 * np.eye(3)]).ravel()
        geom.type, geom.meshname = kinds.mjGEOM_MESH, mesh.name
    else:
        squares = 2.5 * (body.inertia.sum() - 2 * body.inertia) / body.mass
        geom.type, geom.size = kinds.mjGEOM_ELLIPSOID, np.sqrt(np.maximum(squares, 1e-6))
