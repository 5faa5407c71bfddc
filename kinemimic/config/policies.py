"""A policy, in its own scene as changed by the user's keys."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from env.formats.files import digest
from env.mdp.layouts import GENERAL_LAYOUTS
from env.motion import checks
from env.scene import Scene
from env.spec import InputError, log
from env.tasks import TASKS, Tracking
from kinemimic.config import keys, layers, scenes
from kinemimic.config.agent_file import AgentFile
from kinemimic.config.settings import CutSettings, PlanningSettings
from kinemimic.config.values import Config
from kinemimic.motions.reading import known_rate
from kinemimic.policy.loader import Kind, open_policy
from kinemimic.policy.policy import Policy, compare_characters, find_misfits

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
    is_general = own.task.observation_layout in GENERAL_LAYOUTS
    if is_cut and issubclass(TASKS[scene.task.name], Tracking) and not is_general:
        return scene, [
            "it goes by the phase of its whole clip, which --start, --end and --loop would change; "
            "--seconds shortens a result, and train learns the cut clip"
        ]
    return scene, find_misfits(policy, scene)


def on_one_clip(policy: Policy, config: Config) -> Policy:
    """For a robot's controller, which plays one. A general policy's first will do. Any other gets
    the very clip that it was trained on, however its file would be read now."""
    from kinemimic.policy.robot_onnx import tracks_any  # which imports onnx

    scene = policy.scene
    if "motion_file" in config and not scene.is_library:
        keys = {key: value for key, value in config.values.items() if key != "motion_file"}
        own = fit_policy(replace(config, values=keys)).scene.clips
        name = config.find("motion_file").stem
        if not (clips := tuple(clip for clip in own if clip.name == name)):
            names = ", ".join(clip.name for clip in own)
            raise InputError(f"{policy.path} was not trained on {name}, but on: {names:.500}")
        scene = scene.with_only(clips[0])
    is_any = tracks_any(scene) and "motion_file" not in config
    if len(scene.clips) > 1 and not is_any:
        raise InputError("a controller plays one clip of this policy's; name it as --motion_file")
    return replace(policy, scene=scene.with_only(scene.clips[0]))


def find_other_character(policy: Policy, config: Config) -> list[str]:
    """Ask this first, since the policy's own clip cannot even be loaded on another character."""
    own, character = policy.scene, scenes.load_character(config, policy.scene)
    return compare_characters(own.character, character)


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
