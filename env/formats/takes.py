"""Telling a person's take from other files, and reading one of any format.

The readers are imported late, since every run asks `take_format` and few read a take.
"""

from pathlib import Path

from env.formats.bvh import read_bvh
from env.formats.files import TAKE_FORMATS, format_of
from env.formats.skeleton import Take
from env.spec import InputError, log

TAKE_SUFFIXES = tuple(TAKE_FORMATS)


def take_format(path: Path) -> str | None:
    """One of "bvh", "gltf", "fbx" and "arrays". None for a clip, a policy or a robot's motion."""
    if (kind := _format(path)) != "arrays":
        return kind
    from env.formats.array_take import holds_take

    return kind if holds_take(path) else None


def _format(path: Path) -> str | None:
    """Its suffix counts only where its content does not tell."""
    found = format_of(path)
    return found if found in TAKE_FORMATS.values() else TAKE_FORMATS.get(path.suffix.lower())


def read_take(path: Path, animation: str | None = None, rate: float | None = None) -> Take:
    """`rate` is the frames a second of a file that states none."""
    if (kind := _format(path)) == "arrays":
        from env.formats.array_take import read_array_take

        take = read_array_take(path, animation, rate)
    elif kind == "fbx":
        from env.formats.fbx_take import read_fbx_take

        take = read_fbx_take(path, animation)
    elif kind == "gltf":
        from env.formats.gltf_take import read_gltf_take

        take = read_gltf_take(path, animation)
    else:
        take = read_bvh(path)
    if animation and not take.animation:
        raise InputError(f"{path}: has no animations to choose from; leave out --animation")
    if rate and abs(rate * take.frame_time - 1) > 1e-3:
        log.warning("%s has its own timing, so --motion_fps is passed over", path)
    return take
