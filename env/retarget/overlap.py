"""Where a body's links pass through each other, by MuJoCo's collision of its own shapes."""

from typing import Any, NamedTuple

import mujoco
import numpy as np

from env.engines.mujoco import add_character
from env.formats.meshes import body_mesh
from env.math import rotation
from env.retarget.humanoid import Humanoid
from env.settings import PhysicsSettings
from env.spec import Array

_MOST = 8  # contacts in a frame, the deepest
_ADDED = 1 << 30  # a bit of MuJoCo's contact masks, for the shapes that are added here
_CLOSE_KIN = 3  # joints apart


class Overlaps(NamedTuple):
    """Of the frames that have any. A spare contact is between the root and itself."""

    frames: Array
    depths: Array  # (frames, contacts) m
    points: Array  # (frames, contacts, 3)
    normals: Array  # (frames, contacts, 3) from the first link to the second
    joints: Array  # (frames, contacts, 2)


class Collider:
    """A robot's model may give most links no shape to collide with, though the real ones have one.
    Such a link gets the hull of its looks, or else the ellipsoid that has its inertia."""

    def __init__(self, model: Humanoid) -> None:
        character = model.character
        spec = (
            mujoco.MjSpec.from_string(character.robot.mjcf) if character.robot else mujoco.MjSpec()
        )
        if character.robot:
            bodies = spec.bodies[1:]
            spec.worldbody.geoms[0].pos = 0, 0, -1e6  # the floor
        else:
            names = list(map(str, range(len(character.joints))))
            bodies = add_character(spec, character, PhysicsSettings(), names)
        links = dict(zip(bodies, character.bodies, strict=True))
        bare = [body for body in bodies if character.robot and body.joints and not body.geoms]
        for geom in spec.geoms[1:] if bare else ():
            geom.conaffinity |= _ADDED
        for body in bare:
            _add_shape(spec, body, model, links[body])
        self._turn = rotation.Z_TO_Y if character.robot else rotation.IDENTITY
        self._compile(spec, model, links)
        # An added shape is a guess, so it does not meet close kin, nor what it meets at rest.
        met = {
            frozenset(pair)
            for pair in self(model.default_pose[None]).joints.reshape(-1, 2).tolist()
        }
        for one in bare:
            for other in bodies:
                pair = [links[one], links[other]]
                apart = np.diff(model.carries[model.hinges][:, pair], axis=1).sum()
                if other not in bare[: bare.index(one) + 1] and (
                    apart <= _CLOSE_KIN or frozenset(pair) in met
                ):
                    spec.add_exclude(bodyname1=one.name, bodyname2=other.name)
        if bare:
            self._compile(spec, model, links)

    def _compile(self, spec: Any, model: Humanoid, links: dict[Any, int]) -> None:
        self._model = compiled = spec.compile()
        self._data, joints = mujoco.MjData(compiled), np.zeros(compiled.nbody, int)
        joints[[body.id for body in links]] = list(links.values())
        self._joints = joints[compiled.geom_bodyid]
        # MuJoCo numbers joints depth first, which a figure need not.
        starts = model.character.links["pose_start"]
        own = [starts[at] + np.arange(model.character.joints[at].pose_size) for at in joints[1:]]
        self._columns = np.arange(compiled.nq) if model.character.robot else np.concatenate(own)

    def __call__(self, poses: Array) -> Overlaps:
        compiled, data, rows = self._model, self._data, poses[:, self._columns]
        rows[:, 3:7] = rotation.multiply(rows[:, 3:7], self._turn)  # so that results have Y up
        found, frames = np.zeros((len(poses), _MOST, 9)), []
        for frame, row in enumerate(rows):
            data.qpos = row
            mujoco.mj_kinematics(compiled, data)
            mujoco.mj_collision(compiled, data)
            if data.ncon:
                met = data.contact
                every = np.column_stack(
                    [-met.dist, met.pos, met.frame[:, :3], self._joints[met.geom]]
                )
                found[frame, : data.ncon] = every[met.dist.argsort()[:_MOST]]
                frames.append(frame)
        depths, points, normals, joints = np.split(found[frames], [1, 4, 7], axis=2)
        return Overlaps(np.array(frames, int), depths[..., 0], points, normals, joints.astype(int))


def _add_shape(spec: Any, body: Any, model: Humanoid, joint: int) -> None:
    own, kinds = model.character.joints[joint].body, mujoco.mjtGeom
    geom = body.add_geom(pos=body.ipos, quat=body.iquat, contype=_ADDED, conaffinity=_ADDED)
    if own.parts and own.parts.mesh:
        mesh = spec.add_mesh(name=f"hull of {body.name}", maxhullvert=64)
        mesh.uservert = rotation.to_z_up(body_mesh(own)[0]).ravel()
        geom.type, geom.meshname = kinds.mjGEOM_MESH, mesh.name
    else:
        squares = 2.5 * (body.inertia.sum() - 2 * body.inertia) / body.mass
        geom.type, geom.size = kinds.mjGEOM_ELLIPSOID, np.sqrt(np.maximum(squares, 1e-6))
