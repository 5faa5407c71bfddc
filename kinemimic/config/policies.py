"""A policy, in its own scene as changed by the user's keys."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from env.formats.files import digest
from env.motion import checks
from env.scene import Scene
from env.spec import InputError, log
from env.tasks import TASKS, Tracking
from kinemimic.config import keys, layers, scenes
from kinemimic.config.agent_file import AgentFile, load_agent
from kinemimic.config.settings import CutSettings, PlanningSettings
from kinemimic.config.values import Config
from kinemimic.motions.reading import known_rate
from kinemimic.policy.loader import Kind, open_policy
from kinemimic.policy.policy import Policy, compare_characters, find_misfits
from learning.settings import AgentSettings

_PORT_PHYSICS = {
    "control_rate": 240 / 9,  # its timer, meant for 30 Hz, mostly fires a physics step late
    "num_update_substeps": 4,
    "num_sim_substeps": 1,
    "torque_limit_mode": "axis",
    "self_collision": "no_ancestors",
}
_PORT_LAYOUTS = {
    "observation_layout": "deepmimic_legacy_phase",
    "action_layout": "deepmimic_legacy",
}
_DEEPMIMIC_PHYSICS = {"num_update_substeps": 10, "num_sim_substeps": 2}  # as in all its arg files


def load_policy(config: Config, path: Path | None = None) -> Policy:
    """As `fit_policy`, and ready to run here."""
    policy = fit_policy(config, path)
    keys.announce_unread(config, policy.scene.task)
    return replace(policy, scene=scenes.on_an_installed_engine(policy.scene, config))


def fit_policy(config: Config, path: Path | None = None) -> Policy:
    """The one at `path`, or else at `--model_files`."""
    policy = open_policy(path or config.find("model_files"), partial(scene_for, config))
    scene, misfits = apply_keys(policy, config)
    refuse_misfits(policy, misfits, config)
    for clip in () if scene.clips is policy.scene.clips else scene.clips:
        for problem in checks.check_clip(scene.character, clip):
            if problem.fatal:  # it may still be watched
                log.warning("%s: %s", clip.name, problem.message)
    changed = _changed_keys(policy.scene, scene, config)
    if config.build(PlanningSettings).planning:
        policy = policy.planning()
    return replace(policy, scene=scene, given_keys=frozenset(config.values), changed_keys=changed)


def refuse_misfits(policy: Policy, misfits: list[str], config: Config) -> None:
    if misfits and policy.scene.task.name == "imitate" and "_amp" in config.values.get("scene", ""):
        misfits = [*misfits, "to train a style policy from it, give it as --teacher_file"]
    if misfits:
        raise InputError(f"{policy.path} does not fit this environment: {'; '.join(misfits)}")


def _changed_keys(own: Scene, scene: Scene, config: Config) -> tuple[str, ...]:
    changed = [key for key, value in scene.physics if value != getattr(own.physics, key)]
    if not np.array_equal(scene.character.links, own.character.links):
        changed += [key for key in ("character_files", "char_ctrl_files") if key in config]
    return (*changed, *["motion_file"] * (scene.clips[0].poses is not own.clips[0].poses))


def apply_keys(policy: Policy, config: Config) -> tuple[Scene, list[str]]:
    """The policy's scene as changed by the keys, and every reason why it cannot run there."""
    if misfits := find_other_character(policy, config):
        return policy.scene, misfits
    config, own = at_its_frame_rate(policy, config), policy.scene
    cuts = {key: policy.config[key] for key in CutSettings.model_fields if key in policy.config}
    if "motion_file" not in config:  # its clips have been cut so already
        kept = {key: x for key, x in config.values.items() if (key, x) not in cuts.items()}
        config = replace(config, values=kept)
    elif not own.is_library and _is_a_source(policy, config):
        config = replace(config, values={**cuts, **config.values})
    scene, _ = layers.merge(config, layers.Stored(own, {"preset": policy.config.get("preset")}))
    is_cut = "motion_file" not in config and scene.clips[0].poses is not own.clips[0].poses
    is_general = own.task.observation_layout == "general"
    if is_cut and issubclass(TASKS[scene.task.name], Tracking) and not is_general:
        return scene, [
            "it goes by the phase of its whole clip, which --start, --end and --loop would change; "
            "--seconds shortens a result, and train learns the cut clip"
        ]
    return scene, find_misfits(policy, scene)


def as_a_start(config: Config) -> tuple[Policy, Config, AgentFile, layers.Stored]:
    """The policy that a run starts from, with all that `layers.merge` then needs."""
    start = open_policy(config.find("model_files"), partial(scene_for, config))
    refuse_misfits(start, find_other_character(start, config), config)
    config, file = at_its_frame_rate(start, config), load_agent(config, start.scene)
    if start.version is None and start.model:  # a checkpoint of DeepMimic's
        return start, config, file, layers.Stored(start.scene, {"preset": "deepmimic"}, True)
    given, own, scene = {**file.values, **config.values}, start.config, start.scene
    names = {"preset", *keys.fields_of([AgentSettings])}
    if "motion_file" not in given:
        names |= {"motion_fps", *CutSettings.model_fields}
    has_other_clips = "motion_file" in given or "library" in given or len(scene.clips) == 1
    is_new = (scene.is_library and has_other_clips) or given.get(
        "scene", scene.task.name
    ) != scene.task.name
    if start.model:  # an older policy has no other record of its networks
        own = start.model.architecture.as_keys() | own
    kept = {key: value for key, value in own.items() if key in names}
    return start, config, file, layers.Stored(scene, kept, is_new)


def find_other_character(policy: Policy, config: Config) -> list[str]:
    """Ask this first, since the policy's own clip cannot even be loaded on another character."""
    own, character = policy.scene, scenes.load_character(config, policy.scene)
    if misfits := compare_characters(own.character, character):
        return misfits
    is_general = own.task.observation_layout == "general"
    if is_general and replace(own, given_character=character).character != own.character:
        return [
            "it is for another character (the joints are alike, but not the sizes, masses or "
            "gains); leave out --character_files and --char_ctrl_files, or train a library on yours"
        ]
    return []


def at_its_frame_rate(policy: Policy, config: Config) -> Config:
    """A robot's file that states no rate is read at that of the policy's clip of its name."""
    if "motion_file" not in config:
        return config
    rate = known_rate(config.find("motion_file"), policy.scene.character, policy.scene.clips)
    return replace(config, values={"motion_fps": rate, **config.values}) if rate else config


def _is_a_source(policy: Policy, config: Config) -> bool:
    return (path := config.find("motion_file")).is_file() and digest(path) in policy.sources


def scene_for(config: Config, kind: Kind) -> Scene | None:
    """As its trainer would have made it from these keys, for a file that holds only networks."""
    if "motion_file" not in config:
        return None
    if kind == "onnx":
        return layers.merge(config)[0]
    if kind == "deepmimic":
        values = _DEEPMIMIC_PHYSICS | scenes.deepmimic_layouts(config)
        return layers.merge(config, agent=AgentFile(values, preset="deepmimic"))[0]
    scene, _ = layers.merge(config, agent=AgentFile(_PORT_PHYSICS | _PORT_LAYOUTS, {}, "deepmimic"))
    log.info(
        "The checkpoint is in DeepMimic's older layout, so the physics is its PyBullet port's, "
        "whatever an arg file says; the command line overrides it. In use: %s",
        " ".join(f"--{key} {value!s:.12}" for key, value in scene.physics if key in _PORT_PHYSICS),
    )
    return scene
