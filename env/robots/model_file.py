"""Opening MJCF or URDF with MuJoCo's compiler, as one free robot on a floor."""

import os
from itertools import takewhile
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from env.formats.character_file import Warn
from env.robots.model_text import MAX_BODIES, parse, refusal
from env.spec import InputError

LEAST_MASS, LEAST_INERTIA = 1e-4, 1e-9  # kg and kg m^2, of a link that has none
_MESH_SUFFIXES = (".stl", ".obj", ".msh")  # that MuJoCo reads
_NAMED_MESHES = 3
_FULL_INERTIA = np.array([[0, 3, 4], [3, 1, 5], [4, 5, 2]])  # its six numbers, as a matrix


def open_model(path: Path, warn: Warn, notes: list[str]) -> Any:
    """An `MjSpec` whose one top body is the robot's root. What was assumed joins `notes`."""
    spec, is_urdf = parse(path, warn)
    tops = sorted(spec.worldbody.bodies, key=lambda body: len(body.find_all("joint")))
    if not tops or len(spec.bodies) - 1 > MAX_BODIES:
        count = len(spec.bodies) - 1
        raise InputError(f"{path}: a robot has from 1 to {MAX_BODIES} bodies, not {count}")
    root = tops.pop()
    if not any(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in root.joints):
        if root.joints or len(root.find_all("joint")) == 0:
            raise InputError(
                f"{path}: {root.name!r:.60} is not a floating base: it must have a free joint or "
                "none, and hinges below it"
            )
        _set_free(spec, root)
        notes.append(f"{root.name} was fixed to the world, and is set free")
    _leave_only_a_floor(spec, tops, notes)
    _find_meshes(spec, path, warn)
    if is_urdf:
        _keep_stated_masses(spec, notes)
        for geom in [each for each in spec.geoms if not each.contype and not each.conaffinity]:
            geom.size = np.maximum(geom.size, 1e-6)  # a visual of no size would stop the compiler
    _mend_inertias(spec, path, warn)
    for material in spec.materials:
        material.textures = [""] * len(material.textures)
    for each in [*spec.textures, *spec.sensors, *spec.skins]:
        spec.delete(each)
    return spec


def compiled(spec: Any, path: Path) -> Any:
    try:
        return spec.compile()
    except ValueError as error:
        raise refusal(path, error) from None


def collides(spec: Any, geom: Any) -> bool:
    paired = (name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2))
    return bool(geom.contype or geom.conaffinity or geom.name in paired)


def _set_free(spec: Any, root: Any) -> None:
    """Each keyframe gains the free joint's seven numbers, after those of any props before it."""
    earlier = takewhile(lambda body: body is not root, spec.worldbody.bodies)
    kinds = [joint.type for body in earlier for joint in body.find_all("joint")]
    start = sum({"mjJNT_FREE": 7, "mjJNT_BALL": 4}.get(kind.name, 1) for kind in kinds)
    root.add_freejoint()
    for key in spec.keys:
        if len(qpos := list(key.qpos)) > start:
            key.qpos = [*qpos[:start], 0, 0, 0, 1, 0, 0, 0, *qpos[start:]]
        key.qvel = []


def _leave_only_a_floor(spec: Any, props: list[Any], notes: list[str]) -> None:
    plane, geoms = mujoco.mjtGeom.mjGEOM_PLANE, spec.worldbody.geoms
    floor = next((geom for geom in geoms if geom.type == plane and collides(spec, geom)), None)
    others = [geom for geom in geoms if geom is not floor]
    if count := len(props) + sum(collides(spec, geom) for geom in others):
        notes.append(f"{count} props and obstacles of the scene are left out")
    for each in [*others, *props]:
        spec.delete(each)
    if floor is None:
        is_taken = any(geom.name == "floor" for geom in spec.geoms)
        floor = spec.worldbody.add_geom(name="floor" * (not is_taken), type=plane, size=(0, 0, 1))
        floor.contype = floor.conaffinity = 2**15 - 1
        floor.condim, floor.friction = 3, (1.0, 0.005, 0.0001)  # the file's defaults may differ
        notes.append("the model has no floor, so one of friction 1 is added")
    floor.pos, floor.quat = (0, 0, 0), (1, 0, 0, 0)


