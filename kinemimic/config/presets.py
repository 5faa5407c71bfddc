"""Presets: which one suits a scene, and what is measured from its character and clips instead."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import yaml

from env.motion.checks import can_be_held
from env.scene import Scene
from env.spec import InputError, choose
from env.tasks import TASKS, Tracking
from env.tasks.amp.style import Style
from kinemimic.config.resources import SHIPPED
from kinemimic.config.values import Config
from kinemimic.motions.reading import MOST_SKILLS
from kinemimic.training.phases import PhaseSettings
from learning.phases import When

# The algorithms that a preset can have a section for. Each has the samples of its search, at least
# and for each second of the clips, and the seconds of clips from which it needs wider networks.
SECTIONS = {"first_order": (3_000_000, 150_000, 120.0), "ppo": (8_000_000, 400_000, 30.0)}
_LONG_SECONDS = 5.0  # of the clips
_HOLD_SECONDS, _STANCE_SECONDS, _CHANGE_SECONDS = 2.0, 10.0, 2.0
_TRANSITION_SECONDS = 1.25  # a typical one's


def files() -> dict[str, Path]:
    return {path.stem: path for path in sorted((SHIPPED / "data/presets").glob("*.yaml"))}


def read(name: str) -> dict[str, Any]:
    path = choose(files(), name, "preset")
    try:
        return dict(yaml.safe_load(path.read_bytes()) or {})
    except (yaml.YAMLError, TypeError, ValueError):
        raise InputError(f"{path}: expected `key: value` lines of YAML") from None


def phases(names: Sequence[str]) -> dict[str, PhaseSettings]:
    table = yaml.safe_load((SHIPPED / "data/phases.yaml").read_bytes())
    chosen = {name: Config(choose(table, name, "phases")).build(PhaseSettings) for name in names}
    whens = [each.when for each in chosen.values()]
    if whens.count("start") != 1 or whens != sorted(whens, key=get_args(When).index):
        raise InputError(f"--phases needs search, and the others in the order: {' '.join(table)}")
    return chosen


def with_section(preset: dict[str, Any], algorithm: str) -> dict[str, Any]:
    """Its values for that algorithm. One that has no section of its own reads PPO's."""
    shared = {key: value for key, value in preset.items() if key not in SECTIONS}
    return shared | preset.get(algorithm if algorithm in SECTIONS else "ppo", {})


def pick(scene: Scene, is_from_a_library: bool = False) -> str:
    if issubclass(TASKS.get(scene.task.name, Tracking), Style):
        return "amp"
    kind = "robot_" * scene.character.has_servos
    if scene.is_library:
        return f"{kind}library"
    if is_from_a_library and len(scene.clips) == 1 and not scene.physics.is_uneven:
        return f"{kind}finetune"
    if scene.character.has_servos:
        return "robot"
    if _seconds(scene) > _LONG_SECONDS:
        return "long"
    if scene.physics.is_uneven:
        return "rough"
    return "skill" if scene.fall_bodies_by_clip.any() or scene.motions.loops.any() else "floor"


def from_the_clips(scene: Scene, given: dict[str, Any]) -> dict[str, Any]:
    """The values that no preset can know. `given` are the keys of the agent file and the user."""
    values: dict[str, Any] = {"observe_ground": scene.physics.is_uneven}
    if not issubclass(TASKS[scene.task.name], Tracking):
        return values
    count, ending = len(scene.clips), [clip for clip in scene.clips if not clip.loops]
    library = values["library"] = given.get("library", count > MOST_SKILLS)
    changes = _CHANGE_SECONDS if 1 < count <= MOST_SKILLS and not library else None
    values["change_seconds"] = given.get("change_seconds", changes)
    values["leads"] = scene.character.has_servos and not values["change_seconds"]
    is_held = ending and all(can_be_held(scene.character, clip) for clip in ending)
    values["hold_end_frame"] = _HOLD_SECONDS if is_held else 0.0
    has_leads = given.get("leads", values["leads"]) and not library  # whose preset has its hold
    if has_leads and scene.with_task(leads=True).motions.lead_outs.all():
        values["hold_end_frame"] = _STANCE_SECONDS
    return values


def algorithm_for(scene: Scene, given: dict[str, Any]) -> str:
    """`given` are the values of all the other layers."""
    is_tracking = issubclass(TASKS[scene.task.name], Tracking)
    is_plain = not (given.get("recurrent_size") or given.get("gated"))
    return str(given.get("algorithm", "first_order" if is_tracking and is_plain else "ppo"))


def for_the_algorithm(scene: Scene, algorithm: str) -> dict[str, Any]:
    """The values that depend on both it and the clips."""
    if not issubclass(TASKS[scene.task.name], Tracking):
        return {}
    seconds, (least, per_second, wide) = _seconds(scene), SECTIONS.get(algorithm, SECTIONS["ppo"])
    values: dict[str, Any] = {"search_samples": max(least, round(per_second * seconds))}
    if seconds > wide:
        values["actor_layers"] = values["critic_layers"] = (256, 256)
    if algorithm not in SECTIONS:  # these change rewards, and so outdate replayed ones
        values["sturdiness"] = values["planting_weight"] = 0.0
    return values


def _seconds(scene: Scene) -> float:
    """Of the clips, and of the transitions between them."""
    count, has_changes = len(scene.clips), bool(dict(scene.task).get("change_seconds"))
    transitions = _TRANSITION_SECONDS * count * (count - 1) * has_changes
    return sum(clip.seconds for clip in scene.clips) + transitions
