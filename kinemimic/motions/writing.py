"""A motion as a file of any kind, for `export` and the viewer alike."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from env.character.model import Character
from env.formats.bvh_writer import write_bvh
from env.formats.gltf import Prop, write_glb
from env.formats.motion_file import write_clip
from env.motion.clips import Clip
from env.robots.clips import USUAL_RATE
from env.robots.motion_writer import write_csv, write_npz
from env.spec import Array, InputError, log

if TYPE_CHECKING:
    from env.rigs.base import RigFile

# A CSV states no rate, and its readers assume 30. Those of an NPZ play a frame each control step.
_RATES = {".csv": USUAL_RATE, ".npz": 50.0}


def frame_rate(out: Path, rig: RigFile | None, fps: float | None) -> float | None:
    """None where the motion keeps its own."""
    return fps or (rig and rig.rate) or _RATES.get(out.suffix.lower())


def announce_a_lost_prop(out: Path, rig: RigFile | None, prop: Prop | None) -> None:
    if prop and (rig or out.suffix.lower() != ".glb"):
        log.info(
            "The motion shows what the %s does, but only a .glb with no --rig holds it", prop.name
        )


def write_motion(
    out: Path,
    character: Character,
    clip: Clip,
    rig: RigFile | None,
    prop: Prop | None = None,
    ground: Array | None = None,
) -> dict[str, str]:
    """By kind, the name of what was added to a rig's file. `clip` is at the `frame_rate`."""
    suffix = out.suffix.lower()
    if rig:
        return rig.write(out, clip)
    has_only_hinges = character.pose_size == 7 + len(character.hinges)  # a column is one angle
    if suffix in (".csv", ".npz") and not has_only_hinges:
        raise InputError(f"--out {out}: only a robot's motion is CSV or NPZ; name a .bvh or .glb")
    if suffix == ".csv":
        write_csv(out, clip)
        if (rate := round(1 / clip.durations[0], 6)) != USUAL_RATE:
            log.info("A CSV has no frame rate: read this one with --motion_fps %g", rate)
    elif suffix == ".npz":
        write_npz(out, character, clip)
    elif suffix == ".txt":
        write_clip(out, clip)
    elif suffix == ".bvh":
        write_bvh(out, character, clip)
    else:
        write_glb(out, character, clip, prop, ground)
    return {}
