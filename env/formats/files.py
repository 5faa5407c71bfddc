"""Reading and writing whole files, with errors that name the file."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import charset_normalizer
from pydantic import ValidationError

from env.formats import ownership
from env.spec import InputError

MAX_FILE_BYTES, MAX_SETTINGS_BYTES = 512 * 2**20, 2**20
MAX_FRAMES = 500_000  # of a clip, and of all a dataset's clips together
ROBOT_MODELS = {
    ".xml": "an MJCF or other XML file",
    ".mjcf": "an MJCF file",
    ".urdf": "a URDF file",
}
ROBOT_MOTIONS = {
    ".csv": "a CSV file",
    ".npz": "an NPZ file",
    ".pkl": "a pickle file",
    ".pickle": "a pickle file",
}
_OTHER_FORMATS = ROBOT_MODELS | ROBOT_MOTIONS
TAKE_FORMATS = (
    {".bvh": "bvh", ".fbx": "fbx"}
    | dict.fromkeys((".glb", ".gltf", ".vrm", ".vrma"), "gltf")
    | dict.fromkeys((".npz", ".npy", ".pkl", ".pickle", ".smpl"), "arrays")
)
_SUFFIXES = *TAKE_FORMATS, *_OTHER_FORMATS, ".txt", ".json", ".pt", ".onnx", ".index", ".data-"
MOTION_KINDS = (
    "A person's motion is read from BVH, glTF, VRMA, FBX, arrays of SMPL's poses or of joints, or "
    "a DeepMimic clip; a robot's from CSV, NPZ or a pickle"
)
# How they begin: a zip file, an NPY file, a pickle, and what zlib or gzip compressed.
_ARRAYS = re.compile(rb"PK\x03\x04|\x93NUMPY|\x80[\x02-\x05]|x[\x01^\x9c\xda]|\x1f\x8b")
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "shift_jis", "cp1252"]


def user_path(name: str | Path) -> Path:
    """With a leading `~` expanded, unless it names no home folder."""
    return Path(os.path.expanduser(name))


@contextmanager
def naming(place: Path | str) -> Iterator[None]:
    """Begin the message of any `InputError` with its place."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """A file that the system cannot read is bad input."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


def refuse_other_formats(path: Path) -> None:
    """Name a format that users bring from other trainers, rather than fail to parse it."""
    if kind := _OTHER_FORMATS.get(path.suffix.lower()):
        raise InputError(
            f"{path}: {kind}, which is not read here. A robot is given as --character_files "
            "ROBOT.xml or .urdf, with its motion as --motion_file CLIP.csv, .npz or .pkl"
        )


def refuse_unknown_kind(path: Path) -> None:
    """A file that neither its name nor its first bytes show to be a motion, a robot or a policy."""
    is_named = path.suffix.lower().startswith(_SUFFIXES)
    if not is_named and os.path.isfile(path) and os.access(path, os.R_OK) and not format_of(path):
        raise InputError(
            f"{path}: not a kind of file that is read. {MOTION_KINDS}. A policy is a .pt or .onnx "
            "file, and a robot is MJCF or URDF"
        )


def format_of(path: Path) -> Literal["bvh", "gltf", "fbx", "arrays", "json"] | None:
    """As its first bytes tell, whatever its name. None for any other, and if it cannot be read."""
    head = b""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                head = file.read(1024)
    if head.startswith(b"glTF"):
        return "gltf"
    if _ARRAYS.match(head):
        return "arrays"
    start = re.sub(rb"[^!-~]", b"", head).lower()  # without spaces or a byte-order mark
    if start.startswith(b"{"):
        return "gltf" if b'"asset":{' in start else "json"
    if start.startswith((b"kaydarafbx", b";fbx", b"fbxheader")):
        return "fbx"
    return "bvh" if start.startswith(b"hierarchy") else None


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES, advice: str = "") -> str:
    """With any line ends. `advice` is for a file that turns out to be binary."""
    return read_encoded(path, max_bytes, advice)[0]


def read_encoded(path: Path, max_bytes: int = MAX_FILE_BYTES, advice: str = "") -> tuple[str, str]:
    """The text, and the name of its encoding."""
    # These files are not prose, so no sample is judged as such. Valid UTF-8 then always wins.
    match = charset_normalizer.from_bytes(
        read_bytes(path, max_bytes),
        steps=1,
        chunk_size=0,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    if match is None or "\0" in (text := str(match))[:16]:
        raise InputError(
            f"{path}: a binary file, or text in an unusual encoding; if it is text, save it as "
            "UTF-8" + f". {advice}" * bool(advice)
        )
    if not text or text.isspace():
        raise InputError(f"{path}: the file is empty")
    return text.replace("\r\n", "\n").replace("\r", "\n"), match.encoding


def read_bytes(path: Path, max_bytes: int = MAX_FILE_BYTES) -> bytes:
    ownership.note_input(path)
    with reading(path):
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path}: larger than the limit of {max_bytes // 2**20} MB")
        return path.read_bytes()


def read_json(path: Path, text: str | None = None) -> dict[str, Any]:
    """`text` is the file's, if that has been read already."""
    text = text or read_text(path)
    try:
        content = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}: not valid JSON ({error.msg}); "
            "the file may be truncated, of another kind, or have a comment or a trailing comma"
        ) from None
    except ValueError:  # Python's own limit
        raise InputError(f"{path}: a number has thousands of digits; the file is damaged") from None
    except RecursionError:
        raise InputError(f"{path}: nested too deeply to be a DeepMimic file") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected a JSON object, as in DeepMimic's files")
    return content


def digest(path: Path) -> str:
    """SHA-256 of the file's bytes, in hexadecimal."""
    ownership.note_input(path)
    with reading(path):
        return ownership.sha256(path)


def describe(error: ValidationError) -> str:
    """The first fault that pydantic found, as `Entry[3].Field: what is wrong`."""
    fault = error.errors()[0]
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
    value = fault["input"]
    got = f", not {value!r:.60}" if isinstance(value, str | int | float) else ""
    message = fault["msg"].removeprefix("Value error, ")
    return f"{place.lstrip('.')}: {message}{got}" if place else message


def write_file(path: Path, content: bytes) -> None:
    """Write all of `content` or nothing: a reader never sees part of it."""
    ownership.check(path)
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(content)
            os.replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
    ownership.record(path, content)
