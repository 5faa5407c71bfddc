"""Opening MJCF or URDF with MuJoCo's compiler, as one free robot on a floor."""

from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mujoco

from env.formats.character_file import Warn
from env.formats.files import read_text
from env.spec import InputError

MAX_MODEL_BYTES, MAX_BODIES = 16 * 2**20, 500
_MESH_SUFFIXES = (".stl", ".obj", ".msh")  # that MuJoCo reads
_NAMED_MESHES = 3


def open_model(path: Path, warn: Warn, notes: list[str]) -> Any:
    """An `MjSpec` whose one top body is the robot's root. What was assumed joins `notes`."""
    spec = _parse(path)
    tops = sorted(spec.worldbody.bodies, key=lambda body: len(body.find_all("joint")))
    if not tops or len(spec.bodies) > MAX_BODIES:
        count = len(spec.bodies) - 1
        raise InputError(f"{path}: a robot has from 1 to {MAX_BODIES} bodies, not {count}")
    root = tops.pop()
    if not any(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in root.joints):
        if root.joints or len(root.find_all("joint")) == 0:
            raise InputError(
                f"{path}: {root.name!r:.60} is not a floating base: it must have a free joint or "
                "none, and hinges below it"
            )
        root.add_freejoint()
        notes.append(f"{root.name} was fixed to the world, and is set free")
    _leave_only_a_floor(spec, tops, notes)
    _find_meshes(spec, path, warn)
    for material in spec.materials:
        material.textures = [""] * len(material.textures)
    for each in [*spec.textures, *spec.sensors, *spec.skins]:
        spec.delete(each)
    return spec


def compiled(spec: Any, path: Path) -> Any:
    try:
        return spec.compile()
    except ValueError as error:
        raise _refusal(path, error) from None


def collides(spec: Any, geom: Any) -> bool:
    paired = (name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2))
    return bool(geom.contype or geom.conaffinity or geom.name in paired)


def _refusal(path: Path, error: Exception) -> InputError:
    return InputError(f"{path}: MuJoCo cannot read it: {' '.join(str(error).split()):.400}")


def _parse(path: Path) -> Any:
    text = read_text(path, MAX_MODEL_BYTES)
    try:
        if "<mujoco" in text and "<robot" not in text and path.suffix == ".xml":
            return mujoco.MjSpec.from_file(str(path))  # which finds what it includes
        top = ElementTree.fromstring(text.lstrip())
        if top.tag == "robot":  # by default MuJoCo drops a URDF's looks, and its meshes' folders
            compiler = _child(_child(top, "mujoco"), "compiler")
            compiler.attrib |= {"discardvisual": "false", "strippath": "false"}
        for include in top.iter("include"):
            include.set("file", str(path.absolute().parent / include.get("file", "")))
        return mujoco.MjSpec.from_string(ElementTree.tostring(top, "unicode"))
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: not valid XML: {error}") from None
    except ValueError as error:
        raise _refusal(path, error) from None


def _child(element: ElementTree.Element, tag: str) -> ElementTree.Element:
    found = element.find(tag)
    return ElementTree.SubElement(element, tag) if found is None else found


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


def _find_meshes(spec: Any, path: Path, warn: Warn) -> None:
    """One missing file would stop the compiler, even if it is only for looks."""
    lost = []
    for mesh in [each for each in spec.meshes if each.file]:
        found = _locate(mesh.file, path.absolute().parent, spec.meshdir)
        if found and found.suffix.lower() in _MESH_SUFFIXES:
            mesh.file = str(found)
            continue
        users = [geom for geom in spec.geoms if geom.meshname == mesh.name]
        if any(collides(spec, geom) for geom in users):
            fault = "is not STL or OBJ; convert it" if found else "is missing; put it there"
            raise InputError(f"{path}: the colliding mesh {mesh.file!r:.200} {fault}")
        lost += [mesh.file] * bool(users)
        for each in [*users, mesh]:
            spec.delete(each)
    if lost:
        more = f" and {len(lost) - _NAMED_MESHES} more" * (len(lost) > _NAMED_MESHES)
        names = ", ".join(f"{name!r:.100}" for name in lost[:_NAMED_MESHES])
        warn(f"{path}: visual meshes are missing, or not STL or OBJ, so not drawn: {names}{more}")


def _locate(name: str, folder: Path, mesh_folder: str) -> Path | None:
    """Where MuJoCo would look; then without `meshdir`, which Unitree's URDFs repeat; then, for
    ROS's `package://NAME/`, in the model's folder and the two above it."""
    scheme, _, rest = name.rpartition("://")
    places = [folder / mesh_folder / rest, folder / rest]
    if scheme == "package":
        places += [each / rest.partition("/")[2] for each in (folder, *folder.parents[:2])]
    return next((place for place in places if place.is_file()), None)
