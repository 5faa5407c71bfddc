"""Describe a model, a clip or a robot, and list every check that it fails.

kinemimic inspect output
kinemimic inspect my_take.bvh
kinemimic inspect g1.xml
"""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from env.formats.files import ROBOT_MODELS, ROBOT_MOTIONS
from env.spec import InputError, Settings
from kinemimic.commands import Outcome
from kinemimic.config import resources
from kinemimic.config.settings import SCENE_GROUPS
from kinemimic.config.values import Config

if TYPE_CHECKING:
    from kinemimic.policy.policy import Policy


class InspectSettings(Settings):
    """Inspection"""

    deterministic: bool = False
    """Also check that the model can give mean actions."""


SETTINGS = (InspectSettings, *SCENE_GROUPS)
COMMON = "character_files char_ctrl_files motion_file"
OPERANDS = "FILE"
_DRAGGING_CM_PER_S, _MOST_LISTED = 50.0, 12


def run(config: Config) -> Outcome:
    from env.formats.motion_file import TAKE_SUFFIXES, is_take

    settings, path = config.build(InspectSettings), _find_file(config)
    holds_clips = path.is_dir() and not any(path.glob("agent0_*"))
    holds_clips = holds_clips and all(map(is_take, path.glob("*.pt")))
    if path.suffix.lower() in ROBOT_MODELS:
        return _inspect_robot(path, config)
    if holds_clips or is_take(path, (".txt", ".json", *TAKE_SUFFIXES, *ROBOT_MOTIONS)):
        return _inspect_clips(path, config)
    return _inspect_model(path, config, settings.deterministic)


def _find_file(config: Config) -> Path:
    if len(config.operands) == 1:
        return resources.find(config.operands[0])
    for key in ("model_files", "motion_file", "character_files"):
        if key in config and not config.operands:
            return config.find(key)
    raise InputError("inspect takes one model or clip, before any --key: kinemimic inspect FILE")


def _inspect_model(path: Path, config: Config, deterministic: bool) -> Outcome:
    from kinemimic.config.policies import apply_keys, scene_for
    from kinemimic.policy.report import describe

    policy, info = describe(path, partial(scene_for, config), deterministic)
    misfits = apply_keys(policy, config)[1] if policy else []
    facts = (_leading_facts(policy) if policy else {}) | {
        "version": info.version,
        "inputs": {name: asdict(port) for name, port in info.inputs.items()},
        "outputs": {name: asdict(port) for name, port in info.outputs.items()},
        "memory_size": info.memory_size,
        "visual_inputs": info.visual_inputs,
        "continuous_action_size": info.continuous_action_size,
        "discrete_action_size": info.discrete_action_size,
    }
    return _outcome(facts, [*info.errors, *misfits], info.warnings)


def _leading_facts(policy: "Policy") -> dict[str, Any]:
    scene, record = policy.scene, policy.training
    body, kind = scene.character, "robot" if scene.character.robot else "character"
    clips = [f"{c.name}, {c.seconds:.2f} s" + ", looping" * c.loops for c in scene.clips]
    score = trained = None
    if {"normalized_return", "survival_rate"} <= record.keys():
        score = "return {normalized_return:.3f}, survival {survival_rate:.0%}".format(**record)
        score += f", at its last evaluation in training, on {scene.physics.engine}"
    if {"samples", "minutes"} <= record.keys():
        trained = "{samples:,} samples in {minutes:.1f} minutes".format(**record)
        trained += ", with robustness training" * record.get("is_hardened", False)
    mass, joints = body.links["mass"].sum(), body.dof_count - 6
    return {
        "clips": clips
        if len(clips) <= _MOST_LISTED
        else [*clips[:3], f"and {len(clips) - 3} more"],
        "body": f"a {kind} of {mass:.1f} kg, with {joints} degrees of freedom in its joints",
        "score": score,
        "trained": trained,
        "task": scene.task.name,
    }


def _inspect_robot(path: Path, config: Config) -> Outcome:
    from kinemimic.config.scenes import load_robot

    warnings: list[str] = []
    character = load_robot(path, config, warnings.append)
    robot, names = character.robot, character.names
    assert robot
    figures = {"kp", "kd", "torque_limit", "armature", "limits"}
    joints = [
        {"name": name} | joint.model_dump(mode="json", include=figures) | {"default": default}
        for name, joint, default in zip(
            robot.hinge_names, character.hinges, robot.default_angles, strict=True
        )
    ]
    facts = {
        "mass": round(float(character.links["mass"].sum()), 2),
        "bodies": len(robot.bodies),
        "feet": [names[foot] for foot in robot.feet],
        "hands": [names[end] for end in character.end_effectors if end not in robot.feet],
        "torso": names[robot.torso],
        "friction": robot.friction,
        "joints": joints,
        "assumed": list(robot.assumptions),
    }
    warnings += [f"only MuJoCo can simulate it: {robot.beyond_simd}"] * bool(robot.beyond_simd)
    return _outcome(facts, [], warnings)


def _inspect_clips(path: Path, config: Config) -> Outcome:
    from env.motion.checks import check_clip, ground_contacts
    from kinemimic.config.scenes import load_character, load_clips
    from kinemimic.evaluation.motion_quality import clip_slide_cm_per_s

    character = load_character(config)
    errors: list[str] = []
    warnings: list[str] = []
    clips = load_clips(config, character, path=path, warn=warnings.append)
    for clip in clips:
        for problem in check_clip(character, clip):
            place = f"{clip.name}: " if len(clips) > 1 else ""
            (errors if problem.fatal else warnings).append(place + problem.message)
    contacts = {body for clip in clips for body in ground_contacts(character, clip)}
    loops = {"wrap" if clip.loops else "none" for clip in clips}
    facts = {
        "frames": sum(len(clip.poses) for clip in clips),
        "seconds": round(sum(clip.seconds for clip in clips), 6),
        "loop": loops.pop() if len(loops) == 1 else "mixed",
        "ground_contacts": [character.names[body] for body in sorted(contacts)],
    }
    if character.robot:
        facts["foot_slide_cm_per_s"] = slide = round(clip_slide_cm_per_s(character, clips), 1)
        if slide > _DRAGGING_CM_PER_S and not any("slides" in each for each in warnings):
            warnings.append(
                f"feet that touch the floor slide at {slide:.0f} cm/s on average, so they drag as "
                "they swing; lift them, or the robot will depart from the clip to do so"
            )
    return _outcome(facts, errors, warnings)


def _outcome(facts: dict[str, Any], errors: list[str], warnings: list[str]) -> Outcome:
    problems = [f"error: {each}" for each in errors] + [f"warning: {each}" for each in warnings]
    data = facts | {"problems": problems}
    lines = [
        f"{'' if index else key:24}{_printable(line)}"
        for key, value in data.items()
        for index, line in enumerate(_lines(value) or ["none"])
    ]
    return Outcome("\n".join(lines), data, status=1 if errors else 0)


def _lines(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [
            f"{name}  {port['type']} [{', '.join(map(str, port['shape']))}]"
            for name, port in value.items()
        ]
    if isinstance(value, list):
        return [each if isinstance(each, str) else _joint_line(**each) for each in value]
    return ["unknown" if value is None else str(value)]


def _joint_line(name: str, limits: list[float] | None, **figures: float) -> str:
    text = "  ".join(f"{key} {value:<6.3g}" for key, value in figures.items())
    return f"{name:28} {text}" + (" range {:.2f} to {:.2f}".format(*limits) if limits else "")


def _printable(text: str) -> str:
    """Names come from the file, and must not steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
