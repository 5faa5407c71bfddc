"""From the text of MJCF or URDF to MuJoCo's `MjSpec`, within limits of size."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

import mujoco

from env.formats.character_file import Warn
from env.formats.files import read_text
from env.spec import InputError

MAX_MODEL_BYTES, MAX_BODIES, MAX_GEOMS = 16 * 2**20, 500, 5000
_LIMITS = {"bodies": MAX_BODIES, "geoms": MAX_GEOMS, "bytes of XML": MAX_MODEL_BYTES}
_COUNTED = {"body": "bodies", "link": "bodies"} | dict.fromkeys(
    ("geom", "visual", "collision"), "geoms"
)
# MuJoCo takes XML that a strict parser would refuse, such as comments of dashes.
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_TAG = re.compile(r"<(/?\w+)([^<>]*)")


def parse(path: Path, warn: Warn) -> tuple[Any, bool]:
    """Also whether it is URDF."""
    text = _within_limits(path, [path], Counter(), 1)
    top = _TAG.search(text)
    if not (top and top[1] == "robot"):
        return _spec(path, text), False
    robot = _tree(path, text)
    # By default MuJoCo drops a URDF's looks, and its meshes' folders.
    compiler = _child(_child(robot, "mujoco"), "compiler")
    compiler.attrib |= {"discardvisual": "false", "strippath": "false"}
    for visual in robot.iterfind("link/visual"):
        _hide(visual.findall("material")[1:])
    try:
        return _spec(path, ElementTree.tostring(robot, "unicode")), True
    except InputError as error:  # perhaps only its looks are at fault
        _hide([*robot.iterfind("link/visual"), *robot.iterfind("material")])
        spec = _spec(path, ElementTree.tostring(robot, "unicode"))
        warn(f"{error}; so its visuals are left out, and it is drawn as it collides")
        return spec, True


def speed_limits(path: Path) -> dict[str, float]:
    """By joint, those that a URDF states, which MuJoCo drops. MJCF has no place for them."""
    text, limits = _COMMENT.sub("", read_text(path, MAX_MODEL_BYTES)), {}
    if (top := _TAG.search(text)) and top[1] == "robot":
        for joint in _tree(path, text).iterfind("joint"):
            for limit in joint.iterfind("limit[@velocity]"):
                with suppress(ValueError):
                    limits[joint.get("name", "")] = float(limit.attrib["velocity"])
    return limits


def refusal(path: Path, error: Exception) -> InputError:
    return InputError(f"{path}: MuJoCo cannot read it: {' '.join(str(error).split()):.400}")


def _within_limits(path: Path, files: list[Path], totals: Counter[str], times: int) -> str:
    """Its text, without comments. MuJoCo would take minutes over a huge model, so all that it
    includes and replicates is counted first. `files` are those met so far, the model's first."""
    text, copies = read_text(path, MAX_MODEL_BYTES), [times]
    totals["bytes of XML"] += len(text)
    text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
    for tag in _TAG.finditer(text):
        name, attributes = tag.groups()
        totals["bytes of XML"] += (copies[-1] - 1) * len(tag[0])
        totals[_COUNTED.get(name, "")] += copies[-1]
        for what, most in _LIMITS.items():
            if totals[what] > most:
                raise InputError(
                    f"{files[0]}: has over {most:,} {what}, with all that it includes and "
                    "replicates, which is the limit; leave out what is not the robot"
                )
        if name == "replicate" and not attributes.endswith("/"):
            count = re.search(r"""\bcount\s*=\s*["']\s*\+?0*(\d{1,9})""", attributes)
            copies.append(copies[-1] * (max(int(count[1]), 1) if count else 1))
        elif name == "/replicate" and copies[1:]:
            copies.pop()
        elif name in ("include", "model"):
            file = re.search(r"""\bfile\s*=\s*(["'])(.*?)\1""", attributes)
            places = [each.parent / file[2] for each in (files[0], path)] if file else []
            found = next((place.resolve() for place in places if place.is_file()), None)
            if found and found not in files and found.suffix not in (".mjb", ".mjz"):
                files.append(found)
                _within_limits(found, files, totals, copies[-1])
    return text


def _spec(path: Path, text: str) -> Any:
    name = f"{path.absolute()}.xml"  # beside the file, so that MuJoCo finds what it includes
    try:
        return mujoco.MjSpec.from_file(name, {name: text.encode()})
    except ValueError as error:
        raise refusal(path, error) from None


def _tree(path: Path, text: str) -> ElementTree.Element:
    """With no regard to namespaces: Gazebo's plugins use prefixes that they never declare."""
    builder, parser, trimmed = ElementTree.TreeBuilder(), expat.ParserCreate(), text.lstrip()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data  # the line ends, which MuJoCo's messages count
    try:
        parser.Parse(trimmed, True)
    except expat.ExpatError as error:
        line = error.lineno + text.count("\n") - trimmed.count("\n")
        cause = expat.ErrorString(error.code)
        raise InputError(f"{path}, line {line}: not valid XML: {cause}") from None
    return builder.close()


def _child(element: ElementTree.Element, tag: str) -> ElementTree.Element:
    found = element.find(tag)
    return ElementTree.SubElement(element, tag) if found is None else found


def _hide(elements: list[ElementTree.Element]) -> None:
    """MuJoCo passes over an unknown element, and the lines after it keep their numbers."""
    for element in elements:
        element.tag = "hidden"
