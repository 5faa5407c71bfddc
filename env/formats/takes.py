"""Reading a take of any format."""

from pathlib import Path

from env.formats.bvh import Take, read_bvh
from env.formats.files import take_format
from env.formats.gltf_take import read_gltf_take
from env.spec import InputError


def read_take(path: Path, animation: str | None = None, rate: float | None = None) -> Take:
    """`rate` is the frames a second of a file that states none."""
    if take_format(path) == "gltf":
        return read_gltf_take(path, animation)
    if animation:
        raise InputError(f"{path}: only a glTF file has animations; leave out --animation")
    return read_bvh(path)
