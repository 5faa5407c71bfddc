"""Turn a BVH or glTF take into a clip for the humanoid, and report what was found and repaired."""

from __future__ import annotations

import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from env.formats import ownership
from env.formats.files import naming, user_path, write_file
from env.retarget.repairs import BEYOND_REPAIR
from env.spec import InputError, Settings
from kinemimic.commands import Outcome
from kinemimic.commands.rigs import read_joint_map
from kinemimic.config.settings import CutSettings, FileSettings, OutputSettings
from kinemimic.config.values import Config
from kinemimic.training import launch

if TYPE_CHECKING:
    from env.character.model import Character
    from env.retarget.importer import Imported


class ImportSettings(Settings):
    """Importing a take"""

    out: str
    """The clip to write, a .txt file. Its picture goes beside it, as NAME_report.png."""
    joint_map: tuple[str, ...] = ()
    """ROLE=JOINT pairs, such as left_knee=LShin, or a JSON file of them. Other roles are found."""
    up_axis: Literal["auto", "x", "y", "z", "-x", "-y", "-z"] = "auto"
    """The take's vertical axis."""
    speed: float | None = Field(None, ge=0.1, le=10)
    """Playback speed. Left out, it is 1 unless the take's jumps fall far too fast for gravity."""
    character_files: str = FileSettings().character_files
    """The character to fit: any with the humanoid's joints, in any proportions."""
    animation: str | None = None
    """Which animation to import, of a glTF file that has several."""
    character_out: str | None = None
    """Also write a character with the performer's proportions, a .txt file, and fit to that."""
    mass: float | None = Field(None, ge=1, le=1000)
    """Kilograms of that character. Left out, the humanoid's 45 go as the cube of its height."""
    height: float | None = Field(None, ge=0.5, le=4)
    """Metres of that character. Left out, the take's unit is guessed from its size."""


SETTINGS = (ImportSettings, CutSettings, OutputSettings)
OPERANDS = "TAKE.bvh|.glb|.gltf|.vrma"


def run(config: Config) -> Outcome:
    from env.formats.character_file import write_character
    from env.formats.motion_file import write_clip
    from env.motion.checks import check_clip
    from env.retarget.importer import Options, import_take
    from env.retarget.proportions import Build, body_height
    from kinemimic.viewer.take_picture import draw_comparison

    if len(config.operands) != 1 or "out" not in config:
        raise InputError("import takes one take and --out: import TAKE.bvh --out CLIP.txt")
    settings = config.build(ImportSettings)
    take, out = user_path(config.operands[0]), user_path(settings.out)
    body_out = user_path(settings.character_out) if settings.character_out else None
    _check_outputs(config, out, body_out)
    options = Options(
        joint_map=read_joint_map(settings.joint_map),
        build=Build(settings.height, settings.mass) if body_out else None,
        **config.build(CutSettings).model_dump(),
        **settings.model_dump(include={"up_axis", "speed", "animation"}),
    )
    imported = import_take(take, _humanoid(config), options)
    humanoid = imported.character
    problems = check_clip(humanoid, imported.clip)
    picture = out.with_name(f"{out.stem}_report.png")
    drawing = draw_comparison(humanoid, imported)
    ownership.check(*filter(None, (out, picture, body_out)))  # so that all are written, or none
    if body_out:
        write_character(body_out, humanoid)
    write_clip(out, imported.clip)
    write_file(picture, drawing)

    lines = _report(imported, out)
    lines += [f"Problem: {problem.message}" for problem in problems]
    data = {
        "out": str(out),
        "picture": str(picture),
        "character_out": body_out and str(body_out),
        "height": body_height(humanoid),
        "mass": float(humanoid.links["mass"].sum()),
        "frames": len(imported.clip.poses),
        "seconds": imported.clip.seconds,
        "loop": "wrap" if imported.clip.loops else "none",
        "start": float(imported.times[0]),
        "end": float(imported.times[-1]),
        "joint_map": imported.joint_map,
        "scale": imported.scale,
        "up_axis": imported.up_axis,
        "repairs": [asdict(repair) for repair in imported.repairs],
        **asdict(imported.quality),
        "problems": [asdict(problem) for problem in problems],
    }
    status = int(any(problem.fatal for problem in problems))
    words = ["train", "--motion_file", _typed(out)]
    if body_out or "character_files" in config:
        words += ["--character_files", _typed(body_out or settings.character_files)]
    words += ["--output_path", _typed(out.with_name(f"{out.stem}_run"))]
    command = launch.own_command(*words)
    lines += [f"Picture: {picture}", *[f"To train on it:\n  {command}"] * (not status)]
    return Outcome("\n".join(lines), data | {"train_command": command}, status)


def _check_outputs(config: Config, out: Path, body_out: Path | None) -> None:
    for key in ("mass", "height"):
        if key in config and not body_out:
            raise InputError(f"--{key} is that of a new character; add --character_out FILE.txt")
    for key, path, content in (("out", out, "clip"), ("character_out", body_out, "character")):
        if path and (path.suffix.lower() != ".txt" or os.path.isdir(path)):
            raise InputError(f"--{key} {path}: name a .txt file for the {content}")
    if body_out and os.path.realpath(body_out) == os.path.realpath(out):
        raise InputError(f"--character_out {body_out}: name a file other than --out")


def _humanoid(config: Config) -> Character:
    from env.retarget.humanoid import Humanoid
    from kinemimic.config.scenes import load_character

    character = load_character(config)
    path = config.find("character_files", FileSettings().character_files)
    with naming(f"--character_files {path}"):
        return Humanoid(character).character


def _typed(path: str | Path) -> str:
    """As a value on a command line, where it must not look like a key."""
    return f"./{path}" if str(path).startswith("-") else str(path)


def _report(imported: Imported, out: Path) -> list[str]:
    clip, quality = imported.clip, imported.quality
    worst = max(quality.bone_errors_degrees.items(), key=lambda item: item[1])
    return [
        f"{out}: {len(clip.poses)} frames, {clip.seconds:.2f} s, "
        + ("looping" if clip.loops else "not looping"),
        f"The take has {imported.up_axis.upper()} up; its unit became {imported.scale:.4g} m.",
        "Joints:",
        *(f"  {role:15} {name}" for role, name in imported.joint_map.items()),
        "Repairs:",
        *(f"  {repair.message}" for repair in imported.repairs if repair.kind not in BEYOND_REPAIR),
        f"Limb-direction error: {quality.limb_error_degrees:.1f} degrees "
        f"(most below the {worst[0].replace('_', ' ')}: {worst[1]:.1f})",
        f"Foot slide: {quality.foot_slide_cm_per_s:.1f} cm/s",
        f"Floor penetration: {quality.floor_penetration_cm:.1f} cm",
        *(f"Problem: {each.message}" for each in imported.repairs if each.kind in BEYOND_REPAIR),
    ]
