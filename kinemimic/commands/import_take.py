"""Turn a take into a clip for a character or a robot, and report what was found and repaired.

kinemimic import my_take.bvh --out clip.txt --start 2 --end 8
kinemimic import my_take.bvh --character_out me.txt --height 1.7 --out clip.txt
kinemimic import my_take.bvh --character_files g1.xml --out clip.csv
"""

from __future__ import annotations

import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from env.formats import ownership
from env.formats.files import user_path, write_file
from env.retarget.repairs import BEYOND_REPAIR
from env.spec import InputError, Settings
from kinemimic.commands import Outcome
from kinemimic.commands.rigs import read_joint_map
from kinemimic.config.settings import CutSettings, FileSettings, OutputSettings
from kinemimic.config.values import Config
from kinemimic.training import launch

if TYPE_CHECKING:
    from env.character.model import Character
    from env.motion.clips import Clip
    from env.retarget.importer import Imported


class ImportSettings(Settings):
    """Importing a take"""

    out: str
    """The clip to write: a .txt file or, for a robot, .csv or .npz, which keep the whole take
    unless --loop is given. Its picture goes beside it, as NAME_report.png."""
    fps: float | None = Field(None, ge=1, le=1000)
    """Frames per second of the clip. Unset: 60, but 30 in a CSV and 50 in an NPZ."""
    motion_fps: float | None = Field(None, ge=1, le=2000)
    """Frames per second of a take that does not say."""
    joint_map: tuple[str, ...] = ()
    """ROLE=JOINT pairs, such as left_knee=LShin, or a JSON file of them. Other roles are found. A
    JOINT is the take's, or else a body or hinge of the character; left_knee=A,B names both."""
    up_axis: Literal["auto", "x", "y", "z", "-x", "-y", "-z"] = "auto"
    """The take's vertical axis."""
    speed: float | None = Field(None, ge=0.1, le=10)
    """Playback speed. Left out, it is 1 unless the take's jumps fall far too fast for gravity."""
    character_files: str = FileSettings().character_files
    """The character or robot to fit: any biped."""
    char_ctrl_files: str | None = None
    """A robot's gains file, for its feet, hands, default angles and speed limits."""
    animation: str | None = None
    """Which animation to import, of a file that has several."""
    character_out: str | None = None
    """Also write a character with the performer's proportions, a .txt file, and fit to that."""
    mass: float | None = Field(None, ge=1, le=1000)
    """Kilograms of that character. Left out, the humanoid's 45 go as the cube of its height."""
    height: float | None = Field(None, ge=0.5, le=4)
    """Metres of that character. Left out, the take's unit is guessed from its size."""


SETTINGS = (ImportSettings, CutSettings, OutputSettings)
COMMON = """out start end loop character_files character_out height joint_map up_axis animation
    fps overwrite"""
OPERANDS = "TAKE"


