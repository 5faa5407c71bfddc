"""Describe a model or a clip, and list every check that it fails."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from env.spec import InputError, Settings
from kinemimic.commands import Outcome
from kinemimic.config import resources
from kinemimic.config.settings import SCENE_GROUPS
from kinemimic.config.values import Config


class InspectSettings(Settings):
    """Inspection"""

    deterministic: bool = False
    """Also check that the model can give mean actions."""


SETTINGS = (InspectSettings, *SCENE_GROUPS)
OPERANDS = "FILE"


def run(config: Config) -> Outcome:
    settings, path = config.build(InspectSettings), _find_file(config)
    holds_clips = path.is_dir() and not any(path.glob("agent0_*")) and not any(path.glob("*.pt"))
    if holds_clips or path.suffix.lower() in (".txt", ".json", ".bvh", ".fbx", ".glb", ".gltf"):
        return _inspect_clips(path, config)
    return _inspect_model(path, config, settings.deterministic)


def _find_file(config: Config) -> Path:
    if len(config.operands) == 1:
        return resources.find(config.operands[0])
    for key in ("model_files", "motion_file"):
        if key in config and not config.operands:
            return config.find(key)
    raise InputError("inspect takes one model or clip, before any --key: kinemimic inspect FILE")


def _inspect_model(path: Path, config: Config, deterministic: bool) -> Outcome:
    from kinemimic.config.policies import apply_keys, scene_for
    from kinemimic.policy.report import describe

    policy, info = describe(path, partial(scene_for, config), deterministic)
    misfits = apply_keys(policy, config)[1] if policy else []
    facts = {
        "version": info.version,
        "inputs": {name: asdict(port) for name, port in info.inputs.items()},
        "outputs": {name: asdict(port) for name, port in info.outputs.items()},
        "memory_size": info.memory_size,
        "visual_inputs": info.visual_inputs,
        "continuous_action_size": info.continuous_action_size,
        "discrete_action_size": info.discrete_action_size,
    }
    return _outcome(facts, [*info.errors, *misfits], info.warnings)


def _inspect_clips(path: Path, config: Config) -> Outcome:
    from env.clip_checks import check_clip, ground_contacts
    from kinemimic.config.scenes import load_character, read_motion

    character = load_character(config)
    errors: list[str] = []
    warnings: list[str] = []
    clips = read_motion(path, character, warnings.append)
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
    return value if isinstance(value, list) else ["unknown" if value is None else str(value)]


def _printable(text: str) -> str:
    """Names come from the file, and must not steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