def _keep_stated_masses(spec: Any, notes: list[str]) -> None:
    """In URDF a link with no <inertial> weighs nothing, where MuJoCo would fill its shapes."""
    if not any(body.mass for body in spec.bodies):
        notes.append("no link has a mass, so their shapes are given the density of water")
        return
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    moving = [body for body in spec.bodies if body.joints and not body.mass]
    for body in moving:  # MuJoCo can move nothing that has none
        body.explicitinertial, body.ipos, body.fullinertia = True, (0, 0, 0), np.full(6, np.nan)
        body.mass, body.inertia = LEAST_MASS, np.full(3, LEAST_INERTIA)
    if names := ", ".join(body.name for body in moving):
        notes.append(f"these links move but have no mass, so are given next to none: {names:.300}")


def _mend_inertias(spec: Any, path: Path, warn: Warn) -> None:
    """No solid has one moment above the sum of the others, but a rod's or a plate's rounded figures
    may. MuJoCo's own remedy would make all three equal."""
    for body in [] if spec.compiler.balanceinertia else spec.bodies:
        is_full = not np.isnan(body.fullinertia[0])
        matrix = body.fullinertia[_FULL_INERTIA] if is_full else np.diag(body.inertia)
        (least, middle, most), axes = np.linalg.eigh(np.nan_to_num(matrix))
        if least > 0 and most > least + middle:
            excess = most - (least + middle) * (1 - 1e-5)  # so that it survives being written
            matrix = matrix - excess * np.outer(axes[:, 2], axes[:, 2])
            if is_full:
                body.fullinertia = matrix[(0, 1, 2, 0, 0, 1), (0, 1, 2, 1, 2, 2)]
            else:
                body.inertia = matrix.diagonal()
            warn(
                f"{path}: the largest moment of inertia of {body.name!r:.60} is above the sum of "
                f"the other two, which no solid's is, so it is cut by {excess / most:.1%}"
            )


def _find_meshes(spec: Any, path: Path, warn: Warn) -> None:
    """One bad file would stop the compiler, even if it is only for looks."""
    lost = []
    for mesh in [each for each in spec.meshes if each.file]:
        found = _locate(mesh.file, path.absolute().parent, spec.meshdir)
        users = [geom for geom in spec.geoms if geom.meshname == mesh.name]
        if found and not (fault := _mesh_fault(found, mesh)):
            mesh.file = str(found)
            continue
        fault = f"{mesh.file!r:.200} {fault if found else 'is missing'}"
        if any(collides(spec, geom) for geom in users):
            remedy = "save it as a binary STL of at most 200,000 faces" if found else "put it there"
            raise InputError(f"{path}: the colliding mesh {fault}; {remedy}")
        lost += [fault] * bool(users)
        for each in [*users, mesh]:
            spec.delete(each)
    if lost:
        more = f"; and {len(lost) - _NAMED_MESHES} more" * (len(lost) > _NAMED_MESHES)
        warn(f"{path}: visual meshes are not drawn: {'; '.join(lost[:_NAMED_MESHES])}{more}")


def _mesh_fault(file: Path, mesh: Any) -> str:
    """Why MuJoCo cannot compile it, if it cannot."""
    if file.suffix.lower() not in _MESH_SUFFIXES:
        return "is not STL or OBJ"
    trial = mujoco.MjSpec()
    trial.add_mesh(name="mesh", file=str(file), scale=mesh.scale, inertia=mesh.inertia)
    try:
        trial.compile()
    except ValueError as error:
        return (
            f"cannot be read by MuJoCo ({str(error).splitlines()[0].removeprefix('Error: '):.200})"
        )
    return ""


def _locate(name: str, folder: Path, mesh_folder: str) -> Path | None:
    """Where MuJoCo would look; then without `meshdir`, which Unitree's URDFs repeat; then, for
    ROS's `package://NAME/`, in or beside any folder above, and in the nearest under any name."""
    scheme, _, rest = name.rpartition("://")
    places = [folder / mesh_folder / rest, folder / rest]
    if scheme == "package":
        above = Path(os.path.normpath(folder)).parents
        places += [each / rest.partition("/")[2] for each in (folder, *above[:2])]
        places += [each / rest for each in above]
    return next((place for place in places if place.is_file()), None)
