"""The one order in which settings are merged, for training, `make_env` and stored policies alike.

A key takes its value from the last of these that has one:

1. its default, or its task's or its algorithm's;
2. what is measured from the character and the clips;
3. the preset;
4. the policy or the run that is carried on;
5. the agent file;
6. the arg file, and then the command line. `Config.build` adds these.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

from env.character.model import Character
from env.motion.clips import Clip
from env.scene import Scene
from env.settings import FALL_KEYS, EpisodeSettings, PhysicsSettings, TaskSettings
from env.spec import choose, log
from env.tasks import TASKS
from kinemimic.config import keys, presets, scenes
from kinemimic.config.agent_file import AgentFile
from kinemimic.config.values import Config
from kinemimic.evaluation.score_rules import follows_character
from kinemimic.policy.loader import open_policy
from learning.settings import AgentSettings

_LISTS = {"observation_layout", "critic_observations", "rewards", "terminations", "events"}
_WITH_SERVOS = {
    "scene": "imitate_robot",
    "control_rate": 50.0,  # that of their controllers
    "num_update_substeps": 3,  # simd's step is then 5 ms
    "foot_damping": None,
}


@dataclass(frozen=True)
class Stored:
    """What a policy or a checkpoint brings."""

    scene: Scene
    keys: Mapping[str, Any] = field(default_factory=dict)  # its preset, and any beyond the scene's
    is_a_start: bool = False  # of a new kind of run, which gets the preset of its own clips

    @property
    def preset(self) -> str:
        return self.keys.get("preset") or presets.pick(self.scene)

    def values(self) -> dict[str, Any]:
        scene = self.scene
        return {**self.keys, **dict(scene.physics), **dict(scene.episode), **dict(scene.task)}


def merge(
    config: Config, stored: Stored | None = None, agent: AgentFile | None = None
) -> tuple[Scene, dict[str, Any]]:
    """The scene, and the values of layers 2 to 5, on which `config` builds any other group.

    With no `agent`, it is a stored policy that is being opened, and nothing is announced.
    """
    old, own = (stored.scene, stored.preset) if stored else (None, None)
    kept, in_file = stored.values() if stored else {}, agent.values if agent else {}
    character = scenes.load_character(config, old)
    was_library = bool(old and old.is_library)
    plays_any_take = was_library and agent is None  # and so needs no loop made of one
    clips = scenes.choose_clips(config, character, old, "none" if plays_any_take else "auto")
    base = from_the_character(config, character, old)
    bare = _scene(config, character, clips, base | kept | in_file)
    bare = scenes.settle_falls(bare, config, old)
    given = {**in_file, **config.values}
    base |= presets.from_the_clips(bare, given)
    measured = bare.with_task(**base)

    name = config.values.get("preset") or (agent and agent.preset)
    if not name and stored and not stored.is_a_start:
        name = stored.preset
    name = name or presets.pick(measured, was_library)
    # A policy is enough by itself, also where its preset's file is not.
    old_preset = presets.read(own) if own and own in presets.files() else {}
    preset = old_preset if name == own else presets.read(name)
    if agent:
        log.info("Preset: %s%s", name, " (--preset chooses another)" * ("preset" not in config))
    algorithm = presets.algorithm_for(
        bare, (preset | kept if name == own else kept | preset) | given
    )
    old_preset = presets.with_section(old_preset, kept.get("algorithm", "ppo"))
    preset = presets.with_section(preset, algorithm)
    base |= presets.for_the_algorithm(measured, algorithm) | {"algorithm": algorithm}
    if kept.get("algorithm", algorithm) != algorithm:  # the discount is its critic's, under any
        tuned = keys.fields_of([AgentSettings]).keys() - {"discount"}
        kept = {key: value for key, value in kept.items() if key not in tuned}
    if stored and name != own:  # one preset replaces another, but for what the weights rely on
        replaced = {*base, *old_preset, *preset} - _fixed(stored.scene)
        kept = {key: value for key, value in kept.items() if key not in replaced}

    task = TASKS[bare.task.name]
    lowest = {
        key: task.Settings.model_fields[key].default for key in _LISTS & dict(bare.task).keys()
    }
    layers = lowest, task.defaults, base, preset, _from_the_teacher(config), kept, in_file
    values = reduce(_laid_over, layers) | {"preset": name}
    values |= {key: x for key, x in _laid_over(values, config.values).items() if key in _LISTS}
    config = replace(config, values={k: x for k, x in config.values.items() if k not in _LISTS})
    scene = _scene(config, character, bare.clips, values)
    falls = {key: getattr(bare.episode, key) for key in FALL_KEYS}
    return replace(scene, episode=scene.episode.model_copy(update=falls)), values


def _laid_over(under: Mapping[str, Any], layer: Mapping[str, Any]) -> dict[str, Any]:
    """A list whose first entry starts with + goes on from the one under it. A term that both have
    keeps its place, and takes the upper one's number."""
    values = {**under, **layer}
    for key in _LISTS & under.keys() & layer.keys():
        is_text = isinstance(under[key], str)  # a layout, whose terms are joined by +
        old, new = (x.split("+") if isinstance(x, str) else x for x in (under[key], layer[key]))
        if new and (new[0] == "" or new[0].startswith("+")):
            entries = [each.removeprefix("+") for each in (*old, *new) if each]
            named = {each.partition("=")[0]: each for each in entries}.values()
            values[key] = "+".join(named) if is_text else tuple(named)
    return values


def _scene(
    config: Config, character: Character, clips: tuple[Clip, ...], values: dict[str, Any]
) -> Scene:
    if values.get("action_layout") == "deepmimic_legacy":  # DeepMimic's port never read these
        config = config.deferring(("num_update_substeps", "num_sim_substeps"))
    task = choose(TASKS, config.build(TaskSettings, values).name, "scene")
    values = task.defaults | values
    layout = config.build(task.Settings, values).observation_layout
    values.setdefault("sync_char_root_pos", follows_character(layout))
    physics, episode = config.build(PhysicsSettings, values), config.build(EpisodeSettings, values)
    return Scene(character, clips, physics, episode, config.build(task.Settings, values))


def from_the_character(
    config: Config, character: Character, old: Scene | None = None
) -> dict[str, Any]:
    if character.has_servos:
        return _WITH_SERVOS | character.own_physics
    if old is None and "char_ctrl_files" in config:
        return {"control_rate": scenes.load_controller(config).query_rate}
    return {}


def _from_the_teacher(config: Config) -> dict[str, Any]:
    """Its actions suit its own feet."""
    if not config.values.get("teacher_file"):
        return {}
    return {"foot_damping": open_policy(config.find("teacher_file")).scene.physics.foot_damping}


def _fixed(scene: Scene) -> set[str]:
    groups = scene.physics, scene.episode, scene.task
    return {key for group in groups for key in keys.fixed(type(group))}