def run(config: Config) -> Outcome:
    from env.formats.character_file import write_character
    from env.motion.checks import check_clip
    from env.retarget.importer import Options, import_take
    from env.retarget.proportions import Build, body_height
    from kinemimic.config.scenes import load_character, stand_in
    from kinemimic.evaluation.simulation import resample
    from kinemimic.motions.writing import frame_rate, write_motion
    from kinemimic.viewer.take_picture import draw_comparison

    if len(config.operands) != 1 or "out" not in config:
        raise InputError("import takes one take and --out: import TAKE.bvh --out CLIP.txt")
    settings = config.build(ImportSettings)
    take, out = user_path(config.operands[0]), user_path(settings.out)
    body_out = user_path(settings.character_out) if settings.character_out else None
    character, cut = load_character(config), config.build(CutSettings).model_dump()
    _check_outputs(config, character, out, body_out)
    if out.suffix.lower() != ".txt" and "loop" not in config:  # it could not say that it loops
        cut["loop"] = "none"
    options = Options(
        joint_map=read_joint_map(settings.joint_map),
        build=Build(settings.height, settings.mass) if body_out else None,
        rate=settings.motion_fps,
        **cut,
        **settings.model_dump(include={"up_axis", "speed", "animation"}),
    )
    imported = import_take(take, character, options, stand_in())
    character, clip = imported.model.character, imported.clip
    if rate := frame_rate(out, None, settings.fps):
        clip = resample(character, clip, rate)
    problems = check_clip(character, clip)
    picture = out.with_name(f"{out.stem}_report.png")
    drawing = draw_comparison(imported)
    ownership.check(*filter(None, (out, picture, body_out)))  # so that all are written, or none
    if body_out:
        write_character(body_out, character)
    write_motion(out, character, clip, None)
    write_file(picture, drawing)

    lines = _report(imported, clip, out)
    lines += [f"Problem: {problem.message}" for problem in problems]
    data = {
        "out": str(out),
        "picture": str(picture),
        "character_out": body_out and str(body_out),
        "height": None if character.robot else body_height(imported.model),
        "mass": float(character.links["mass"].sum()),
        "frames": len(clip.poses),
        "seconds": clip.seconds,
        "loop": "wrap" if clip.loops else "none",
        "start": float(imported.times[0]),
        "end": float(imported.times[-1]),
        "joint_map": imported.joint_map,
        "bodies": _bodies(imported),
        "scale": imported.scale,
        "up_axis": imported.up_axis,
        "repairs": [asdict(repair) for repair in imported.repairs],
        **asdict(imported.quality),
        "problems": [asdict(problem) for problem in problems],
    }
    status = int(any(problem.fatal for problem in problems))
    words = ["train", "--motion_file", launch.as_a_value(out)]
    if body_out or "character_files" in config:
        words += ["--character_files", launch.as_a_value(body_out or settings.character_files)]
    if settings.char_ctrl_files:
        words += ["--char_ctrl_files", launch.as_a_value(settings.char_ctrl_files)]
    if out.suffix.lower() == ".csv" and settings.fps:
        words += ["--motion_fps", f"{settings.fps:g}"]
    words += ["--output_path", launch.as_a_value(out.with_name(f"{out.stem}_run"))]
    command = launch.own_command(*words)
    lines += [f"Picture: {picture}", *[f"To train on it:\n  {command}"] * (not status)]
    return Outcome("\n".join(lines), data | {"train_command": command}, status)


def _check_outputs(config: Config, character: Character, out: Path, body_out: Path | None) -> None:
    for key in ("mass", "height"):
        if key in config and not body_out:
            raise InputError(f"--{key} is that of a new character; add --character_out FILE.txt")
    clips = (".txt", ".csv", ".npz") if character.robot else (".txt",)
    for key, path, kinds in ("out", out, clips), ("character_out", body_out, clips[:1]):
        if path and (path.suffix.lower() not in kinds or os.path.isdir(path)):
            content = "clip" if key == "out" else "character"
            raise InputError(f"--{key} {path}: name a {' or '.join(kinds)} file for the {content}")
    if body_out and os.path.realpath(body_out) == os.path.realpath(out):
        raise InputError(f"--character_out {body_out}: name a file other than --out")


def _bodies(imported: Imported) -> dict[str, str]:
    """By role, the character's body that plays it."""
    return {role: imported.model.character.names[at] for role, at in imported.model.index.items()}


def _report(imported: Imported, clip: Clip, out: Path) -> list[str]:
    quality, bodies = imported.quality, _bodies(imported)
    width = max(map(len, imported.joint_map.values()))
    joints = [
        f"  {role:15} {name:{width}}" + f"  onto {body}" * (body != role)
        for role, name in imported.joint_map.items()
        for body in [bodies.get(role, "nothing")]
    ]
    worst = max(quality.bone_errors_degrees.items(), key=lambda item: item[1])
    return [
        f"{out}: {len(clip.poses)} frames, {clip.seconds:.2f} s, "
        + ("looping" if clip.loops else "not looping"),
        f"The take has {imported.up_axis.upper()} up; its unit became {imported.scale:.4g} m.",
        "Joints:",
        *map(str.rstrip, joints),
        "Repairs:",
        *(f"  {repair.message}" for repair in imported.repairs if repair.kind not in BEYOND_REPAIR),
        f"Limb-direction error: {quality.limb_error_degrees:.1f} degrees "
        f"(most below the {worst[0].replace('_', ' ')}: {worst[1]:.1f})",
        f"Foot slide: {quality.foot_slide_cm_per_s:.1f} cm/s",
        f"Floor penetration: {quality.floor_penetration_cm:.1f} cm",
        *(f"Problem: {each.message}" for each in imported.repairs if each.kind in BEYOND_REPAIR),
    ]
