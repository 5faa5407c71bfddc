"""Turn a BVH take into a clip for the humanoid, and report what was found and repaired."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from env.formats.files import read_json, user_path, write_file
from env.spec import InputError, Settings
from kinemimic.commands import Outcome
from kinemimic.config import resources
from kinemimic.config.settings import FileSettings
from kinemimic.config.values import Config

if TYPE_CHECKING:
    from env.character import Character
    from env.retarget.importer import Imported


class ImportSettings(Settings):
    """Importing a take"""

    out: str
    """The clip to write, a .txt file. Its picture goes beside it, as NAME_report.png."""
    loop: Literal["auto", "wrap", "none"] = "auto"
    """wrap: make a loop. none: keep the whole take. auto: make a loop only of a cyclic take."""
    start: float = Field(0.0, ge=0)
    """Seconds into the take at which to start."""
    end: float | None = Field(None, gt=0)
    """Seconds into the take at which to stop."""
    joint_map: tuple[str, ...] = ()
    """ROLE=JOINT pairs, such as left_knee=LShin, or a JSON file of them. Other roles are found."""
    up_axis: Literal["auto", "x", "y", "z", "-x", "-y", "-z"] = "auto"
    """The take's vertical axis."""
    speed: float | None = Field(None, ge=0.1, le=10)
    """Playback speed. Left out, it is 1 unless the take's jumps fall far too fast for gravity."""
    character_files: str = FileSettings().character_files
    """The humanoid, or a copy of it with other proportions."""


SETTINGS = (ImportSettings,)
OPERANDS = "FILE.bvh"


def run(config: Config) -> Outcome:
    from env.clip_checks import check_clip
    from env.formats.motion_file import write_clip
    from env.retarget.importer import Options, import_take
    from kinemimic.viewer.take_picture import draw_comparison

    if len(config.operands) != 1 or "out" not in config:
        raise InputError("import takes one BVH file and --out: import TAKE.bvh --out CLIP.txt")
    settings = config.build(ImportSettings)
    take, out = user_path(config.operands[0]), user_path(settings.out)
    if out.suffix.lower() != ".txt" or out.resolve() == take.resolve():
        raise InputError(f"--out {out}: name a .txt file for the clip, other than the take")
    options = Options(
        joint_map=_joint_map(settings.joint_map),
        **settings.model_dump(exclude={"out", "joint_map", "character_files"}),
    )
    humanoid = _humanoid(config)
    imported = import_take(take, humanoid, options)
    problems = check_clip(humanoid, imported.clip)
    picture = out.with_name(f"{out.stem}_report.png")
    drawing = draw_comparison(humanoid, imported)
    write_clip(out, imported.clip)
    write_file(picture, drawing)

    lines = _report(imported, out)
    lines += [f"Problem: {problem.message}" for problem in problems]
    data = {
        "out": str(out),
        "picture": str(picture),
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
    return Outcome("\n".join([*lines, f"Picture: {picture}"]), data, status)


def _humanoid(config: Config) -> Character:
    from env.formats.character_file import read_character

    stock = read_character(resources.PRESETS / FileSettings().character_files)
    if "character_files" not in config:
        return stock
    path = config.find("character_files")
    given, tree = read_character(path), {"name", "kind", "parent", "rotation"}
    trees = [[joint.model_dump(include=tree) for joint in each.joints] for each in (stock, given)]
    if trees[0] != trees[1]:
        raise InputError(
            f"--character_files {path}: import makes clips only for characters with the "
            "humanoid's joints; for another, give a DeepMimic clip of it as --motion_file"
        )
    return given


def _joint_map(words: tuple[str, ...]) -> dict[str, str]:
    if len(words) == 1 and "=" not in words[0]:
        return {role: str(name) for role, name in read_json(user_path(words[0])).items()}
    pairs = [word.partition("=") for word in words]
    for role, _, name in pairs:
        if not name:
            raise InputError(
                f"--joint_map {role}: expected ROLE=JOINT, with _ for a space in the joint's name"
            )
    return {role: name for role, _, name in pairs}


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
        *(f"  {repair.message}" for repair in imported.repairs),
        f"Limb-direction error: {quality.limb_error_degrees:.1f} degrees "
        f"(most below the {worst[0].replace('_', ' ')}: {worst[1]:.1f})",
        f"Foot slide: {quality.foot_slide_cm_per_s:.1f} cm/s",
        f"Floor penetration: {quality.floor_penetration_cm:.1f} cm",
    ]
